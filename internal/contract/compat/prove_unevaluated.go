package compat

import (
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/kzhost/kzhost/internal/contract/internal/inspect"
)

// unevaluatedProperties applies to the members that no other keyword named. Keywords in
// a branch, such as "then" or an alternative of "oneOf", count only for the values that
// take that branch. So the proof goes case by case, and in each case the keyword becomes
// a plain additionalProperties: a closing.

// branch is a subschema that counts for the values that pass a test, or for those that fail it.
type branch struct {
	test   *schema
	passes bool
	then   *schema
}

func branches(s *schema) (all []branch) {
	for _, alternative := range slices.Concat(s.AnyOf, s.OneOf) {
		all = append(all, branch{alternative, true, alternative})
	}
	if s.If != nil {
		all = append(all, branch{s.If, true, s.If}, branch{s.If, true, s.Then}, branch{s.If, false, s.Else})
	}
	for _, name := range union(inspect.SortedKeys(s.DependentSchemas), inspect.SortedKeys(s.Dependencies)) {
		present := &schema{Required: []string{name}}
		all = append(all, branch{present, true, s.DependentSchemas[name]}, branch{present, true, inspect.AsSchema(s.Dependencies[name])})
	}
	return slices.DeleteFunc(all, func(b branch) bool { return b.then == nil })
}

// applied returns s, what it applies to every value, and the branches that count.
func applied(s *schema, counts func(branch) bool) []*schema {
	parts := []*schema{s}
	for i := 0; i < len(parts); i++ {
		more := append([]*schema{parts[i].Ref}, parts[i].AllOf...)
		for _, b := range branches(parts[i]) {
			if counts(b) {
				more = append(more, b.then)
			}
		}
		for _, part := range more {
			if part != nil && !slices.Contains(parts, part) {
				parts = append(parts, part)
			}
		}
	}
	return parts
}

// closingOf returns the unevaluatedProperties of s as a schema with additionalProperties,
// or nil if no member is left for it.
func closingOf(s *schema, counts func(branch) bool) *schema {
	closing := &schema{
		Properties: map[string]*schema{}, PatternProperties: map[jsonschema.Regexp]*schema{},
		AdditionalProperties: s.UnevaluatedProperties,
	}
	for _, part := range applied(s, counts) {
		if part.AdditionalProperties != nil || part != s && part.UnevaluatedProperties != nil {
			return nil
		}
		for name := range part.Properties {
			closing.Properties[name] = inspect.Anything
		}
		for pattern := range part.PatternProperties {
			closing.PatternProperties[pattern] = inspect.Anything
		}
	}
	return closing
}

// closing returns the closing that holds for every value of s, or nil if s has branches.
func (p *prover) closing(s *schema) *schema {
	if closing, known := p.closings[s]; known || s.UnevaluatedProperties == nil {
		return closing
	}
	branched := false
	closing := closingOf(s, func(branch) bool { branched = true; return false })
	if branched {
		closing = nil
	}
	p.closings[s] = closing
	return closing
}

// fitUnevaluated returns the gaps in want's unevaluatedProperties. Where it is unknown whether a
// value takes a branch, it assumes the worst: that have allows the members which that branch
// names, and that want does not.
func (p *prover) fitUnevaluated(s shape, want *schema) (gaps []gap) {
	for _, c := range p.cases(s, want) {
		wanted := closingOf(want, func(b branch) bool { return p.decides(c, b.test, b.passes, p.mode) })
		if wanted == nil {
			continue
		}
		gaps = append(gaps, p.fitMembers(p.withClosings(c), wanted)...)
	}
	return gaps
}

// withClosings adds to a shape the closings of its schemas that have branches.
func (p *prover) withClosings(s shape) shape {
	closed := s
	for _, have := range s.all {
		// Deciding a branch can lead back here, if that branch has unevaluatedProperties too.
		if have.UnevaluatedProperties == nil || p.closing(have) != nil || p.deciding[have] {
			continue
		}
		p.deciding[have] = true
		closing := closingOf(have, func(b branch) bool { return !p.decides(s, b.test, !b.passes, exactly) })
		delete(p.deciding, have)
		if closing != nil {
			closed.all = append(slices.Clip(closed.all), closing)
		}
	}
	return closed
}

// cases splits a shape until each part is known to take each of want's branches, or not to.
func (p *prover) cases(s shape, want *schema) []shape {
	cases := []shape{s}
	applied(want, func(b branch) bool {
		var split []shape
		for _, c := range cases {
			if len(cases) > maxCases || p.decides(c, b.test, true, p.mode) || p.decides(c, b.test, false, p.mode) {
				split = append(split, c)
			} else {
				split = append(append(split, p.narrow([]shape{c}, b.test)...), c.without(b.test))
			}
		}
		cases = slices.DeleteFunc(split, func(c shape) bool { return p.empty([]shape{c}, tagDepth) })
		return true
	})
	return cases
}

// maxCases bounds that split. Stopping early leaves a proof sound, with more gaps.
const maxCases = 64

// decides reports whether all values of a shape surely pass a test, or surely fail it.
func (p *prover) decides(s shape, test *schema, passes bool, m mode) bool {
	if !passes {
		return p.excludes(s, test)
	}
	return p.attempt(m, func() []gap { return p.fit(s, test) })
}
