package test

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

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
