package test

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"path"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	ledgerSource    = "../plugins/ledger"
	ledgerQueue     = "ledger"
	creditedQueue   = "credited" // gathers what the ledger emits
	paymentReceived = "evt.payment.received"
	walletCredited  = "evt.wallet.credited"
)

const createWallets = `
	CREATE TABLE wallets (id text PRIMARY KEY, balance bigint NOT NULL);
	INSERT INTO wallets SELECT 'w' || n, 0 FROM generate_series(10, 49) AS n`

// ledgerQueues takes the key to bind, the plugin's path, and more settings for its queue.
const ledgerQueues = `
queues:
  - name: credited
    bind: [evt.wallet.credited]
  - name: ledger
    bind: [%s]
    wasm:
      path: %q
      sql:
        credit: {statement: "UPDATE wallets SET balance = balance + $2 WHERE id = $1", rows: 1}
    %s
`

// leanPlugin returns the path of the module built from dir, with no HTTP client to compile.
func leanPlugin(t *testing.T, dir string) string {
	t.Helper()
	return build(t, path.Base(dir)+".wasm", []string{"GOOS=wasip1", "GOARCH=wasm"}, "-buildmode=c-shared", "-tags=kz_nohttp", dir)
}

// newLedgerWorld has plugins/ledger and its wallets. settings is a line of YAML for its queue.
func newLedgerWorld(t *testing.T, s setup, settings string) *world {
	t.Helper()
	s.binary = fastBinary(t)
	s.config += fmt.Sprintf(ledgerQueues, paymentReceived, leanPlugin(t, ledgerSource), settings)
	w := newWorld(t, s)
	w.exec(createWallets)
	return w
}

type credit struct {
	Wallet string `json:"wallet"`
	Amount int64  `json:"amount"`
}

// creditOf derives a credit from its id, so that ids alone say what the balances must be.
func creditOf(id string) credit {
	luck := int64(crc32.ChecksumIEEE([]byte(id)))
	return credit{Wallet: fmt.Sprint("w", 10+luck%40), Amount: 1 + luck}
}

func (c credit) message(id string) amqp.Publishing {
	body, _ := json.Marshal(c) // a string and a number always marshal
	return amqp.Publishing{MessageId: id, ContentType: "application/json", Body: body}
}

// pay sends the credit of each id to the ledger, past the outbox, and returns the ids.
func (w *world) pay(ids ...string) []string {
	w.t.Helper()
	messages := make([]amqp.Publishing, len(ids))
	for i, id := range ids {
		messages[i] = creditOf(id).message(id)
	}
	w.publishRaw(paymentReceived, messages...)
	return ids
}

// closeGateMidBatch holds a batch at the last wallet, when those that sort before it have had their effects.
func (w *world) closeGateMidBatch() *gate {
	w.t.Helper()
	g := w.closeGate(`TRIGGER gate AFTER UPDATE ON wallets`)
	w.exec(`CREATE OR REPLACE TRIGGER gate AFTER UPDATE ON wallets FOR EACH ROW WHEN (NEW.id = 'w49') EXECUTE FUNCTION wait_at_gate()`)
	return g
}

// wantNoFailedCall checks that no call has had an outcome that can spend an attempt.
func (h *host) wantNoFailedCall() {
	h.w.t.Helper()
	for _, outcome := range []string{"failed", "unavailable", "permanent"} {
		if n := h.metric("kzhost_calls_total", `outcome="`+outcome+`"`); n > 0 {
			h.w.t.Errorf("%d calls on %s were %s", n, h.name, outcome)
		}
	}
}

// wantCreditedOnce waits for the credits, drains the hosts so that nothing more
// can commit, and checks that these and no others were applied and announced, each once.
func (w *world) wantCreditedOnce(ids ...string) {
	w.t.Helper()
	w.awaitDone(ledgerQueue, ids...)
	awaitProgress(w.t, "the copies are delivered", func() int { return w.depth(ledgerQueue) })
	w.awaitPublished()
	for _, h := range w.hosts {
		if h.running() {
			h.stop()
		}
	}

	balances := map[string]int64{}
	for _, id := range ids {
		balances[creditOf(id).Wallet] += creditOf(id).Amount
	}
	w.wantBalances(balances)
	if n := w.count(`SELECT count(*) FROM outbox WHERE routing_key = $1`, walletCredited); n != len(ids) {
		w.t.Errorf("%d events were emitted for %d credits", n, len(ids))
	}
	events := w.takeCreditedEvents()
	if wrong := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return len(events[id]) == 1 }); len(wrong) > 0 {
		w.t.Errorf("%d credits do not have exactly one event; %q has %d", len(wrong), wrong[0], len(events[wrong[0]]))
	}
	if len(events) != len(ids) {
		w.t.Errorf("the events tell of %d credits, want %d", len(events), len(ids))
	}
}

// wantBalances checks the wallets of createWallets.
func (w *world) wantBalances(want map[string]int64) {
	w.t.Helper()
	for n := 10; n < 50; n++ {
		wallet := fmt.Sprint("w", n)
		if got := int64(w.count(`SELECT balance FROM wallets WHERE id = $1`, wallet)); got != want[wallet] {
			w.t.Errorf("%s has %d, want %d", wallet, got, want[wallet])
			return
		}
	}
}

// takeCreditedEvents empties the credited queue, and returns the ids of each
// credit's events. A row that was relayed twice has one id, and so is one event.
func (w *world) takeCreditedEvents() map[string]set {
	w.t.Helper()
	events, queued := map[string]set{}, w.depth(creditedQueue)
	must(w.t, w.withChannel(func(ch *amqp.Channel) error {
		deliveries, err := ch.Consume(creditedQueue, "", true, false, false, false, nil)
		if err != nil {
			return err
		}
		for range queued {
			var m amqp.Delivery
			select {
			case m = <-deliveries:
			case <-time.After(patience):
				return errors.New("an event has vanished")
			}
			var event struct {
				credit
				ID string `json:"credit"`
			}
			if json.Unmarshal(m.Body, &event) != nil || event.credit != creditOf(event.ID) {
				return fmt.Errorf("the event %q does not describe a credit that was sent", m.Body)
			}
			if events[event.ID] == nil {
				events[event.ID] = set{}
			}
			events[event.ID].add(m.MessageId)
		}
		return nil
	}))
	return events
}
