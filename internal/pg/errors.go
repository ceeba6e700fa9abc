package pg

import (
	"crypto/tls"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"
)

// The values of SQLSTATE that callers tell apart.
const (
	Deadlock = "40P01"
	ReadOnly = "25006"
	tooSlow  = "57014"
)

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

// IsOutage reports whether err may pass by itself: the server is out of reach,
// starting, stopping, a standby or full, or another transaction was in the way.
func IsOutage(err error) bool {
	switch class(err) {
	case "08", "25", "40", "53", "55", "57", "58":
		return Code(err) != tooSlow
	case "":
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		_, mismatch := errors.AsType[*MismatchError](err)
		_, rows := errors.AsType[*RowsError](err)
		return err != nil && !untrusted && !mismatch && !rows
	}
	return false
}
