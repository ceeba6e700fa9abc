package config

import (
	"cmp"
	"errors"
	"regexp"
	"strings"
	"time"
)

// Outbox holds the relay's settings.
type Outbox struct {
	Enabled       bool
	PollInterval  time.Duration
	BatchSize     int
	PurgeInterval time.Duration
	Retention     time.Duration // 0 deletes a row as it is published
	MaxAttempts   int
	Tables        []OutboxTable
}

// OutboxTable is one table to relay.
type OutboxTable struct {
	Name           TableName
	Origin         string
	DatabaseURL    Secret // its own, or else database.url
	DropUnroutable bool
	OrderBy        Column
	Columns        Columns
}

type outboxSection struct {
	Enabled       setting[boolean]  `key:"enabled" default:"true"`
	PollInterval  setting[duration] `key:"poll-interval" default:"50ms" min:"1ms"`
	BatchSize     setting[integer]  `key:"batch-size" default:"1000" min:"1" max:"100000"`
	PurgeInterval setting[duration] `key:"purge-interval" default:"1h" min:"1ms"`
	Retention     setting[duration] `key:"retention" default:"7d"`
	MaxAttempts   setting[integer]  `key:"max-attempts" default:"20" min:"1" max:"1000000"`
	Tables        list[tableEntry]  `key:"tables"`
}

type tableEntry struct {
	Name        setting[TableName]   `key:"name" required:"true"`
	Unroutable  setting[unroutable]  `key:"unroutable" default:"retry"`
	DatabaseURL setting[databaseURL] `key:"database-url" stand-in:"postgres://unused.invalid/"`
	OrderBy     setting[expression]  `key:"order-by"`
	Columns     columnsSection       `key:"columns"`
}

type unroutable string

const dropUnroutable = "drop"

func (u *unroutable) parse(text string) error { return choose(u, text, "retry", dropUnroutable) }

func (f *file) checkOutbox(p *problems) {
	tables := f.Outbox.Tables
	if tables.usable() && !f.Producer.given {
		p.addf(tables.at, "needs producer, the name that this service's events carry; set it at the top level")
	}
	type identity struct {
		database databaseURL
		name     TableName
	}
	first := map[identity]place{}
	for _, table := range tables.value {
		table.value.check(p)
		if !f.Database.URL.given && !table.value.DatabaseURL.given {
			p.addf(tables.at, "needs database.url")
		}
		name := table.value.Name
		id := identity{cmp.Or(table.value.DatabaseURL.value, f.Database.URL.value), name.value}
		if at, repeated := first[id]; name.usable() && repeated {
			p.addf(name.at, "duplicate table (first at %s, line %d)", at.key, at.line)
		} else if name.usable() {
			first[id] = table.at
		}
	}
}

func (t *tableEntry) check(p *problems) {
	c := &t.Columns
	if t.OrderBy.given && c.Sequence.usable() && c.Sequence.value.SQL == "" {
		p.addf(c.Sequence.at, "cannot be null in a table with order-by; name a column that grows, such as a bigserial")
	}
	s := c.Status.value
	for _, other := range []setting[name]{s.Published, s.Failed} {
		if other.usable() && other.value == s.Pending.value {
			p.addf(other.at, "must differ from pending")
		}
	}
	if s.Failed.usable() && s.Failed.value == s.Published.value {
		p.addf(s.Failed.at, "must differ from published, since published rows are purged")
	}
	written := map[string]source{}
	for _, column := range []struct {
		source
		name string
	}{
		{c.ID.source, c.ID.value.Name}, {c.Attempts.source, c.Attempts.value.Name}, {c.NextAttemptAt.source, c.NextAttemptAt.value.Name},
		{c.PublishedAt.source, c.PublishedAt.value.Name}, {c.LastError.source, c.LastError.value.Name}, {s.Column.source, s.Column.value.Name},
	} {
		if first, shared := written[column.name]; shared && column.name != "" {
			p.addf(blame(column.source, first), "id, attempts, next-attempt-at, published-at, status and last-error each need a column of their own")
		}
		written[column.name] = column.source
	}
	if !t.OrderBy.given {
		return
	}
	delete(written, c.ID.value.Name)
	delete(written, "")
	columns := c.resolve(true)
	const changes = "order-by and sequence cannot be a column that kzhost writes, since a row that backs off would lose its place"
	if writer, ok := written[t.OrderBy.value.Name]; ok {
		p.addf(blame(t.OrderBy.source, writer), changes)
	}
	if writer, ok := written[columns.Sequence.Name]; ok {
		p.addf(blame(c.Sequence.source, writer), changes)
	}
}

func (o outboxSection) resolve(path string, database databaseURL) Outbox {
	outbox := Outbox{
		Enabled:       bool(o.Enabled.value),
		PollInterval:  time.Duration(o.PollInterval.value),
		BatchSize:     int(o.BatchSize.value),
		PurgeInterval: time.Duration(o.PurgeInterval.value),
		Retention:     time.Duration(o.Retention.value),
		MaxAttempts:   int(o.MaxAttempts.value),
	}
	for _, table := range o.Tables.value {
		outbox.Tables = append(outbox.Tables, OutboxTable{
			Name:           table.value.Name.value,
			DropUnroutable: table.value.Unroutable.value == dropUnroutable,
			Origin:         table.at.in(path),
			DatabaseURL:    Secret(cmp.Or(table.value.DatabaseURL.value, database)),
			OrderBy:        Column(table.value.OrderBy.value),
			Columns:        table.value.Columns.resolve(table.value.OrderBy.given),
		})
	}
	return outbox
}

// Columns maps what the relay needs to the columns of one table.
type Columns struct {
	ID, Attempts, NextAttemptAt Column // always a name
	RoutingKey, Payload         Column // always there
	PublishedAt, LastError      Column // a name, or none

	Exchange, MessageID, Headers, CreatedAt, Expiration Column
	ContentType, Priority, CorrelationID                Column
	Sequence                                            Column // always there in a table with OrderBy
	Status                                              *Status
}

// Column is a value that kzhost reads from a row, or writes to it. Its zero value
// is one that the table does not have.
type Column struct {
	SQL  string // ready for a statement: a quoted name, or an expression in parentheses
	Name string // as PostgreSQL's catalog has it; empty for an expression
}

// Exists reports whether the table has the value.
func (c Column) Exists() bool { return c.SQL != "" }

// Status is a column that says whether a row is pending, published or failed. Its values are in
// PostgreSQL's text form.
type Status struct {
	Column             Column
	Pending, Published string
	Failed             string // empty if the column has no such value
}

type columnsSection struct {
	ID            setting[columnName]         `key:"id" default:"id"`
	Exchange      setting[optionalExpression] `key:"exchange" default:"exchange"`
	RoutingKey    setting[expression]         `key:"routing-key" default:"routing_key"`
	MessageID     setting[optionalExpression] `key:"message-id" default:"message_id"`
	Payload       setting[expression]         `key:"payload" default:"payload"`
	Headers       setting[optionalExpression] `key:"headers" default:"headers"`
	CreatedAt     setting[optionalExpression] `key:"created-at" default:"created_at"`
	Expiration    setting[optionalExpression] `key:"expiration"`
	ContentType   setting[optionalExpression] `key:"content-type"`
	Priority      setting[optionalExpression] `key:"priority"`
	CorrelationID setting[optionalExpression] `key:"correlation-id"`
	Sequence      setting[optionalExpression] `key:"sequence"`
	PublishedAt   setting[optionalColumnName] `key:"published-at" default:"published_at"`
	Status        setting[statusSection]      `key:"status"`
	Attempts      setting[columnName]         `key:"attempts" default:"attempts"`
	NextAttemptAt setting[columnName]         `key:"next-attempt-at" default:"next_attempt_at"`
	LastError     setting[optionalColumnName] `key:"last-error"`
}

type statusSection struct {
	Column    setting[columnName] `key:"column" default:"status"`
	Pending   setting[name]       `key:"pending" required:"true"`
	Published setting[name]       `key:"published" required:"true"`
	Failed    setting[name]       `key:"failed"`
}

// defaultSequence is the column that orders the rows of one key, unless the file names another.
const defaultSequence = "sequence"

func (c *columnsSection) resolve(ordered bool) Columns {
	columns := Columns{
		ID: Column(c.ID.value), Attempts: Column(c.Attempts.value), NextAttemptAt: Column(c.NextAttemptAt.value),
		RoutingKey: Column(c.RoutingKey.value), Payload: Column(c.Payload.value),
		PublishedAt: Column(c.PublishedAt.value), LastError: Column(c.LastError.value),
		Exchange: Column(c.Exchange.value), MessageID: Column(c.MessageID.value), Headers: Column(c.Headers.value),
		CreatedAt: Column(c.CreatedAt.value), Expiration: Column(c.Expiration.value), Sequence: Column(c.Sequence.value),
		ContentType: Column(c.ContentType.value), Priority: Column(c.Priority.value), CorrelationID: Column(c.CorrelationID.value),
	}
	if ordered && !c.Sequence.given {
		columns.Sequence = Column{SQL: quote(defaultSequence), Name: defaultSequence}
	}
	if s := c.Status.value; c.Status.given {
		columns.Status = &Status{
			Column:  Column(s.Column.value),
			Pending: string(s.Pending.value), Published: string(s.Published.value), Failed: string(s.Failed.value),
		}
	}
	return columns
}

var oneIdentifier = regexp.MustCompile(`^` + identifier + `$`)

// columnName is a column that kzhost writes.
type columnName Column

func (c *columnName) parse(text string) error {
	if !oneIdentifier.MatchString(text) {
		return errors.New(`must be a column's name as in SQL, such as sent_at or '"sentAt"', since kzhost writes it or finds rows by it`)
	}
	name := unquote(text)
	*c = columnName{SQL: quote(name), Name: name}
	return checkName(name, maxIdentifier)
}

// expression is a value that kzhost only reads: a column, or SQL over the row's columns.
type expression Column

func (e *expression) parse(text string) error {
	text = strings.TrimSpace(text)
	if oneIdentifier.MatchString(text) && !isReserved(fold(text)) {
		return (*columnName)(e).parse(text)
	}
	if text == "" || strings.HasSuffix(text, ";") || strings.ContainsRune(text, 0) {
		return errors.New("must be a column or one SQL expression, with no semicolon at its end")
	}
	if strings.Contains(text, "--") {
		text += "\n" // a comment must not swallow the parenthesis
	}
	*e = expression{SQL: "(" + text + ")"}
	return nil
}

type optionalColumnName Column

func (c *optionalColumnName) parse(text string) error { return (*columnName)(c).parse(text) }
func (*optionalColumnName) nullable()                 {}

type optionalExpression Column

func (e *optionalExpression) parse(text string) error { return (*expression)(e).parse(text) }
func (*optionalExpression) nullable()                 {}
