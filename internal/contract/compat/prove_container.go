package compat

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/kzhost/kzhost/internal/contract/internal/inspect"
)

// anyName stands in a path for the members or items that a schema does not name.
const anyName = "*"

func (p *prover) fitObject(s shape, want *schema) (gaps []gap) {
	for _, name := range want.Required {
		if !slices.Contains(s.required(), name) {
			gaps = append(gaps, s.breaks(want, &kind.Required{Missing: []string{name}})...)
		}
	}
	if want.UnevaluatedProperties != nil {
		gaps = append(gaps, p.fitUnevaluated(s, want)...)
	}
	return slices.Concat(p.fitMembers(s, want), gaps, fitSize(s, want), p.fitNames(s, want), p.fitDependents(s, want))
}

func (p *prover) fitMembers(s shape, want *schema) (gaps []gap) {
	declared := s.declared()
	for _, name := range union(declared, inspect.SortedKeys(want.Properties)) {
		have, wanted := s.member(name), memberSchemas(want, name)
		inHave, inWant := slices.Contains(declared, name), want.Properties[name] != nil
		switch {
		case p.mode == newToOld && !inHave:
			gaps = append(gaps, gap{removed: true, member: []string{name}})
			continue
		case p.mode == newToOld && !inWant && len(wanted) == 1 && inspect.IsFalse(wanted[0]),
			p.mode == oldToNew && !inHave && !slices.ContainsFunc(have, p.constrains):
			continue
		}
		for _, w := range wanted {
			found := p.descend(descent{from: s, name: name}, have, w)
			if !inHave && len(have) == 0 && len(found) > 0 {
				found = found[:1]
				found[0].undeclared = true
			}
			gaps = append(gaps, found...)
		}
	}
	// What is left are the names that neither side declares.
	other, wantPatterns := descent{from: s, name: anyName}, patterns(want)
	for _, pattern := range inspect.SortedKeys(wantPatterns) {
		var have []*schema
		for _, c := range s.all {
			if same := patterns(c)[pattern]; same != nil {
				have = append(have, same)
			} else if rest := additional(c); rest != nil && len(c.PatternProperties) == 0 {
				have = append(have, rest)
			}
		}
		gaps = append(gaps, p.descend(other, have, wantPatterns[pattern])...)
	}
	var have []*schema
	for _, c := range s.all {
		unshared := func(pattern string) bool { return wantPatterns[pattern] == nil }
		if rest := additional(c); rest != nil && !slices.ContainsFunc(inspect.SortedKeys(patterns(c)), unshared) {
			have = append(have, rest)
		}
	}
	if inspect.IsFalse(additional(want)) && len(have) == 0 {
		return append(gaps, s.lacks(want, "additionalProperties: no others are allowed")...)
	}
	return append(gaps, p.descend(other, have, additional(want))...)
}

func (p *prover) constrains(s *schema) bool { return !p.twinOf(inspect.Anything)(s) }

func (p *prover) fitNames(s shape, want *schema) []gap {
	if want.PropertyNames == nil {
		return nil
	}
	if s.closed() && !slices.ContainsFunc(s.declared(), func(name string) bool { return want.PropertyNames.Validate(name) != nil }) {
		return nil
	}
	names := []shape{{jsonType: stringType}}
	for _, c := range s.all {
		names = p.narrow(names, c.PropertyNames)
	}
	if p.attempt(exactly, func() []gap { return p.fitAll(names, want.PropertyNames) }) {
		return nil
	}
	return s.lacks(want, "propertyNames")
}

func (p *prover) fitDependents(s shape, want *schema) (gaps []gap) {
	for _, name := range union(inspect.SortedKeys(want.DependentRequired), inspect.SortedKeys(want.DependentSchemas), inspect.SortedKeys(want.Dependencies)) {
		present := p.narrow([]shape{s}, &schema{Required: []string{name}})
		for _, c := range s.all {
			present = p.narrow(present, dependents(c, name)...)
		}
		for _, dependent := range dependents(want, name) {
			gaps = append(gaps, p.fitAll(present, dependent)...)
		}
	}
	return gaps
}

// dependents returns what an object must pass if it has the named member.
func dependents(s *schema, name string) []*schema {
	oldNames, _ := s.Dependencies[name].([]string)
	oldSchema, _ := s.Dependencies[name].(*schema)
	return []*schema{{Required: slices.Concat(s.DependentRequired[name], oldNames)}, s.DependentSchemas[name], oldSchema}
}

func (s shape) required() (names []string) {
	for _, c := range s.all {
		names = append(names, c.Required...)
	}
	return union(names)
}

// declared returns the names that the shape speaks of.
func (s shape) declared() []string {
	names := s.required()
	for _, c := range s.all {
		names = slices.AppendSeq(names, maps.Keys(c.Properties))
	}
	return union(names)
}

// closed reports whether the shape has no members but those that it declares.
func (s shape) closed() bool {
	return s.has(func(c *schema) bool { return inspect.IsFalse(additional(c)) && len(c.PatternProperties) == 0 })
}

func (s shape) member(name string) (all []*schema) {
	for _, c := range s.all {
		all = append(all, memberSchemas(c, name)...)
	}
	return distinct(all)
}

func memberSchemas(s *schema, name string) (all []*schema) {
	for pattern, sub := range s.PatternProperties {
		if pattern.MatchString(name) {
			all = append(all, sub)
		}
	}
	slices.SortFunc(all, func(a, b *schema) int { return strings.Compare(a.Location, b.Location) })
	if sub := s.Properties[name]; sub != nil {
		return append(all, sub)
	}
	if rest := additional(s); rest != nil && len(all) == 0 {
		return []*schema{rest}
	}
	return all
}

func additional(s *schema) *schema { return inspect.AsSchema(s.AdditionalProperties) }

func patterns(s *schema) map[string]*schema {
	byText := map[string]*schema{}
	for pattern, sub := range s.PatternProperties {
		byText[pattern.String()] = sub
	}
	return byText
}

func union(lists ...[]string) []string {
	names := slices.Concat(lists...)
	slices.Sort(names)
	return slices.Compact(names)
}

func distinct(schemas []*schema) (kept []*schema) {
	for _, s := range schemas {
		if !slices.Contains(kept, s) {
			kept = append(kept, s)
		}
	}
	return kept
}

func (p *prover) fitArray(s shape, want *schema) []gap {
	gaps, most := fitSize(s, want), s.size().most
	var named int
	for _, c := range append(slices.Clip(s.all), want) {
		first, _ := items(c)
		named = max(named, len(first))
	}
	for i := 0; i <= named && i < most; i++ {
		d := descent{from: s, name: strconv.Itoa(i), index: i}
		if i == named {
			d.name = anyName
		}
		gaps = append(gaps, p.descend(d, s.item(i), itemSchema(want, i))...)
	}
	if want.UniqueItems && most > 1 && !s.has(func(c *schema) bool { return c.UniqueItems }) {
		gaps = append(gaps, s.lacks(want, "uniqueItems")...)
	}
	containsAlike := func(c *schema) bool {
		return c.Contains != nil && p.twinOf(want.Contains)(c.Contains) &&
			reflect.DeepEqual(c.MinContains, want.MinContains) && reflect.DeepEqual(c.MaxContains, want.MaxContains)
	}
	if want.Contains != nil && !s.has(containsAlike) {
		gaps = append(gaps, s.lacks(want, "contains")...)
	}
	if want.UnevaluatedItems != nil {
		gaps = append(gaps, s.lacks(want, "unevaluatedItems")...)
	}
	return gaps
}

// items returns the schemas of the first items and of the rest, in any draft.
func items(s *schema) (first []*schema, rest *schema) {
	switch items := s.Items.(type) {
	case []*schema:
		return items, inspect.AsSchema(s.AdditionalItems)
	case *schema:
		return nil, items
	}
	return s.PrefixItems, s.Items2020
}

func itemSchema(s *schema, i int) *schema {
	first, rest := items(s)
	if i < len(first) {
		return first[i]
	}
	return rest
}

func (s shape) item(i int) (all []*schema) {
	for _, c := range s.all {
		if sub := itemSchema(c, i); sub != nil {
			all = append(all, sub)
		}
	}
	return distinct(all)
}
