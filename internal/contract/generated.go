package contract

import (
	"net/url"
	"reflect"

	"github.com/kzhost/kzhost/internal/contract/internal/inspect"
)

// standardise rewrites, in place, the habits of schema generators that the standard
// would refuse or misread. Each has only one possible meaning.
func standardise(document any) {
	root, _ := document.(map[string]any)
	base, _ := url.Parse(folderURL) // a constant
	// TypeBox writes a type out, with its $id, wherever it is used, but an $id must be unique.
	for _, repeat := range repeats(root, base, map[string]map[string]any{}) {
		id := repeat["$id"]
		clear(repeat)
		repeat["$ref"] = id
	}
	standardiseKeywords(root, false)
}

// repeats returns the schemas that equal an earlier one with the same $id.
func repeats(s map[string]any, base *url.URL, identified map[string]map[string]any) (found []map[string]any) {
	if id, err := base.Parse(asText(s["$id"])); err == nil && s["$id"] != nil {
		if reflect.DeepEqual(s, identified[id.String()]) {
			return []map[string]any{s}
		}
		base, identified[id.String()] = id, s
	}
	for _, sub := range subschemasOf(s) {
		found = append(found, repeats(sub, base, identified)...)
	}
	return found
}

func standardiseKeywords(s map[string]any, namesDraft bool) {
	namesDraft = namesDraft || s["$schema"] != nil
	// TypeBox names no draft, and writes a tuple as those before 2020 did.
	if first, isTuple := s["items"].([]any); isTuple && !namesDraft && s["prefixItems"] == nil {
		if len(first) > 0 {
			s["prefixItems"] = first
		}
		delete(s, "items")
		if rest := s["additionalItems"]; rest != nil {
			s["items"] = rest
			delete(s, "additionalItems")
		}
	}
	// OpenAPI 3.0 has this keyword in place of the type null.
	if only := asText(s["type"]); s["nullable"] == true && only != "" && only != "null" {
		s["type"] = []any{only, "null"}
	}
	for _, sub := range subschemasOf(s) {
		standardiseKeywords(sub, namesDraft)
	}
}

// subschemasOf returns the objects in a document's schema that are schemas too,
// and not data, as under const or default.
func subschemasOf(s map[string]any) (subschemas []map[string]any) {
	for _, keyword := range inspect.SortedKeys(s) {
		var values []any
		switch keyword {
		case "properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions":
			named, _ := s[keyword].(map[string]any)
			for _, name := range inspect.SortedKeys(named) {
				values = append(values, named[name])
			}
		case "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "propertyNames", "additionalProperties", "unevaluatedProperties",
			"prefixItems", "items", "additionalItems", "unevaluatedItems", "contains", "contentSchema":
			var isList bool
			if values, isList = s[keyword].([]any); !isList {
				values = []any{s[keyword]}
			}
		}
		for _, value := range values {
			if sub, ok := value.(map[string]any); ok {
				subschemas = append(subschemas, sub)
			}
		}
	}
	return subschemas
}
