package outbox

import (
	"context"
	"errors"
	"sync/atomic"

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

// instruments records a table's spans and metrics.
type instruments struct {
	tracer    trace.Tracer
	spanStart []trace.SpanStartOption

	sent atomic.Int64
	rows [Failed + 1]atomic.Int64
}

func sendAttributes() []attribute.KeyValue {
	return []attribute.KeyValue{
		semconv.MessagingSystemNameRabbitMQ,
		semconv.MessagingOperationName("publish"),
		semconv.MessagingOperationTypeSend,
	}
}

func newInstruments(opts Options) *instruments {
	return &instruments{
		tracer:    opts.Tracer,
		spanStart: []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindProducer), trace.WithAttributes(sendAttributes()...)},
	}
}

// observe serves the counts as metrics, until they are unregistered.
func (in *instruments) observe(opts Options) (metric.Registration, error) {
	sent, err1 := messagingconv.NewClientSentMessagesObservable(opts.Meter)
	rows, err2 := opts.Meter.Int64ObservableCounter("kzhost.outbox.rows", metric.WithDescription("Tries of outbox rows, by result."))
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	table := attribute.String("table", opts.Table.Name.String())
	return opts.Meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		o.ObserveInt64(sent.Inst(), in.sent.Load(), metric.WithAttributes(sendAttributes()...), metric.WithAttributes(table))
		for r, name := range map[Result]string{Published: "published", Dropped: "dropped", Retried: "retried", Failed: "failed"} {
			o.ObserveInt64(rows, in.rows[r].Load(), metric.WithAttributes(table, attribute.String("result", name)))
		}
		return nil
	}, sent.Inst(), rows)
}

// startSend starts a row's span in the trace of its traceparent, and hands the
// trace on in the message.
func (in *instruments) startSend(ctx context.Context, r *Row) {
	m := r.message
	carrier := broker.Carrier(m.Headers)
	ctx, r.span = in.tracer.Start(propagation.TraceContext{}.Extract(ctx, carrier), "publish", in.spanStart...)
	propagation.TraceContext{}.Inject(ctx, carrier)
	if r.span.IsRecording() {
		r.span.SetName("publish " + m.Exchange)
		r.span.SetAttributes(
			semconv.MessagingDestinationName(m.Exchange),
			semconv.RabbitMQDestinationRoutingKey(m.Key),
			semconv.MessagingMessageID(m.MessageId),
			semconv.MessagingMessageConversationID(carrier.Get(message.HeaderCorrelationID)),
			semconv.MessagingMessageBodySize(len(m.Body)),
		)
	}
}

func (in *instruments) endSend(r *Row) {
	in.sent.Add(1)
	if r.Err != nil {
		r.span.SetAttributes(semconv.ErrorTypeOther)
		r.span.SetStatus(codes.Error, r.Err.Error())
	}
	r.span.End()
}
