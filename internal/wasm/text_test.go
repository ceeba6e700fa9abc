package wasm

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestPrintableIsShortValidAndFreeOfControls(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(len(ellipsis), 40).Draw(t, "limit")
		got := printable(rapid.SliceOf(rapid.Byte()).Draw(t, "text"), limit)
		if len(got) > limit || !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) {
			t.Fatalf("got %q", got)
		}
	})
}
