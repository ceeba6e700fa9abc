package test

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"net/http"
	"path"
	"slices"
	"strings"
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

func TestDuplicatesCreditOnce(t *testing.T) {
	t.Parallel()
	w := newLedgerWorld(t, setup{}, "")
	first, second := w.start(), w.start()
	ids := numbered("credit", 300)
	w.pay(slices.Sorted(slices.Values(slices.Concat(ids, ids)))...) // side by side, so that each host gets one
	w.awaitDone(ledgerQueue, ids...)
	w.pay(ids...)

	awaitProgress(t, "the copies are dropped", func() int { return 2*len(ids) - first.messages("duplicate") - second.messages("duplicate") })
	w.wantCreditedOnce(ids...)
}

func TestCrashMidBatchCreditsOnce(t *testing.T) {
	t.Parallel()
	w := newLedgerWorld(t, setup{}, "")
	gate := w.closeGateMidBatch()
	h := w.start()
	ids := w.pay(numbered("credit", 300)...)
	gate.awaitVisitor()

	h.kill()
	gate.admit()
	w.start()
	w.wantCreditedOnce(ids...)
}

func TestCutDuringCommitCreditsOnce(t *testing.T) {
	t.Parallel()
	for how, end := range map[string]func(*gate){"committed": (*gate).admit, "rolled back": (*gate).abort} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			w := newLedgerWorld(t, setup{}, "")
			gate, database := w.closeGate(atCompletionCommit), newLink(t, w.databaseURL)
			h := w.start("DATABASE_URL=" + database.url)
			ids := w.pay(numbered("credit", 100)...)
			gate.awaitVisitor()

			database.down()
			end(gate)
			if n := w.done(ledgerQueue, ids...); (n > 0) != (how == "committed") {
				t.Fatalf("%d credits are done", n)
			}
			database.up()

			h.awaitMessages(len(ids), "done")
			h.wantNoFailedCall()
			w.wantCreditedOnce(ids...)
		})
	}
}

func TestBadCreditFailsAlone(t *testing.T) {
	t.Parallel()
	w := newLedgerWorld(t, setup{}, briefRetry)
	w.exec(`INSERT INTO wallets VALUES ('full', $1), ('capped', 0)`, int64(math.MaxInt64))
	w.exec(`ALTER TABLE wallets ADD CONSTRAINT under_the_cap CHECK (id <> 'capped' OR balance < 100)`)
	deaths := map[string]struct{ attempts, reason string }{
		"unknown": {"5", "affected 0 rows"},
		"full":    {"1", "out of range"},
		"capped":  {"1", "under_the_cap"},
	}
	w.declare() // a backlog puts the bad ones in batches with the good
	var good []string
	for wallet := range deaths {
		good = append(good, w.pay(numbered("before-"+wallet, 50)...)...)
		w.publishRaw(paymentReceived, credit{wallet, 100}.message(wallet))
	}
	good = append(good, w.pay(numbered("last", 50)...)...)
	h := w.start()

	for _, letter := range w.takeDeadLetters(ledgerQueue, len(deaths)) {
		want := deaths[letter.MessageId]
		w.wantReason(letter, "statement credit", want.reason)
		if got := fmt.Sprint(letter.Headers["kz-attempts"]); got != want.attempts {
			t.Errorf("%q died after %s attempts, want %q", letter.MessageId, got, want.attempts)
		}
	}
	h.awaitMessages(len(good), "done")
	if calls, want := h.metric("kzhost_calls_total"), len(good)+5+1+1; calls != want {
		t.Errorf("%d calls, want %d: one for each good credit", calls, want)
	}
	w.wantCreditedOnce(good...)
}

func TestDroppedTablePausesTheQueue(t *testing.T) {
	t.Parallel()
	w := newLedgerWorld(t, setup{}, "retry: {initial: 200ms, max: 500ms}")
	h := w.start()
	w.exec(`DROP TABLE wallets`)
	ids := w.pay(numbered("credit", 600)...)

	eventually(t, "the target is paused", h.paused)
	throughout(t, 5*time.Second, "it is paused, and the DLQ is empty", func() bool { return h.paused() && w.depth(ledgerQueue+".dlq") == 0 })
	w.exec(createWallets)
	w.wantCreditedOnce(ids...)
}

func TestMessageWithoutIDHasNoEffects(t *testing.T) {
	t.Parallel()
	w := newLedgerWorld(t, setup{}, "")
	w.start()
	w.publishRaw(paymentReceived, creditOf("nameless").message(""))
	w.wantReason(w.takeDeadLetters(ledgerQueue, 1)[0], "has no id")
	w.wantCreditedOnce(w.pay("named")...)
}

func TestEmittedEventHasTheCorrelationIDAndTheTrace(t *testing.T) {
	t.Parallel()
	const traceID = "0af7651916cd43dd8448eb211c80319c"
	w := newLedgerWorld(t, setup{}, "")
	emit := func(id string, env ...string) (traceparent string) {
		h := w.start(env...)
		defer h.stop()
		m := creditOf(id).message(id)
		m.Headers = amqp.Table{"kz-correlation-id": "request-" + id, "traceparent": "00-" + traceID + "-b7ad6b7169203331-01"}
		w.publishRaw(paymentReceived, m)

		event := w.takeMessages(creditedQueue, 1)[0]
		w.wantHeaders(event, map[string]string{"kz-type": walletCredited, "kz-version": "1", "kz-producer": "shop", "kz-correlation-id": "request-" + id})
		if event.MessageId == "" || event.MessageId == id {
			t.Errorf("the event has the id %q, want one of its own", event.MessageId)
		}
		traceparent, _ = event.Headers["traceparent"].(string)
		return traceparent
	}

	if got := emit("unrecorded"); got != "00-"+traceID+"-b7ad6b7169203331-01" {
		t.Errorf("with no exporter, the event has traceparent %q", got)
	}
	endpoint, find := receiveSpans(t)
	got := emit("recorded", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT="+endpoint+"/v1/traces")
	process, publish := find("process "+ledgerQueue), find("publish "+eventsExchange)
	if got != fmt.Sprintf("00-%s-%x-01", traceID, publish.GetSpanId()) || !slices.Equal(publish.GetParentSpanId(), process.GetSpanId()) {
		t.Errorf("the event has traceparent %q, from a span under %x; want it under %x", got, publish.GetParentSpanId(), process.GetSpanId())
	}
}

func TestOnDoneCommitsWithAWebhooksDoneRow(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{queue: briefRetry + "on-done: INSERT INTO receipts VALUES ($1)"})
	w.exec(`CREATE TABLE receipts (id text)`)
	w.hook.answer(func(c call) int {
		switch {
		case c.id == "rejected":
			return http.StatusUnprocessableEntity
		case c.id == "retried" && c.nth == 1:
			return http.StatusInternalServerError
		}
		return http.StatusOK
	})
	h := w.start()
	ids := w.insert(append(numbered("order", 50), "retried", "'); DROP TABLE receipts; --")...)
	w.publish(ids...)
	w.publish("rejected", "")

	w.takeDeadLetters(ordersQueue, 2)
	w.wantCalls(0, "")
	h.awaitMessages(len(ids), "done")
	h.awaitMessages(len(ids), "duplicate")
	if got := w.column(`SELECT id FROM receipts ORDER BY id COLLATE "C"`); !slices.Equal(got, slices.Sorted(slices.Values(ids))) {
		t.Errorf("the receipts are %q", got)
	}
	if n := w.count(`SELECT count(*) FROM receipts JOIN processed_messages AS done ON message_id = id AND done.xmin = receipts.xmin`); n != len(ids) {
		t.Errorf("%d of %d receipts were written in the transaction of their done row", n, len(ids))
	}
}

func TestBadStatementStopsTheStartAndIsNamed(t *testing.T) {
	t.Parallel()
	w := newLedgerWorld(t, setup{}, "on-done: UPDATE payments SET settled = true WHERE id = $1")
	w.exec(`ALTER TABLE wallets RENAME balance TO amount`)
	for _, command := range []string{"run", "check --connect"} {
		r := w.run(strings.Fields(command)...)
		for _, want := range []string{"wasm.sql.credit", `column "balance"`, "on-done", `relation "payments"`} {
			if r.code != 1 || !strings.Contains(r.stdout+r.stderr, want) {
				t.Errorf("%s: want exit 1 and %q, got exit %d:\n%s%s", command, want, r.code, r.stdout, r.stderr)
			}
		}
	}

	w.exec(`ALTER TABLE wallets RENAME amount TO balance; CREATE TABLE payments (id text, settled boolean)`)
	w.mustRun("check", "--connect")
}

const createSamples = `
	CREATE TABLE samples (
		id text, whole bigint, exact numeric, inexact float8, moment timestamptz,
		key uuid, bytes bytea, doc jsonb, words text, empty text, absent text)`

// tellerQueue takes the plugin's path, and more settings for its queue.
const tellerQueue = `
queues:
  - name: teller
    bind: [evt.job]
    wasm:
      path: %q
      sql:
        credit: {statement: "UPDATE wallets SET balance = balance + $2 WHERE id = $1", rows: 1}
        balance: SELECT balance FROM wallets WHERE id = $1
        insert: INSERT INTO samples VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
        select: SELECT whole, exact, inexact, moment, key, bytes, doc, words, empty, absent FROM samples WHERE id = $1
    %s
`

// newTellerWorld has testdata/plugins/teller and its tables. settings is a line of YAML for its queue.
func newTellerWorld(t *testing.T, s setup, settings string) *world {
	t.Helper()
	s.binary = fastBinary(t)
	s.config += fmt.Sprintf(tellerQueue, leanPlugin(t, "./testdata/plugins/teller"), settings)
	w := newWorld(t, s)
	w.exec(createWallets)
	w.exec(createSamples)
	return w
}

func transfer(id, from, to string, amount int64) amqp.Publishing {
	return job(id, "transfer", fmt.Sprintf(`{"from": %q, "to": %q, "amount": %d}`, from, to, amount))
}

// The first update keeps its lock until there has been a second, in another transaction.
const createMeeting = `
	CREATE SEQUENCE updates;
	CREATE FUNCTION meet() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM nextval('updates');
		WHILE (SELECT last_value FROM updates) < 2 LOOP
			PERFORM pg_sleep(0.01);
		END LOOP;
		RETURN NULL;
	END $$;
	CREATE TRIGGER meet AFTER UPDATE ON wallets FOR EACH ROW EXECUTE FUNCTION meet()`

func TestDeadlockBetweenHostsSpendsNoAttempt(t *testing.T) {
	t.Parallel()
	w := newTellerWorld(t, setup{}, "concurrency: 1\n    prefetch: 1") // each host gets one transfer
	w.exec(createMeeting)
	first, second := w.start(), w.start()
	w.publishRaw("evt.job", transfer("there", "w10", "w11", 100), transfer("back", "w11", "w10", 1))

	for _, h := range []*host{first, second} {
		h.awaitMessages(1, "done")
		if n := h.metric("kzhost_calls_total"); n != 1 {
			t.Errorf("%s made %d calls, want 1", h.name, n)
		}
	}
	if n := w.count(`SELECT last_value FROM updates`); n <= 4 {
		t.Errorf("only %d updates ran, so there was no deadlock", n)
	}
	w.wantBalances(map[string]int64{"w10": -99, "w11": 99})
}

func TestTypedValuesTravelExactly(t *testing.T) {
	t.Parallel()
	testTypedValues(t, setup{})
}

func testTypedValues(t *testing.T, s setup) {
	w := newTellerWorld(t, s, "")
	w.exec(`INSERT INTO samples VALUES ('wanted', 9223372036854775807, 12345678901234567890.000000000000000001, 0.30000000000000004,
		'2024-02-29 18:14:59.999999+00', '0af76519-16cd-43dd-8448-eb211c80319c', '\x00ff5c783431', '{"n": 9007199254740993}',
		'it''s "é", \ $1; --', '', NULL)`)
	w.start()
	w.publishRaw("evt.job", job("stored", "store", ""), job("copied", "copy", "wanted"))
	w.awaitDone("teller", "stored", "copied")

	const values = `SELECT (to_jsonb(samples) - 'id')::text FROM samples WHERE id = $1`
	for _, id := range []string{"stored", "copied"} {
		if got, want := w.column(values, id), w.column(values, "wanted"); !slices.Equal(got, want) {
			t.Errorf("the %s row is\n%s, want\n%s", id, got, want)
		}
	}
}

func TestQueryDuringADatabaseOutageSpendsNoAttempt(t *testing.T) {
	t.Parallel()
	w := newTellerWorld(t, setup{}, "timeout: 2m")
	database := newLink(t, w.databaseURL)
	h := w.start("DATABASE_URL=" + database.url)
	w.publishRaw("evt.job", job("a", "watch", "w10"))
	eventually(t, "the plugin is querying", func() bool { return len(h.logged("watching")) > 0 })

	database.down()
	eventually(t, "the call ends", func() bool { return h.metric("kzhost_calls_total") > 0 })
	w.exec(`UPDATE wallets SET balance = 100 WHERE id = 'w10'`)
	database.up()

	w.awaitDone("teller", "a")
	h.wantNoFailedCall()
	w.wantBalances(map[string]int64{"w10": 100 + 1})
}
