//go:build faults

package test

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kzhost/kzhost/internal/devstack"
)

// largeBacklogMemory is what a host may use, whatever the size of its backlog.
const largeBacklogMemory = 600 * mebibyte

// newWorldOfLargeBodies has a broker of its own, where a memory alarm stops no other test.
func newWorldOfLargeBodies(t *testing.T) *world {
	t.Helper()
	return newWorld(t, setup{binary: fastBinary(t), broker: privateBroker(t, devstack.RabbitMQOptions{}).URL()})
}

// forgetBodies keeps the test itself from holding the whole backlog.
func (h *webhook) forgetBodies() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i := range h.record {
		h.record[i].body = nil
	}
}

func TestLargeRowsAreRelayedInBoundedMemory(t *testing.T) {
	t.Parallel()
	const size = 10 * mebibyte
	w := newWorldOfLargeBodies(t)
	var whole atomic.Int64
	w.hook.answer(func(c call) int {
		if len(c.body) == size {
			whole.Add(1)
		}
		w.hook.forgetBodies()
		return http.StatusOK
	})
	// A stored value is copied as it is, so only one is ever compressed.
	w.exec(`CREATE TABLE large AS SELECT to_jsonb(repeat('x', $1::int - 2)) AS payload`, size)
	ids := numbered("large", 500)
	w.exec(`INSERT INTO outbox (routing_key, message_id, payload) SELECT $1, unnest($2::text[]), payload FROM large`, orderPlaced, ids)
	w.expect(orderPlaced, ids...)

	w.start().awaitWithinMemory(largeBacklogMemory, "every row is handled", func() int { return w.hook.unhandled(ids...) })
	if n := int(whole.Load()); n != len(ids) {
		t.Errorf("%d whole bodies arrived, want %d", n, len(ids))
	}
}

func TestLargeMessagesWaitInTheBrokerNotInMemory(t *testing.T) {
	t.Parallel()
	w := newWorldOfLargeBodies(t)
	w.hook.answer(func(c call) int {
		w.hook.forgetBodies()
		c.take(500 * time.Millisecond) // slower than the broker delivers
		return http.StatusOK
	})
	w.declare()
	ids, body := numbered("large", 80), make([]byte, 15*mebibyte)
	for _, id := range ids {
		w.publishRaw(orderPlaced, amqp.Publishing{MessageId: id, Body: body})
	}

	w.start().awaitWithinMemory(largeBacklogMemory, "every message is handled", func() int { return w.hook.unhandled(ids...) })
	w.wantCalls(1, ids...)
}

func TestSlowCallsWithLargeBodiesCostOneConnection(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{
		binary: fastBinary(t), broker: privateBroker(t, devstack.RabbitMQOptions{}).URL(),
		queue: "timeout: 10m",
	})
	releaseLarge, releaseSmall := make(chan struct{}), make(chan struct{})
	w.hook.answer(func(c call) int {
		w.hook.forgetBodies()
		if strings.HasPrefix(c.id, "large") {
			c.hold(releaseLarge)
		} else if strings.HasPrefix(c.id, "held") {
			c.hold(releaseSmall)
		}
		return http.StatusOK
	})
	w.declare()
	publish := func(ids []string, size int) []string {
		for _, id := range ids {
			w.publishRaw(orderPlaced, amqp.Publishing{MessageId: id, Body: make([]byte, size)})
		}
		return ids
	}
	large := publish(numbered("large", 40), 4*mebibyte)
	h := w.start()
	within(t, 2*patience, "the broker ends the connection", func() bool { return strings.Contains(h.log.String(), "taking fewer") })
	eventually(t, "the host takes only what fits", func() bool {
		q, _ := w.inspect(ordersQueue)
		return q.Consumers == 1 && q.Messages >= len(large)-16 && q.Messages < len(large)
	})

	close(releaseLarge)
	w.awaitDone(ordersQueue, slices.Concat(large, publish(numbered("small", 400), 1))...)
	held := publish(numbered("held", 100), 1)
	eventually(t, "the host takes its full prefetch again", func() bool { return w.depth(ordersQueue) == 0 })
	close(releaseSmall)
	w.awaitDone(ordersQueue, held...)
	w.wantCalls(1, slices.Concat(large, held)...)
}
