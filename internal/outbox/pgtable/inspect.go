package pgtable

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/outbox"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// Inspector is an operator's view of one table. It changes no row but a failed one.
type Inspector struct {
	pool *pg.Pool
	cfg  *config.Config
	m    *Mapping
}

// NewInspector returns the inspector of a table, or a sqldb.MismatchError.
func NewInspector(ctx context.Context, pool *pg.Pool, cfg *config.Config, t config.OutboxTable) (*Inspector, error) {
	m, err := Map(ctx, pool, cfg, t)
	if err != nil {
		return nil, err
	}
	return &Inspector{pool, cfg, m}, nil
}

// A row cannot have been due before it was written, and may have no time of its own.
const backlogSQL = `
SELECT due.n, greatest(extract(epoch FROM now() - due.oldest), 0)::float8, later.untried, later.tried, failed.n
FROM (
	SELECT count(*) AS n, min(since) FILTER (WHERE isfinite(since)) AS oldest
	FROM (SELECT greatest({next}::timestamptz, {created-at}) AS since FROM {table} WHERE {due} ORDER BY {next} LIMIT {limit}) AS found
) AS due, (
	SELECT count(*) FILTER (WHERE spent = 0) AS untried, count(*) FILTER (WHERE spent <> 0) AS tried
	FROM (SELECT {attempts} AS spent FROM {table} WHERE {pending} AND {next} > now() LIMIT {limit}) AS found
) AS later, (
	SELECT count(*) AS n FROM (SELECT FROM {table} WHERE {failed} LIMIT {limit}) AS found
) AS failed`

// With a status column, a failed row has either the failed status or an infinite due time.
// Each has an index, and only a bitmap scan can use both.
const backlogSettingsSQL = `SELECT set_config('statement_timeout', '5s', true), set_config('enable_bitmapscan', $1, true)`

// Backlog counts the rows, through the relay's own index.
func (in *Inspector) Backlog(ctx context.Context) (*outbox.Backlog, error) {
	m := in.m
	sql := strings.NewReplacer(
		"{table}", m.Table, "{next}", m.Settings.Columns.NextAttemptAt.SQL, "{created-at}", m.CreatedAt, "{attempts}", m.Attempts,
		"{due}", m.Due, "{pending}", m.Pending, "{failed}", m.Failed, "{limit}", strconv.Itoa(outbox.CountLimit),
	).Replace(backlogSQL)
	var b outbox.Backlog
	if err := in.pool.Transact(ctx, func(batch *pgx.Batch) {
		batch.Queue(backlogSettingsSQL, strconv.FormatBool(m.Settings.Columns.Status != nil))
		batch.Queue(sql).QueryRow(func(row pgx.Row) error {
			return row.Scan(&b.Due, &b.OldestDueSeconds, &b.Delayed, &b.BackingOff, &b.Failed)
		})
	}); err != nil {
		return nil, fmt.Errorf("count the rows of %s: %w", m.Settings.Name, err)
	}
	b.Capped = max(b.Due, b.Delayed+b.BackingOff, b.Failed) == outbox.CountLimit
	return &b, nil
}

// Retry makes those of the rows that are still failed due, with no attempt spent,
// and returns how many they were.
func (in *Inspector) Retry(ctx context.Context, keys []string) (int, error) {
	return in.changeFailed(ctx, "UPDATE "+in.m.Table+" SET "+in.m.Revive, keys)
}

// Drop deletes those of the rows that are still failed, and returns how many they were.
func (in *Inspector) Drop(ctx context.Context, keys []string) (int, error) {
	return in.changeFailed(ctx, "DELETE FROM "+in.m.Table, keys)
}

func (in *Inspector) changeFailed(ctx context.Context, change string, keys []string) (changed int, err error) {
	// IS TRUE hides the condition from the planner, which might otherwise read every failed row for each batch.
	sql := change + " WHERE " + in.m.Key.Listed() + " AND " + in.m.Failed + " IS TRUE"
	if err := in.pool.Transact(ctx, func(b *pgx.Batch) {
		b.Queue(sql, keys).Exec(func(tag pgconn.CommandTag) error {
			changed = int(tag.RowsAffected())
			return nil
		})
	}); err != nil {
		return 0, fmt.Errorf("change the failed rows of %s: %w", in.m.Settings.Name, err)
	}
	return changed, nil
}

const entriesSQL = `
SELECT {row-key}, left({message-id}, 1024), left({exchange}, 1024), coalesce(left({routing-key}, 1024), ''),
	coalesce(left({correlation-id}, 1024), ''),
	CASE WHEN {failed} THEN 'failed' WHEN {pending} THEN 'pending' WHEN {published} THEN 'published' ELSE 'other' END,
	coalesce({status}, ''), {attempts}, left(coalesce({last-error}, ''), 4096),
	{created-at}, CASE WHEN {pending} THEN {next-attempt-at}::timestamptz END, {published-at},
	left({headers}, {max-headers}), substring({payload} FOR {max-body})
FROM {table}
WHERE {condition}`

// Find shows the rows that have a message id.
func (in *Inspector) Find(ctx context.Context, id string, visit outbox.Visitor) error {
	if !pg.IsText(id) {
		return nil // no row can have it
	}
	wanted := selection{among: in.m.HasMessageID(id), withBodies: true}
	if c := in.m.Settings.Columns.MessageID; c.Exists() && c.Name == "" {
		wanted = selection{where: func(m *Mapping) string { return m.HasMessageID(id) }, withBodies: true}
	}
	return in.read(ctx, wanted, visit)
}

// IndexSQL returns the statement that would spare Find from reading the whole table, or "".
func (in *Inspector) IndexSQL() string {
	id := in.m.Settings.Columns.MessageID
	if id.Name == "" || in.m.Shape.HasIndex(id.Name) {
		return ""
	}
	return "CREATE INDEX CONCURRENTLY ON " + in.m.Table + " (" + id.SQL + ")"
}

// Failed shows the failed rows, as they were when it began. Their messages have no body.
func (in *Inspector) Failed(ctx context.Context, visit outbox.Visitor) error {
	return in.read(ctx, selection{among: in.m.Failed}, visit)
}

// BackingOff is Failed for the rows that could not be published, and will be tried again.
func (in *Inspector) BackingOff(ctx context.Context, visit outbox.Visitor) error {
	return in.read(ctx, selection{among: in.m.Pending + " AND (" + in.m.Attempts + " > 0 OR " + in.m.LastError + " <> '')"}, visit)
}

// KeepsReasons reports whether the table has a column for why a row was not published.
func (in *Inspector) KeepsReasons() bool { return in.m.ReasonColumn.Exists() }

// Search reads the whole table, and shows the rows whose message has that value in that field.
func (in *Inspector) Search(ctx context.Context, field message.Field, value string, visit outbox.Visitor) error {
	return in.read(ctx, selection{
		where:      func(m *Mapping) string { return m.mayHave(field, value) },
		keep:       func(m *message.Message) bool { return field.Of(m) == value },
		withBodies: true,
	}, visit)
}

var plainRun = regexp.MustCompile(`[0-9A-Za-z_.-]+`)

// mayHave returns a condition that spares the network most of the rows that lack a value.
// Outside jsonb it looks for the longest part of the value that JSON has no reason to escape.
func (m *Mapping) mayHave(field message.Field, value string) string {
	var longest string
	for _, run := range plainRun.FindAllString(value, -1) {
		if len(run) > len(longest) {
			longest = run
		}
	}
	needle := pg.Literal(longest)
	switch payload := m.Settings.Columns.Payload; {
	case field.Source == message.FromBody && m.Shape.Columns[payload.Name].BaseType == "jsonb" && pg.IsText(field.Name+value):
		path := strings.Split(field.Name[1:], "/")
		for i, step := range path {
			path[i] = pg.Literal(strings.NewReplacer("~1", "/", "~0", "~").Replace(step))
		}
		return payload.SQL + " #>> ARRAY[" + strings.Join(path, ", ") + "] = " + pg.Literal(value)
	case field.Source == message.FromBody:
		return "position(" + needle + " IN " + m.RawPayload + ") > 0"
	case field.Source == message.FromHeader && field.Name != message.HeaderCorrelationID && strings.HasPrefix(field.Name, "kz-"):
		return "true" // the relay may make these up
	}
	return "position(" + needle + " IN concat(" + m.Headers + ", " + m.MessageID + ", " + m.CorrelationID + ", " + m.RoutingKey + ")) > 0"
}

// selection says which rows to show. Each part may be left out.
type selection struct {
	among      string                      // a condition that can fail on no row
	where      func(*Mapping) string       // one that reads the mapping's values, and so can
	keep       func(*message.Message) bool // what SQL cannot tell
	withBodies bool
}

// sql returns the statement that reads the selection's rows, of those that meet a condition.
func (s selection) sql(m *Mapping, condition string) string {
	payload := "NULL::bytea"
	if s.withBodies {
		payload = m.Payload
	}
	if s.where != nil {
		condition += " AND " + s.where(m)
	}
	return m.Fill(entriesSQL,
		"{failed}", m.Failed, "{pending}", m.Pending, "{published}", m.Published, "{status}", m.Status,
		"{last-error}", m.LastError, "{published-at}", m.PublishedAt, "{payload}", payload,
		"{max-headers}", strconv.Itoa(outbox.MaxHeaders), "{max-body}", strconv.Itoa(message.MaxBody), "{condition}", condition)
}

// read shows each row of a selection once. That is one statement, unless it meets a row on
// which an expression fails. It then begins again, and steps around such rows.
func (in *Inspector) read(ctx context.Context, s selection, visit outbox.Visitor) error {
	s.among = cmp.Or(s.among, pg.AllRows)
	fallible, shown := in.m.Fallible(), map[string]bool{}
	var visitErr error
	show := func(e outbox.Entry, m *message.Message) error {
		if shown[e.Key] || s.keep != nil && !s.keep(m) {
			return nil
		}
		if fallible {
			shown[e.Key] = true
		}
		if visitErr = visit(e, m); visitErr != nil {
			return context.Canceled // its own error could be taken for a row's
		}
		return nil
	}
	err := in.stream(ctx, in.pool, s.sql(in.m, s.among), show)
	if fallible && pg.IsRowError(err) {
		err = in.readAround(ctx, s, show)
	}
	if err != nil {
		return cmp.Or(visitErr, fmt.Errorf("read the rows of %s: %w", in.m.Settings.Name, err))
	}
	return nil
}

// readAround takes the keys of a selection a few at a time. It halves those whose rows cannot be read
// until it has the row at fault, and reads that one without its expressions. It may show a row twice.
func (in *Inspector) readAround(ctx context.Context, s selection, visit outbox.Visitor) error {
	m := in.m
	whole, partial := s.sql(m, m.Key.Listed()), s.sql(m.withoutFallibleValues(), m.Key.Listed())
	// One snapshot, so that a row is still of the selection when it is read.
	return pgx.BeginTxFunc(ctx, in.pool.Pool, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) error {
		var readKeys func(keys []string) error
		readKeys = func(keys []string) error {
			err := pgx.BeginFunc(ctx, tx, func(savepoint pgx.Tx) error { return in.stream(ctx, savepoint, whole, visit, keys) })
			switch {
			case !pg.IsRowError(err):
				return err
			case len(keys) == 1:
				return in.stream(ctx, tx, partial, visit, keys)
			}
			if err := readKeys(keys[:len(keys)/2]); err != nil {
				return err
			}
			return readKeys(keys[len(keys)/2:])
		}
		_, err := tx.Exec(ctx, "DECLARE kzhost_keys CURSOR FOR SELECT "+m.Key.Text()+" FROM "+m.Table+" WHERE "+s.among, pgx.QueryExecModeExec)
		for err == nil {
			var keys []string
			rows, _ := tx.Query(ctx, "FETCH 1000 FROM kzhost_keys", pgx.QueryExecModeExec) // Collect reports it
			if err := pg.Collect(&keys)(rows); err != nil || len(keys) == 0 {
				return err
			}
			err = readKeys(keys)
		}
		return err
	})
}

// canFail reports whether the reading of a value can fail on some row.
func (m *Mapping) canFail(c config.Column) bool { return c.Exists() && c.Name == "" || !m.Shape.UTF8 }

// withoutFallibleValues returns a mapping that can read any row.
func (m *Mapping) withoutFallibleValues() *Mapping {
	safe, c := *m, m.Settings.Columns
	replace := func(value *string, column config.Column, standIn string) {
		if m.canFail(column) {
			*value = standIn
		}
	}
	if m.canFail(c.MessageID) {
		safe.MessageID, safe.Settings.Columns.MessageID = m.Key.Text(), config.Column{}
	}
	replace(&safe.Exchange, c.Exchange, "NULL::text")
	replace(&safe.RoutingKey, c.RoutingKey, "NULL::text")
	replace(&safe.CorrelationID, c.CorrelationID, "NULL::text")
	replace(&safe.Headers, c.Headers, "NULL::text")
	replace(&safe.CreatedAt, c.CreatedAt, "NULL::timestamptz")
	replace(&safe.Payload, c.Payload, "NULL::bytea")
	replace(&safe.RawPayload, c.Payload, "NULL::text")
	return &safe
}

// querier is a pool or a transaction.
type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// stream shows one statement's rows as they come, so its memory is that of one row.
func (in *Inspector) stream(ctx context.Context, db querier, sql string, visit outbox.Visitor, args ...any) error {
	ctx, cancel := context.WithCancel(ctx)
	rows, _ := db.Query(ctx, sql, append([]any{pgx.QueryExecModeExec}, args...)...) // Err reports it
	defer rows.Close()
	defer cancel() // first, so that a visit that ends early does not wait for the other rows
	for rows.Next() {
		e, made, err := in.scan(rows)
		if err == nil {
			err = visit(e, made)
		}
		if err != nil {
			return err
		}
	}
	return rows.Err()
}

func (in *Inspector) scan(row pgx.Row) (outbox.Entry, *message.Message, error) {
	e := outbox.Entry{Table: in.m.Settings.Name.String(), Exchange: in.cfg.Exchanges.Events}
	var exchange *string
	var created, next, published pgtype.Timestamptz // zero for NULL and for infinity
	var headersText, body []byte
	if err := row.Scan(&e.Key, &e.ID, &exchange, &e.RoutingKey, &e.CorrelationID, &e.State, &e.Status, &e.Attempts, &e.LastError,
		&created, &next, &published, &headersText, &body); err != nil {
		return e, nil, err
	}
	if exchange != nil {
		e.Exchange = *exchange
	}
	e.CreatedAt, e.NextAttemptAt, e.PublishedAt = created.Time.UTC(), next.Time.UTC(), published.Time.UTC()

	m := e.Message(in.cfg.Producer, headersText, body)
	e.CorrelationID = m.CorrelationID()
	return e, m, nil
}
