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

// No order of a batch's members puts these locks in order.
func TestBatchesThatLockInOppositeOrdersSpendNoAttempt(t *testing.T) {
	t.Parallel()
	w := newTellerWorld(t, setup{}, "")
	first, second := w.start(), w.start()
	ids, balances := numbered("transfer", 3000), map[string]int64{}
	var transfers []amqp.Publishing
	for _, id := range ids {
		from, to := creditOf("from-"+id), creditOf(id+"-to")
		transfers = append(transfers, transfer(id, from.Wallet, to.Wallet, to.Amount))
		balances[from.Wallet] -= to.Amount
		balances[to.Wallet] += to.Amount
	}
	w.publishRaw("evt.job", transfers...)

	w.awaitDone("teller", ids...)
	first.wantNoFailedCall()
	second.wantNoFailedCall()
	w.wantBalances(balances)
}
