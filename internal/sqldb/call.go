// Package sqldb is what the rest of kzhost may know of any SQL database: calls of users'
// statements, and the classes of errors. Each database has a package below this one, with its
// pools and transactions. An error is in a class only if its database says so: one that nobody
// recognises is Unknown, and is never waited out as an outage.
package sqldb

import (
	"fmt"
)

// Statement is SQL that a user wrote. Its arguments travel as text, which the
// server reads as the type that the statement needs, so none is rounded on the way.
type Statement struct {
	Label string // for errors
	SQL   string
	Rows  *int // that it must affect, if that matters

	// Formats has a code for each argument, 0 for text and 1 for bytes. Preparing the statement sets it.
	Formats []int16
}

// Params returns how many arguments the statement takes.
func (s *Statement) Params() int { return len(s.Formats) }

// Call is a statement and its arguments; nil is NULL.
type Call struct {
	*Statement
	Args [][]byte
}

// Result is how one call went.
type Result struct {
	Rows int64
	Err  error // after which the transaction must not commit
}

// Result judges a call that ran, and affected that many rows.
func (s *Statement) Result(rows int64) Result {
	if s.Rows != nil && rows != int64(*s.Rows) {
		return Result{rows, fmt.Errorf("%s: %w", s.Label, &RowsError{Got: rows, Want: int64(*s.Rows)})}
	}
	return Result{Rows: rows}
}

// RowsError means that a statement affected another number of rows than it must.
type RowsError struct {
	Got, Want int64
}

func (e *RowsError) Error() string {
	return fmt.Sprintf("it affected %d rows, but must affect %d", e.Got, e.Want)
}
