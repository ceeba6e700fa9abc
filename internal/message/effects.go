package message

import (
	"context"
	"errors"
)

// Effects is what a handler wants committed together with the dedup record.
type Effects struct {
	Execs  []Exec
	Events []Event
}

// Empty reports whether there is nothing to commit.
func (e Effects) Empty() bool { return len(e.Execs) == 0 && len(e.Events) == 0 }

// Size returns the bytes in the arguments and the bodies.
func (e Effects) Size() (size int64) {
	for _, exec := range e.Execs {
		for _, arg := range exec.Args {
			size += int64(len(arg))
		}
	}
	for _, event := range e.Events {
		size += int64(len(event.Body))
	}
	return size
}

// Exec is one of the statements that the file names, with its arguments.
type Exec struct {
	Name string
	Args []Value
}

// Value is a value in PostgreSQL's text form, so that no precision is lost on the
// way; but a bytea is its raw bytes. Nil is NULL.
type Value = []byte

// Event is an event to write to the outbox.
type Event struct {
	Type    string // the routing key
	Version int
	Body    []byte
}

// Rows is the result of a query.
type Rows struct {
	Columns []string
	Values  [][]Value
}

// Querier runs one of the file's statements at once, read-only. Its error wraps
// ErrUnreachable or ErrBadData, or else is a plain failure.
type Querier func(ctx context.Context, statement Exec) (Rows, error)

var (
	// ErrUnreachable means that a server that a plugin needs cannot be reached.
	ErrUnreachable = errors.New("out of reach")
	// ErrBadData means that the database refused a statement for its values.
	ErrBadData = errors.New("bad data")
)
