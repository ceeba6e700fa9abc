package consumer

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/deadletter"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/throttle"
)

// delivery is a message in this process, with what is known of its past.
type delivery struct {
	*broker.Delivery
	message  message.Message
	exchange string // that it was first published to
	ticket   throttle.Ticket
	dueAt    time.Time // of its next try
	number   int64     // of deliveries before it
	route    *route
	first    step  // that process takes
	turn     *turn // on an ordered queue
}

// receive is called for each delivery in the order of the queue.
func (c *Consumer) receive(raw *broker.Delivery) *delivery {
	d := &delivery{Delivery: raw, exchange: raw.Exchange(), number: c.instruments.consumed.Load()}
	d.ticket.Arrived, d.ticket.Weight = time.Now(), d.weight(c.Queue.Prefetch)
	c.order.join(d, c.read(d))
	c.instruments.received(d)
	return d
}

// read gives a delivery its message, its past and its first step, and returns its key on an ordered queue.
func (c *Consumer) read(d *delivery) (key string) {
	defer c.survive(d, func(fault message.Outcome) { d.first = step{action: deadLetter, cause: new(fault)} })
	d.message = d.Message()
	d.message.Queue = c.Queue.Name
	if exchange, key, ok := deadletter.Origin(&d.Received); ok {
		d.exchange, d.message.RoutingKey = exchange, key
		d.hide(deadletter.IsFailureHeader)
	}
	d.hide(deadletter.IsNote)
	if p, ok := d.Parked(); ok && p.Queue == c.Queue.Name {
		d.unpark(p)
	}
	d.message.ID = c.Queue.MessageID.Of(&d.message)
	key = c.order.keyOf(&d.message)
	d.first = c.admit(d)
	return key
}

// hide keeps headers that are kzhost's own bookkeeping from the handler.
func (d *delivery) hide(ours func(name string) bool) {
	d.message.Headers = slices.DeleteFunc(d.message.Headers, func(h message.Header) bool { return ours(h.Name) })
}

// parked returns what the delivery must know of itself when it comes back from a wait queue.
func (d *delivery) parked(due time.Time) message.Parked {
	r := d.ticket.Record
	return message.Parked{
		Queue: d.message.Queue, Exchange: d.exchange, RoutingKey: d.message.RoutingKey, DueAt: due,
		Tries: r.Tries, Attempts: r.Attempts, Guilt: r.Guilt, Excused: r.Excused, FailedAt: r.FailedAt,
	}
}

func (d *delivery) unpark(p message.Parked) {
	d.exchange, d.message.RoutingKey, d.dueAt = p.Exchange, p.RoutingKey, p.DueAt
	d.ticket.Record = throttle.Record{Tries: p.Tries, Attempts: p.Attempts, Guilt: p.Guilt, Excused: p.Excused, FailedAt: p.FailedAt}
}

// traced returns ctx in the trace that the message carries.
func (d *delivery) traced(ctx context.Context) context.Context {
	return propagation.TraceContext{}.Extract(ctx, broker.Carrier(d.Headers()))
}

// ids returns what a log line needs to be found by. They are the publisher's
// text, so they are cut to a name's length.
func (d *delivery) ids() []any {
	clip := func(id string) string { return id[:min(len(id), broker.MaxName)] }
	ids := []any{"message_id", clip(d.message.ID), "correlation_id", clip(d.message.CorrelationID())}
	if span := trace.SpanContextFromContext(d.traced(context.Background())); span.HasTraceID() {
		ids = append(ids, "trace_id", span.TraceID().String())
	}
	return ids
}

// weight returns how many places of the prefetch the delivery takes: one, or its
// share of the bytes that a subscription may hold.
func (d *delivery) weight(prefetch int) int {
	return 1 + int(int64(len(d.Body()))*int64(prefetch)/broker.MaxHeldBytes)
}
