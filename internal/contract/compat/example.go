package compat

import (
	"encoding/json"
	"maps"
	"math/big"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/kzhost/kzhost/internal/contract"
	"github.com/kzhost/kzhost/internal/contract/internal/inspect"
)

// Examples are guesses, which the validator then confirms or not, so they are kept small.
const (
	maxExampleDepth = 12
	maxExampleSize  = 10_000
	maxExampleItems = 200
)

// counterexample looks for a body that passes have and fails want, at the gap.
func (p *prover) counterexample(g gap, have, want *schema) (body any, found bool) {
	if g.want != nil {
		_ = contract.Stoppable(func() error { body, found = p.search(g, have, want); return nil }) // a guess that takes too long shows nothing
	}
	return body, found
}

func (p *prover) search(g gap, have, want *schema) (any, bool) {
	for _, body := range p.examples(g.shape, g.want, maxExampleDepth) {
		if g.want.Validate(body) == nil {
			continue
		}
		for _, d := range g.trail {
			body = p.enclose(body, d)
		}
		if have.Validate(body) == nil && want.Validate(body) != nil {
			return body, true
		}
	}
	return nil, false
}

// enclose returns an object or array that has the value where d leads.
func (p *prover) enclose(value any, d descent) any {
	if d.from.jsonType == arrayType {
		items := p.exampleArray(d.from, max(d.index+1, min(d.from.size().least, maxExampleItems)), maxExampleDepth)
		items[d.index] = value
		return items
	}
	members := p.exampleObject(d.from, d.from.required(), maxExampleDepth)
	members[d.name] = value
	return members
}

// example returns a value that passes the schemas, or else null.
func (p *prover) example(all []*schema, depth int) any {
	if depth > 0 && p.step() {
		for _, s := range p.shapes(all) {
			if found := p.examples(s, nil, depth-1); len(found) > 0 {
				return found[0]
			}
		}
	}
	return nil
}

// examples returns values of a shape, some of them just past the limits of want, if there is one.
func (p *prover) examples(s shape, want *schema, depth int) []any {
	if values, finite := s.values(); finite {
		return values
	}
	own := s.size()
	sizes := []int{own.least}
	if want != nil {
		sizes = append(sizes, own.least+1, 2, own.most, min(sizeOf(want, s.jsonType).most, maxExampleSize)+1)
	}
	sizes = slices.DeleteFunc(sizes, func(n int) bool { return n < 0 }) // a limit that overflowed
	var guesses []any
	switch s.jsonType {
	case objectType:
		least := p.exampleObject(s, s.required(), depth)
		guesses = append(guesses, least)
		if want != nil || len(least) < own.least {
			extended := maps.Clone(least)
			extended["other"] = p.example(s.member("other"), depth)
			guesses = append(guesses, extended, p.exampleObject(s, s.declared(), depth))
		}
	case arrayType:
		for _, n := range slices.DeleteFunc(sizes, func(n int) bool { return n > maxExampleItems }) {
			guesses = append(guesses, p.exampleArray(s, n, depth))
		}
	case stringType:
		guesses = exampleStrings(s, slices.DeleteFunc(sizes, func(n int) bool { return n > maxExampleSize }))
	default:
		guesses = exampleNumbers(append(slices.Clip(s.all), want))
	}
	return s.filter(guesses...)
}

func (p *prover) exampleObject(s shape, names []string, depth int) map[string]any {
	members := map[string]any{}
	for _, name := range names {
		members[name] = p.example(s.member(name), depth)
	}
	return members
}

func (p *prover) exampleArray(s shape, n, depth int) []any {
	items := make([]any, n)
	for i := range items {
		items[i] = p.example(s.item(i), depth)
	}
	return items
}

func exampleNumbers(schemas []*schema) (guesses []any) {
	marks, steps := []*big.Rat{new(big.Rat)}, []*big.Rat{new(big.Rat), big.NewRat(1, 1), big.NewRat(1, 2), big.NewRat(1, 1000)}
	for _, s := range slices.DeleteFunc(schemas, func(s *schema) bool { return s == nil }) {
		for _, b := range inspect.Bounds(s) {
			if b.At != nil {
				marks = append(marks, b.At, b.Whole().At)
			}
		}
		if s.MultipleOf != nil {
			steps = append(steps, s.MultipleOf)
		}
	}
	for _, step := range steps {
		for _, mark := range marks {
			guesses = append(guesses, json.Number(inspect.Decimal(new(big.Rat).Add(mark, step))), json.Number(inspect.Decimal(new(big.Rat).Sub(mark, step))))
		}
	}
	return guesses
}

// To guess a match, each lookaround is made a group that Go's parser knows, and skipped.
var lookaround = regexp.MustCompile(`\(\?<?[=!]`)

const skipped = "lookaround"

func exampleStrings(s shape, lengths []int) (guesses []any) {
	for _, c := range s.all {
		if c.Pattern != nil {
			outline := lookaround.ReplaceAllString(contract.ToRE2(c.Pattern.String()), "(?P<"+skipped+">")
			if parsed, err := syntax.Parse(outline, syntax.Perl); err == nil {
				guesses = append(guesses, exampleMatch(parsed))
			}
			guesses = append(append(guesses, c.Examples...), "1", "a")
		}
		if c.Format != nil {
			guesses = append(guesses, "2030-01-01T00:00:00Z", "2030-01-01", "00:00:00Z", "P1D", "00000000-0000-4000-8000-000000000000",
				"a@example.com", "https://example.com/", "192.0.2.1", "::1", "1.0.0")
		}
	}
	for _, n := range lengths {
		guesses = append(guesses, strings.Repeat("a", n), strings.Repeat("?", n), strings.Repeat("1", n))
	}
	return guesses
}

func exampleMatch(re *syntax.Regexp) (text string) {
	if re.Name == skipped {
		return ""
	}
	switch re.Op {
	case syntax.OpLiteral:
		return string(re.Rune)
	case syntax.OpCharClass:
		if len(re.Rune) > 0 {
			return string(min(max(re.Rune[0], 'a'), re.Rune[1]))
		}
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return "a"
	case syntax.OpCapture, syntax.OpPlus, syntax.OpAlternate:
		return exampleMatch(re.Sub[0])
	case syntax.OpRepeat:
		return strings.Repeat(exampleMatch(re.Sub[0]), re.Min)
	case syntax.OpConcat:
		for _, part := range re.Sub {
			text += exampleMatch(part)
		}
	}
	return text
}
