package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
)

// maxHeaders is the most JSON in a row's headers. What is left of a frame is for
// the envelope and, should the message die, for the reason.
const maxHeaders = 112 << 10

// row is a locked row on its way through a batch.
type row struct {
	id         string
	exchange   *string
	routingKey pgtype.Text
	messageID  string
	payload    []byte // nil for NULL
	headers    []byte
	occurredAt time.Time
	dated      bool // occurredAt is its created-at, and not the time at which it fell due
	attempts   int64

	expiration, priority, contentType, correlationID string // empty for none

	follows *row // the row of its key that must be confirmed first
	unread  bool // its payload and headers are not read yet

	message *broker.Publishing
	span    trace.Span
	err     error
	fate    fate
}

func checkSize(payload, headers int) error {
	switch {
	case payload > message.MaxBody:
		return fmt.Errorf("its payload of %d bytes is over the limit of %d MiB", payload, message.MaxBody>>20)
	case headers > maxHeaders:
		return fmt.Errorf("its headers of %d bytes are over the limit of %d KiB", headers, maxHeaders>>10)
	}
	return nil
}

// publishing returns the row's message, or what is wrong with the row.
func (r *row) publishing(cfg *config.Config, now time.Time) (*broker.Publishing, error) {
	headers, err := parseHeaders(r.headers)
	if err = cmp.Or(r.checkValues(), checkSize(len(r.payload), len(r.headers)), err); err != nil {
		return nil, err
	}
	for _, h := range message.Envelope(cfg.Producer, r.routingKey.String, cmp.Or(r.correlationID, r.messageID), r.occurredAt) {
		if own, ok := headers[h.Name].(string); !ok || own == "" {
			headers[h.Name] = cmp.Or(broker.Text(headers[h.Name]), h.Value)
		}
	}
	exchange := cfg.Exchanges.Events
	if r.exchange != nil {
		exchange = *r.exchange
	}
	p := newPublishing(exchange, r.routingKey.String, r.messageID, headers, r.payload, now)
	p.ContentType, p.CorrelationId = cmp.Or(r.contentType, p.ContentType), r.correlationID
	if r.expiration != "" {
		ms, err := strconv.ParseFloat(r.expiration, 64)
		if err != nil || math.IsNaN(ms) || ms < 0 || ms > math.MaxUint32 {
			return nil, errors.New("its expiration is not a number of milliseconds from 0 to 4294967295")
		}
		p.Expiration = strconv.FormatFloat(ms, 'f', 0, 64)
	}
	if r.priority != "" {
		priority, err := strconv.ParseFloat(r.priority, 64) // a numeric column may have 5.00
		if err != nil || priority < 0 || priority > math.MaxUint8 || priority != math.Trunc(priority) {
			return nil, errors.New("its priority is not a whole number from 0 to 255")
		}
		p.Priority, p.HasPriority = uint8(priority), true
	}
	return p, nil
}

// checkValues refuses a row that lacks what no message can do without. A NULL is often a
// mistake in an expression, and a stand-in would have the row sent wrongly and then deleted.
func (r *row) checkValues() error {
	switch {
	case r.payload == nil:
		return errors.New("its payload is NULL; check the row, and columns.payload")
	case !r.routingKey.Valid:
		return errors.New("its routing key is NULL; check the row, and columns.routing-key")
	case r.messageID == "":
		return errors.New("its id is empty and it has no message id, so consumers could not tell a copy of it")
	case len(r.contentType) > broker.MaxName:
		return fmt.Errorf("its content type is longer than %d bytes", broker.MaxName)
	case len(r.correlationID) > broker.MaxName:
		return fmt.Errorf("its correlation id is longer than %d bytes", broker.MaxName)
	}
	return nil
}

// identity returns the ids that a log line about the row carries, as far as they are known.
func (r *row) identity() []any {
	ids := []any{"row", r.id, "message_id", r.messageID, "routing_key", r.routingKey.String}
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
func (r *row) version() int {
	header := message.Header{Name: message.HeaderVersion, Value: broker.Text(r.message.Headers[message.HeaderVersion])}
	return (&message.Message{RoutingKey: r.routingKey.String, Headers: []message.Header{header}}).Version()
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
