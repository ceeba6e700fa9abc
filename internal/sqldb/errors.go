package sqldb

import (
	"strings"
)

// Class says whose fault an error is, and so what can help. Each database has a
// function that sorts its errors into these, such as pg.Classify.
type Class uint8

const (
	// Unknown is the class of nil, and of any error that the database's package does not recognise.
	Unknown Class = iota
	// Unavailable means that the server is out of reach, starting, stopping, a standby or full.
	Unavailable
	// Contention means that another transaction was in the way: a deadlock, or a lock that was not free in time.
	Contention
	// OverLimit means that the server gave up on a statement that took too much time or memory.
	OverLimit
	// Refused means that a healthy server refused the statement: for a missing privilege, say, or in a trigger.
	Refused
	// BadRow means that an expression failed on some row, as a subquery does that returns two values.
	BadRow
	// BadData means that a value is invalid or breaks a constraint, so the same values will fail again.
	BadData
)

// IsOutage reports whether the error may pass by itself, so that the cure is to wait.
func (c Class) IsOutage() bool { return c == Unavailable || c == Contention }

// IsRefusal reports whether a healthy server refused the statement, for whatever reason.
func (c Class) IsRefusal() bool { return c == Refused || c.IsRowError() }

// IsRowError reports whether the statement failed on the values of some row, and might succeed without it.
func (c Class) IsRowError() bool { return c == BadRow || c == BadData }

// MismatchError lists what keeps kzhost from using a table, each with its remedy.
type MismatchError struct {
	Problems   []string
	Remedies   []string // the statements that the problems quote
	Unmendable []string // the problems that quote none
}

func (e *MismatchError) Error() string { return strings.Join(e.Problems, "\n") }
