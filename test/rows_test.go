package test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// attempts returns how many attempts an unpublished row has spent.
func (w *world) attempts(id string) int {
	w.t.Helper()
	return w.count(`SELECT attempts FROM outbox WHERE message_id = $1 AND published_at IS NULL`, id)
}

func (w *world) awaitFailed(id string) {
	w.t.Helper()
	eventually(w.t, "row "+id+" has failed", func() bool {
		return w.count(`SELECT count(*) FROM outbox WHERE message_id = $1 AND next_attempt_at = 'infinity' AND published_at IS NULL`, id) == 1
	})
}

// mostTries is how often a row that backs off from 1 s, doubling, can have been tried since began.
func mostTries(began time.Time) int {
	return 1 + int(math.Log2(1+time.Since(began).Seconds()))
}

func TestBadRowsBackOffWhileGoodOnesFlow(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	bad := []struct{ id, change, reason string }{
		{"no-exchange", `exchange = 'nowhere'`, "nowhere"},
		{"huge-payload", `payload = to_jsonb(repeat('x', 20 << 20))`, "payload"},
		{"long-key", `routing_key = repeat('é', 150)`, "routing key"},
		{"huge-headers", `headers = jsonb_build_object('note', repeat('x', 200 << 10))`, "headers"},
		{"long-header-name", `headers = jsonb_build_object(repeat('x', 300), 1)`, "name longer"},
		{"array-headers", `headers = '[1, 2]'`, "not a JSON object"},
		{"string-headers", `headers = '"text"'`, "not a JSON object"},
		{"malformed-cc", `headers = '{"CC": "no list"}'`, "CC"},
	}
	var good []string
	for _, row := range bad {
		w.insert(row.id)
		w.exec(`UPDATE outbox SET `+row.change+`, next_attempt_at = now() WHERE message_id = $1`, row.id)
		good = append(good, w.insert(numbered("after-"+row.id, 10)...)...)
	}

	began := time.Now()
	h := w.start()
	w.awaitHandled(good...)
	for _, row := range bad {
		eventually(t, row.id+" is tried again", func() bool { return w.attempts(row.id) >= 2 })
		explains := func(e logEntry) bool { return e.ID == row.id && strings.Contains(e.Reason, row.reason) }
		if !slices.ContainsFunc(h.logged("row not published"), explains) {
			t.Errorf("the log does not blame %s for %q", row.id, row.reason)
		}
		w.leavePending(row.id)
	}
	throughout(t, 2*time.Second, "the bad rows back off", func() bool {
		return w.count(`SELECT max(attempts) FROM outbox`) <= mostTries(began)
	})
	if n := w.count(`SELECT count(*) FROM outbox WHERE message_id = ANY($1) AND published_at IS NOT NULL AND attempts = 0`, good); n != len(good) {
		t.Errorf("only %d of %d good rows were published at their first attempt", n, len(good))
	}
	w.wantCalls(1, good...)
}

func TestUnroutableRowWaitsForABinding(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	w.start()
	w.insertAs("evt.order.shipped", "early")
	eventually(t, "the row is tried, and stays unpublished", func() bool { return w.attempts("early") > 0 })

	w.declareQueue("shipping", nil, "evt.order.shipped")
	if m := w.takeMessages("shipping", 1)[0]; m.MessageId != "early" {
		t.Errorf("got %q", m.MessageId)
	}
	w.awaitPublished()
}

func TestUnroutableRowIsDroppedOnRequest(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{config: "outbox: {tables: [{name: outbox, unroutable: drop}]}"})
	w.exec(`INSERT INTO outbox (exchange, routing_key, message_id, payload)
		VALUES (DEFAULT, 'evt.unwanted', 'unwanted', '{}'), ('nowhere', 'evt.unwanted', 'misaddressed', '{}')`)
	h := w.start()

	eventually(t, "the row is dropped", func() bool { return h.metric("kzhost_outbox_rows_total", `result="dropped"`) == 1 })
	eventually(t, "a missing exchange is still a fault", func() bool { return w.attempts("misaddressed") > 0 })
	if pending := w.pendingRows(); pending != 1 {
		t.Errorf("%d rows are pending, want 1", pending)
	}
}

func TestFailedRowIsKeptAndLeftAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{config: "outbox: {max-attempts: 2, retention: 1ms, purge-interval: 1s}"})
	h := w.start()
	w.insertAs("evt.order.shipped", "doomed")
	w.awaitFailed("doomed")

	w.declareQueue("shipping", nil, "evt.order.shipped")
	w.awaitHandled(w.insert("later")...)
	eventually(t, "the later row is purged", func() bool { return w.count(`SELECT count(*) FROM outbox WHERE message_id = 'later'`) == 0 })
	counted := h.metric("kzhost_outbox_rows_total", `result="failed"`)
	if attempts, sent := w.attempts("doomed"), w.depth("shipping"); attempts != 2 || sent != 0 || counted != 1 || len(h.logged("row failed")) != 1 {
		t.Errorf("the failed row has %d attempts, was sent %d times and counted %d times", attempts, sent, counted)
	}

	w.exec(`UPDATE outbox SET attempts = 0, next_attempt_at = now()`)
	w.takeMessages("shipping", 1)
}

func TestHugeAttemptCountDoesNotOverflow(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	w.insert("routable")
	w.insertAs("evt.unwanted", "huge", "largest")
	w.exec(`UPDATE outbox SET attempts = CASE message_id WHEN 'largest' THEN 2147483647 ELSE 2000000000 END`)
	w.start()

	w.awaitHandled("routable")
	for _, id := range []string{"huge", "largest"} {
		w.awaitFailed(id)
		if n := w.attempts(id); n < 2_000_000_000 {
			t.Errorf("%s has %d attempts", id, n)
		}
	}
}

func TestFullQueueDoesNotFloodItsSiblings(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	w.declareQueue("full", amqp.Table{"x-max-length": int64(1), "x-overflow": "reject-publish"}, orderPlaced)
	w.declareQueue("sibling", nil, orderPlaced)
	w.fill("full")
	w.start()

	began := time.Now()
	w.awaitHandled(w.insert("refused")...)
	throughout(t, 7*time.Second, "the row backs off and spends no attempt", func() bool {
		return w.depth("sibling") <= 1+mostTries(began) && w.attempts("refused") == 0
	})

	w.takeMessages("full", 1)
	if m := w.takeMessages("full", 1)[0]; m.MessageId != "refused" {
		t.Errorf("got %q", m.MessageId)
	}
	w.awaitPublished()
	w.wantCalls(1, "refused")
}

func TestATablesOwnConstraintsAndNullsLoseNoEvent(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	w.exec(`ALTER TABLE outbox ADD tenant int UNIQUE DEFAULT 1, ALTER next_attempt_at DROP NOT NULL, ALTER next_attempt_at DROP DEFAULT`)
	ids := w.insert("due-at-null")
	if _, err := w.db.Exec(t.Context(), `SELECT kzhost_publish($1, 1, '{}')`, orderPlaced); err == nil {
		t.Error("kzhost_publish reported success for an event that it could not write")
	}
	w.start()
	w.awaitHandled(ids...)
}
