package pg

import (
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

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

// Code returns the SQLSTATE of an error from the server, and "" for any other.
func Code(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

func class(err error) string {
	code := Code(err)
	return code[:min(len(code), 2)]
}

// IsBadData reports whether the database refused a statement for the values in
// it, so that trying again with the same ones cannot help.
func IsBadData(err error) bool {
	return class(err) == "22" || class(err) == "23"
}

// IsRowError reports whether a statement failed on the values of some row.
func IsRowError(err error) bool {
	return IsBadData(err) || class(err) == "21" || class(err) == "54" || class(err) == "P0" // too many rows; too deep or large; a RAISE
}

// IsRefusal reports whether a server in good health refused a statement. A trigger may do so with any SQLSTATE.
func IsRefusal(err error) bool {
	return Code(err) != "" && !IsOutage(err) && class(err) != "53" && class(err) != "57"
}

// Cause names an error from the server without its message, which may quote a row.
func Cause(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.ConstraintName != "" {
		return "SQLSTATE " + e.Code + " from constraint " + e.ConstraintName
	}
	return "SQLSTATE " + Code(err)
}

// IsContention reports whether another transaction was in the way.
func IsContention(err error) bool {
	return class(err) == "40" || Code(err) == LockTimeout
}

// IsOutage reports whether err may pass by itself: the server is out of reach,
// starting, stopping, a standby or full, or there was contention.
func IsOutage(err error) bool {
	switch code := Code(err); class(err) {
	case "08", "58":
		return true
	case "25":
		return code == ReadOnly || code == "25P03" || code == "25P04" // or it ended a long transaction
	case "53":
		return code == "53100" || code == "53300" // out of disk or connections
	case "57":
		return code != "57014" // a statement that ran too long
	case "":
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		_, mismatch := errors.AsType[*sqldb.MismatchError](err)
		_, rows := errors.AsType[*sqldb.RowsError](err)
		return err != nil && !untrusted && !mismatch && !rows
	}
	return IsContention(err)
}
