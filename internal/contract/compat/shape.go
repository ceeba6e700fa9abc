package compat

import (
	"slices"

	"github.com/kzhost/kzhost/internal/contract/internal/inspect"
)

// maxShapes bounds how many ways the alternatives of one value are multiplied out.
const maxShapes = 1024

// jsonType is a type that shares no value with another: a fraction is a number that is no integer.
type jsonType string

const (
	objectType   jsonType = "object"
	arrayType    jsonType = "array"
	stringType   jsonType = "string"
	integerType  jsonType = "integer"
	fractionType jsonType = "number"
	booleanType  jsonType = "boolean"
	nullType     jsonType = "null"
)

// shape is a set of values: those of one JSON type that pass every schema in all, and no schema
// in none. Code may ignore any of those schemas. The set then only grows, and what is proved
// of the larger set is true of the smaller.
type shape struct {
	jsonType
	all, none []*schema
}

func (s shape) has(condition func(*schema) bool) bool { return slices.ContainsFunc(s.all, condition) }

func (s shape) without(others ...*schema) shape {
	s.none = slices.Concat(s.none, others)
	return s
}

// shapes splits the values that pass all the schemas by type and by alternative.
func (p *prover) shapes(all []*schema) (shapes []shape) {
	for _, t := range []jsonType{stringType, integerType, fractionType, booleanType, objectType, arrayType, nullType} {
		shapes = append(shapes, p.narrow([]shape{{jsonType: t}}, all...)...)
	}
	return shapes
}

// narrow returns what is left of the shapes when they must pass more schemas.
func (p *prover) narrow(shapes []shape, more ...*schema) []shape {
	for _, s := range more {
		if s == nil {
			continue
		}
		var done, fresh []shape
		for _, sh := range shapes {
			switch {
			case !allowsType(s, sh.jsonType):
			case slices.Contains(sh.all, s) || !p.step():
				done = append(done, sh)
			default:
				sh.all = append(slices.Clip(sh.all), s)
				if s.Not != nil {
					sh = sh.without(s.Not)
				}
				fresh = append(fresh, sh)
			}
		}
		if len(fresh) > 0 {
			fresh = p.narrow(fresh, append([]*schema{s.Ref, p.closing(s)}, s.AllOf...)...)
		}
		shapes = slices.Concat(done, p.split(p.split(fresh, s.AnyOf, false), s.OneOf, true))
	}
	return shapes
}

func (p *prover) split(shapes []shape, alternatives []*schema, exclusive bool) (split []shape) {
	if len(shapes) == 0 || len(alternatives) == 0 || len(shapes)*len(alternatives) > maxShapes {
		return shapes
	}
	for i, alternative := range alternatives {
		for _, sh := range p.narrow(shapes, alternative) {
			if exclusive {
				sh = sh.without(allBut(alternatives, i)...)
			}
			split = append(split, sh)
		}
	}
	return split
}

func allBut(schemas []*schema, i int) []*schema { return slices.Concat(schemas[:i], schemas[i+1:]) }

// values lists the shape's values, if they can be listed.
func (s shape) values() (values []any, finite bool) {
	switch s.jsonType {
	case nullType:
		return s.filter(nil), true
	case booleanType:
		return s.filter(false, true), true
	}
	for _, c := range s.all {
		if c.Const != nil {
			return s.filter(*c.Const), true
		}
		if c.Enum != nil {
			return s.filter(c.Enum.Values...), true
		}
	}
	return nil, false
}

// filter returns those of the values that are of this shape.
func (s shape) filter(values ...any) (kept []any) {
	for _, v := range values {
		passes := func(c *schema) bool { return c.Validate(v) == nil }
		if typeOf(v) == s.jsonType && !s.has(func(c *schema) bool { return !passes(c) }) && !slices.ContainsFunc(s.none, passes) {
			kept = append(kept, v)
		}
	}
	return kept
}

// empty reports whether the shapes surely have no value. It looks some levels into required members.
func (p *prover) empty(shapes []shape, levels int) bool {
	return !slices.ContainsFunc(shapes, func(s shape) bool {
		if values, finite := s.values(); finite {
			return len(values) > 0
		}
		switch s.jsonType {
		case objectType:
			return levels == 0 || !slices.ContainsFunc(s.required(), func(name string) bool {
				return p.empty(p.shapes(s.member(name)), levels-1)
			})
		case integerType, fractionType:
			return !s.numbers().Empty()
		default:
			size := s.size()
			return size.least <= size.most
		}
	})
}

func allowsType(s *schema, t jsonType) bool { return inspect.AllowsType(s, string(t)) }
