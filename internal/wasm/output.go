package wasm

import (
	"bytes"
	"errors"
	"log/slog"

	"github.com/kzhost/kzhost/sdk/abi"
)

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
