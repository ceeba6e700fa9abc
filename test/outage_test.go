package test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"golang.org/x/time/rate"
)

// trial is the size of a test that runs both scaled down and in full.
type trial struct {
	backlog int
	lasts   time.Duration
	queue   string // YAML
}

// begin starts a host on the backlog, with the webhook as broken as the function leaves it.
func (tr trial) begin(t *testing.T, harm func(*webhook)) (*world, *host, []string) {
	t.Helper()
	w := newWorld(t, setup{binary: fastBinary(t), queue: tr.queue})
	harm(w.hook)
	ids := w.insert(numbered("order", tr.backlog)...)
	return w, w.start(), ids
}

func answerAll(status int) func(*webhook) {
	return func(h *webhook) { h.answer(func(call) int { return status }) }
}

func hangAll(h *webhook) {
	h.answer(func(c call) int {
		c.hold(nil)
		return noAnswer
	})
}

func TestWebhookOutageCostsTimeNotMessages(t *testing.T) {
	t.Parallel()
	testOutages(t, trial{backlog: 100, lasts: 7500 * time.Millisecond, queue: briefRetry})
}

func testOutages(t *testing.T, tr trial) {
	t.Run("down", func(t *testing.T) { testOutage(t, tr, (*webhook).down, (*webhook).up) })
	t.Run("503", func(t *testing.T) {
		testOutage(t, tr, answerAll(http.StatusServiceUnavailable), answerAll(http.StatusOK))
	})
}

func testOutage(t *testing.T, tr trial, harm, mend func(*webhook)) {
	t.Parallel()
	const concurrency, probesPerSecond = 32, 5
	w, h, ids := tr.begin(t, harm)
	eventually(t, "the target is paused", h.paused)
	began, before := time.Now(), h.metric("kzhost_calls_total")
	throughout(t, tr.lasts, "the DLQ is empty", func() bool { return w.depth(ordersDLQ) == 0 })
	probes := h.metric("kzhost_calls_total") - before
	t.Logf("%d probes in %v", probes, time.Since(began).Round(time.Millisecond))
	// The calls that were running at the pause end after it.
	if probes == 0 || probes > concurrency+int(probesPerSecond*time.Since(began).Seconds()) {
		t.Error("want a few probes a second")
	}

	mend(w.hook)
	began = time.Now()
	within(t, 15*time.Second, "the backlog is handled", func() bool { return w.hook.unhandled(ids...) == 0 })
	t.Logf("the backlog was handled %v after the return", time.Since(began).Round(time.Millisecond))

	together, before := numbered("together", concurrency), w.hook.callCount()
	release := w.hook.holdFirstCalls(http.StatusOK, together...)
	w.insert(together...)
	within(t, 15*time.Second, "calls run at full concurrency", func() bool { return w.hook.callCount() == before+concurrency })
	release()
	w.awaitHandled(together...)
	w.wantNoAttemptSpent()
}

func TestLoneMessageOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	w, _, ids := trial{backlog: 1, queue: "retry: {initial: 10ms, max: 100ms}"}.begin(t, answerAll(http.StatusServiceUnavailable))
	w.hook.awaitCall(ids[0], 15)
	answerAll(http.StatusOK)(w.hook)
	w.awaitHandled(ids...)
	w.wantNoAttemptSpent()
}

func TestBrokenWebhookDoesNotDrainTheQueue(t *testing.T) {
	t.Parallel()
	t.Run("hangs", func(t *testing.T) {
		testBrokenWebhook(t, trial{backlog: 100, lasts: 4 * time.Second, queue: briefRetry + "timeout: 3s"}, hangAll)
	})
	t.Run("401", func(t *testing.T) {
		testBrokenWebhook(t, trial{backlog: 600, lasts: 6 * time.Second, queue: briefRetry}, answerAll(http.StatusUnauthorized))
	})
}

func testBrokenWebhook(t *testing.T, tr trial, harm func(*webhook)) {
	t.Parallel()
	const handful = 5
	w, h, ids := tr.begin(t, harm)
	eventually(t, "the target is paused", h.paused)
	throughout(t, tr.lasts, "it is paused, with a handful dead at most", func() bool { return h.paused() && w.depth(ordersDLQ) <= handful })

	answerAll(http.StatusOK)(w.hook)
	calls := w.hook.callCount()
	awaitProgress(t, "the rest are handled", func() int { return w.hook.unhandled(ids...) - w.depth(ordersDLQ) })
	dead := w.takeDeadLetters(ordersQueue, w.depth(ordersDLQ))
	t.Logf("%d calls while it was broken; %d dead letters", calls, len(dead))
	if len(dead) > handful {
		t.Errorf("want %d dead letters at most", handful)
	}
}

func TestRestartDuringAnOutageDoesNotDrainTheQueue(t *testing.T) {
	t.Parallel()
	const backlog, prefetch = 200, 16
	tr := trial{backlog: backlog, queue: briefRetry + fmt.Sprintf("concurrency: 2\nprefetch: %d", prefetch)}
	w, h, ids := tr.begin(t, answerAll(http.StatusInternalServerError))
	eventually(t, "the backlog has been tried and parked", func() bool { return h.messages("parked") >= backlog })
	h.stop()

	h = w.start()
	eventually(t, "the backlog has come round again", func() bool { return h.messages("parked") >= 2*backlog || w.depth(ordersDLQ) > 0 })
	if dead := w.depth(ordersDLQ); dead > 0 || !h.paused() {
		t.Fatalf("%d dead letters; paused: %t", dead, h.paused())
	}
	answerAll(http.StatusOK)(w.hook)
	w.awaitHandled(ids...)
}

func TestRateLimitedWebhookIsCalledAtItsPace(t *testing.T) {
	t.Parallel()
	testRateLimiter(t, 400)
}

// testRateLimiter returns how many messages a second got past a limit of 50.
func testRateLimiter(t *testing.T, backlog int) float64 {
	limiter := rate.NewLimiter(50, 50)
	w, _, ids := trial{backlog: backlog}.begin(t, func(h *webhook) {
		h.answer(func(call) int {
			if limiter.Allow() {
				return http.StatusOK
			}
			return http.StatusTooManyRequests
		})
	})
	w.awaitHandled(ids...)
	w.wantNoAttemptSpent()

	calls := w.hook.calls()
	pace, refused := float64(backlog)/calls[len(calls)-1].began.Sub(calls[0].began).Seconds(), len(calls)-backlog
	t.Logf("%.1f messages a second; %d calls were refused", pace, refused)
	if refused > backlog/2 {
		t.Error("the host did not slow down")
	}
	return pace
}
