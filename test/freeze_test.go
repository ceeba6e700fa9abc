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
	first, second := w.startRivals("")

	thaw := first.freeze()
	close(failFirst)
	within(t, takeover, "the second host takes over", func() bool { return w.hook.callCount() == 2 })

	// The first host wakes to a failed call, releases what it takes for its claim, and retries.
	thaw()
	throughout(t, 4*time.Second, "the second host has its claim, and the only call", func() bool {
		calls := w.hook.calls()
		return len(calls) == 2 && calls[1].ended.IsZero() && w.count(`SELECT count(*) FROM kzhost_claims WHERE expires_at > now()`) == 1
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
	first, second := w.startRivals("")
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
	within(t, takeover, "another host relays the row", func() bool { return w.hook.unhandled("a") == 0 })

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
	stuck := func() bool {
		return w.count(`SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
			WHERE relation = 'outbox'::regclass AND wait_event = 'ClientWrite'`) > 0
	}

	// The host runs for a moment at a time, until it is frozen with a row on its
	// way to it that is larger than the sockets can buffer.
	var ids []string
	thaw := first.freeze()
	eventually(t, "the database waits for the host to read", func() bool {
		if w.pendingRows() == 0 {
			ids = numbered("large", len(ids)+1)
			w.exec(`INSERT INTO outbox (routing_key, message_id, payload) VALUES ($1, $2, to_jsonb(repeat('x', 15 << 20)))`,
				orderPlaced, ids[len(ids)-1])
		}
		thaw()
		time.Sleep(5 * time.Millisecond)
		thaw = first.freeze()
		return poll(500*time.Millisecond, stuck)
	})
	w.expect(orderPlaced, ids...)

	within(t, takeover, "the database gives up on the host", func() bool { return !stuck() })
	w.start()
	w.awaitPublished()
	thaw()
	w.awaitDone(ordersQueue, ids...)
}
