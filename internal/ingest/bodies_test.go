package ingest

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/kzhost/kzhost/internal/bom"
	"github.com/kzhost/kzhost/internal/message"
)

func TestBodiesAreReadAsPeopleSaveThem(t *testing.T) {
	for input, want := range map[string]string{
		`{"a": 1}`:                            `{"a": 1}`,
		"{\n  \"a\": 1\n}\n":                  "{\n  \"a\": 1\n}",
		"\ufeff{\"a\":1}\r\n\r\n[2]\r\n\r\n":  `{"a":1}|[2]`,
		"\xff\xfe{\x00}\x00\r\x00\n\x007\x00": `{}|7`,
		"12345678901234567890.10\n\"é\"":      `12345678901234567890.10|"é"`,
	} {
		got, err := ReadBodies(strings.NewReader(input))
		if joined := string(bytes.Join(got, []byte("|"))); err != nil || joined != want {
			t.Errorf("%q: got %q, %v", input, joined, err)
		}
	}
}

func TestABadBodyIsRefusedByItsLine(t *testing.T) {
	for input, want := range map[string]string{
		"\r\n":               "there is no body",
		"{}\n\n{secret}\n{}": "line 3: the body that starts here is not JSON",
		"{\n}\n{\"secret\":": "line 3: the body that starts here is not JSON",
		"{}\n\"secret\xe9\"": "line 2: the body is not UTF-8",
		"{}\n2027-01-02":     "line 2: text follows the body",
		"{}\n\"" + strings.Repeat("x", 3*message.MaxBody): "line 2: the body is over the limit of 16 MiB",
	} {
		_, err := ReadBodies(strings.NewReader(input))
		if err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.30q: got %v", input, err)
		}
	}
}

func FuzzReadBodies(f *testing.F) {
	for _, seed := range []string{"{}\n[1]\r\n\n\"é\"", "{\n \"a\": 1\n}", "1 2", "{\"a\":", "\ufeff7", "\xff\xfe{\x00}\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		bodies, err := ReadBodies(iotest.HalfReader(strings.NewReader(input)))
		text, _ := io.ReadAll(bom.Strip(strings.NewReader(input)))
		if err != nil {
			if json.Valid(text) && utf8.Valid(text) {
				t.Fatalf("one good body was refused: %v", err)
			}
			return
		}
		for _, body := range bodies {
			var next bool
			if text, next = bytes.CutPrefix(bytes.TrimSpace(text), body); !next || !json.Valid(body) {
				t.Fatalf("%q is not the next value", body)
			}
		}
		if len(bytes.TrimSpace(text)) > 0 {
			t.Fatalf("%q was passed over", text)
		}
	})
}
