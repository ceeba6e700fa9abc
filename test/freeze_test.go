package test

import (
	"net/http"
	"testing"
	"time"
)

func TestFrozenHostLosesItsClaimAndDropsNoOther(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	failFirst, finishSecond := make(chan struct{}), make(chan struct{})
	w.hook.answer(func(c call) int {
		if c.nth == 1 {
			c.hold(failFirst)
			return http.StatusInternalServerError
		}
		c.hold(finishSecond)
		return http.StatusOK
	})
	first, second := w.startRivals("a", "")

	thaw := first.freeze()
	close(failFirst)
	within(t, takeover, "the second host takes over", func() bool { return w.hook.callCount() == 2 })

	// The first host wakes to a failed call, releases what it takes for its claim, and retries.
	thaw()
	throughout(t, 4*time.Second, "the second host's call is the only one", func() bool {
		calls := w.hook.calls()
		return len(calls) == 2 && calls[1].ended.IsZero()
	})
	close(finishSecond)
	eventually(t, "the other copy is dropped", func() bool { return first.messages("duplicate")+second.messages("duplicate") == 1 })
	w.wantCalls(2, "a")
}

func TestHostFrozenInItsCompletionBlocksNobody(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	gate := w.closeGate(atCompletion)
	release := w.hook.holdFirstCalls(http.StatusOK, "a")
	first, second := w.startRivals("a", "")
	release()
	gate.awaitVisitor()

	thaw := first.freeze()
	gate.open()
	w.publish("b")
	within(t, takeover, "the second host settles its copy and the next message", func() bool {
		return second.messages("done")+second.messages("duplicate") >= 2
	})
	calls := w.hook.callCount()

	thaw()
	eventually(t, "the first host settles its own", func() bool { return first.messages("done")+first.messages("duplicate") == 1 })
	if n := w.hook.callCount() - calls; n > 0 {
		t.Errorf("%d more calls followed the thaw", n)
	}
}

func TestHostFrozenWithLockedRowsBlocksNobody(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	broker := newLink(t, w.brokerURL)
	first := w.start("AMQP_URL=" + broker.url)

	// With no confirm to come, the relay stays inside its transaction.
	broker.blackHole()
	w.insert("a")
	eventually(t, "the row is locked", func() bool { return w.count(`SELECT count(*) FROM outbox WHERE xmax <> 0`) == 1 })
	thaw := first.freeze()
	broker.up()
	w.launch()
	within(t, takeover, "another host relays the row", func() bool { return w.hook.unhandled(ordersQueue, "a") == 0 })

	thaw()
	first.awaitReady()
	w.awaitDone(ordersQueue, "a")
	w.wantCalls(1, "a")
}

// A session that waits to write to its client is active, not idle in its
// transaction, so the time-out for idle sessions does not end it.
func TestHostFrozenWhileReadingRowsBlocksNobody(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{binary: fastBinary(t)})
	first := w.start()
	w.awaitDone(ordersQueue, w.insert("warm-up")...)
	w.awaitPublished()

	// The table lock holds the relay's query until the host is frozen. Its
	// answer is then more than the sockets can buffer.
	tx, err := w.db.Begin(t.Context())
	must(t, err)
	defer tx.Rollback(t.Context()) //nolint:errcheck // only a failed test has not committed
	_, err = tx.Exec(t.Context(), `
		INSERT INTO outbox (routing_key, message_id, payload) VALUES ('evt.order.placed', 'large', to_jsonb(repeat('x', 15 << 20)));
		LOCK TABLE outbox IN EXCLUSIVE MODE`)
	must(t, err)
	eventually(t, "the relay waits for the table", func() bool {
		return w.count(`SELECT count(*) FROM pg_locks WHERE relation = 'outbox'::regclass AND mode = 'RowShareLock' AND NOT granted`) > 0
	})
	thaw := first.freeze()
	must(t, tx.Commit(t.Context()))
	w.expect(orderPlaced, "large")

	w.launch()
	within(t, takeover, "another host relays the row", func() bool { return w.pendingRows() == 0 })
	thaw()
	w.awaitDone(ordersQueue, "large")
}
