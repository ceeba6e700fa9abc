package test

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestCrashDuringHandlerRedelivers(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	w.hook.holdFirstCalls(http.StatusOK, "a")
	h := w.start()
	w.insert("a")
	w.hook.awaitCall("a", 1)
	w.awaitPublished()

	h.kill()
	w.launch()
	within(t, takeover, "the message is handled again", func() bool { return w.hook.unhandled("a") == 0 })
	w.awaitDone(ordersQueue, "a")
	w.wantCalls(2, "a")
}

func TestCrashBetweenConfirmAndMarkHandlesOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{config: "queues: [{name: tap, bind: [evt.order.placed]}]"})
	gate := w.closeGate(atMark)
	h := w.start()
	w.insert("a")
	gate.awaitVisitor()
	w.awaitDone(ordersQueue, "a")

	h.kill()
	gate.abort()
	if w.pendingRows() != 1 {
		t.Fatal("the row is marked although its transaction was aborted")
	}
	h = w.start()
	w.awaitPublished()
	h.awaitMessages(1, "duplicate")

	w.wantCalls(1, "a")
	must(t, w.withChannel(func(ch *amqp.Channel) error {
		for n := 1; n <= 2; n++ {
			if m, ok, err := ch.Get("tap", true); !ok || m.MessageId != "a" {
				t.Errorf("publication %d: found %v, id %q, error %v", n, ok, m.MessageId, err)
			}
		}
		return nil
	}))
}

func TestCopyWaitsForTheOutcomeOfTheFirst(t *testing.T) {
	t.Parallel()
	begin := func(t *testing.T, status int) (w *world, first, second *host, release func()) {
		t.Parallel()
		w = newWorld(t, setup{})
		release = w.hook.holdFirstCalls(status, "a")
		first, second = w.startRivals("")
		throughout(t, 2*time.Second, "the copy is neither handled nor dropped", func() bool {
			return w.hook.callCount() == 1 && second.messages("duplicate") == 0
		})
		return w, first, second, release
	}

	t.Run("which succeeds", func(t *testing.T) {
		w, _, second, release := begin(t, http.StatusOK)
		release()
		second.awaitMessages(1, "duplicate")
		w.wantCalls(1, "a")
	})
	t.Run("which fails", func(t *testing.T) {
		// The failure is permanent, so only the copy is left to succeed.
		w, _, second, release := begin(t, http.StatusBadRequest)
		release()
		w.takeDeadLetters(ordersQueue, 1)
		second.awaitMessages(1, "done")
		w.wantCalls(2, "a")
	})
	t.Run("whose host dies", func(t *testing.T) {
		w, first, second, _ := begin(t, http.StatusOK)
		first.kill()
		within(t, takeover, "the second host takes over", func() bool { return w.hook.unhandled("a") == 0 })
		second.awaitMessages(1, "duplicate")
		w.wantCalls(2, "a")
	})
}

func TestSigtermFinishesRunningCallsAndRepeatsNone(t *testing.T) {
	t.Parallel()
	const concurrency, answered = 32, 200
	w := newWorld(t, setup{})
	var calls, held atomic.Int32
	release := make(chan struct{})
	w.hook.answer(func(c call) int {
		if calls.Add(1) > answered {
			held.Add(1)
			c.hold(release)
		} else if strings.HasSuffix(c.id, "0") {
			return http.StatusInternalServerError // in back-off when the signal comes
		}
		return http.StatusOK
	})
	h := w.start()
	ids := w.insert(numbered("order", 1500)...)
	eventually(t, "every call slot is taken", func() bool { return held.Load() == concurrency })

	h.signal(syscall.SIGTERM)
	throughout(t, time.Second, "the host waits for its calls", h.running)
	close(release)
	if code := h.wait(); code != 0 {
		t.Fatalf("exit %d", code)
	}
	if slices.ContainsFunc(w.hook.calls(), func(c call) bool { return c.status == noAnswer }) {
		t.Error("the host abandoned a call")
	}
	if handled, done := len(ids)-w.hook.unhandled(ids...), w.done(ordersQueue, ids...); done != handled {
		t.Errorf("%d calls succeeded, but %d are recorded as done", handled, done)
	}
	if n := w.count(`SELECT count(*) FROM kzhost_claims`); n > 0 {
		t.Errorf("%d claims were left for the next host to wait out", n)
	}

	h = w.start()
	w.awaitDone(ordersQueue, ids...)
	if n := h.messages("duplicate"); n > 0 {
		t.Errorf("%d messages came again: they were not acked, or their rows not marked", n)
	}
}
