// Package pgtable turns an outbox table in PostgreSQL, and what the file says of its columns, into
// pieces of SQL, and is the operator's view of its rows. A table gets a Mapping only once the
// server has accepted every expression that the file gives for it.
package pgtable

import (
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// Mapping is one outbox table as pieces of SQL, each of which can stand beside any
// operator. They hold the user's own SQL, so a statement must not give the table an
// alias, and must not use them as a format or a template.
type Mapping struct {
	Table string

	// Conditions. A row with a status that the file does not name may meet none.
	Pending   string // not published and not failed; it may be delayed or backing off
	Due       string // pending, and its time has come
	Failed    string
	Published string // known to have been published

	// Values. Those that the table lacks are NULLs of their type.
	MessageID                     string // text, never NULL
	Exchange, RoutingKey, Headers string // text
	ContentType, CorrelationID    string // text
	Expiration, Priority          string // text
	LastError, Status             string // text
	Payload                       string // bytea
	CreatedAt, PublishedAt        string // timestamptz
	Attempts                      string // bigint, never NULL

	// Revive is the SET list that makes a failed row due.
	Revive string

	Config       *config.Config
	Settings     config.OutboxTable // the table as the file describes it
	Shape        *pg.Shape          // and as the database has it
	Key          RowKey
	ReasonColumn config.Column // takes the reason why a row was not published; it may not exist
	RawPayload   string        // text or bytea, whichever needs no conversion
	Types        ValueTypes
	Twin         string // the origin of an earlier table whose rows may get the same message ids

	open     string // the rows that the relay may change: the condition of its indexes
	idPrefix string // before a key that stands in for a message id
}

// ValueTypes has the SQL types of the values that are read differently by their type, and "" for one that the table lacks.
type ValueTypes struct{ Payload, CreatedAt, Expiration, OrderBy string }

func newMapping(cfg *config.Config, t config.OutboxTable, shape *pg.Shape, types ValueTypes) *Mapping {
	c, lastError := t.Columns, lastErrorColumn(t, shape)
	m := &Mapping{
		Table: pg.Quote(t.Name), RoutingKey: cast(c.RoutingKey, "text"),
		ContentType: cast(c.ContentType, "text"), Priority: cast(c.Priority, "text"), CorrelationID: cast(c.CorrelationID, "text"),
		Exchange: cast(c.Exchange, "text"), Headers: cast(c.Headers, "text"), Expiration: cast(c.Expiration, "text"),
		LastError: cast(lastError, "text"), Status: "NULL::text",
		Payload: c.Payload.SQL, RawPayload: c.Payload.SQL,
		CreatedAt: cast(c.CreatedAt, "timestamptz"), PublishedAt: cast(c.PublishedAt, "timestamptz"),
		Attempts: "greatest(" + c.Attempts.SQL + ", 0)::bigint",
		Revive:   c.Attempts.SQL + " = 0, " + c.NextAttemptAt.SQL + " = now()",
		Config:   cfg, Settings: t, Shape: shape, open: openSQL(c, shape),
		Key: newRowKey(shape.KeyWithPartitions(c.ID.Name), shape), ReasonColumn: lastError, Types: types,
	}
	if types.Expiration == "interval" {
		m.Expiration = "(extract(epoch FROM " + c.Expiration.SQL + ") * 1000)::text"
	}
	if types.Payload != "bytea" {
		m.RawPayload = cast(c.Payload, "text")
		// A migration may make the column bytea while the relay runs. Its text would then be hex.
		m.Payload = "CASE WHEN " + IsBytea(c.Payload) + " THEN " + m.RawPayload + "::bytea ELSE convert_to(" + m.RawPayload + ", 'UTF8') END"
	}
	m.mapStates()

	// A numeric id gets the table's name as a prefix. Every table counts from 1, so without
	// one, consumers would drop one table's events as copies of another's.
	m.MessageID = cast(c.ID, "text")
	if m.IsNumber(c.ID) {
		m.idPrefix = cfg.Producer + ":" + shape.Database + "." + shape.Schema + "." + t.Name.Name + ":"
		m.MessageID = "(" + pg.Literal(m.idPrefix) + " || " + m.MessageID + ")"
	}
	if c.MessageID.Exists() {
		m.MessageID = "coalesce(nullif(" + cast(c.MessageID, "text") + ", ''), " + m.MessageID + ")"
	}
	return m
}

func (m *Mapping) mapStates() {
	c := m.Settings.Columns
	next := func(test string) string {
		if m.Shape.Columns[c.NextAttemptAt.Name].Nullable {
			return "(" + m.open + " AND (" + c.NextAttemptAt.SQL + test + " OR " + c.NextAttemptAt.SQL + " IS NULL))"
		}
		return "(" + m.open + " AND " + c.NextAttemptAt.SQL + test + ")"
	}
	m.Pending, m.Due = next(" < 'infinity'"), next(" <= now()")
	m.Failed = "(" + m.open + " AND " + c.NextAttemptAt.SQL + " = 'infinity')"
	m.Published = "(" + m.PublishedAt + " IS NOT NULL)"
	s := c.Status
	if s == nil {
		return
	}
	m.Status = cast(s.Column, "text")
	m.Revive += ", " + s.Column.SQL + " = " + pg.Literal(s.Pending)
	if s.Failed != "" {
		m.Failed = "(" + m.Failed + " OR " + statusIs(s, s.Failed, m.Shape) + ")"
	}
	// Another status may come after publishing or before it. Only published-at can tell.
	m.Published = "(" + statusIs(s, s.Published, m.Shape) + " OR " + m.Published + " AND (" + m.open + " OR " + m.Failed + ") IS NOT TRUE)"
}

// openSQL returns the condition of the rows that are pending, or failed with no status to say so.
func openSQL(c config.Columns, shape *pg.Shape) string {
	switch {
	case c.Status != nil:
		return statusIs(c.Status, c.Status.Pending, shape)
	case c.PublishedAt.Exists():
		return pg.Name(c.PublishedAt.Name) + " IS NULL"
	}
	return pg.AllRows
}

// UnfinishedSQL is Pending, written as the condition of an ordered table's index. Failed
// rows are left out, so that a search for a key's first row never has to pass over them.
func UnfinishedSQL(c config.Columns, shape *pg.Shape) string {
	notFailed := pg.Name(c.NextAttemptAt.Name) + " IS DISTINCT FROM 'infinity'"
	if open := openSQL(c, shape); open != pg.AllRows {
		return open + " AND " + notFailed
	}
	return notFailed
}

// statusIs leaves the value untyped, so that it takes the column's type and partial indexes match.
func statusIs(s *config.Status, value string, shape *pg.Shape) string {
	column := pg.Name(s.Column.Name)
	if shape != nil && shape.Columns[s.Column.Name].Domain { // a domain over an enum has no operators
		column += "::" + shape.Columns[s.Column.Name].Cast
	}
	return column + " = " + pg.Literal(value)
}

func cast(c config.Column, kind string) string {
	if !c.Exists() {
		return "NULL::" + kind
	}
	return c.SQL + "::" + kind
}

// IsBytea returns the condition that a column is bytea. An expression is the user's to keep right.
func IsBytea(c config.Column) string {
	if c.Name == "" {
		return "false"
	}
	return "(pg_typeof(" + c.SQL + ") = 'bytea'::regtype)"
}

// Fallible reports whether the user's SQL, or the database's encoding, can make the reading of a row fail.
func (m *Mapping) Fallible() bool { return Table(m.Config, m.Settings).Incomplete || !m.Shape.UTF8 }

// IsNumber reports whether a column is of a numeric type.
func (m *Mapping) IsNumber(c config.Column) bool {
	return slices.Contains(append(integers(), "numeric"), m.Shape.Columns[c.Name].BaseType)
}

// HasMessageID returns the condition that a row has this message id, in a form that
// indexes serve. The id must be valid text.
func (m *Mapping) HasMessageID(id string) string {
	c := m.Settings.Columns
	candidates := m.equals(c.ID, strings.TrimPrefix(id, m.idPrefix))
	if c.MessageID.Exists() {
		candidates += " OR " + m.equals(c.MessageID, id)
	}
	return "((" + candidates + ") AND " + m.MessageID + " = " + pg.Literal(id) + ")"
}

// equals compares a column with text that its type may not be able to read.
func (m *Mapping) equals(c config.Column, text string) string {
	switch kind := m.Shape.Columns[c.Name].BaseType; {
	case kind == "uuid":
		if id, err := uuid.Parse(text); err == nil {
			return c.SQL + " = '" + id.String() + "'"
		}
	case slices.Contains(integers(), kind):
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return c.SQL + " = " + strconv.FormatInt(n, 10)
		}
	case kind == "bpchar":
		return c.SQL + " = " + pg.Literal(text)
	default:
		return cast(c, "text") + " = " + pg.Literal(text)
	}
	return "false"
}

// Fill returns a statement with the mapping's pieces in place of their names. It
// makes one pass, so braces in the user's SQL are left alone.
func (m *Mapping) Fill(statement string, more ...string) string {
	c := m.Settings.Columns
	return strings.NewReplacer(append(more,
		"{table}", m.Table, "{row-key}", m.Key.Text(), "{listed}", m.Key.Listed(), "{due}", m.Due, "{open}", m.open,
		"{exchange}", m.Exchange, "{routing-key}", m.RoutingKey, "{message-id}", m.MessageID,
		"{payload}", m.Payload, "{raw-payload}", m.RawPayload, "{headers}", m.Headers,
		"{created-at}", m.CreatedAt, "{expiration}", m.Expiration, "{attempts}", m.Attempts,
		"{content-type}", m.ContentType, "{priority}", m.Priority, "{correlation-id}", m.CorrelationID,
		"{next-attempt-at}", c.NextAttemptAt.SQL, "{batch-size}", strconv.Itoa(m.Config.Outbox.BatchSize),
	)...).Replace(statement)
}

// LockKeySQL returns the key of an advisory lock, which is the same however a file spells the table.
func LockKeySQL(purpose string, t config.OutboxTable) string {
	return "hashtextextended('kzhost " + purpose + " ' || " + pg.Literal(pg.Quote(t.Name)) + "::regclass::oid, 0)"
}
