package consumer

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/semconv/v1.45.0/messagingconv"
	"go.opentelemetry.io/otel/trace"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/message"
)

const outcomeKinds = message.Refused + 1

// instruments records a queue's spans and metrics. Counters are plain atomics
// that are read at collection, since they are touched for every message.
type instruments struct {
	tracer    trace.Tracer
	spanName  string
	spanStart []trace.SpanStartOption

	duration   metric.Float64Histogram
	durationBy [outcomeKinds][]metric.RecordOption

	consumed, withoutID atomic.Int64
	results             [deadLettered + 1]atomic.Int64
	calls               [outcomeKinds]atomic.Int64
}

func newInstruments(opts Options, paused func() bool) (*instruments, error) {
	process := []attribute.KeyValue{
		semconv.MessagingSystemNameRabbitMQ,
		semconv.MessagingOperationName("process"),
		semconv.MessagingOperationTypeProcess,
		semconv.MessagingDestinationName(opts.Queue.Name),
	}
	in := &instruments{
		tracer:    opts.Tracer,
		spanName:  "process " + opts.Queue.Name,
		spanStart: []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(process...)},
	}
	for kind := range outcomeKinds {
		attrs := process[:len(process):len(process)]
		if kind != message.Done {
			attrs = append(attrs, semconv.ErrorTypeKey.String(kind.String()))
		}
		in.durationBy[kind] = []metric.RecordOption{metric.WithAttributes(attrs...)}
	}
	duration, err := messagingconv.NewProcessDuration(opts.Meter, metric.WithExplicitBucketBoundaries(
		0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30))
	in.duration = duration.Inst()
	return in, errors.Join(err, in.observe(opts, process, paused))
}

func (in *instruments) observe(opts Options, process []attribute.KeyValue, paused func() bool) error {
	m := opts.Meter
	consumed, err1 := messagingconv.NewClientConsumedMessagesObservable(m)
	results, err2 := m.Int64ObservableCounter("kzhost.messages", metric.WithDescription("Deliveries acked, by the reason."))
	calls, err3 := m.Int64ObservableCounter("kzhost.calls", metric.WithDescription("Calls of the handler, by outcome."))
	withoutID, err4 := m.Int64ObservableCounter("kzhost.messages.without_id", metric.WithDescription("Deliveries that have no id, and so no dedup."))
	pausedNow, err5 := m.Int64ObservableGauge("kzhost.target.paused", metric.WithDescription("1 while the handler is paused and probed."))
	queue := attribute.String("queue", opts.Queue.Name)
	_, err6 := m.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		o.ObserveInt64(consumed.Inst(), in.consumed.Load(), metric.WithAttributes(process...))
		o.ObserveInt64(withoutID, in.withoutID.Load(), metric.WithAttributes(queue))
		for r, name := range [...]string{done: "done", duplicate: "duplicate", parked: "parked", deadLettered: "dead-lettered"} {
			o.ObserveInt64(results, in.results[r].Load(), metric.WithAttributes(queue, attribute.String("result", name)))
		}
		for kind := range outcomeKinds {
			o.ObserveInt64(calls, in.calls[kind].Load(), metric.WithAttributes(queue, attribute.String("outcome", kind.String())))
		}
		var gauge int64
		if paused() {
			gauge = 1
		}
		o.ObserveInt64(pausedNow, gauge, metric.WithAttributes(queue))
		return nil
	}, consumed.Inst(), results, calls, withoutID, pausedNow)
	return errors.Join(err1, err2, err3, err4, err5, err6)
}

func (in *instruments) received(d *delivery) {
	in.consumed.Add(1)
	if d.message.ID == "" {
		in.withoutID.Add(1)
	}
}

func (in *instruments) settled(r result) {
	in.results[r].Add(1)
}

// process starts the span of one call, in the trace that the message carries.
func (in *instruments) process(ctx context.Context, d *delivery) (context.Context, func(o message.Outcome, counts bool)) {
	began := time.Now()
	ctx = propagation.TraceContext{}.Extract(ctx, broker.Carrier(d.Headers()))
	ctx, span := in.tracer.Start(ctx, in.spanName, in.spanStart...)
	if m := &d.message; span.IsRecording() {
		span.SetAttributes(
			semconv.MessagingMessageID(strings.ToValidUTF8(m.ID, "?")),
			semconv.MessagingMessageConversationID(strings.ToValidUTF8(m.CorrelationID(), "?")),
			semconv.RabbitMQDestinationRoutingKey(strings.ToValidUTF8(m.RoutingKey, "?")),
			semconv.MessagingMessageBodySize(len(m.Body)),
			attribute.Int("kzhost.attempt", m.Attempt),
		)
	}
	return ctx, func(o message.Outcome, counts bool) {
		if !counts {
			span.SetStatus(codes.Error, "cancelled by kzhost")
			span.End()
			return
		}
		in.calls[o.Kind].Add(1)
		in.duration.Record(ctx, time.Since(began).Seconds(), in.durationBy[o.Kind]...)
		if o.Kind != message.Done {
			span.SetAttributes(semconv.ErrorTypeKey.String(o.Kind.String()))
			span.SetStatus(codes.Error, o.Summary)
		}
		span.End()
	}
}
