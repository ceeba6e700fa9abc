package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
)

// MaxHeaders is the most JSON in a row's headers. What is left of a frame is for
// the envelope and, should the message die, for the reason.
const MaxHeaders = 112 << 10

// Row is one event on its way through a batch. A Source fills it in, and the relay sets its Disposition.
type Row struct {
	ID           string  // by which its source knows it
	Exchange     *string // nil for exchanges.events
	RoutingKey   string
	NoRoutingKey bool // it is NULL, which is not the same as empty
	MessageID    string
	Payload      []byte // nil for NULL
	Headers      []byte // as JSON
	OccurredAt   time.Time
	Dated        bool // OccurredAt is its created-at, and not the time at which it fell due
	Attempts     int64

	Expiration, Priority, ContentType, CorrelationID string // empty for none

	Follows *Row // the row of its key that must be confirmed first
	Unread  bool // its source has yet to fetch its payload and headers; the relay is given no such row

	Err         error // why it was not published. If its source sets this, it is not sent.
	Disposition Disposition

	message *broker.Publishing
	span    trace.Span
}

// CheckSize returns the error of a row whose payload or headers have too many bytes.
func CheckSize(payload, headers int) error {
	switch {
	case payload > message.MaxBody:
		return fmt.Errorf("its payload of %d bytes is over the limit of %d MiB", payload, message.MaxBody>>20)
	case headers > MaxHeaders:
		return fmt.Errorf("its headers of %d bytes are over the limit of %d KiB", headers, MaxHeaders>>10)
	}
	return nil
}

// publishing returns the row's message, or what is wrong with the row.
func (r *Row) publishing(cfg *config.Config, now time.Time) (*broker.Publishing, error) {
	headers, err := parseHeaders(r.Headers)
	if err = cmp.Or(r.checkValues(), CheckSize(len(r.Payload), len(r.Headers)), err); err != nil {
		return nil, err
	}
	for _, h := range message.Envelope(cfg.Producer, r.RoutingKey, cmp.Or(r.CorrelationID, r.MessageID), r.OccurredAt) {
		if own, ok := headers[h.Name].(string); !ok || own == "" {
			headers[h.Name] = cmp.Or(broker.Text(headers[h.Name]), h.Value)
		}
	}
	exchange := cfg.Exchanges.Events
	if r.Exchange != nil {
		exchange = *r.Exchange
	}
	p := newPublishing(exchange, r.RoutingKey, r.MessageID, headers, r.Payload, now)
	p.ContentType, p.CorrelationId = cmp.Or(r.ContentType, p.ContentType), r.CorrelationID
	if r.Expiration != "" {
		ms, err := strconv.ParseFloat(r.Expiration, 64)
		if err != nil || math.IsNaN(ms) || ms < 0 || ms > math.MaxUint32 {
			return nil, errors.New("its expiration is not a number of milliseconds from 0 to 4294967295")
		}
		p.Expiration = strconv.FormatFloat(ms, 'f', 0, 64)
	}
	if r.Priority != "" {
		priority, err := strconv.ParseFloat(r.Priority, 64) // a numeric column may have 5.00
		if err != nil || priority < 0 || priority > math.MaxUint8 || priority != math.Trunc(priority) {
			return nil, errors.New("its priority is not a whole number from 0 to 255")
		}
		p.Priority, p.HasPriority = uint8(priority), true
	}
	return p, nil
}

// checkValues refuses a row that lacks what no message can do without. A NULL is often a
// mistake in an expression, and a stand-in would have the row sent wrongly and then deleted.
func (r *Row) checkValues() error {
	switch {
	case r.Payload == nil:
		return errors.New("its payload is NULL; check the row, and columns.payload")
	case r.NoRoutingKey:
		return errors.New("its routing key is NULL; check the row, and columns.routing-key")
	case r.MessageID == "":
		return errors.New("its id is empty and it has no message id, so consumers could not tell a copy of it")
	case len(r.ContentType) > broker.MaxName:
		return fmt.Errorf("its content type is longer than %d bytes", broker.MaxName)
	case len(r.CorrelationID) > broker.MaxName:
		return fmt.Errorf("its correlation id is longer than %d bytes", broker.MaxName)
	}
	return nil
}

// identity returns the ids that a log line about the row carries, as far as they are known.
func (r *Row) identity() []any {
	ids := []any{"row", r.ID, "message_id", r.MessageID, "routing_key", r.RoutingKey}
	if r.message == nil {
		return ids
	}
	carrier := broker.Carrier(r.message.Headers)
	ids = append(ids, "exchange", r.message.Exchange, "correlation_id", carrier.Get(message.HeaderCorrelationID))
	if span := trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier)); span.HasTraceID() {
		ids = append(ids, "trace_id", span.TraceID().String())
	}
	return ids
}

// version returns the version that the row's consumers will see.
func (r *Row) version() int {
	header := message.Header{Name: message.HeaderVersion, Value: broker.Text(r.message.Headers[message.HeaderVersion])}
	return (&message.Message{RoutingKey: r.RoutingKey, Headers: []message.Header{header}}).Version()
}

func newPublishing(exchange, key, id string, headers broker.Table, body []byte, now time.Time) *broker.Publishing {
	return &broker.Publishing{Exchange: exchange, Key: key, Properties: broker.Properties{
		Headers:      headers,
		ContentType:  "application/json",
		DeliveryMode: broker.Persistent,
		MessageId:    id,
		Timestamp:    now,
		Body:         body,
	}}
}
