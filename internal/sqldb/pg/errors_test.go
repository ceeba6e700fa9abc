package pg

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/kzhost/kzhost/internal/sqldb"
)

func TestOnlyAKnownErrorIsAnOutage(t *testing.T) {
	t.Parallel()
	for err, want := range map[error]sqldb.Class{
		errors.New("cannot scan NULL"):        sqldb.Unknown,
		&sqldb.RowsError{Want: 1}:             sqldb.Unknown,
		&sqldb.MismatchError{}:                sqldb.Unknown,
		io.ErrUnexpectedEOF:                   sqldb.Unavailable,
		context.DeadlineExceeded:              sqldb.Unavailable,
		pgconn.ErrConnClosed:                  sqldb.Unavailable,
		&net.OpError{Err: net.ErrClosed}:      sqldb.Unavailable,
		sqldb.Unreachable(errors.New("lost")): sqldb.Unavailable,
		&pgconn.PgError{Code: "57P01"}:        sqldb.Unavailable,
		&pgconn.PgError{Code: "53300"}:        sqldb.Unavailable,
		&pgconn.PgError{Code: ReadOnly}:       sqldb.Unavailable,
		&pgconn.PgError{Code: "40P01"}:        sqldb.Contention,
		&pgconn.PgError{Code: LockTimeout}:    sqldb.Contention,
		&pgconn.PgError{Code: "57014"}:        sqldb.OverLimit,
		&pgconn.PgError{Code: "53200"}:        sqldb.OverLimit,
		&pgconn.PgError{Code: "ZZ001"}:        sqldb.Refused,
		&pgconn.PgError{Code: "P0001"}:        sqldb.BadRow,
		&pgconn.PgError{Code: "23505"}:        sqldb.BadData,
	} {
		if got := Classify(fmt.Errorf("wrapped: %w", err)); got != want {
			t.Errorf("%T (%[1]v) is of class %d, want %d", err, got, want)
		}
	}
}
