package outbox

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/propagation"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
)

// Event is an event that kzhost itself publishes.
type Event struct {
	ID      string
	Type    string // the routing key
	Version int    // 0: what the type implies
	Body    []byte
	Delay   time.Duration
	// Repeatable says that the caller chose the id, so the table may have it already.
	Repeatable bool

	correlationID string
	trace         propagation.MapCarrier
}

// CausedBy returns the event with the correlation id of a message, in the trace of ctx.
func (e Event) CausedBy(ctx context.Context, m *message.Message) Event {
	// What a message carries may be any bytes, and jsonb takes no NUL.
	e.correlationID = strings.ReplaceAll(cmp.Or(m.CorrelationID(), m.ID), "\x00", "\uFFFD")
	e.trace = propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, e.trace)
	return e
}

// Headers returns the envelope and the trace that the event is stored with.
func (e Event) Headers(producer string, now time.Time) []message.Header {
	envelope := message.Envelope(producer, e.Type, cmp.Or(e.correlationID, e.ID), now)
	headers := envelope[:]
	for i, h := range headers {
		if h.Name == message.HeaderVersion && e.Version != 0 {
			headers[i].Value = strconv.Itoa(e.Version)
		}
	}
	for name, value := range e.trace {
		headers = append(headers, message.Header{Name: name, Value: value})
	}
	return headers
}

// Publishing returns the message that the relay would make of the event.
func (e Event) Publishing(cfg *config.Config, now time.Time) *broker.Publishing {
	headers := broker.Table{}
	for _, h := range e.Headers(cfg.Producer, now) {
		headers[h.Name] = h.Value
	}
	return newPublishing(cfg.Exchanges.Events, e.Type, e.ID, headers, e.Body, now)
}

// NewID returns a message id. Ids that grow with time keep every index on them compact.
func NewID() string {
	return uuid.Must(uuid.NewV7()).String()
}

// ErrNoVersion means that an event's version has no place in the table.
var ErrNoVersion = errors.New("the outbox table has no column for headers, so a version other than 1 must be the end of the type, as in .v2")

// LosesVersionIn reports whether the table has no place for the event's version.
func (e Event) LosesVersionIn(t config.OutboxTable) bool {
	return t.Columns.Headers.Name == "" && e.Version != 0 && e.Version != message.VersionOf(e.Type)
}
