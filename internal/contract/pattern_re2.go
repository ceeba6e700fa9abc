package contract

import (
	"regexp"
	"strings"

	"github.com/dlclark/regexp2/v2"
)

// What ECMA-262 means by \s, \S and the dot, as the insides of a character class.
// RE2 has only ASCII in \s, and only \n for the end of a line.
const (
	spaces    = `\p{Z}\v\x{feff}\s`
	notSpaces = `\x00-\x08\x0e-\x1f!-\x9f\xa1-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e}` +
		`\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{fefe}\x{ff00}-\x{10ffff}`
	lineEnds = `\n\r\x{2028}\x{2029}`
)

const (
	// An escape. One for half a surrogate pair is left as a lone \u, which RE2 refuses.
	escapeSyntax = `\\u(?:[0-9a-cA-CefEF][[:xdigit:]]{3}|[dD][0-7][[:xdigit:]]{2}|\{[[:xdigit:]]+\})|\\.`
	// All but a class: RE2's quoted text, an escape or a dot.
	outsideSyntax = `(?s)\\Q.*?(?:\\E|$)|` + escapeSyntax + `|\.`
)

var (
	escapes = regexp.MustCompile(`(?s)` + escapeSyntax)
	// The parts to rewrite. In ECMA-262 the first ] ends a class; RE2 has []a] and [[:alpha:]].
	ecmaParts = regexp.MustCompile(outsideSyntax + `|\[(?:\\.|[^\]])*\]`)
	re2Parts  = regexp.MustCompile(outsideSyntax + `|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]`)
	dotAll    = regexp.MustCompile(`(^|[^\\])\(\?[imU]*s[imU-]*[:)]`)
)

// ToRE2 rewrites the parts of a pattern that Go's regexp would read otherwise than
// JavaScript does. What it has no words for stays, and fails to compile. What only it
// has, such as (?i) or (?P<name>…), stays too: Pydantic passes such patterns on.
func ToRE2(source string) string {
	parts := re2Parts
	if parses(source, regexp2.ECMAScript|regexp2.Unicode) {
		parts = ecmaParts
	}
	hasDotAll := dotAll.MatchString(source)
	return parts.ReplaceAllStringFunc(source, func(part string) string {
		switch {
		case part == "." && !hasDotAll:
			return "[^" + lineEnds + "]"
		case part == "[]":
			return `[^\d\D]`
		case part == "[^]":
			return `[\d\D]`
		case part == `\s`, part == `\S`:
			return "[" + escapeToRE2(part) + "]"
		case strings.HasPrefix(part, `\Q`):
			return part
		}
		return escapes.ReplaceAllStringFunc(part, escapeToRE2)
	})
}

func escapeToRE2(escape string) string {
	switch code, isCode := strings.CutPrefix(escape, `\u`); {
	case escape == `\s`:
		return spaces
	case escape == `\S`:
		return notSpaces
	case isCode && code != "":
		return `\x{` + strings.Trim(code, "{}") + `}`
	}
	return escape
}
