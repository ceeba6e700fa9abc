package admin

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"

	"github.com/kzhost/kzhost/internal/errkind"
	"github.com/kzhost/kzhost/internal/ops"
)

// problem is an RFC 9457 error. Its code is stable, for programs to match on.
type problem struct {
	Type      string                 `json:"type"`
	Title     string                 `json:"title"`
	Status    int                    `json:"status"`
	Detail    string                 `json:"detail"`
	Code      string                 `json:"code"`
	RequestID string                 `json:"requestId"`
	Errors    []errkind.InvalidError `json:"errors,omitempty"`
}

func (p *problem) Error() string { return p.Detail }

func newProblem(status int, code, detail string) *problem {
	return &problem{Type: "about:blank", Title: http.StatusText(status), Status: status, Detail: detail, Code: code}
}

func invalid(faults ...errkind.InvalidError) *problem {
	details := make([]string, len(faults))
	for i, f := range faults {
		details[i] = f.Field + ": " + f.Message
	}
	p := newProblem(http.StatusUnprocessableEntity, "invalid", strings.Join(details, "; "))
	p.Errors = faults
	return p
}

// problemOf shows an error's text only if its kind is known, and so what the text may hold.
func problemOf(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	if e, ok := errors.AsType[*errkind.InvalidError](err); ok {
		return invalid(*e)
	}
	switch {
	case errors.Is(err, errkind.ErrNotFound):
		return newProblem(http.StatusNotFound, "not_found", err.Error())
	case errors.Is(err, ops.ErrBeingRead):
		return newProblem(http.StatusConflict, "being_read", err.Error())
	case errors.Is(err, errkind.ErrNotSetUp):
		return newProblem(http.StatusConflict, "not_set_up", err.Error())
	case errors.Is(err, errkind.ErrUnavailable):
		return newProblem(http.StatusServiceUnavailable, "unavailable", err.Error())
	case errors.Is(err, context.DeadlineExceeded):
		return newProblem(http.StatusServiceUnavailable, "timeout", "A server did not answer in time. What was asked may still happen.")
	case errors.Is(err, context.Canceled):
		return newProblem(http.StatusServiceUnavailable, "stopping", "This host is stopping; ask another, or ask again later.")
	}
	return newProblem(http.StatusInternalServerError, "internal", "The cause is in this host's log, under this requestId.")
}

func (s *Server) fail(r *request, err error) {
	p := problemOf(err)
	p.RequestID = r.id
	// Probes repeat all through an outage, and strangers must not be able to fill the log.
	level, attrs := slog.LevelDebug, []any{"method", r.Method, "path", r.URL.Path, "status", p.Status, "code", p.Code, "requestId", r.id}
	if p.Status == http.StatusInternalServerError {
		level, attrs = slog.LevelError, append(attrs, "error", err)
	} else if r.trusted {
		level = slog.LevelInfo
	}
	s.opts.Log.Log(r.Context(), level, "request failed", attrs...)
	_ = r.send(p.Status, "application/problem+json", p) // a problem always marshals
}
