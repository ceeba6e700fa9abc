package contract

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

var fractionOfSecond = regexp.MustCompile(`(\d)[.,]\d+S$`)

// asProduced widens a format to the values that the libraries which name it produce.
// Pydantic and zod write a "duration" as ISO 8601 has it, such as PT1.5S or -P1D, and
// Pydantic's "email" may be international. The standard's own definitions have neither.
func asProduced(format *jsonschema.Format) *jsonschema.Format {
	var plain func(string) string
	switch format.Name {
	case "duration":
		plain = func(text string) string {
			return fractionOfSecond.ReplaceAllString(strings.TrimPrefix(text, "-"), "${1}S")
		}
	case "email":
		plain = func(text string) string { return strings.Map(asciiLetter, text) }
	default:
		return format
	}
	return &jsonschema.Format{Name: format.Name, Validate: func(value any) error {
		err := format.Validate(value)
		if err != nil {
			return format.Validate(plain(asText(value)))
		}
		return nil
	}}
}

// asciiLetter stands an "a" in for each letter, mark or digit beyond ASCII.
func asciiLetter(r rune) rune {
	if r > unicode.MaxASCII && unicode.In(r, unicode.Letter, unicode.Mark, unicode.Number) {
		return 'a'
	}
	return r
}
