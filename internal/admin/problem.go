package admin

import (
	"encoding/json"
	"net/http"

	"github.com/google/uuid"
)

// problem is an RFC 9457 error. Its code is stable, for programs to match on.
type problem struct {
	Type      string `json:"type"`
	Title     string `json:"title"`
	Status    int    `json:"status"`
	Detail    string `json:"detail"`
	Code      string `json:"code"`
	RequestID string `json:"requestId"`
}

func (s *Server) fail(w http.ResponseWriter, r *http.Request, status int, code, detail string) {
	p := problem{
		Type:      "about:blank",
		Title:     http.StatusText(status),
		Status:    status,
		Detail:    detail,
		Code:      code,
		RequestID: uuid.NewString(),
	}
	// Only at debug level: probes repeat all through an outage, which is logged once.
	s.log.Debug("request failed", "method", r.Method, "path", r.URL.Path, "status", status, "code", code, "requestId", p.RequestID)

	w.Header().Set("Content-Type", "application/problem+json")
	w.Header().Set("X-Request-Id", p.RequestID)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(p) // fails only if the client has gone
}
