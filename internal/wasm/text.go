package wasm

import (
	"fmt"
	"strings"
	"unicode"
)

const ellipsis = "…"

// printable makes a guest's bytes one line of UTF-8 that is safe in a header or
// a terminal, and at most limit bytes long.
func printable[Text string | []byte](text Text, limit int) string {
	return clean(text, limit, "")
}

// printableLines is printable for a stack trace, which keeps its layout.
func printableLines(text string, limit int) string {
	return clean(text, limit, "\n\t")
}

func clean[Text string | []byte](text Text, limit int, keep string) string {
	cleaned := strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) || strings.ContainsRune(keep, r) {
			return r
		}
		return ' '
	}, string(text[:min(len(text), limit)]))
	if len(text) <= limit && len(cleaned) <= limit {
		return cleaned
	}
	return strings.ToValidUTF8(cleaned[:min(len(cleaned), limit-len(ellipsis))], "") + ellipsis
}

func mebibytes(bytes int64) string {
	return fmt.Sprintf("%.4gMiB", float64(bytes)/(1<<20))
}
