package test

import (
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// The broker refuses a declaration whose arguments differ in any way that it knows of.
func TestKitServiceCanDeclareTheSameTopology(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	w.start()
	for _, queue := range []string{ordersQueue, ordersDLQ} {
		if _, exists := w.inspect(queue); !exists {
			t.Fatalf("%s was not declared", queue)
		}
	}

	w.declareQueue(ordersQueue, amqp.Table{
		"x-queue-type": "quorum", "x-dead-letter-exchange": "krizaka.dlx", "x-dead-letter-routing-key": ordersDLQ,
	})
	w.declareQueue(ordersDLQ, amqp.Table{"x-queue-type": "quorum"})
	must(t, w.withChannel(func(ch *amqp.Channel) error {
		must(t, ch.ExchangeDeclare("krizaka.dlx", amqp.ExchangeDirect, true, false, false, false, nil))
		return ch.Publish("krizaka.dlx", ordersDLQ, false, false, amqp.Publishing{MessageId: "from-the-kit"})
	}))
	w.takeDeadLetters(ordersQueue, 1)
}

func TestRunCreatesNoTable(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{unmigrated: true})
	if r := w.run("run"); r.code != 1 || !strings.Contains(r.stderr, "kzhost db migrate") {
		t.Errorf("exit %d: %s", r.code, r.stderr)
	}
	if made := w.column(`SELECT relname::text FROM pg_class WHERE relnamespace = current_schema()::regnamespace`); len(made) > 0 {
		t.Errorf("it created %q", made)
	}
}

func TestRunDeletesNoQueueBindingOrUnpublishedRow(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{config: "queues: [{name: retired, bind: [evt.order.placed]}]"})
	w.declare()
	w.publish("before")
	w.exec(`INSERT INTO outbox (routing_key, message_id, payload, created_at, next_attempt_at, published_at)
		SELECT 'evt.unwanted', id, '{}', '2000-01-01', due::timestamptz, published::timestamptz FROM (VALUES
			('unroutable', '2000-01-01', NULL), ('delayed', '2999-01-01', NULL), ('failed', 'infinity', NULL),
			('published', '2000-01-01', '2000-01-01')) AS rows (id, due, published)`)

	w.configure("outbox: {purge-interval: 1s}", "bind: [evt.order.paid]")
	w.start()
	eventually(t, "the published row is purged", func() bool { return w.count(`SELECT count(published_at) FROM outbox`) == 0 })
	if left := w.column(`SELECT message_id FROM outbox ORDER BY 1`); !slices.Equal(left, []string{"delayed", "failed", "unroutable"}) {
		t.Errorf("the rows left are %q", left)
	}
	w.awaitHandled("before", w.publish("by-the-old-binding")[0])
	w.takeMessages("retired", 2)
}

func TestDisabledPartsAreDeclaredButIdle(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{config: "outbox: {enabled: false}", queue: "enabled: false"})
	h := w.start()
	w.insert("row")
	w.publish("message")
	eventually(t, "the message is queued", func() bool { return w.depth(ordersQueue) == 1 })
	throughout(t, time.Second, "nothing moves", func() bool {
		q, _ := w.inspect(ordersQueue)
		return q.Consumers == 0 && q.Messages == 1 && w.pendingRows() == 1
	})
	h.stop()

	w.configure("", "")
	w.start()
	w.awaitHandled("row", "message")
}

func TestRateCapsCalls(t *testing.T) {
	t.Parallel()
	const perSecond = 20
	w := newWorld(t, setup{queue: "rate: 20/s"})
	w.start()
	began := time.Now()
	w.awaitHandled(w.insert(numbered("order", 2*perSecond)...)...)

	for i, c := range w.hook.calls() {
		if after := c.began.Sub(began); after < time.Duration(i-1)*time.Second/perSecond {
			t.Fatalf("call %d came after only %v", i+1, after)
		}
	}
}

func TestMemoryStoreDropsDuplicatesWithNoTable(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{config: "dedup: {store: memory}"})
	h := w.start()
	ids := w.publish(numbered("order", 20)...)
	w.publish(ids...)

	h.awaitMessages(len(ids), "duplicate")
	w.wantCalls(1, ids...)
	if w.count(`SELECT count(to_regclass('processed_messages')) + count(to_regclass('kzhost_claims'))`) != 0 {
		t.Error("the tables of the postgres store were created")
	}
}

func TestNoStoreDeliversEveryCopy(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{config: "dedup: {store: none}"})
	h := w.start()
	w.awaitHandled(w.publish("twice")...)
	h.awaitMessages(1, "done")
	// The audit allows a second call only after a crash.
	now := time.Now()
	h.interruptions = append(h.interruptions, span{now, now})
	w.publish("twice")

	h.awaitMessages(2, "done")
	w.wantCalls(2, "twice")
}
