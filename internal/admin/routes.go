package admin

import (
	"net/http"
	"slices"
)

// access is who may call a route.
type access uint8

const (
	private access = iota // whoever sends the token
	page                  // anyone, if a token is set: the console's files hold no data
	open                  // anyone
)

// route is one operation of openapi.yaml.
type route struct {
	method, path string
	handle       func(*request) error
	access       access
	parameters   []string // of the query; any other is refused
	body         bool     // it takes one
	long         bool     // it reads through a DLQ or a table
}

func (s *Server) routes() []route {
	const get, post = http.MethodGet, http.MethodPost
	var (
		letters = []string{"queue", "id", "ref", "type", "reason", "group", "correlationId", "where", "since", "until"}
		rows    = []string{"table", "id", "key", "type", "reason", "since", "until"}
		limit   = []string{"limit"}
		change  = []string{"limit", "all", "dryRun"}
	)
	return []route{
		{method: get, path: "/healthz", handle: s.alive, access: open},
		{method: get, path: "/readyz", handle: s.ready, access: open},
		{method: get, path: "/metrics", handle: s.metrics, access: open},
		{method: get, path: "/{$}", handle: s.console, access: page},
		{method: get, path: "/console/{file}", handle: s.console, access: page},

		{method: get, path: "/v1/openapi.yaml", handle: s.openAPI},
		{method: get, path: "/v1/flow", handle: s.showFlow},
		{method: get, path: "/v1/status", handle: s.showStatus},
		{method: get, path: "/v1/activity", handle: s.activity},
		{method: get, path: "/v1/trace", handle: s.trace, parameters: []string{"id", "correlationId", "where"}, long: true},
		{method: post, path: "/v1/events/{type}", handle: s.publish, parameters: []string{"version", "delay", "correlationId"}, body: true},
		{method: post, path: "/v1/queues/pause", handle: s.setPaused(true), parameters: []string{"queue"}},
		{method: post, path: "/v1/queues/resume", handle: s.setPaused(false), parameters: []string{"queue"}},

		{method: get, path: "/v1/dlq/summary", handle: s.summarizeLetters, parameters: slices.Concat(letters, limit), long: true},
		{method: get, path: "/v1/dlq/list", handle: s.listLetters, parameters: slices.Concat(letters, limit), long: true},
		{method: get, path: "/v1/dlq/show", handle: s.showLetter, parameters: slices.Concat(letters, []string{"digest"}), long: true},
		{method: get, path: "/v1/dlq/export", handle: s.exportLetters, parameters: slices.Concat(letters, limit), long: true},
		{method: post, path: "/v1/dlq/replay", handle: s.replayLetters, parameters: slices.Concat(letters, change, []string{"rate", "force"}), body: true},
		{method: post, path: "/v1/dlq/drop", handle: s.dropLetters, parameters: slices.Concat(letters, change), body: true},

		{method: get, path: "/v1/outbox/list", handle: s.listRows, parameters: slices.Concat(rows, limit, []string{"backingOff"}), long: true},
		{method: post, path: "/v1/outbox/retry", handle: s.retryRows, parameters: slices.Concat(rows, change), body: true},
		{method: post, path: "/v1/outbox/drop", handle: s.dropRows, parameters: slices.Concat(rows, change), body: true},

		{method: get, path: "/v1/jobs", handle: s.listJobs},
		{method: get, path: "/v1/jobs/{job}", handle: s.showJob},
		{method: post, path: "/v1/jobs/{job}/stop", handle: s.stopJob},
	}
}

// The mux is given no methods, since it would answer a wrong one in plain text, and not as an RFC 9457 problem.
func (s *Server) handler() http.Handler {
	mux := http.NewServeMux()
	for _, rt := range append(s.routes(), route{path: "/", handle: notFound, access: page}) {
		mux.Handle(rt.path, s.serve(rt))
	}
	return mux
}
