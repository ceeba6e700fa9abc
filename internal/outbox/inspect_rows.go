package outbox

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/pg"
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
	return in.readAny(ctx, in.m.HasMessageID(id), true, visit)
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
	return in.readAny(ctx, in.m.Failed, false, visit)
}

// BackingOff is Failed for the rows that could not be published, and will be tried again.
func (in *Inspector) BackingOff(ctx context.Context, visit Visitor) error {
	return in.readAny(ctx, in.m.Pending+" AND ("+in.m.Attempts+" > 0 OR "+in.m.LastError+" <> '')", false, visit)
}

// KeepsReasons reports whether the table has a column for why a row was not published.
func (in *Inspector) KeepsReasons() bool { return in.m.lastError.Exists() }

// Search reads the whole table, and shows the rows whose message has that value in that field.
func (in *Inspector) Search(ctx context.Context, field message.Field, value string, visit Visitor) error {
	return in.read(ctx, in.m.entriesSQL(in.mayHave(field, value), true), func(e Entry, m *message.Message) error {
		if field.Of(m) != value {
			return nil
		}
		return visit(e, m)
	})
}

var plainRun = regexp.MustCompile(`[0-9A-Za-z_.-]+`)

// mayHave returns a condition that spares the network most of the rows that lack a value.
// Outside jsonb it looks for the longest part of the value that JSON has no reason to escape.
func (in *Inspector) mayHave(field message.Field, value string) string {
	var longest string
	for _, run := range plainRun.FindAllString(value, -1) {
		if len(run) > len(longest) {
			longest = run
		}
	}
	m, needle := in.m, pg.Literal(longest)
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

func (m *Mapping) entriesSQL(condition string, withBodies bool) string {
	payload := "NULL::bytea"
	if withBodies {
		payload = m.Payload
	}
	return m.fill(entriesSQL,
		"{failed}", m.Failed, "{pending}", m.Pending, "{published}", m.Published, "{status}", m.Status,
		"{last-error}", m.LastError, "{published-at}", m.PublishedAt, "{payload}", payload,
		"{max-headers}", strconv.Itoa(maxHeaders), "{max-body}", strconv.Itoa(message.MaxBody), "{condition}", condition)
}

// readAny also shows a row that has failed because it cannot be read. Such a row ends the statement that
// meets it, so in a table that may have one, the rows are first listed by key and then read a few at a time.
func (in *Inspector) readAny(ctx context.Context, condition string, withBodies bool, visit Visitor) error {
	m := in.m
	if !m.fallible() {
		return in.read(ctx, m.entriesSQL(condition, withBodies), visit)
	}
	var keys []string
	rows, _ := in.pool.Query(ctx, "SELECT "+m.key.text()+" FROM "+m.Table+" WHERE "+condition, pgx.QueryExecModeExec) // collect reports it
	if err := collect(&keys)(rows); err != nil {
		return fmt.Errorf("read the rows of %s: %w", m.table.Name, err)
	}
	whole, partial := m.entriesSQL(m.key.listed(), withBodies), m.withoutFallibleValues().entriesSQL(m.key.listed(), false)
	for some := range slices.Chunk(keys, 500) {
		shown := map[string]bool{}
		show := func(e Entry, made *message.Message) error {
			shown[e.Key] = true
			return visit(e, made)
		}
		err := in.read(ctx, whole, show, some)
		if pg.IsRowError(err) {
			err = in.readSingly(ctx, slices.DeleteFunc(some, func(key string) bool { return shown[key] }), whole, partial, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readSingly reads each row with one statement or, if that fails on its values, with the other.
func (in *Inspector) readSingly(ctx context.Context, keys []string, whole, partial string, visit Visitor) error {
	for key := range slices.Chunk(keys, 1) {
		err := in.read(ctx, whole, visit, key)
		if pg.IsRowError(err) {
			err = in.read(ctx, partial, visit, key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// withoutFallibleValues returns a mapping that can read any row, but for its payload.
func (m *Mapping) withoutFallibleValues() *Mapping {
	safe, c := *m, m.table.Columns
	replace := func(value *string, column config.Column, standIn string) {
		if column.Exists() && column.Name == "" || !m.shape.UTF8 {
			*value = standIn
		}
	}
	replace(&safe.MessageID, c.MessageID, m.key.text())
	replace(&safe.Exchange, c.Exchange, "NULL::text")
	replace(&safe.RoutingKey, c.RoutingKey, "NULL::text")
	replace(&safe.CorrelationID, c.CorrelationID, "NULL::text")
	replace(&safe.Headers, c.Headers, "NULL::text")
	replace(&safe.CreatedAt, c.CreatedAt, "NULL::timestamptz")
	return &safe
}

// read streams one statement's rows, so its memory is that of one row.
func (in *Inspector) read(ctx context.Context, sql string, visit Visitor, args ...any) error {
	ctx, cancel := context.WithCancel(ctx)
	rows, _ := in.pool.Query(ctx, sql, append([]any{pgx.QueryExecModeExec}, args...)...) // Err reports it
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
	if err := rows.Err(); err != nil {
		return fmt.Errorf("read the rows of %s: %w", in.m.table.Name, err)
	}
	return nil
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
