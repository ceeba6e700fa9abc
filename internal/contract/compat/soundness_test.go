package compat

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/kzhost/kzhost/internal/contract"
	"github.com/kzhost/kzhost/internal/contract/internal/inspect"
)

// Few names and small numbers, so that schemas and bodies often meet.
var (
	someName   = rapid.SampledFrom([]string{"a", "b", "ab"})
	someNumber = rapid.SampledFrom([]json.Number{"0", "1", "2", "-1", "0.5", "1.5", "2.0", "3"})
	someType   = rapid.SampledFrom([]string{"object", "array", "string", "integer", "number", "boolean", "null"})
	someText   = rapid.SampledFrom([]string{"", "a", "b", "ab", "abc", "2030-01-01"})
)

func drawValue(t *rapid.T, depth int) any {
	inner := rapid.Custom(func(t *rapid.T) any { return drawValue(t, depth-1) })
	switch rapid.IntRange(0, 2+3*min(depth, 1)).Draw(t, "type") {
	case 0:
		return someNumber.Draw(t, "number")
	case 1:
		return someText.Draw(t, "text")
	case 2:
		return rapid.SampledFrom([]any{nil, true, false}).Draw(t, "literal")
	case 3:
		return append([]any{}, rapid.SliceOfN(inner, 0, 3).Draw(t, "array")...)
	default:
		return rapid.MapOfN(someName, inner, 0, 3).Draw(t, "object")
	}
}

// drawSchema refers to the root only below a member or an item, where that is allowed.
func drawSchema(t *rapid.T, depth int, below bool) any {
	switch n := rapid.IntRange(0, 15).Draw(t, "form"); {
	case n == 15:
		return rapid.Bool().Draw(t, "boolean")
	case n >= 13 && below:
		return map[string]any{"$ref": "#"}
	}
	s := map[string]any{}
	for range rapid.IntRange(1, 3).Draw(t, "keywords") {
		addKeyword(t, s, depth, below)
	}
	return s
}

func addKeyword(t *rapid.T, s map[string]any, depth int, below bool) {
	same := rapid.Custom(func(t *rapid.T) any { return drawSchema(t, depth-1, below) })
	inner := rapid.Custom(func(t *rapid.T) any { return drawSchema(t, depth-1, true) })
	value := rapid.Custom(func(t *rapid.T) any { return drawValue(t, 1) })
	names, pattern := rapid.SliceOfNDistinct(someName, 1, 2, rapid.ID), rapid.SampledFrom([]string{"^a", "b$", "^(?!ab)."})
	choices := map[string]*rapid.Generator[any]{
		"type": rapid.SliceOfNDistinct(someType, 1, 2, rapid.ID).AsAny(), "const": value, "enum": rapid.SliceOfN(value, 1, 3).AsAny(),
		"minimum maximum exclusiveMinimum exclusiveMaximum":                 someNumber.AsAny(),
		"minLength maxLength minItems maxItems minProperties maxProperties": rapid.IntRange(0, 2).AsAny(),
		"multipleOf": rapid.SampledFrom([]any{0.5, 1, 2}), "pattern": pattern.AsAny(), "format": rapid.Just[any]("date"),
		"required": names.AsAny(), "dependentRequired": rapid.MapOfN(someName, names, 1, 1).AsAny(), "uniqueItems": rapid.Just[any](true),
		"additionalProperties unevaluatedProperties items": rapid.Just[any](false),
	}
	if depth > 0 {
		choices["properties"] = rapid.MapOfN(someName, inner, 1, 2).AsAny()
		choices["additionalProperties items"] = inner
		choices["contains propertyNames unevaluatedProperties unevaluatedItems"] = inner
		choices["patternProperties"] = rapid.MapOfN(pattern, inner, 1, 2).AsAny()
		choices["prefixItems"] = rapid.SliceOfN(inner, 1, 2).AsAny()
		choices["anyOf oneOf allOf"] = rapid.SliceOfN(same, 1, 3).AsAny()
		choices["not if"] = same
		choices["dependentSchemas"] = rapid.MapOfN(someName, same, 1, 1).AsAny()
	}
	group := rapid.Permutation(inspect.SortedKeys(choices)).Draw(t, "group")
	choice := group[rapid.IntRange(0, len(group)-1).Draw(t, "choice")]
	keyword := rapid.SampledFrom(strings.Fields(choice)).Draw(t, "keyword")
	s[keyword] = choices[choice].Draw(t, keyword)
	if keyword == "if" {
		s["then"], s["else"] = same.Draw(t, "then"), same.Draw(t, "else")
	}
}

// edit returns a schema with one keyword added or dropped somewhere.
func edit(t *rapid.T, document any) any {
	s, ok := document.(map[string]any)
	if !ok || len(s) == 0 {
		return drawSchema(t, 1, false)
	}
	s = maps.Clone(s)
	keyword := rapid.SampledFrom(inspect.SortedKeys(s)).Draw(t, "edited")
	switch action := rapid.IntRange(0, 3).Draw(t, "action"); {
	case action == 0:
		delete(s, keyword)
	case action == 1:
		addKeyword(t, s, 1, false)
	case strings.HasSuffix(keyword, "Of") && keyword != "multipleOf", keyword == "prefixItems":
		parts := append([]any{}, s[keyword].([]any)...)
		parts[0] = edit(t, parts[0])
		s[keyword] = parts
	case keyword == "properties", keyword == "patternProperties":
		parts := maps.Clone(s[keyword].(map[string]any))
		parts[inspect.SortedKeys(parts)[0]] = edit(t, parts[inspect.SortedKeys(parts)[0]])
		s[keyword] = parts
	case slices.Contains([]string{"not", "if", "then", "else", "items", "additionalProperties"}, keyword):
		s[keyword] = edit(t, s[keyword])
	default:
		delete(s, keyword)
	}
	return s
}

// compileText loads one schema, by way of a file in dir.
func compileText(dir, text string) (*contract.Contract, error) {
	if err := os.WriteFile(filepath.Join(dir, "e.v1.json"), []byte(text), 0o600); err != nil {
		return nil, err
	}
	set, err := loadDir(dir)
	if err != nil {
		return nil, err
	}
	return set.All()[0], nil
}

func compiled(t *rapid.T, dir string, document any) *contract.Contract {
	t.Log(inspect.JSONText(document))
	c, err := compileText(dir, inspect.JSONText(document))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// sampleBodies is drawn once, since drawing costs more than validating.
func sampleBodies() (bodies []any) {
	values, seen := rapid.Custom(func(t *rapid.T) any { return drawValue(t, 2) }), map[string]bool{}
	for seed := 0; len(bodies) < 400; seed++ {
		if body := values.Example(seed); !seen[inspect.JSONText(body)] {
			bodies, seen[inspect.JSONText(body)] = append(bodies, body), true
		}
	}
	return bodies
}

// drawBranches returns a schema in which the branches taken decide which members are evaluated.
func drawBranches(t *rapid.T, depth int) map[string]any {
	member := rapid.SampledFrom([]any{true, map[string]any{"type": "string"}, map[string]any{"type": "number"}})
	s := map[string]any{"properties": rapid.MapOfN(someName, member, 1, 2).Draw(t, "properties")}
	branch := rapid.Custom(func(t *rapid.T) any { return drawBranches(t, depth-1) })
	keywords := []string{"required", "patternProperties", "unevaluatedProperties", "if", "anyOf", "oneOf", "allOf", "dependentSchemas"}
	for _, keyword := range rapid.SliceOfN(rapid.SampledFrom(keywords[:3+5*min(depth, 1)]), min(depth, 1), 2).Draw(t, "keywords") {
		switch keyword {
		case "required":
			s[keyword] = []string{someName.Draw(t, keyword)}
		case "patternProperties":
			s[keyword] = map[string]any{"b$": member.Draw(t, keyword)}
		case "unevaluatedProperties":
			s[keyword] = member.Draw(t, keyword)
		case "if":
			s["if"], s["then"], s["else"] = branch.Draw(t, "if"), branch.Draw(t, "then"), branch.Draw(t, "else")
		case "dependentSchemas":
			s[keyword] = rapid.MapOfN(someName, branch, 1, 1).Draw(t, keyword)
		default:
			s[keyword] = rapid.SliceOfN(branch, 1, 2).Draw(t, keyword)
		}
	}
	return s
}

func TestNoBodyRefutesAProof(t *testing.T) {
	checkProofs(t, func(t *rapid.T) any { return drawSchema(t, 2, false) })
}

func TestNoBodyRefutesAProofAboutUnevaluatedProperties(t *testing.T) {
	checkProofs(t, func(t *rapid.T) any {
		s := drawBranches(t, 1)
		s["unevaluatedProperties"] = false
		return s
	})
}

func checkProofs(t *testing.T, draw func(*rapid.T) any) {
	t.Helper()
	dir, bodies, proofs := t.TempDir(), sampleBodies(), 0
	rapid.Check(t, func(t *rapid.T) {
		first := draw(t)
		schemaOf := func(document any) *schema { return compiled(t, dir, document).Schema }
		schemas := []*schema{schemaOf(first), schemaOf(edit(t, first)), schemaOf(edit(t, first)), schemaOf(draw(t))}
		for i, have := range schemas {
			for j, want := range schemas {
				if i == j || len(compare(have, want, exactly)) > 0 {
					continue
				}
				proofs++
				for _, body := range bodies {
					if have.Validate(body) == nil && want.Validate(body) != nil {
						t.Fatalf("%s passes schema %d and fails schema %d", inspect.JSONText(body), i, j)
					}
				}
			}
		}
		for _, m := range []mode{exactly, newToOld, oldToNew} {
			if found := compare(schemas[0], schemaOf(first), m); found != nil {
				t.Fatalf("a schema differs from itself: %v", found)
			}
		}
	})
	if proofs == 0 {
		t.Error("nothing was proved")
	}
}

func TestCheckAgreesWithTheBareLibrary(t *testing.T) {
	dir, bodies := t.TempDir(), sampleBodies()
	rapid.Check(t, func(t *rapid.T) {
		c := compiled(t, dir, drawSchema(t, 2, false))
		for _, body := range bodies {
			if err := c.Check([]byte(inspect.JSONText(body))); (err == nil) != (c.Schema.Validate(body) == nil) {
				t.Fatalf("%s: %v", inspect.JSONText(body), err)
			}
		}
	})
}

// FuzzCompare holds that no pair of schemas stops a check, and that a proof is never refuted by a body.
func FuzzCompare(f *testing.F) {
	f.Add(orderSchema, object(textA, needA), order)
	f.Add(tree(textA), tagged("x", textB), `{"kids":[{}]}`)
	f.Add(`{"type":"string","minLength":9223372036854775807}`, `{"maxLength":3,"pattern":"^a{2}[b-c]+$"}`, `"aab"`)
	f.Add(`{"type":"array","minItems":2,"items":{"multipleOf":0.5}}`, `{"oneOf":[{"maxItems":18446744073709551615},{"enum":[1e3]}]}`, `[1,2]`)
	f.Fuzz(func(t *testing.T, haveText, wantText, body string) {
		have, _ := compileText(t.TempDir(), haveText)
		want, _ := compileText(t.TempDir(), wantText)
		if have == nil || want == nil {
			return
		}
		compare(have.Schema, want.Schema, newToOld)
		compare(have.Schema, want.Schema, oldToNew)
		if len(compare(have.Schema, want.Schema, exactly)) > 0 || have.Check([]byte(body)) != nil {
			return
		}
		if err := want.Check([]byte(body)); err != nil && !errors.Is(err, contract.ErrTooCostly) {
			t.Errorf("it was proved to fit, but: %v", err)
		}
	})
}
