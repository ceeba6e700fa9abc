package outbox

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel/propagation"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/pg"
)

// Event is an event that kzhost itself publishes.
type Event struct {
	ID      string
	Type    string // the routing key
	Version int    // 0: what the type implies
	Body    []byte
	Delay   time.Duration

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

func (e Event) headers(producer string, now time.Time) []message.Header {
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
	for _, h := range e.headers(cfg.Producer, now) {
		headers[h.Name] = h.Value
	}
	return newPublishing(cfg.Exchanges.Events, e.Type, e.ID, headers, e.Body, now)
}

// Writer adds rows to the first outbox table of a file.
type Writer struct {
	cfg        *config.Config
	table      config.TableName
	shape      *pg.Shape
	onConflict string // ignores a repeated message id, but no other conflict
}

// NewWriter returns a writer for a table of that shape, or of kzhost's own if it is nil.
func NewWriter(cfg *config.Config, shape *pg.Shape) Writer {
	w := Writer{cfg: cfg, table: cfg.Outbox.Tables[0].Name, shape: shape}
	if shape == nil || shape.HasKey("message_id") {
		w.onConflict = "\n    ON CONFLICT (message_id) DO NOTHING"
	}
	if shape == nil {
		w.shape = &pg.Shape{Columns: map[string]pg.ColumnShape{
			"id": {Defaults: true}, "message_id": {BaseType: "varchar"}, "payload": {BaseType: "jsonb"}, "headers": {BaseType: "jsonb"},
		}}
	}
	return w
}

// insertSQL returns the INSERT of the given SQL expressions, each cast to its
// column's type.
func (w Writer) insertSQL(routingKey, messageID, payload, headers, delay string) string {
	as := func(column, value string) string {
		if kind := w.shape.Columns[column].BaseType; kind != "bytea" {
			return value + "::" + kind
		}
		return "convert_to(" + value + "::text, 'UTF8')"
	}
	columns := "exchange, routing_key, message_id, payload, headers, created_at, attempts, next_attempt_at"
	values := []string{pg.Literal(w.cfg.Exchanges.Events), routingKey, as("message_id", messageID),
		as("payload", payload), as("headers", headers), "now()", "0", "now() + " + delay}
	if !w.shape.Columns["id"].Defaults {
		columns, values = "id, "+columns, slices.Insert(values, 0, "gen_random_uuid()")
	}
	return fmt.Sprintf("INSERT INTO %s (%s)\n    VALUES (%s)", pg.Quote(w.table), columns, strings.Join(values, ", "))
}

// NewID returns a message id. Ids that grow with time keep every index on them compact.
func NewID() string {
	return uuid.Must(uuid.NewV7()).String()
}

// InsertNewSQL returns the statement that writes one event with a NewID, given its Args.
func (w Writer) InsertNewSQL() string {
	return w.insertSQL("$1", "$2::text", "$3::text", "$4::text", "$5::interval")
}

// Args returns the arguments of InsertNewSQL.
func (w Writer) Args(e Event) [][]byte {
	headers := append(make([]byte, 0, 256), '{')
	for _, h := range e.headers(w.cfg.Producer, time.Now()) {
		value, _ := json.Marshal(h.Value) // a string always marshals
		headers = append(append(headers, `"`+h.Name+`":`...), value...)
		headers = append(headers, ',')
	}
	headers[len(headers)-1] = '}'
	return [][]byte{[]byte(e.Type), []byte(e.ID), e.Body, headers, fmt.Appendf(nil, "%d microseconds", e.Delay.Microseconds())}
}

// Write adds the events in one transaction.
func (w Writer) Write(ctx context.Context, pool *pg.Pool, events []Event) error {
	insert, err := pool.Prepare(ctx, pg.Statement{Label: "write to table " + w.table.String(), SQL: w.InsertNewSQL() + w.onConflict})
	if err != nil {
		return err
	}
	tx, err := pool.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.End(ctx)
	if err := tx.Send(ctx, pg.QueueUserSettings); err != nil {
		return err
	}
	for some := range slices.Chunk(events, 1000) {
		calls := make([]pg.Call, len(some))
		for i, e := range some {
			calls[i] = pg.Call{Statement: insert, Args: w.Args(e)}
		}
		results, err := tx.Run(ctx, calls)
		if err != nil {
			return err
		}
		if err := results[len(results)-1].Err; err != nil {
			return err
		}
	}
	return tx.Commit(ctx, func(*pgx.Batch) {})
}
