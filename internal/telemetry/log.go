package telemetry

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/lmittmann/tint"
	"golang.org/x/term"

	"github.com/kzhost/kzhost/internal/config"
)

// NewLogger returns a logger that writes one line a record to w: text if cfg
// asks for it or w is a terminal, and otherwise JSON. In neither can a logged
// value put a control character on a screen.
func NewLogger(w io.Writer, cfg config.Log) *slog.Logger {
	file, ok := w.(*os.File)
	terminal := ok && term.IsTerminal(int(file.Fd()))
	if cfg.Format == "text" || (cfg.Format == "auto" && terminal) {
		return newTextLogger(w, cfg.Level, terminal && os.Getenv("NO_COLOR") == "")
	}
	return slog.New(slog.NewJSONHandler(jsonWriter{w}, &slog.HandlerOptions{Level: cfg.Level, ReplaceAttr: durationAsText}))
}

func newTextLogger(w io.Writer, level slog.Level, color bool) *slog.Logger {
	return slog.New(tint.NewTextHandler(w, &tint.Options{
		Level:       level,
		NoColor:     !color,
		TimeFormat:  "15:04:05.000",
		ReplaceAttr: escapeAttr,
	}))
}

// escapeAttr is needed because tint writes a message as it is, and lets escape
// sequences through in keys and values.
func escapeAttr(groups []string, a slog.Attr) slog.Attr {
	if slices.ContainsFunc(groups, func(g string) bool { return escape(g) != g }) {
		return slog.Attr{} // a group's name cannot be replaced from here
	}
	a.Key = escape(a.Key)
	if kind := a.Value.Kind(); kind == slog.KindString || kind == slog.KindAny {
		text := a.Value.String()
		if escaped := escape(text); escaped != text {
			a.Value = slog.StringValue(escaped)
		}
	}
	return a
}

func escape(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	// tint turns these four characters back into ESC.
	return strings.ReplaceAll(b.String(), `\x1b`, `\u001b`)
}

// durationAsText writes "1.5s", where slog would write a count of nanoseconds.
func durationAsText(_ []string, a slog.Attr) slog.Attr {
	if a.Value.Kind() == slog.KindDuration {
		a.Value = slog.StringValue(a.Value.String())
	}
	return a
}

// jsonWriter escapes the control characters that JSON allows raw, DEL and C1,
// since a JSON log is read on terminals too.
type jsonWriter struct{ w io.Writer }

func (j jsonWriter) Write(line []byte) (int, error) {
	escaped := make([]byte, 0, len(line))
	for _, r := range string(line) {
		if r != '\n' && unicode.IsControl(r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	if _, err := j.w.Write(escaped); err != nil {
		return 0, err
	}
	return len(line), nil
}
