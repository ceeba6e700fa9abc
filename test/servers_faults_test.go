//go:build faults

package test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kzhost/kzhost/internal/devstack"
	"github.com/kzhost/kzhost/internal/testenv"
	"github.com/kzhost/kzhost/internal/timing"
)

// resumption is how soon work must go on once a server is back.
const resumption = 10 * time.Second

// brokerNodes bounds the private RabbitMQ nodes, each of which takes a core to boot.
var brokerNodes = semaphore.NewWeighted(4)

func reserveNodes(t *testing.T, n int64) {
	t.Helper()
	must(t, brokerNodes.Acquire(t.Context(), n))
	t.Cleanup(func() { brokerNodes.Release(n) })
}

func privateBroker(t *testing.T, options devstack.RabbitMQOptions) *devstack.RabbitMQ {
	t.Helper()
	reserveNodes(t, 1)
	return testenv.StartRabbitMQ(t, options)
}

func rabbitmqctl(t *testing.T, node *devstack.RabbitMQ, args ...string) string {
	t.Helper()
	out, err := node.Ctl(t.Context(), args...)
	must(t, err)
	return out
}

// flow commits about 200 events a second, whenever the database is up, until
// stop. That returns the ids whose commit was acknowledged.
func (w *world) flow() (stop func() []string) {
	ctx, cancel := context.WithCancel(w.t.Context())
	var ids []string
	var writer sync.WaitGroup
	writer.Go(func() {
		for n := 0; timing.Sleep(ctx, 50*time.Millisecond); n++ {
			batch := numbered(fmt.Sprint("flow", n), 10)
			if _, err := w.db.Exec(w.t.Context(), insertEvents, orderPlaced, batch); err == nil {
				w.expect(orderPlaced, batch...)
				ids = append(ids, batch...)
			}
		}
	})
	w.t.Cleanup(writer.Wait)
	return func() []string {
		cancel()
		writer.Wait()
		return ids
	}
}

// awaitTraffic waits until a few hundred more calls have been made.
func (w *world) awaitTraffic() {
	w.t.Helper()
	target := w.hook.callCount() + 300
	awaitProgress(w.t, "calls are being made", func() int { return target - w.hook.callCount() })
}

// keepsUp reports whether no row has been due for long.
func (w *world) keepsUp() bool {
	w.t.Helper()
	return w.count(`SELECT count(*) FROM outbox WHERE published_at IS NULL AND next_attempt_at < now() - interval '10 s'`) == 0
}
