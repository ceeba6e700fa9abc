package wasm

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/kzhost/kzhost/sdk/abi"
)

// Bounds on what a plugin adds to the host's log.
const (
	linesPerSecond = 100
	linesAtOnce    = 500
	maxLine        = 2 << 10 // bytes of a message, and again of all its attributes
	maxAttributes  = 32
)

// guestLog is the way from all of one plugin's instances into the host's log.
type guestLog struct {
	log     *slog.Logger
	limiter *rate.Limiter
	dropped atomic.Int64
}

func newGuestLog(log *slog.Logger) *guestLog {
	return &guestLog{log: log, limiter: rate.NewLimiter(linesPerSecond, linesAtOnce)}
}

func (g *guestLog) enabled(ctx context.Context, level slog.Level) bool {
	return g.log.Enabled(ctx, hostLevel(level))
}

// write logs a line, or counts it as dropped if the plugin is over its rate. encodedAttrs holds
// alternating names and values. They are logged in the group "guest", so that they cannot be
// mistaken for the host's own attributes.
func (g *guestLog) write(c *call, level slog.Level, text []byte, encodedAttrs abi.Reader) {
	if !g.enabled(c.ctx, level) {
		return
	}
	if !g.limiter.Allow() {
		g.dropped.Add(1)
		return
	}
	var attrs []slog.Attr
	if c.message != nil {
		attrs = append(attrs, slog.String("message_id", printable(c.message.ID, maxLine)))
	}
	if dropped := g.dropped.Swap(0); dropped > 0 {
		attrs = append(attrs, slog.Int64("lines_dropped", dropped))
	}
	attrs = append(attrs, slog.GroupAttrs("guest", decodeAttrs(encodedAttrs)...))
	g.log.LogAttrs(c.ctx, hostLevel(level), printable(text, maxLine), attrs...)
}

func decodeAttrs(encoded abi.Reader) []slog.Attr {
	var attrs []slog.Attr
	const leastRoom = 16
	for room := maxLine; room >= 2*leastRoom && len(attrs) < maxAttributes; {
		name, value := encoded.Bytes(), encoded.Bytes()
		if encoded.Err() != nil {
			break
		}
		key := printable(name, room-leastRoom)
		text := printable(value, room-len(key))
		attrs = append(attrs, slog.String(key, text))
		room -= len(key) + len(text)
	}
	return attrs
}

func hostLevel(level slog.Level) slog.Level {
	return min(max(level, slog.LevelDebug), slog.LevelError)
}

// maxLinesPerCall is the most that one call may log, whether or not the lines are kept.
const maxLinesPerCall = 10_000

// How Go's runtime begins the report of a crash on stderr.
const (
	goPanic = "panic: "
	goFatal = "fatal error: "
)

var errLogFlood = errors.New("log flood")

// output takes what one instance logs and prints.
type output struct {
	log            *guestLog
	call           *call
	stdout, stderr stream
	lines          int // in this call
	// report holds stderr from the start of a crash report. A panic's message can
	// quote the body, so it belongs in the dead letter and not in the log.
	report []byte
	// command makes all of stderr the report.
	command bool
}

func newOutput(log *guestLog, c *call, command bool) *output {
	o := &output{log: log, call: c, command: command}
	o.stdout = stream{output: o, emit: o.stdoutLine}
	o.stderr = stream{output: o, emit: o.stderrLine}
	return o
}

// count ends the guest's call once it has logged too much.
func (o *output) count(lines int) {
	if o.lines += lines; o.lines > maxLinesPerCall {
		panic(errLogFlood)
	}
}

// record logs one record from the import log.
func (o *output) record(level slog.Level, record []byte) {
	o.count(1)
	attrs := abi.NewReader(record)
	text := attrs.Bytes()
	if attrs.Err() != nil {
		panic(abiError("it logged a malformed record"))
	}
	o.log.write(o.call, level, text, *attrs)
}

func (o *output) stdoutLine(line []byte) {
	o.log.write(o.call, slog.LevelInfo, line, abi.Reader{})
}

func (o *output) stderrLine(line []byte) {
	switch {
	case !o.command && o.report == nil && !beginsReport(line):
		o.log.write(o.call, slog.LevelWarn, line, abi.Reader{})
	case len(o.report) <= maxDetail:
		o.report = append(append(o.report, line...), '\n')
	}
}

func beginsReport(text []byte) bool {
	return bytes.HasPrefix(text, []byte(goPanic)) || bytes.HasPrefix(text, []byte(goFatal))
}

// finish ends a call, and returns the crash report if it crashed. If it did not,
// what looked like a report was ordinary output.
func (o *output) finish(crashed bool) string {
	o.stdout.flush()
	o.stderr.flush()
	report := o.report
	o.report, o.lines = nil, 0
	if crashed {
		return string(report)
	}
	for line := range bytes.Lines(report) {
		o.log.write(o.call, slog.LevelWarn, bytes.TrimSpace(line), abi.Reader{})
	}
	return ""
}

// stream cuts stdout or stderr into lines.
type stream struct {
	output *output
	emit   func(line []byte)
	line   []byte // the start of the current line
	length int    // of all of it
}

// Write counts a long line as several, so that one with no end is a flood too.
func (s *stream) Write(p []byte) (int, error) {
	if beginsReport(p) {
		s.flush() // an unfinished line must not hide it
	}
	for part := range bytes.Lines(p) {
		part, ended := bytes.CutSuffix(part, []byte("\n"))
		s.output.count((s.length+len(part))/maxLine - s.length/maxLine)
		s.length += len(part)
		// One byte past the limit shows that the line was cut.
		s.line = append(s.line, part[:min(len(part), maxLine+1-len(s.line))]...)
		if ended {
			s.output.count(1)
			s.flush()
		}
	}
	return len(p), nil
}

func (s *stream) flush() {
	if len(s.line) > 0 {
		s.emit(s.line)
	}
	s.line, s.length = s.line[:0], 0
}
