package sqldb

import (
	"context"
	"errors"
	"io"
	"net"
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

// Unreachable marks an error as coming of a server that cannot serve now, and keeps its
// text. It is for a caller that knows more than the error says, as that its connection is gone.
func Unreachable(err error) error { return unreachableError{err} }

type unreachableError struct{ error }

func (e unreachableError) Unwrap() error { return e.error }

// IsUnreachable reports whether an error is one that any driver gives for a server that does
// not answer: the network's, a stream that ends, a wait that was given up, or one marked Unreachable.
func IsUnreachable(err error) bool {
	_, marked := errors.AsType[unreachableError](err)
	_, network := errors.AsType[net.Error](err) // context.DeadlineExceeded is one
	return marked || network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, context.Canceled)
}

// State returns the SQLSTATE of an error from a server, and "" for any other. Unlike the
// server's message, it never quotes a row, so it may be logged.
func State(err error) string {
	if e, ok := errors.AsType[stateError](err); ok {
		return e.SQLState()
	}
	return ""
}

type stateError interface {
	error
	SQLState() string
}
