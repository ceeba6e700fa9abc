package message

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// Field names one value of a message. Its zero value is the id property.
type Field struct {
	Source Source
	Name   string // of the header, or the JSON Pointer into the body
}

// Source is the part of a message that holds a field.
type Source uint8

// The sources of a field.
const (
	FromProperty Source = iota
	FromRoutingKey
	FromHeader
	FromBody
)

var jsonPointer = regexp.MustCompile(`^(/([^~]|~[01])*)+$`)

// ParseField reads "property", "routing-key", "header:NAME" or "body:/json/pointer".
func ParseField(text string) (Field, error) {
	switch source, name, _ := strings.Cut(text, ":"); {
	case text == "property":
		return Field{}, nil
	case text == "routing-key":
		return Field{Source: FromRoutingKey}, nil
	case source == "header" && name != "" && name == strings.TrimSpace(name):
		return Field{FromHeader, name}, nil
	case source == "body" && jsonPointer.MatchString(name):
		return Field{FromBody, name}, nil
	}
	return Field{}, errors.New("must be property, routing-key, header:NAME or body:/json/pointer")
}

// Of is Read for those to whom a body that cannot be read simply has no such value.
func (f Field) Of(m *Message) string {
	value, _ := f.Read(m)
	return value
}

// Read returns the field's value as text, or "" if the message has none. A JSON
// string loses its quotes; any other JSON stands as it was written.
//
// It fails if the value may well be in the body but cannot be got at. A body that is
// plainly no JSON object or array, or is of another type such as text/csv, just has none.
func (f Field) Read(m *Message) (string, error) {
	switch f.Source {
	case FromRoutingKey:
		return m.RoutingKey, nil
	case FromHeader:
		return m.Header(f.Name), nil
	case FromProperty:
		return m.ID, nil
	}
	switch content, err := m.Content(); {
	case err != nil || len(content) == 0:
		return "", err
	case json.Valid(content): // gjson would make something of any bytes
		return pointedAt(content, f.Name), nil
	case m.Format().Unknown:
		return "", errors.New("the body is not JSON, and has an encoding that kzhost does not know")
	case m.MayBeJSON() && bytes.IndexAny(bytes.TrimSpace(content), "{[") == 0:
		return "", errors.New("the body is not JSON")
	}
	return "", nil
}

func pointedAt(body []byte, pointer string) string {
	steps := strings.Split(pointer[1:], "/")
	for i, step := range steps {
		steps[i] = gjson.Escape(strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~"))
	}
	switch value := gjson.GetBytes(body, strings.Join(steps, ".")); value.Type {
	case gjson.Null:
		return ""
	case gjson.String:
		return value.Str
	default:
		return value.Raw
	}
}
