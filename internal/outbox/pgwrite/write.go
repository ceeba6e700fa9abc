// Package pgwrite adds rows to an outbox table in PostgreSQL, from kzhost itself and through the
// function kzhost_publish. Both fill the same columns in the same way, and refuse an event that
// the table could not hold whole.
package pgwrite

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/outbox"
	"github.com/kzhost/kzhost/internal/outbox/pgtable"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// Writer adds rows to an outbox table.
type Writer struct {
	cfg   *config.Config
	table config.OutboxTable
	shape *pg.Shape
	id    config.Column // that takes the message id, if one can
}

// NewWriter returns a writer for a table that has that shape, or nil if
// kzhost is yet to create it. Ask CanEmit or CanPublish before it is used.
func NewWriter(cfg *config.Config, table config.OutboxTable, shape *pg.Shape) Writer {
	w := Writer{cfg: cfg, table: table, shape: pgtable.Table(cfg, table).Mended(shape), id: table.Columns.MessageID}
	if !w.id.Exists() {
		w.id = table.Columns.ID
	}
	if !w.takesUUID(w.id) {
		w.id = config.Column{}
	}
	return w
}

// For returns the writer for a table that has been mapped.
func For(m *pgtable.Mapping) Writer { return NewWriter(m.Config, m.Settings, m.Shape) }

// OpenWriter returns a writer that can publish to the home table, or a sqldb.MismatchError.
func OpenWriter(ctx context.Context, pool *pg.Pool, cfg *config.Config) (Writer, error) {
	table, _ := cfg.HomeTable()
	shape, err := pgtable.Table(cfg, table).Require(ctx, pool)
	if err != nil {
		return Writer{}, err
	}
	w := NewWriter(cfg, table, shape)
	return w, w.CanPublish()
}

func (w Writer) keepsHeaders() bool { return w.writable(w.table.Columns.Headers) }

// onConflict ignores a repeated message id, but no other conflict.
func (w Writer) onConflict() string {
	if !w.shape.HasKey(w.id.Name) {
		return ""
	}
	return "\n    ON CONFLICT (" + pg.Name(w.id.Name) + ") DO NOTHING"
}

// InsertNewSQL returns the statement that writes one event with a NewID, given its Args.
func (w Writer) InsertNewSQL() string { return w.insertArgsSQL("VALUES (%s)") }

func (w Writer) insertArgsSQL(source string) string {
	insert := w.insertSQL(pg.Quote(w.table.Name), source, "$1", "$2::text", "$3::text", "$4::text", "$5::interval")
	if w.id.Exists() && w.keepsHeaders() {
		return insert
	}
	return "WITH unused AS (SELECT $2::text, $4::text) " + insert // every argument needs a type
}

// Args returns the arguments of InsertNewSQL, or ErrNoVersion.
func (w Writer) Args(e outbox.Event) ([][]byte, error) {
	if e.LosesVersionIn(w.table) {
		return nil, outbox.ErrNoVersion
	}
	headers := append(make([]byte, 0, 256), '{')
	for _, h := range e.Headers(w.cfg.Producer, time.Now()) {
		value, _ := json.Marshal(h.Value) // a string always marshals
		headers = append(append(headers, `"`+h.Name+`":`...), value...)
		headers = append(headers, ',')
	}
	headers[len(headers)-1] = '}'
	return [][]byte{[]byte(e.Type), []byte(e.ID), e.Body, headers, fmt.Appendf(nil, "%d microseconds", e.Delay.Microseconds())}, nil
}

// ErrGrows means that an event fits the limit on a body only until the table has it.
var ErrGrows = fmt.Errorf("the body is over the limit of %d MiB once jsonb has put a space after each colon and comma", message.MaxBody>>20)

// checkGrowth refuses an event that the relay could never publish. jsonb adds spaces, but
// they make a body at most half as large again, so only a large one need be measured.
func (w Writer) checkGrowth(ctx context.Context, pool *pg.Pool, e outbox.Event) error {
	if len(e.Body) <= message.MaxBody/2 || w.shape.Columns[w.table.Columns.Payload.Name].BaseType != "jsonb" {
		return nil
	}
	return pool.Transact(ctx, func(b *pgx.Batch) {
		b.Queue("SELECT octet_length($1::text::jsonb::text)", string(e.Body)).QueryRow(func(row pgx.Row) error {
			var size int
			if err := row.Scan(&size); err != nil || size <= message.MaxBody {
				return err
			}
			return ErrGrows
		})
	})
}

// Write adds the events in one transaction, but for those whose id the table has.
func (w Writer) Write(ctx context.Context, pool *pg.Pool, events []outbox.Event) error {
	return w.write(ctx, pool, events, false)
}

// WriteHurried is Write, but gives up on a lock after 50 ms.
func (w Writer) WriteHurried(ctx context.Context, pool *pg.Pool, events []outbox.Event) error {
	return w.write(ctx, pool, events, true)
}

func (w Writer) write(ctx context.Context, pool *pg.Pool, events []outbox.Event, hurried bool) error {
	for _, e := range events {
		if err := w.checkGrowth(ctx, pool, e); err != nil {
			return err
		}
	}
	insert := w.InsertNewSQL() + w.onConflict()
	// With no unique key to refuse a repeat, a writer takes a lock, and looks before it inserts.
	insertOnce, locks := insert, w.onConflict() == "" && slices.ContainsFunc(events, func(e outbox.Event) bool { return e.Repeatable })
	if locks {
		known := "SELECT FROM " + pg.Quote(w.table.Name) + " WHERE " + w.id.SQL + " = " + w.as(w.id, "$2::text")
		insertOnce = w.insertArgsSQL("SELECT %s") + " WHERE NOT EXISTS (" + known + ")"
	}
	tx, err := pool.Routine().Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.End(ctx)
	for from := 0; from < len(events); from += writeChunk {
		some, send := events[from:], tx.Commit
		if len(some) > writeChunk {
			some, send = some[:writeChunk], tx.Send
		}
		args, err := w.textArgs(some)
		if err != nil {
			return err
		}
		if err := send(ctx, func(b *pgx.Batch) {
			pg.QueueUserSettings(b)
			if hurried {
				b.Queue("SET LOCAL lock_timeout = '50ms'")
			}
			if locks {
				b.Queue("SELECT pg_advisory_xact_lock(" + pgtable.LockKeySQL("write", w.table) + ")")
			}
			for i, e := range some {
				if e.Repeatable {
					b.Queue(insertOnce, args[i]...)
				} else {
					b.Queue(insert, args[i]...)
				}
			}
		}); err != nil {
			return fmt.Errorf("write to table %s: %w", w.table.Name, err)
		}
	}
	return nil
}

// writeChunk is how many events share a round trip.
const writeChunk = 1000

// textArgs returns each event's Args as strings, which pgx leaves for the server to read.
func (w Writer) textArgs(events []outbox.Event) ([][]any, error) {
	all := make([][]any, len(events))
	for i, e := range events {
		args, err := w.Args(e)
		if err != nil {
			return nil, err
		}
		for _, arg := range args {
			all[i] = append(all[i], string(arg))
		}
	}
	return all, nil
}
