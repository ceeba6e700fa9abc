package consumer

import (
	"context"
	"math"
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
	route    *route
	first    step  // of its walk
	turn     *turn // on an ordered queue
}

// receive is called for each delivery in the order of the queue.
func (c *Consumer) receive(raw *broker.Delivery) *delivery {
	d := &delivery{Delivery: raw, exchange: raw.Exchange()}
	d.ticket.Arrived, d.ticket.Weight = time.Now(), d.weight(c.Queue.Prefetch)
	key := c.read(d)
	if c.order != nil {
		c.order.join(d, key)
	}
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
	if note, ok := d.Headers()[deadletter.HeaderParked].(broker.Table); ok && note["queue"] == c.Queue.Name && d.Exchange() == "" {
		d.readNote(note)
	}
	d.message.ID = c.Queue.MessageID.Of(&d.message)
	if c.order != nil {
		key = c.order.by.Of(&d.message)
	}
	d.first = c.admit(d)
	return key
}

// hide keeps headers that are kzhost's own bookkeeping from the handler.
func (d *delivery) hide(ours func(name string) bool) {
	d.message.Headers = slices.DeleteFunc(d.message.Headers, func(h message.Header) bool { return ours(h.Name) })
}

// note returns the value of deadletter.HeaderParked. Parked messages outlive an upgrade, so
// its fields can be added to but not changed.
func (d *delivery) note(due time.Time) broker.Table {
	return broker.Table{
		"queue":       d.message.Queue,
		"exchange":    d.exchange,
		"routing-key": d.message.RoutingKey,
		"tries":       int64(d.ticket.Tries),
		"attempts":    int64(d.ticket.Attempts),
		"guilt":       int64(d.ticket.Guilt * 1000),
		"tried-at":    d.ticket.FailedAt.UnixMilli(),
		"excused":     d.ticket.Excused,
		"due-at":      due.UnixMilli() + 1, // rounded up: never early
	}
}

func (d *delivery) readNote(note broker.Table) {
	d.exchange, d.message.RoutingKey = broker.Text(note["exchange"]), broker.Text(note["routing-key"])
	d.dueAt = time.UnixMilli(int64(broker.Int(note["due-at"])))
	count := func(name string) int { return min(max(broker.Int(note[name]), 0), math.MaxInt32/2) } // any publisher can write a note
	d.ticket.Record = throttle.Record{
		Tries:    count("tries"),
		Attempts: count("attempts"),
		Guilt:    float64(count("guilt")) / 1000,
		FailedAt: time.UnixMilli(int64(broker.Int(note["tried-at"]))),
		Excused:  note["excused"] == true,
	}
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
