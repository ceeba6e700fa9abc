package outbox

import (
	"cmp"
	"time"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/message"
)

// The states of a row.
const (
	StatePending   = "pending"
	StatePublished = "published"
	StateFailed    = "failed"
	StateOther     = "other" // it has a status that the file does not name
)

// Entry is a row as an operator sees it. A time that the table does not keep is zero.
type Entry struct {
	Table         string    `json:"table"`
	Key           string    `json:"key"` // its primary key
	ID            string    `json:"id"`  // of its message
	Exchange      string    `json:"exchange"`
	RoutingKey    string    `json:"routingKey"`
	CorrelationID string    `json:"correlationId"`
	State         string    `json:"state"`
	Status        string    `json:"status,omitempty"` // in the table's own status column
	Attempts      int64     `json:"attempts"`
	LastError     string    `json:"lastError,omitempty"`
	CreatedAt     time.Time `json:"createdAt,omitzero"`
	NextAttemptAt time.Time `json:"nextAttemptAt,omitzero"` // of a pending row
	PublishedAt   time.Time `json:"publishedAt,omitzero"`
}

// Visitor is shown a row and the message that the relay makes of it. An error ends the visit.
type Visitor func(Entry, *message.Message) error

// Message returns the message that the relay would make of the row, as far as a filter can see it.
func (e Entry) Message(producer string, headersJSON, body []byte) *message.Message {
	m := &message.Message{ID: e.ID, RoutingKey: e.RoutingKey, Body: body}
	headers, _ := parseHeaders(headersJSON) // a row may have failed for its headers
	for name, value := range headers {
		if text := broker.Text(value); text != "" {
			m.Headers = append(m.Headers, message.Header{Name: name, Value: text})
		}
	}
	envelope := message.Envelope(producer, e.RoutingKey, cmp.Or(e.CorrelationID, e.ID), e.CreatedAt)
	m.Headers = append(m.Headers, envelope[:]...) // the first of a name wins
	return m
}

// CountLimit is where a count of rows stops, so that a backlog of any size is read as quickly.
const CountLimit = 100_000

// Backlog is what a table has not yet published. Each count stops at CountLimit,
// and so do Delayed and BackingOff together.
type Backlog struct {
	Due              int     `json:"due"`
	Delayed          int     `json:"delayed"`    // due later, with no attempt spent
	BackingOff       int     `json:"backingOff"` // due later, after an attempt
	Failed           int     `json:"failed"`
	OldestDueSeconds float64 `json:"oldestDueSeconds"` // how long that row has been due; 0 with none
	Capped           bool    `json:"capped"`           // a count has stopped at the limit
}

// OldestDue returns how long the oldest due row has been due.
func (b *Backlog) OldestDue() time.Duration {
	return time.Duration(b.OldestDueSeconds * float64(time.Second))
}
