package outbox

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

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

	inherited broker.Table
}

// CausedBy returns the event with the correlation id of a message, in the trace of ctx.
func (e Event) CausedBy(ctx context.Context, m *message.Message) Event {
	// What a message carries may be any bytes, and jsonb takes no NUL.
	correlationID := strings.ReplaceAll(cmp.Or(m.CorrelationID(), m.ID), "\x00", "\uFFFD")
	e.inherited = broker.Table{message.HeaderCorrelationID: correlationID}
	propagation.TraceContext{}.Inject(ctx, broker.Carrier(e.inherited))
	return e
}

func (e Event) headers(producer string, now time.Time) broker.Table {
	headers := broker.Table{}
	for _, h := range message.Envelope(producer, e.Type, e.ID, now) {
		headers[h.Name] = h.Value
	}
	if e.Version != 0 {
		headers[message.HeaderVersion] = strconv.Itoa(e.Version)
	}
	maps.Copy(headers, e.inherited)
	return headers
}

// Publishing returns the message that the relay would make of the event.
func (e Event) Publishing(cfg *config.Config, now time.Time) *broker.Publishing {
	return newPublishing(cfg.Exchanges.Events, e.Type, e.ID, e.headers(cfg.Producer, now), e.Body, now)
}

// Writer adds rows to the first outbox table of a file.
type Writer struct {
	cfg        *config.Config
	table      config.TableName
	shape      *pg.Shape
	onConflict string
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
// column's type. A repeated message id is ignored, but no other conflict is.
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
	return fmt.Sprintf("INSERT INTO %s (%s)\n    VALUES (%s)%s", pg.Quote(w.table), columns, strings.Join(values, ", "), w.onConflict)
}

// InsertSQL returns the statement that writes one event, given its Args.
func (w Writer) InsertSQL() string {
	return w.insertSQL("$1", "$2::text", "$3::text", "$4::text", "$5::interval")
}

// Args returns the arguments of InsertSQL.
func (w Writer) Args(e Event) [][]byte {
	headers, _ := json.Marshal(e.headers(w.cfg.Producer, time.Now())) // strings always marshal
	return [][]byte{[]byte(e.Type), []byte(e.ID), e.Body, headers, fmt.Appendf(nil, "%d microseconds", e.Delay.Microseconds())}
}

// Write adds the events in one transaction.
func (w Writer) Write(ctx context.Context, pool *pg.Pool, events []Event) error {
	insert, err := pool.Prepare(ctx, pg.Statement{Label: "write to table " + w.table.String(), SQL: w.InsertSQL()})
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
