package test

import (
	"fmt"
	"net/http"
	"slices"
	"time"
)

// takeover is how soon another host must carry on after one has died or frozen.
const takeover = lease + 5*time.Second

// holdFirstCalls keeps the first call for each id open until release, which
// answers them with status. Every other call gets 200.
func (h *webhook) holdFirstCalls(status int, ids ...string) (release func()) {
	released := make(chan struct{})
	h.answer(func(c call) int {
		if c.nth > 1 || !slices.Contains(ids, c.id) {
			return http.StatusOK
		}
		c.hold(released)
		return status
	})
	return func() { close(released) }
}

// warmUp sends healthy messages until the host allows its one handler the default concurrency.
func (h *host) warmUp() {
	h.w.t.Helper()
	sent := 0
	eventually(h.w.t, "all of the concurrency is allowed", func() bool {
		sent++
		h.w.awaitDone(ordersQueue, h.w.publish(fmt.Sprint("warm-", sent))...)
		return h.metric("kzhost_target_concurrency_limit") == 32
	})
}

// awaitMessages waits until at least n deliveries have ended with that result.
func (h *host) awaitMessages(n int, result string) {
	h.w.t.Helper()
	awaitProgress(h.w.t, h.name+" counts the messages as "+result, func() int { return n - h.messages(result) })
}

// startRivals starts a host with a call for "a" in progress, then a second host
// that has been delivered a copy. The script must keep that call open.
func (w *world) startRivals(queue string, firstEnv ...string) (first, second *host) {
	w.t.Helper()
	w.configure("", "concurrency: 1\nprefetch: 1\n"+queue) // no room for the copy
	first = w.start(firstEnv...)
	w.publish("a")
	w.hook.awaitCall("a", 1)

	w.configure("", queue)
	second = w.start()
	w.publish("a")
	eventually(w.t, "the copy is delivered", func() bool { return w.depth(ordersQueue) == 0 })
	return first, second
}
