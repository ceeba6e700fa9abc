package pgtext

import (
	"encoding/hex"
	"errors"
	"fmt"
)

// Array is formatted as a PostgreSQL array of one dimension.
type Array []any

func (a Array) format() ([]byte, error) {
	text := []byte{'{'}
	for i, element := range a {
		if i > 0 {
			text = append(text, ',')
		}
		value, err := formatElement(element)
		if err != nil {
			return nil, fmt.Errorf("element %d: %w", i, err)
		}
		text = appendElement(text, value)
	}
	return append(text, '}'), nil
}

func formatElement(element any) ([]byte, error) {
	element, err := reduce(element)
	if err != nil {
		return nil, err
	}
	switch element := element.(type) {
	case Array:
		return nil, errors.New("arrays cannot be nested")
	case []byte:
		if element != nil {
			return hex.AppendEncode([]byte(`\x`), element), nil // an array is text throughout
		}
	}
	return formatReduced(element)
}

func appendElement(text, value []byte) []byte {
	if value == nil {
		return append(text, "NULL"...)
	}
	text = append(text, '"')
	for _, c := range value {
		if c == '"' || c == '\\' {
			text = append(text, '\\')
		}
		text = append(text, c)
	}
	return append(text, '"')
}
