package plugindev

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"
	"unicode/utf8"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
)

// Invocation is what one call of a plugin did.
type Invocation struct {
	ID         string          `json:"id"`
	Type       string          `json:"type"`
	Outcome    string          `json:"outcome"`
	Reason     string          `json:"reason,omitempty"`
	Stack      string          `json:"stack,omitempty"`
	RetryAfter string          `json:"retryAfter,omitempty"`
	Logs       []LogLine       `json:"logs,omitempty"`
	Statements []StatementCall `json:"statements,omitempty"`
	Events     []EmittedEvent  `json:"events,omitempty"`
}

// Done reports whether a host would have completed the message.
func (i Invocation) Done() bool { return i.Outcome == message.Done.String() }

// StatementCall is a statement that the plugin asked for, or the queue's on-done.
type StatementCall struct {
	Name string    `json:"name"`
	SQL  string    `json:"sql,omitempty"`  // empty if the file has no such statement
	Args []*string `json:"args"`           // nil is NULL
	Rows *int64    `json:"rows,omitempty"` // that it affected; nil unless it ran
}

// EmittedEvent is an event that the plugin emitted.
type EmittedEvent struct {
	Type    string          `json:"type"`
	Version int             `json:"version"`
	Body    json.RawMessage `json:"body"`           // a string, if the body is not JSON
	Rows    *int64          `json:"rows,omitempty"` // that it added to the outbox; nil unless it ran
}

// LogLine is a line of the plugin's log.
type LogLine struct {
	Level   string            `json:"level"`
	Message string            `json:"message"`
	Attrs   map[string]string `json:"attrs,omitempty"`
}

func (i *Invocation) setOutcome(o message.Outcome) {
	i.Outcome, i.Reason, i.Stack = o.Kind.String(), o.Reason, o.Detail
	if o.RetryAfter > 0 {
		i.RetryAfter = o.RetryAfter.String()
	}
}

// setEffects lists the effects in the order that they run in, which is that of affected.
func (i *Invocation) setEffects(q config.Queue, effects message.Effects, affected []int64) {
	nextCount := func() (rows *int64) {
		if len(affected) > 0 {
			rows, affected = &affected[0], affected[1:]
		}
		return rows
	}
	for _, exec := range effects.Execs {
		args := make([]*string, len(exec.Args))
		for n, value := range exec.Args {
			args[n] = valueText(value)
		}
		i.Statements = append(i.Statements, StatementCall{Name: exec.Name, SQL: q.Wasm.SQL[exec.Name].SQL, Args: args, Rows: nextCount()})
	}
	if q.OnDone != "" {
		i.Statements = append(i.Statements, StatementCall{Name: "on-done", SQL: q.OnDone, Args: []*string{new(i.ID)}, Rows: nextCount()})
	}
	for _, e := range effects.Events {
		body := e.Body
		if !json.Valid(body) {
			body, _ = json.Marshal(valueText(body)) // a string always marshals
		}
		i.Events = append(i.Events, EmittedEvent{Type: e.Type, Version: cmp.Or(e.Version, message.VersionOf(e.Type)), Body: body, Rows: nextCount()})
	}
}

// valueText writes bytes that cannot be text as PostgreSQL writes a bytea.
func valueText(value message.Value) *string {
	switch {
	case value == nil:
		return nil
	case !utf8.Valid(value) || bytes.IndexByte(value, 0) >= 0:
		return new(fmt.Sprintf(`\x%x`, value))
	}
	return new(string(value))
}

// logRecorder is a slog.Handler that keeps the lines of every level, without
// the attributes that are the same for a whole call.
type logRecorder struct {
	mu    sync.Mutex
	lines []LogLine
}

func (*logRecorder) Enabled(context.Context, slog.Level) bool { return true }
func (l *logRecorder) WithAttrs([]slog.Attr) slog.Handler     { return l }
func (l *logRecorder) WithGroup(string) slog.Handler          { return l }

func (l *logRecorder) Handle(_ context.Context, r slog.Record) error {
	line := LogLine{Level: r.Level.String(), Message: r.Message, Attrs: map[string]string{}}
	for attr := range r.Attrs {
		if attr.Value.Kind() == slog.KindGroup {
			for _, member := range attr.Value.Group() {
				line.Attrs[member.Key] = member.Value.String()
			}
		} else if attr.Key != "message_id" {
			line.Attrs[attr.Key] = attr.Value.String()
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, line)
	return nil
}

// take returns the lines since the last take.
func (l *logRecorder) take() (lines []LogLine) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lines, l.lines = l.lines, nil
	return lines
}
