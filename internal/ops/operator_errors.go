package ops

import (
	"errors"
	"fmt"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/sqldb"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// The kinds of failure that a caller can act on. Test for them with errors.Is;
// the error's own text says what happened, and holds no body or secret.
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

// kindError gives an error a kind, and leaves its text alone.
type kindError struct {
	error
	kind error
}

func (e kindError) Unwrap() []error { return []error{e.kind, e.error} }

// fromDatabase gives an error of the database its kind.
func fromDatabase(err error) error {
	if _, mismatch := errors.AsType[*sqldb.MismatchError](err); mismatch {
		return kindError{err, ErrNotSetUp}
	}
	if pg.IsOutage(err) {
		return kindError{err, ErrUnavailable}
	}
	return err
}

// fromBroker gives an error of the broker its kind.
func fromBroker(err error) error {
	switch {
	case broker.IsNotFound(err), errors.Is(err, broker.ErrUnroutable):
		return kindError{fmt.Errorf("%w; `kzhost run` declares the exchanges, queues and bindings of its file", err), ErrNotSetUp}
	case errors.Is(err, broker.ErrOffline), errors.Is(err, broker.ErrNacked):
		return kindError{err, ErrUnavailable}
	}
	return err
}
