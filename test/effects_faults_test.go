//go:build faults

package test

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kzhost/kzhost/internal/testenv"
)

func TestFrozenHostCreditsNothingTwice(t *testing.T) {
	t.Parallel()
	for when, closeGate := range map[string]func(*world) *gate{
		"holding claims":  func(w *world) *gate { return w.closeGate(atClaimCommit) },
		"mid-transaction": (*world).closeGateMidBatch,
		"committing":      func(w *world) *gate { return w.closeGate(atCompletionCommit) },
	} {
		t.Run(when, func(t *testing.T) {
			t.Parallel()
			w := newLedgerWorld(t, setup{}, "prefetch: 200")
			gate := closeGate(w)
			first := w.start()
			ids := w.pay(numbered("credit", 200)...)
			gate.awaitVisitor()

			thaw := first.freeze()
			gate.open()
			w.pay(ids...) // these fill what room the frozen host has,
			w.pay(ids...) // so these are all left for the next
			second := w.start()
			within(t, takeover, "the second host credits them all", func() bool { return w.done(ledgerQueue, ids...) == len(ids) })

			thaw()
			eventually(t, "the first host settles what it held", func() bool { return first.messages("done")+first.messages("duplicate") >= len(ids) })
			first.wantNoFailedCall()
			second.wantNoFailedCall()
			w.wantCreditedOnce(ids...)
		})
	}
}

func TestCrashDuringCommitCreditsOnce(t *testing.T) {
	t.Parallel()
	w := newLedgerWorld(t, setup{}, "")
	gate := w.closeGate(atCompletionCommit)
	h := w.start()
	ids := w.pay(numbered("credit", 300)...)
	gate.awaitVisitor()

	h.kill()
	gate.admit()
	committed := w.done(ledgerQueue, ids...)
	if committed == 0 {
		t.Fatal("the commit did not outlive its host")
	}
	w.start().awaitMessages(committed, "duplicate")
	w.wantCreditedOnce(ids...)
}

func throughPgBouncer(t *testing.T) setup {
	t.Helper()
	database := testenv.Database(t)
	return setup{database: database, config: fmt.Sprintf("database: {url: %q}", testenv.StartPgBouncer(t, database).URL())}
}

func TestEffectsHappenOnceThroughPgBouncer(t *testing.T) {
	t.Parallel()
	w := newLedgerWorld(t, throughPgBouncer(t), "")
	gate := w.closeGateMidBatch()
	victim := w.start()
	ids := w.pay(numbered("interrupted", 300)...)
	gate.awaitVisitor()
	victim.kill()
	gate.open()

	// A batch that fails leaves its statements prepared, on a connection that the other host gets next.
	w.start()
	w.start()
	for _, bad := range numbered("bad", 5) {
		ids = append(ids, w.pay(numbered("before-"+bad, 300)...)...)
		w.publishRaw(paymentReceived, credit{"w\x00", 1}.message(bad))
	}
	w.pay(ids...)
	for _, letter := range w.takeDeadLetters(ledgerQueue, 5) {
		w.wantReason(letter, "statement credit")
	}
	w.wantCreditedOnce(ids...)
}

func TestTypedValuesTravelExactlyThroughPgBouncer(t *testing.T) {
	t.Parallel()
	testTypedValues(t, throughPgBouncer(t))
}

// This makes batches last long enough to overlap.
const slowUpdates = `
	CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.001); RETURN NULL; END';
	CREATE TRIGGER dawdle AFTER UPDATE ON wallets FOR EACH ROW EXECUTE FUNCTION dawdle()`

// A batch is sorted by its payers, who are all different, so it locks the few payees in no order.
func TestBatchesThatLockInOppositeOrdersSpendNoAttempt(t *testing.T) {
	t.Parallel()
	w := newTellerWorld(t, setup{}, "")
	w.exec(slowUpdates)
	first, second := w.start(), w.start()
	ids, balances := numbered("transfer", 1000), map[string]int64{}
	w.exec(`INSERT INTO wallets SELECT unnest($1::text[]), 0`, ids)
	var transfers []amqp.Publishing
	for _, id := range ids {
		to := creditOf(id)
		transfers = append(transfers, transfer(id, id, to.Wallet, to.Amount))
		balances[to.Wallet] += to.Amount
	}
	w.publishRaw("evt.job", transfers...)

	w.awaitDone("teller", ids...)
	first.wantNoFailedCall()
	second.wantNoFailedCall()
	w.wantBalances(balances)
	if sum := w.count(`SELECT sum(balance) FROM wallets`); sum != 0 {
		t.Errorf("the balances add up to %d", sum)
	}
}
