//go:build !wasip1

package sdktest

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/kzhost/kzhost/sdk/abi"
	"github.com/kzhost/kzhost/sdk/abi/fetch"
	"github.com/kzhost/kzhost/sdk/internal/pgtext"
)

// Answer is the result of a query.
type Answer struct {
	Columns []string // needed only for m.Query(…).All into structs
	Rows    [][]any  // of values as m.Exec takes them
	Err     error    // in place of rows
}

// Row returns an answer of one row.
func Row(values ...any) Answer { return Answer{Rows: [][]any{values}} }

// Errors for Answer.Err that change the outcome if the handler then fails.
var (
	ErrUnreachable = errors.New("the database is out of reach")
	ErrBadData     = errors.New("bad data")
)

// host serves the imports during one call.
type host struct {
	tb   testing.TB
	call Call

	mu     sync.Mutex
	result Result
	worst  abi.Result
}

func (h *host) conclude(status abi.Status, wait time.Duration, err error) Result {
	h.mu.Lock()
	defer h.mu.Unlock()
	r := h.result
	r.Outcome = [...]Outcome{
		abi.Done: Done, abi.Failed: Failed, abi.Permanent: Permanent, abi.Unavailable: Unavailable, abi.Refused: Refused,
	}[abi.Settle(status, h.worst)]
	r.Err, r.RetryAfter = err, wait
	if r.Outcome != Done {
		r.Execs, r.Emits = nil, nil
	}
	return r
}

func (h *host) exec(frame []byte) { h.record(&h.result.Execs, frame) }

func (h *host) record(list *[]Statement, frame []byte) abi.Statement {
	statement, err := abi.DecodeStatement(frame)
	if err != nil {
		h.tb.Errorf("kzhost would fail this message: %v", err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	*list = append(*list, Statement(statement))
	return statement
}

func (h *host) emit(eventType string, version int, payload []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.result.Emits = append(h.result.Emits, Event{Type: eventType, Version: version, Body: string(payload)})
}

func (h *host) query(frame []byte) (abi.Result, []byte) {
	name := h.record(&h.result.Queries, frame).Name
	answer, ok := h.call.Queries[name]
	if !ok {
		answer.Err = fmt.Errorf("there is no answer to %q in Call.Queries", name)
		h.tb.Error(answer.Err)
	}
	rows, err := answer.rows()
	switch {
	case err == nil:
		return abi.OK, rows.Encode()
	case errors.Is(err, ErrUnreachable):
		return h.note(abi.Unreachable, []byte(err.Error()))
	case errors.Is(err, ErrBadData):
		return h.note(abi.BadData, []byte(err.Error()))
	default:
		return abi.Error, []byte(err.Error())
	}
}

func (a Answer) rows() (abi.Rows, error) {
	rows := abi.Rows{Columns: a.Columns}
	for _, row := range a.Rows {
		if rows.Columns == nil {
			rows.Columns = make([]string, len(row))
		}
		if len(row) != len(rows.Columns) {
			return rows, fmt.Errorf("a row of the Answer has %d value(s) for %d column(s)", len(row), len(rows.Columns))
		}
		values, err := pgtext.FormatAll(row)
		if err != nil {
			return rows, err
		}
		rows.Values = append(rows.Values, values)
	}
	return rows, a.Err
}

func (h *host) http(head, body []byte) (abi.Result, []byte) {
	request, err := abi.DecodeRequest(head, body)
	if err != nil {
		return abi.Error, []byte(err.Error())
	}
	return h.note(fetch.Do(h.tb.Context(), h, request))
}

// RoundTrip sends a request to the call's server, with its Host header unchanged.
func (h *host) RoundTrip(req *http.Request) (*http.Response, error) {
	if h.call.Server == nil {
		return nil, errors.New("no host is allowed; set Call.Server")
	}
	server, err := url.Parse(h.call.Server.URL)
	if err != nil {
		return nil, err
	}
	req.URL.Scheme, req.URL.Host = server.Scheme, server.Host
	return h.call.Server.Client().Transport.RoundTrip(req)
}

func (h *host) note(result abi.Result, answer []byte) (abi.Result, []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.worst = max(h.worst, result)
	return result, answer
}
