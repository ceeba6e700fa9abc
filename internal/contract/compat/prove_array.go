package compat

import (
	"reflect"
	"slices"
	"strconv"

	"github.com/kzhost/kzhost/internal/contract/internal/inspect"
)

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
