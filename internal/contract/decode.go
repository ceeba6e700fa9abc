package contract

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/kzhost/kzhost/internal/contract/internal/inspect"
)

// The limits of a document, which bound what checking it can cost.
const (
	maxDepth  = 128
	maxValues = 1_000_000
	maxDigits = 400 // of a number, and the size of its exponent; any float64 fits
)

// decoder turns JSON into the values that the validator takes, with exact numbers.
type decoder struct {
	tokens jsontext.Decoder
	input  bytes.Buffer
	text   string // one copy of the input, which all plain strings share
	values int    // in the last document
}

// decodeError says what is wrong with a document, and never what it holds.
type decodeError struct {
	problem string
	offset  int64
}

func (e *decodeError) Error() string { return fmt.Sprintf("%s (at byte %d)", e.problem, e.offset) }

func (d *decoder) decode(data []byte) (any, error) {
	d.read(data)
	defer d.read(nil) // a pooled decoder must not keep the body
	d.values = 0
	value, err := d.value(0)
	if err == nil {
		end := d.tokens.InputOffset()
		if _, err := d.tokens.ReadToken(); !errors.Is(err, io.EOF) {
			return nil, &decodeError{"is not JSON: more follows its end", end}
		}
		return value, nil
	}
	if limit, ok := errors.AsType[*decodeError](err); ok {
		return nil, limit
	}
	offset := d.tokens.InputOffset()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		offset = syntax.ByteOffset
	}
	return nil, &decodeError{"is not JSON", offset}
}

func (d *decoder) read(data []byte) {
	d.input, d.text = *bytes.NewBuffer(data), string(data)
	d.tokens.Reset(&d.input, jsontext.AllowDuplicateNames(true)) // object finds them for less
}

func (d *decoder) value(depth int) (any, error) {
	if d.values++; d.values > maxValues {
		return nil, d.refuse("has more than %d values", maxValues)
	}
	switch kind := d.tokens.PeekKind(); kind {
	case '"':
		return d.string()
	case '0':
		return d.number()
	case '{', '[':
		if depth == maxDepth {
			return nil, d.refuse("nests more than %d deep", maxDepth)
		}
		if _, err := d.tokens.ReadToken(); err != nil {
			return nil, err
		}
		if kind == '{' {
			return d.object(depth + 1)
		}
		return d.array(depth + 1)
	default:
		_, err := d.tokens.ReadValue()
		if kind == 'n' {
			return nil, err
		}
		return kind == 't', err
	}
}

func (d *decoder) object(depth int) (map[string]any, error) {
	members := map[string]any{}
	for n := 1; d.tokens.PeekKind() != '}'; n++ {
		name, err := d.string()
		if err != nil {
			return nil, err
		}
		if members[name], err = d.value(depth); err != nil {
			return nil, err
		}
		if len(members) < n { // a handler might read the one that was not checked
			return nil, d.refuse("has the property %q twice", inspect.PrintableName(name))
		}
	}
	_, err := d.tokens.ReadToken()
	return members, err
}

func (d *decoder) array(depth int) ([]any, error) {
	items := []any{}
	for d.tokens.PeekKind() != ']' {
		item, err := d.value(depth)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err := d.tokens.ReadToken()
	return items, err
}

func (d *decoder) string() (string, error) {
	quoted, err := d.literal()
	if err != nil {
		return "", err
	}
	if !strings.Contains(quoted, `\`) {
		return quoted[1 : len(quoted)-1], nil
	}
	text, err := jsontext.AppendUnquote(nil, quoted)
	return string(text), err
}

func (d *decoder) number() (json.Number, error) {
	number, err := d.literal()
	if _, exponent := splitExponent(number); len(number) > maxDigits || exponent > maxDigits || exponent < -maxDigits {
		return "", d.refuse("has a number with more than %[1]d digits or an exponent beyond %[1]d", maxDigits)
	}
	return json.Number(number), err
}

// literal returns the next value as it is written.
func (d *decoder) literal() (string, error) {
	raw, err := d.tokens.ReadValue()
	end := int(d.tokens.InputOffset())
	return d.text[end-len(raw) : end], err
}

func (d *decoder) refuse(format string, args ...any) error {
	return &decodeError{fmt.Sprintf(format, args...), d.tokens.InputOffset()}
}
