package pg

import (
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/puddle/v2"

	"github.com/kzhost/kzhost/internal/sqldb"
)

// ReadOnly is the SQLSTATE of a write in a read-only transaction, or on a standby.
const ReadOnly = "25006"

// Denied is the SQLSTATE of a missing privilege.
const Denied = "42501"

// NoColumn is the SQLSTATE of a column that does not exist.
const NoColumn = "42703"

// LockTimeout is the SQLSTATE of a wait for a lock that was given up.
const LockTimeout = "55P03"

var errCheckURL = errors.New("check the address, user, password and database in database.url, or in a table's database-url")

// Advise adds the next step, once, to a failure to connect. Any other error stays as it is.
func Advise(err error) error {
	if _, unconnected := errors.AsType[*pgconn.ConnectError](err); !unconnected || errors.Is(err, errCheckURL) {
		return err
	}
	return fmt.Errorf("%w; %w", err, errCheckURL)
}

// Code returns the SQLSTATE of an error from the server, to compare with the constants above.
func Code(err error) string { return sqldb.State(err) }

func class(err error) string {
	code := Code(err)
	return code[:min(len(code), 2)]
}

// Cause names an error from the server without its message, which may quote a row.
func Cause(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.ConstraintName != "" {
		return "SQLSTATE " + e.Code + " from constraint " + e.ConstraintName
	}
	return "SQLSTATE " + Code(err)
}

// Classify returns the class of an error from a pool or a transaction.
func Classify(err error) sqldb.Class {
	switch Code(err) {
	case "":
		if isUnreachable(err) {
			return sqldb.Unavailable
		}
		return sqldb.Unknown
	case LockTimeout:
		return sqldb.Contention
	case ReadOnly, "25P03", "25P04": // a standby, or the server ended a long transaction
		return sqldb.Unavailable
	case "53100", "53300": // out of disk or of connections
		return sqldb.Unavailable
	case "57014": // a statement ran too long
		return sqldb.OverLimit
	}
	switch class(err) {
	case "08", "57", "58": // the connection failed; the server is starting or stopping; its disk failed
		return sqldb.Unavailable
	case "40": // a deadlock, or a serialization failure
		return sqldb.Contention
	case "53": // out of memory
		return sqldb.OverLimit
	case "22", "23": // an invalid value; a broken constraint
		return sqldb.BadData
	case "21", "54", "P0": // too many rows; a value too deep or too large; a RAISE
		return sqldb.BadRow
	}
	return sqldb.Refused // a trigger may raise any SQLSTATE
}

// isUnreachable reports whether an error that has no SQLSTATE comes of a server that does not answer.
func isUnreachable(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, mismatch := errors.AsType[*sqldb.MismatchError](err)
	if untrusted || mismatch { // waiting mends neither, whatever else is joined to them
		return false
	}
	_, unconnected := errors.AsType[*pgconn.ConnectError](err)
	return unconnected || errors.Is(err, pgconn.ErrConnClosed) || errors.Is(err, puddle.ErrClosedPool) || sqldb.IsUnreachable(err)
}

// IsOutage reports whether err may pass by itself.
func IsOutage(err error) bool { return Classify(err).IsOutage() }

// IsContention reports whether another transaction was in the way.
func IsContention(err error) bool { return Classify(err) == sqldb.Contention }

// IsRefusal reports whether a healthy server refused a statement.
func IsRefusal(err error) bool { return Classify(err).IsRefusal() }

// IsRowError reports whether a statement failed on the values of some row.
func IsRowError(err error) bool { return Classify(err).IsRowError() }

// IsBadData reports whether the same values would fail again.
func IsBadData(err error) bool { return Classify(err) == sqldb.BadData }
