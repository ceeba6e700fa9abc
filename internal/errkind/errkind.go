// Package errkind sorts the errors of a command or an API request by what the caller can do
// about them. An error that is given a kind keeps its text, which holds no body or secret.
package errkind

import (
	"errors"
	"fmt"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/sqldb"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// The kinds of failure that a caller can act on. Test for them with errors.Is.
var (
	// ErrNotFound means that the file has no table or queue of that name.
	ErrNotFound = errors.New("not found")
	// ErrUnavailable means that a server is out of reach, so the same request may work later.
	ErrUnavailable = errors.New("a server is out of reach")
	// ErrNotSetUp means that the file, a table or the broker's topology does not allow the request.
	ErrNotSetUp = errors.New("not set up for this")
)

// InvalidError is a request that can never succeed as it stands.
type InvalidError struct {
	Field   string `json:"field"`
	Code    string `json:"code"` // required, invalid, too-long or contract
	Message string `json:"message"`
}

func (e *InvalidError) Error() string { return e.Message }

// Invalid returns the InvalidError for a field, by its name in JSON.
func Invalid(field, code, message string) error {
	return &InvalidError{field, code, message}
}

// BadField is Invalid for a complaint that follows the field's name, as in "limit must be 1 or more".
// The command line turns that into the name of a flag.
func BadField(field, complaint string) error {
	return Invalid(field, "invalid", field+" "+complaint)
}

// NotFound makes err an ErrNotFound.
func NotFound(err error) error { return kindError{err, ErrNotFound} }

// Unavailable makes err an ErrUnavailable.
func Unavailable(err error) error { return kindError{err, ErrUnavailable} }

// NotSetUp makes err an ErrNotSetUp.
func NotSetUp(err error) error { return kindError{err, ErrNotSetUp} }

type kindError struct {
	error
	kind error
}

func (e kindError) Unwrap() []error { return []error{e.kind, e.error} }

// FromDatabase gives an error of the database its kind.
func FromDatabase(err error) error {
	if _, mismatch := errors.AsType[*sqldb.MismatchError](err); mismatch {
		return kindError{err, ErrNotSetUp}
	}
	if pg.IsOutage(err) {
		return kindError{err, ErrUnavailable}
	}
	return err
}

// FromBroker gives an error of the broker its kind.
func FromBroker(err error) error {
	switch {
	case broker.IsNotFound(err), errors.Is(err, broker.ErrUnroutable):
		return kindError{fmt.Errorf("%w; `kzhost run` declares the exchanges, queues and bindings of its file", err), ErrNotSetUp}
	case errors.Is(err, broker.ErrOffline), errors.Is(err, broker.ErrNacked):
		return kindError{err, ErrUnavailable}
	}
	return err
}
