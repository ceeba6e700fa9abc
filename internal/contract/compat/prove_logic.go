package compat

import (
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// fitLogic covers anyOf, oneOf, not and if.
func (p *prover) fitLogic(s shape, want *schema) (gaps []gap) {
	if len(want.AnyOf) > 0 {
		gaps = p.fitAlternatives(s, want, want.AnyOf, &kind.AnyOf{})
	}
	if len(want.OneOf) > 0 {
		gaps = append(gaps, p.fitAlternatives(s, want, want.OneOf, &kind.OneOf{})...)
	}
	if want.Not != nil && !p.excludes(s, want.Not) {
		gaps = append(gaps, s.breaks(want, &kind.Not{})...)
	}
	if want.If != nil {
		gaps = append(gaps, p.fitCondition(s, want)...)
	}
	return gaps
}

func (p *prover) fitAlternatives(s shape, want *schema, alternatives []*schema, rule jsonschema.ErrorKind) []gap {
	possible := slices.DeleteFunc(slices.Clone(alternatives), func(a *schema) bool { return p.excludes(s, a) })
	if len(possible) == 1 {
		return p.fit(s, possible[0])
	}
	_, exclusive := rule.(*kind.OneOf)
	fits := func(a *schema) bool { return p.attempt(p.mode, func() []gap { return p.fit(s, a) }) }
	if !exclusive && slices.ContainsFunc(possible, fits) {
		return nil
	}
	return s.breaks(want, rule)
}

// excludes reports whether no value of the shape passes other.
func (p *prover) excludes(s shape, other *schema) bool {
	both := p.narrow([]shape{s}, other)
	return p.empty(both, tagDepth) || slices.ContainsFunc(s.none, func(refused *schema) bool {
		return p.twinOf(other)(refused) ||
			p.attempt(exactly, func() []gap { return p.fitAll(p.narrow([]shape{{jsonType: s.jsonType}}, other), refused) })
	})
}

func (p *prover) fitCondition(s shape, want *schema) (gaps []gap) {
	met, unmet := p.narrow([]shape{s}, want.If), []shape{s.without(want.If)}
	for _, c := range s.all {
		if c.If != nil && p.twinOf(want.If)(c.If) {
			met, unmet = p.narrow(met, c.Then), p.narrow(unmet, c.Else)
		}
	}
	if !p.excludes(s, want.If) {
		gaps = p.fitAll(met, want.Then)
	}
	if want.Else != nil && !p.attempt(exactly, func() []gap { return p.fit(s, want.If) }) {
		gaps = append(gaps, p.fitAll(unmet, want.Else)...)
	}
	return gaps
}
