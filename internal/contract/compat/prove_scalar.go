package compat

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/kzhost/kzhost/internal/contract/internal/inspect"
)

func typeOf(value any) jsonType {
	switch v := value.(type) {
	case map[string]any:
		return objectType
	case []any:
		return arrayType
	case string:
		return stringType
	case bool:
		return booleanType
	case json.Number:
		if n, _ := new(big.Rat).SetString(string(v)); n.IsInt() {
			return integerType
		}
		return fractionType
	}
	return nullType
}

func wrongType(t jsonType, want *schema) jsonschema.ErrorKind {
	return &kind.Type{Got: string(t), Want: want.Types.ToStrings()}
}

func notListed(want *schema) jsonschema.ErrorKind {
	if want.Const != nil {
		return &kind.Const{Want: *want.Const}
	}
	return &kind.Enum{Want: want.Enum.Values}
}

func fitString(s shape, want *schema) []gap {
	gaps := fitSize(s, want)
	if want.Pattern != nil && !s.has(func(c *schema) bool { return c.Pattern != nil && c.Pattern.String() == want.Pattern.String() }) {
		gaps = append(gaps, s.breaks(want, &kind.Pattern{Want: want.Pattern.String()})...)
	}
	if want.Format != nil && !s.has(func(c *schema) bool { return c.Format != nil && c.Format.Name == want.Format.Name }) {
		gaps = append(gaps, s.breaks(want, &kind.Format{Want: want.Format.Name})...)
	}
	return gaps
}

// size bounds the characters of a string, the items of an array or the members of an object.
type size struct {
	least, most int
	keyword     string // what follows "min" and "max"
}

func sizeOf(s *schema, t jsonType) size {
	least, most, z := s.MinLength, s.MaxLength, size{most: math.MaxInt, keyword: "Length"}
	switch t {
	case arrayType:
		least, most, z.keyword = s.MinItems, s.MaxItems, "Items"
	case objectType:
		least, most, z.keyword = s.MinProperties, s.MaxProperties, "Properties"
	}
	if least != nil {
		z.least = *least
	}
	if most != nil {
		z.most = *most
	}
	return z
}

func (s shape) size() size {
	z := size{most: math.MaxInt}
	for _, c := range s.all {
		own := sizeOf(c, s.jsonType)
		z.least, z.most = max(z.least, own.least), min(z.most, own.most)
		if first, rest := items(c); s.jsonType == arrayType && inspect.IsFalse(rest) {
			z.most = min(z.most, len(first))
		}
	}
	if s.jsonType == objectType {
		z.least = max(z.least, len(s.required()))
		if s.closed() {
			z.most = min(z.most, len(s.declared()))
		}
	}
	return z
}

func fitSize(s shape, want *schema) (gaps []gap) {
	have, wanted := s.size(), sizeOf(want, s.jsonType)
	if have.least < wanted.least {
		gaps = s.lacks(want, fmt.Sprintf("min%s: %d", wanted.keyword, wanted.least))
	}
	if have.most > wanted.most {
		gaps = append(gaps, s.lacks(want, fmt.Sprintf("max%s: %d", wanted.keyword, wanted.most))...)
	}
	return gaps
}

func fitNumber(s shape, want *schema) (gaps []gap) {
	ends := s.numbers()
	for i, b := range inspect.Bounds(want) {
		if !ends[b.Side].Within(b) {
			rules := [4]jsonschema.ErrorKind{&kind.Minimum{Want: b.At}, &kind.ExclusiveMinimum{Want: b.At}, &kind.Maximum{Want: b.At}, &kind.ExclusiveMaximum{Want: b.At}}
			gaps = append(gaps, s.breaks(want, rules[i])...)
		}
	}
	if want.MultipleOf == nil {
		return gaps
	}
	divides := func(n *big.Rat) bool { return n != nil && new(big.Rat).Quo(n, want.MultipleOf).IsInt() }
	if s.jsonType == integerType && divides(big.NewRat(1, 1)) || s.has(func(c *schema) bool { return divides(c.MultipleOf) }) {
		return gaps
	}
	return append(gaps, s.breaks(want, &kind.MultipleOf{Want: want.MultipleOf})...)
}

func (s shape) numbers() inspect.Interval { return inspect.Numbers(s.all, s.jsonType == integerType) }
