package outbox

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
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
func (in *Inspector) Find(ctx context.Context, id string, visit Visitor) error {
	if !pg.IsText(id) {
		return nil // no row can have it
	}
	wanted := selection{among: in.m.HasMessageID(id), withBodies: true}
	if c := in.m.table.Columns.MessageID; c.Exists() && c.Name == "" {
		wanted = selection{where: func(m *Mapping) string { return m.HasMessageID(id) }, withBodies: true}
	}
	return in.read(ctx, wanted, visit)
}

// IndexSQL returns the statement that would spare Find from reading the whole table, or "".
func (in *Inspector) IndexSQL() string {
	id := in.m.table.Columns.MessageID
	if id.Name == "" || in.m.shape.HasIndex(id.Name) {
		return ""
	}
	return "CREATE INDEX CONCURRENTLY ON " + in.m.Table + " (" + id.SQL + ")"
}

// Failed shows the failed rows, as they were when it began. Their messages have no body.
func (in *Inspector) Failed(ctx context.Context, visit Visitor) error {
	return in.read(ctx, selection{among: in.m.Failed}, visit)
}

// BackingOff is Failed for the rows that could not be published, and will be tried again.
func (in *Inspector) BackingOff(ctx context.Context, visit Visitor) error {
	return in.read(ctx, selection{among: in.m.Pending + " AND (" + in.m.Attempts + " > 0 OR " + in.m.LastError + " <> '')"}, visit)
}

// KeepsReasons reports whether the table has a column for why a row was not published.
func (in *Inspector) KeepsReasons() bool { return in.m.lastError.Exists() }

// Search reads the whole table, and shows the rows whose message has that value in that field.
func (in *Inspector) Search(ctx context.Context, field message.Field, value string, visit Visitor) error {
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
	switch payload := m.table.Columns.Payload; {
	case field.Source == message.FromBody && m.shape.Columns[payload.Name].BaseType == "jsonb" && pg.IsText(field.Name+value):
		path := strings.Split(field.Name[1:], "/")
		for i, step := range path {
			path[i] = pg.Literal(strings.NewReplacer("~1", "/", "~0", "~").Replace(step))
		}
		return payload.SQL + " #>> ARRAY[" + strings.Join(path, ", ") + "] = " + pg.Literal(value)
	case field.Source == message.FromBody:
		return "position(" + needle + " IN " + m.rawPayload + ") > 0"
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
	return m.fill(entriesSQL,
		"{failed}", m.Failed, "{pending}", m.Pending, "{published}", m.Published, "{status}", m.Status,
		"{last-error}", m.LastError, "{published-at}", m.PublishedAt, "{payload}", payload,
		"{max-headers}", strconv.Itoa(maxHeaders), "{max-body}", strconv.Itoa(message.MaxBody), "{condition}", condition)
}

// read shows each row of a selection once. That is one statement, unless it meets a row on
// which an expression fails. It then begins again, and steps around such rows.
func (in *Inspector) read(ctx context.Context, s selection, visit Visitor) error {
	s.among = cmp.Or(s.among, pg.AllRows)
	fallible, shown := in.m.fallible(), map[string]bool{}
	var visitErr error
	show := func(e Entry, m *message.Message) error {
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
		return cmp.Or(visitErr, fmt.Errorf("read the rows of %s: %w", in.m.table.Name, err))
	}
	return nil
}

// readAround takes the keys of a selection a few at a time. It halves those whose rows cannot be read
// until it has the row at fault, and reads that one without its expressions. It may show a row twice.
func (in *Inspector) readAround(ctx context.Context, s selection, visit Visitor) error {
	m := in.m
	whole, partial := s.sql(m, m.key.listed()), s.sql(m.withoutFallibleValues(), m.key.listed())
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
		_, err := tx.Exec(ctx, "DECLARE kzhost_keys CURSOR FOR SELECT "+m.key.text()+" FROM "+m.Table+" WHERE "+s.among, pgx.QueryExecModeExec)
		for err == nil {
			var keys []string
			rows, _ := tx.Query(ctx, "FETCH 1000 FROM kzhost_keys", pgx.QueryExecModeExec) // collect reports it
			if err := collect(&keys)(rows); err != nil || len(keys) == 0 {
				return err
			}
			err = readKeys(keys)
		}
		return err
	})
}

// canFail reports whether the reading of a value can fail on some row.
func (m *Mapping) canFail(c config.Column) bool { return c.Exists() && c.Name == "" || !m.shape.UTF8 }

// withoutFallibleValues returns a mapping that can read any row.
func (m *Mapping) withoutFallibleValues() *Mapping {
	safe, c := *m, m.table.Columns
	replace := func(value *string, column config.Column, standIn string) {
		if m.canFail(column) {
			*value = standIn
		}
	}
	if m.canFail(c.MessageID) {
		safe.MessageID, safe.table.Columns.MessageID = m.key.text(), config.Column{}
	}
	replace(&safe.Exchange, c.Exchange, "NULL::text")
	replace(&safe.RoutingKey, c.RoutingKey, "NULL::text")
	replace(&safe.CorrelationID, c.CorrelationID, "NULL::text")
	replace(&safe.Headers, c.Headers, "NULL::text")
	replace(&safe.CreatedAt, c.CreatedAt, "NULL::timestamptz")
	replace(&safe.Payload, c.Payload, "NULL::bytea")
	replace(&safe.rawPayload, c.Payload, "NULL::text")
	return &safe
}

// querier is a pool or a transaction.
type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// stream shows one statement's rows as they come, so its memory is that of one row.
func (in *Inspector) stream(ctx context.Context, db querier, sql string, visit Visitor, args ...any) error {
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

func (in *Inspector) scan(row pgx.Row) (Entry, *message.Message, error) {
	e := Entry{Table: in.m.table.Name.String(), Exchange: in.cfg.Exchanges.Events}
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

	m := &message.Message{ID: e.ID, RoutingKey: e.RoutingKey, Body: body}
	headers, _ := parseHeaders(headersText) // a row may have failed for its headers
	for name, value := range headers {
		if text := broker.Text(value); text != "" {
			m.Headers = append(m.Headers, message.Header{Name: name, Value: text})
		}
	}
	envelope := message.Envelope(in.cfg.Producer, e.RoutingKey, cmp.Or(e.CorrelationID, e.ID), e.CreatedAt)
	m.Headers = append(m.Headers, envelope[:]...) // the first of a name wins
	e.CorrelationID = m.CorrelationID()
	return e, m, nil
}
