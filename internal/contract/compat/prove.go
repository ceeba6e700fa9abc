package compat

import (
	"errors"
	"fmt"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/kzhost/kzhost/internal/contract"
	"github.com/kzhost/kzhost/internal/contract/internal/inspect"
)

const (
	maxProofSteps = 1_000_000
	tagDepth      = 2 // how deep in an object the tag that tells alternatives apart may be
)

// mode says what a proof forgives.
type mode uint8

const (
	exactly  mode = iota
	newToOld      // a field that only have declares is new, and fine; one that only want declares is removed
	oldToNew      // a field that only want declares is new, and no old body has it
)

// gap is a rule of want that could not be shown to hold.
type gap struct {
	rule       string
	removed    bool
	undeclared bool    // have says nothing of the member, and so allows any value
	shape      shape   // of the values that may break the rule
	want       *schema // which has the rule
	member     []string
	trail      []descent // from that value up to the body
}

// descent is a step from a value of some shape to one of its members or items.
type descent struct {
	from  shape
	name  string // of the member, or as the item is shown
	index int
}

func (g gap) path() (path string) {
	for _, d := range slices.Backward(g.trail) {
		path = inspect.ChildPath(path, d.name)
	}
	for _, name := range g.member {
		path = inspect.ChildPath(path, name)
	}
	return path
}

// prover shows that one schema allows no more than another. It may fail to show
// what is true, and never shows what is false.
type prover struct {
	mode     mode
	steps    int
	assumed  map[string]bool // goals that are being proved, or have been
	goals    []string        // those, in order
	closings map[*schema]*schema
	deciding map[*schema]bool // those whose closing is being worked out
	twins    map[[2]*schema]bool
}

func newProver(m mode) *prover {
	return &prover{
		mode: m, assumed: map[string]bool{},
		closings: map[*schema]*schema{}, deciding: map[*schema]bool{}, twins: map[[2]*schema]bool{},
	}
}

func (p *prover) step() bool {
	p.steps++
	return p.steps <= maxProofSteps
}

func (p *prover) prove(have, want *schema) []gap {
	var gaps []gap
	if contract.Stoppable(func() error { gaps = p.within([]*schema{have}, want); return nil }) != nil {
		return []gap{{rule: "a pattern takes too long on a value or a name that they list"}}
	}
	if p.steps > maxProofSteps {
		return []gap{{rule: "they have too many alternatives to compare"}}
	}
	return gaps
}

// within returns the rules of want that a value which passes all of have might break.
//
// With a recursive schema, such as a tree's, the same question comes up again inside its own
// proof. It is then taken as proved. That is induction: the inner question is about a smaller
// part of the value. If it comes up again elsewhere, its gaps have been reported already.
func (p *prover) within(have []*schema, want *schema) []gap {
	goal := fmt.Sprintf("%d %p", p.mode, want)
	for _, s := range have {
		goal += fmt.Sprintf(" %p", s)
	}
	if p.assumed[goal] || slices.ContainsFunc(have, p.twinOf(want)) {
		return nil
	}
	p.assumed[goal], p.goals = true, append(p.goals, goal)
	return p.fitAll(p.shapes(have), want)
}

func (p *prover) descend(d descent, have []*schema, want *schema) []gap {
	if want == nil {
		return nil
	}
	gaps := p.within(have, want)
	for i := range gaps {
		gaps[i].trail = append(gaps[i].trail, d)
	}
	return gaps
}

// attempt reports whether a proof has no gap. If it has, all that it assumed is forgotten.
func (p *prover) attempt(m mode, proof func() []gap) bool {
	mark, outer := len(p.goals), p.mode
	p.mode = m
	proved := len(proof()) == 0
	p.mode = outer
	if !proved {
		for _, goal := range p.goals[mark:] {
			delete(p.assumed, goal)
		}
		p.goals = p.goals[:mark]
	}
	return proved
}

func (p *prover) fitAll(shapes []shape, want *schema) (gaps []gap) {
	for _, s := range shapes {
		if !p.empty([]shape{s}, tagDepth) {
			gaps = append(gaps, p.fit(s, want)...)
		}
	}
	return gaps
}

func (p *prover) fit(s shape, want *schema) (gaps []gap) {
	if want == nil || !p.step() || s.has(p.twinOf(want)) {
		return nil
	}
	if values, finite := s.values(); finite {
		for _, v := range values {
			if failure, ok := errors.AsType[*jsonschema.ValidationError](want.Validate(v)); ok {
				return s.lacks(want, inspect.FirstViolation(failure).Rule)
			}
		}
		return nil
	}
	switch {
	case want.Bool != nil && !*want.Bool:
		return s.lacks(want, "is not allowed")
	case !allowsType(want, s.jsonType):
		return s.breaks(want, wrongType(s.jsonType, want))
	case want.Const != nil || want.Enum != nil:
		return s.breaks(want, notListed(want))
	}
	for _, part := range append([]*schema{want.Ref}, want.AllOf...) {
		gaps = append(gaps, p.fit(s, part)...)
	}
	return slices.Concat(gaps, p.fitType(s, want), p.fitLogic(s, want))
}

func (p *prover) fitType(s shape, want *schema) []gap {
	switch s.jsonType {
	case objectType:
		return p.fitObject(s, want)
	case arrayType:
		return p.fitArray(s, want)
	case stringType:
		return fitString(s, want)
	default:
		return fitNumber(s, want)
	}
}

func (s shape) lacks(want *schema, rule string) []gap {
	return []gap{{rule: inspect.Shorten(rule, inspect.MaxRule), shape: s, want: want}}
}

func (s shape) breaks(want *schema, broken jsonschema.ErrorKind) []gap {
	rule, member := inspect.Wording(broken)
	gaps := s.lacks(want, rule)
	gaps[0].member = member
	return gaps
}

// twinOf returns a test for schemas that have the same rules as s, all the way down.
func (p *prover) twinOf(s *schema) func(*schema) bool {
	return func(other *schema) bool {
		pair := [2]*schema{s, other}
		same, known := p.twins[pair]
		if !known {
			same = inspect.Twins(s, other)
			p.twins[pair] = same
		}
		return same
	}
}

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
