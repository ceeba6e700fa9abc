//go:build faults

package test

import (
	"net/http"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/testenv"
)

func TestSlowHandlerKeepsItsClaim(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	release := w.hook.holdFirstCalls(http.StatusOK, "a")
	first, second := w.startRivals("timeout: 2m")

	throughout(t, 3*lease, "the first call is open and the only one", func() bool {
		calls := w.hook.calls()
		return len(calls) == 1 && calls[0].ended.IsZero()
	})
	release()
	eventually(t, "the copy is dropped", func() bool { return first.messages("duplicate")+second.messages("duplicate") == 1 })
	w.wantCalls(1, "a")
}

func TestRestartsNeverReachTheDeliveryLimit(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*host){"SIGTERM": (*host).stop, "SIGKILL": (*host).kill} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, setup{})
			w.declare()
			// RabbitMQ 4 has this limit by default; the policy gives it to RabbitMQ 3 too.
			testenv.SetPolicy(t, w.brokerURL, "limit", "^orders$", map[string]any{"delivery-limit": 20})
			w.hook.down()
			// Too few to be parked for want of room, which would reset their counts.
			ids := w.publish(numbered("order", 100)...)

			for range 30 {
				h := w.start()
				eventually(t, "the backlog is delivered", func() bool { return w.depth(ordersQueue) == 0 })
				time.Sleep(300 * time.Millisecond) // no host can copy a message in no time
				end(h)
			}
			if n := w.depth(ordersDLQ); n > 0 {
				t.Fatalf("%d healthy messages were dead-lettered", n)
			}
			w.hook.up()
			w.start()
			w.awaitDone(ordersQueue, ids...)
			w.wantNoAttemptSpent()
		})
	}
}
