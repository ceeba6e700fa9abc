package test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

// briefRetry is the default schedule, ten times as fast.
const briefRetry = "retry: {initial: 50ms, max: 1s}\n"

// failPoison answers status for the ids that begin with "poison" on the orders queue, and otherwise 200.
func (h *webhook) failPoison(status int) {
	h.answer(func(c call) int {
		if c.queue == ordersQueue && strings.HasPrefix(c.id, "poison") {
			return status
		}
		return http.StatusOK
	})
}

// oneInTwenty returns n ids in the order to send them, and the same ids by kind.
func oneInTwenty(n int) (all, healthy, poison []string) {
	healthy, poison = numbered("healthy", n-n/20), numbered("poison", n/20)
	for i, id := range poison {
		all = append(append(all, id), healthy[19*i:19*(i+1)]...)
	}
	return all, healthy, poison
}

func TestWaitingPoisonDoesNotHoldUpTheQueue(t *testing.T) {
	t.Parallel()
	const prefetch = 8
	w := newWorld(t, setup{binary: fastBinary(t), queue: "concurrency: 4\nprefetch: 8"})
	w.hook.failPoison(http.StatusInternalServerError)
	w.declare()
	all, healthy, poison := oneInTwenty(400)
	w.publish(all...)
	w.start()

	w.takeDeadLetters(ordersQueue, len(poison))
	w.awaitHandled(healthy...)
	w.wantCalls(1, healthy...)
	w.wantCalls(5, poison...)
	// Had each kept its place while it waited, the queue would have stood still until the first died.
	calls := w.hook.calls()
	firstDeath := slices.IndexFunc(calls, func(c call) bool { return c.nth == 5 })
	waiting := slices.DeleteFunc(calls[:firstDeath], func(c call) bool { return c.succeeded() || c.nth > 1 })
	if len(waiting) <= prefetch {
		t.Errorf("only %d failing messages had been reached when the first died", len(waiting))
	}
}

func TestMessageThatAloneIsUnavailableReachesTheDLQ(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{queue: briefRetry})
	w.hook.failPoison(http.StatusServiceUnavailable)
	h := w.start()
	w.insert("poison")

	sent := 0
	eventually(t, "it is dead-lettered", func() bool {
		sent++
		w.awaitHandled(w.insert(numbered("healthy", sent)[sent-1])...)
		return w.depth(ordersDLQ) > 0
	})
	w.wantReason(w.takeDeadLetters(ordersQueue, 1)[0], "503")
	if h.paused() {
		t.Error("one message has left the handler paused")
	}
}

func TestHealthyMessagesGetPastABurstOfPoison(t *testing.T) {
	t.Parallel()
	testBurstOfPoison(t, 200, briefRetry+"concurrency: 4")
}

func testBurstOfPoison(t *testing.T, burst int, queue string) {
	w := newWorld(t, setup{binary: fastBinary(t), queue: queue})
	w.hook.failPoison(http.StatusInternalServerError)
	w.declare()
	poison := w.publish(numbered("poison", burst)...)
	healthy := w.publish(numbered("healthy", 100)...)

	w.start()
	began := time.Now()
	within(t, 30*time.Second, "the healthy ones are handled", func() bool { return w.hook.unhandled(healthy...) == 0 })
	t.Logf("the healthy ones were handled after %v", time.Since(began).Round(time.Millisecond))
	w.keepSending(20*time.Millisecond, "the rest are dead", func() int { return len(poison) - w.depth(ordersDLQ) })
	t.Logf("the rest were dead after %v and %d calls", time.Since(began).Round(time.Millisecond), w.hook.callCount())
	w.takeDeadLetters(ordersQueue, len(poison))
	w.wantCalls(1, healthy...)
}

func TestWithoutPausingEveryFailureSpendsAnAttempt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{queue: briefRetry + "pause: false"})
	w.hook.failPoison(http.StatusServiceUnavailable)
	w.start()
	ids := w.insert(numbered("poison", 30)...)

	w.takeDeadLetters(ordersQueue, len(ids))
	w.wantCalls(5, ids...)
}
