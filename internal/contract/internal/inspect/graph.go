// Package inspect reads compiled JSON Schemas, for both the check of a body and the comparison
// of two schemas: their subschemas, their bounds, and their rules in words. It changes no schema.
package inspect

import (
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

type schema = jsonschema.Schema

// Role is what a subschema is applied to.
type Role uint8

// The roles of a subschema.
const (
	ToSelf     Role = iota // the same value
	ToReferent             // the same value, through $ref
	ToOne                  // one member or item
	ToMany                 // any number of members, items or names
)

// MapSubschemas returns a copy of s with each direct subschema replaced.
func MapSubschemas(s *schema, replace func(*schema, Role) *schema) jsonschema.Schema {
	c := *s
	one := func(sub *schema, r Role) *schema {
		if sub == nil {
			return nil
		}
		return replace(sub, r)
	}
	list := func(subs []*schema, r Role) (replaced []*schema) {
		for _, sub := range subs {
			replaced = append(replaced, replace(sub, r))
		}
		return replaced
	}
	either := func(v any, r Role) any {
		switch v := v.(type) {
		case *schema:
			return replace(v, r)
		case []*schema:
			return list(v, ToOne)
		}
		return v
	}
	c.Ref = one(s.Ref, ToReferent)
	c.Not, c.If, c.Then, c.Else = one(s.Not, ToSelf), one(s.If, ToSelf), one(s.Then, ToSelf), one(s.Else, ToSelf)
	c.AllOf, c.AnyOf, c.OneOf = list(s.AllOf, ToSelf), list(s.AnyOf, ToSelf), list(s.OneOf, ToSelf)
	c.DependentSchemas = mapValues(s.DependentSchemas, ToSelf, one)
	c.Dependencies = mapValues(s.Dependencies, ToSelf, either)
	c.Properties = mapValues(s.Properties, ToOne, one)
	c.PatternProperties = mapValues(s.PatternProperties, ToMany, one)
	c.AdditionalProperties = either(s.AdditionalProperties, ToMany)
	c.PropertyNames, c.UnevaluatedProperties = one(s.PropertyNames, ToMany), one(s.UnevaluatedProperties, ToMany)
	c.PrefixItems = list(s.PrefixItems, ToOne)
	c.Items, c.AdditionalItems = either(s.Items, ToMany), either(s.AdditionalItems, ToMany)
	c.Items2020, c.Contains, c.UnevaluatedItems = one(s.Items2020, ToMany), one(s.Contains, ToMany), one(s.UnevaluatedItems, ToMany)
	return c
}

func mapValues[K comparable, V any](m map[K]V, r Role, replace func(V, Role) V) map[K]V {
	if len(m) == 0 {
		return nil
	}
	replaced := make(map[K]V, len(m))
	for k, v := range m {
		replaced[k] = replace(v, r)
	}
	return replaced
}

// Closure returns s and all that it leads to through subschemas of the given roles.
func Closure(s *schema, follow func(Role) bool) []*schema {
	all, seen := []*schema{s}, map[*schema]bool{s: true}
	for i := 0; i < len(all); i++ {
		MapSubschemas(all[i], func(sub *schema, r Role) *schema {
			if follow(r) && !seen[sub] {
				all, seen[sub] = append(all, sub), true
			}
			return sub
		})
	}
	return all
}

// InPlace reports whether a subschema applies to the same value as its parent.
func InPlace(r Role) bool { return r == ToSelf || r == ToReferent }

// Reachable returns s and every schema that it leads to.
func Reachable(s *schema) []*schema { return Closure(s, func(Role) bool { return true }) }

// The two boolean schemas. Nothing changes them.
var (
	Anything = &schema{Bool: new(true)}
	Nothing  = &schema{Bool: new(false)}
)

// IsFalse reports whether s is the schema that no value passes.
func IsFalse(s *schema) bool { return s != nil && s.Bool != nil && !*s.Bool }

// AsSchema reads a keyword that the library keeps as nil, a bool or a schema.
func AsSchema(keyword any) *schema {
	if keyword == false {
		return Nothing
	}
	s, _ := keyword.(*schema)
	return s
}

// AllowsType reports whether the type keyword of s lets a JSON type pass.
func AllowsType(s *schema, name string) bool {
	if s.Types == nil {
		return s.Bool == nil || *s.Bool
	}
	names := s.Types.ToStrings()
	return slices.Contains(names, name) || name == "integer" && slices.Contains(names, "number")
}

// SortedKeys returns a map's keys in order, so that the same schemas give the same findings.
func SortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
