package inspect

import (
	"reflect"
	"slices"
	"strings"
)

// Twins reports whether two schemas have the same rules, all the way down.
func Twins(a, b *schema) bool { return twins(a, b, map[[2]*schema]bool{}) }

func twins(a, b *schema, seen map[[2]*schema]bool) bool {
	if a == b || seen[[2]*schema{a, b}] {
		return true
	}
	if a.Location == "" && a != Anything || b.Location == "" && b != Anything {
		return false // made up for a proof, so its subschemas have no places to be paired by
	}
	seen[[2]*schema{a, b}] = true
	x, y := rulesOf(a), rulesOf(b)
	if !reflect.DeepEqual(x.own, y.own) || x.text != y.text || len(x.subschemas) != len(y.subschemas) {
		return false
	}
	for place, sub := range x.subschemas {
		if other := y.subschemas[place]; other == nil || !twins(sub, other, seen) {
			return false
		}
	}
	return true
}

// rules is a schema without its annotations, in a form that can be compared.
type rules struct {
	own        schema
	text       [2]string // pattern and format
	subschemas map[string]*schema
}

func rulesOf(s *schema) rules {
	r := rules{subschemas: map[string]*schema{}}
	c := MapSubschemas(s, func(sub *schema, applied Role) *schema {
		place := strings.TrimPrefix(sub.Location, s.Location)
		if applied == ToReferent {
			place = "$ref"
		}
		r.subschemas[place] = sub
		return nil
	})
	r.own = schema{
		Types: c.Types, Enum: c.Enum, Const: c.Const,
		Required: slices.Compact(slices.Sorted(slices.Values(c.Required))), MinProperties: c.MinProperties, MaxProperties: c.MaxProperties,
		AdditionalProperties: c.AdditionalProperties, Dependencies: c.Dependencies, DependentRequired: c.DependentRequired,
		MinItems: c.MinItems, MaxItems: c.MaxItems, UniqueItems: c.UniqueItems, AdditionalItems: c.AdditionalItems,
		MinContains: c.MinContains, MaxContains: c.MaxContains, MinLength: c.MinLength, MaxLength: c.MaxLength,
		Minimum: c.Minimum, Maximum: c.Maximum, ExclusiveMinimum: c.ExclusiveMinimum, ExclusiveMaximum: c.ExclusiveMaximum, MultipleOf: c.MultipleOf,
	}
	if IsFalse(s) {
		r.own.Bool = s.Bool
	}
	if s.Contains != nil { // what it evaluates differs between drafts
		r.own.DraftVersion = s.DraftVersion
	}
	if s.Pattern != nil {
		r.text[0] = s.Pattern.String()
	}
	if s.Format != nil {
		r.text[1] = s.Format.Name
	}
	return r
}
