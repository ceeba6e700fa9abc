package config

import (
	"encoding/json"
	"errors"
	"reflect"
	"regexp"
	"strconv"
	"strings"
)

// schema is as much of JSON Schema as describes the file. It is draft 7, which every editor knows.
type schema struct {
	Dialect     string `json:"$schema,omitempty"`
	Description string `json:"description,omitempty"`
	Default     any    `json:"default,omitempty"`

	Type    []string `json:"type,omitempty"`
	Enum    []string `json:"enum,omitempty"`
	Pattern string   `json:"pattern,omitempty"`
	Minimum *float64 `json:"minimum,omitempty"`
	Maximum *float64 `json:"maximum,omitempty"`

	Items             *schema            `json:"items,omitempty"`
	Properties        map[string]*schema `json:"properties,omitempty"`
	PatternProperties map[string]*schema `json:"patternProperties,omitempty"`
	Others            any                `json:"additionalProperties,omitempty"` // false, or a *schema
	Required          []string           `json:"required,omitempty"`
	AnyOf             []*schema          `json:"anyOf,omitempty"`
}

// Schema returns a JSON Schema of kzhost.yaml, for editors. It knows the keys and
// the form of each value; only Load knows the rules that span settings.
// Each key is described in the words of manual, the text of docs/configuration.md.
func Schema(manual string) []byte {
	meanings := meanings{}
	for _, row := range settingRow.FindAllStringSubmatch(manual, -1) {
		meanings[row[1]] = link.ReplaceAllString(strings.TrimSpace(row[3]), "$1")
	}
	root := meanings.section(reflect.TypeFor[file](), "")
	root.Dialect, root.Description = "http://json-schema.org/draft-07/schema#", "kzhost.yaml"
	root.PatternProperties = map[string]*schema{"^x-": {}}
	text, _ := json.MarshalIndent(root, "", "  ") // these types always marshal
	return append(text, '\n')
}

var (
	settingRow = regexp.MustCompile("(?m)^\\| `(.+?)` \\|(.*?)\\|(.*)\\|\r?$")
	link       = regexp.MustCompile(`\[([^]]+)\]\([^)]+\)`)
	// The manual describes once what a route shares with a queue, and a queue with the top level.
	routePrefix = regexp.MustCompile(`routes\[\]\.(webhook\.|wasm\.)|^queues\[\]\.(retry\.|dedup\.)`)
)

// meanings holds the manual's words for each key.
type meanings map[string]string

func (m meanings) section(t reflect.Type, prefix string) *schema {
	s := &schema{Type: []string{"object", "null"}, Properties: map[string]*schema{}, Others: false}
	for _, f := range fieldsOf(t) {
		if len(f.index) > 1 {
			continue // a member of a group
		}
		key := prefix + f.key
		var property *schema
		if f.group() {
			property = m.section(f.typ, key+".")
		} else {
			property = m.value(f.typ.Field(0).Type, key, f.tag)
		}
		property.Description = m[routePrefix.ReplaceAllString(key, "$1$2")]
		if text := f.tag.Get("default"); text != "" && json.Unmarshal([]byte(text), &property.Default) != nil {
			property.Default = text
		}
		// Outside a list, a variable can give what the file leaves out.
		if f.tag.Get("required") != "" && strings.Contains(prefix, "[]") {
			s.Required = append(s.Required, f.key)
		}
		s.Properties[f.key] = property
	}
	return s
}

func (m meanings) value(t reflect.Type, key string, tag reflect.StructTag) *schema {
	switch {
	case isScalar(t):
		return scalarSchema(t, tag)
	case t.Kind() == reflect.Map:
		return &schema{Type: []string{"object", "null"}, Others: m.value(t.Elem(), key+".*", "")}
	case t.Kind() == reflect.Slice:
		item := m.value(t.Elem().Field(0).Type, key+"[]", "")
		list := &schema{Type: []string{"array", "null"}, Items: item}
		if standsAlone(t.Elem().Field(0).Type) {
			return &schema{AnyOf: []*schema{list, item}}
		}
		return list
	}
	s := m.section(t, key+".")
	if hasShorthand(t) || implements[optional](t) {
		s.Type = append(s.Type, "string", "number", "boolean")
	}
	return s
}

func scalarSchema(t reflect.Type, tag reflect.StructTag) *schema {
	limit := func(name string) *float64 {
		if n, err := strconv.ParseFloat(tag.Get(name), 64); err == nil {
			return &n
		}
		return nil
	}
	// A pattern applies only to text, which may always be a reference.
	const reference = `\$\{`
	switch t {
	case reflect.TypeFor[integer]():
		return &schema{Type: []string{"integer", "string", "null"}, Minimum: limit("min"), Maximum: limit("max"), Pattern: `^\d+$|` + reference}
	case reflect.TypeFor[number]():
		return &schema{Type: []string{"number", "string", "null"}, Minimum: limit("min"), Pattern: bareNumber.String() + "|" + reference}
	case reflect.TypeFor[boolean]():
		return &schema{Type: []string{"boolean", "string", "null"}, Pattern: `^(true|false|yes|no|on|off)$|` + reference}
	case reflect.TypeFor[duration]():
		return &schema{Type: []string{"string", "null"}, Pattern: wholeDuration.String() + "|" + reference}
	}
	if words, ok := errors.AsType[choiceError](parseInto(reflect.New(t).Elem(), "")); ok {
		return &schema{AnyOf: []*schema{{Enum: words}, {Type: []string{"string", "null"}, Pattern: reference}}}
	}
	return &schema{Type: []string{"string", "number", "boolean", "null"}}
}
