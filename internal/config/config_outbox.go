package config

import "time"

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

// TableName is a table's name as PostgreSQL's catalog has it: unquoted, and
// folded to lower case unless it was written in quotes.
type TableName struct {
	Schema string // empty: found through the search path
	Name   string
}

// Column is a value that kzhost reads from a row, or writes to it. Its zero value
// is one that the table does not have.
type Column struct {
	SQL  string // ready for a statement: a quoted name, or an expression in parentheses
	Name string // as PostgreSQL's catalog has it; empty for an expression
}

// Exists reports whether the table has the value.
func (c Column) Exists() bool { return c.SQL != "" }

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

// Status is a column that says how far a row is. Its values are in PostgreSQL's text form.
type Status struct {
	Column             Column
	Pending, Published string
	Failed             string // empty if the column has no such value
}
