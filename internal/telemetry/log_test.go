package telemetry

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/kzhost/kzhost/internal/config"
)

func TestFormatAndLevelFollowTheSettings(t *testing.T) {
	const asJSON = `"level":"WARN","msg":"paused","queue":"mail","wait":"1.5s","url":"[redacted]"}` + "\n"
	for format, want := range map[string]string{
		"auto": asJSON, // a buffer is no terminal
		"json": asJSON,
		"text": " WRN paused queue=mail wait=1.5s url=[redacted]\n",
	} {
		var out bytes.Buffer
		log := NewLogger(&out, config.Log{Level: slog.LevelWarn, Format: format})
		log.Info("too quiet")
		log.Warn("paused", "queue", "mail", "wait", 1500*time.Millisecond, "url", config.Secret("hush"))
		if got := out.String(); !strings.HasSuffix(got, want) || strings.Contains(got, "too quiet") {
			t.Errorf("%s: got %q", format, got)
		}
	}
}

func TestControlCharactersNeverReachTheTerminal(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"\x1b[2J", `\x1b[2J`, `\`, "x1b", "\n", "\r", "\a", "\x7f", "\u009b", "\x9b", " ", "é", "'", "msg"})
	text := rapid.Map(rapid.SliceOfN(pieces, 1, 4), func(s []string) string { return strings.Join(s, "") })
	ourColors := regexp.MustCompile("\x1b\\[[0-9]+m")

	rapid.Check(t, func(t *rapid.T) {
		s := text.Draw(t, "text")
		var colored, plain, asJSON bytes.Buffer
		for _, log := range []*slog.Logger{
			newTextLogger(&colored, slog.LevelInfo, true),
			NewLogger(&plain, config.Log{Format: "text"}),
			NewLogger(&asJSON, config.Log{Format: "json"}),
		} {
			log.With(s, s).Info(s, "value", s, "error", errors.New(s), "list", []string{s}, "bytes", []byte(s), slog.Group(s, "a", 1))
		}
		for _, line := range []string{ourColors.ReplaceAllString(colored.String(), ""), plain.String(), asJSON.String()} {
			if !utf8.ValidString(line) || strings.IndexFunc(line, unicode.IsControl) != len(line)-1 {
				t.Fatalf("want one control character, the final newline: %q", line)
			}
		}
		var record struct{ Value string }
		if err := json.Unmarshal(asJSON.Bytes(), &record); err != nil || record.Value != string([]rune(s)) {
			t.Fatalf("the JSON changed its meaning: %s (%v)", &asJSON, err)
		}
	})
}
