package compat

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kzhost/kzhost/internal/contract"
)

func verdicts(found contract.Findings) string {
	var parts []string
	for _, f := range found {
		parts = append(parts, string(f.Verdict)+" "+f.Path)
	}
	return strings.Join(parts, ", ")
}

// object returns the schema of an object with those properties and further keywords.
func object(properties string, more ...string) string {
	return `{` + strings.Join(append(more, `"type":"object","properties":{`+properties+`}`), ",") + `}`
}

const (
	closed = `"additionalProperties":false`
	textA  = `"a":{"type":"string"}`
	textB  = `"b":{"type":"string"}`
	needA  = `"required":["a"]`
)

func tagged(tag, properties string) string {
	return object(`"kind":{"const":"`+tag+`"},`+properties, `"required":["kind"]`, closed)
}

func tree(properties string) string {
	return `{"$ref":"#/$defs/n","$defs":{"n":` + object(properties+`,"kids":{"type":"array","items":{"$ref":"#/$defs/n"}}`) + `}}`
}

func TestProducerMustPromiseWhatTheConsumerExpects(t *testing.T) {
	for _, c := range [][3]string{
		{orderSchema, object(`"amount":{"type":"number","exclusiveMinimum":0},"currency":{"type":"string"}`, `"required":["amount"]`), ""},
		{orderSchema, `{"required":["note"]}`, "incompatible /note"},
		{orderSchema, object(`"note":{"type":"string"}`), "incompatible /note"},
		{orderSchema, object(`"total":{"type":"integer"}`), "incompatible /total"},
		{orderSchema, object(`"currency":{"const":"EUR"},"amount":{"maximum":99}`), "incompatible /amount, incompatible /currency"},
		{object(textA, closed), object(textA + "," + textB), ""},
		{object(textA), object(textA, closed), "incompatible /"},
		{object(`"a":{"type":"string","pattern":"^o-\\d{4}$"}`, needA), `{"required":["b"]}`, "incompatible /b"},
		{`{"additionalProperties":{"type":"integer"}}`, `{"additionalProperties":{"minimum":0}}`, "incompatible /*"},
		{`{"type":"integer","exclusiveMinimum":0.5,"exclusiveMaximum":10}`, `{"minimum":1,"maximum":9,"multipleOf":0.5}`, ""},
		{`{"type":"number","minimum":0.5}`, `{"exclusiveMinimum":0.5}`, "incompatible /"},
		{`{"type":"number"}`, `{"type":"integer"}`, "incompatible /"},
		{`{"type":"string","maxLength":10}`, `{"maxLength":9}`, "incompatible /"},
		{`{"type":"string"}`, `{"format":"uuid"}`, "incompatible /"},
		{`{"type":"string","pattern":"^ab"}`, `{"pattern":"^a"}`, "undecided /"},
		{`{"enum":["ab","ac"]}`, `{"pattern":"^a","maxLength":2}`, ""},
		{`{"type":["string","null"]}`, `{"oneOf":[{"type":"null"},{"type":"string"}]}`, ""},
		{`{"anyOf":[{"type":"null"},` + object(textA) + `]}`, `{"type":["object","null"],"properties":{` + textA + `}}`, ""},
		{`{"type":"integer"}`, `{"oneOf":[{"type":"number"},{"type":"integer"}]}`, "incompatible /"},
		{`{"allOf":[` + object(textA) + `,{` + needA + `}]}`, object(textA, needA), ""},
		{`{"oneOf":[` + tagged("x", textA) + `,` + tagged("y", textB) + `]}`, object(textA+","+textB, `"required":["kind"]`), ""},
		{`{"oneOf":[` + tagged("x", textA) + `,` + tagged("y", textB) + `]}`, tagged("x", textA), "incompatible /b, incompatible /kind"},
		{`{"type":"array","items":` + object(textA) + `}`, `{"items":{` + needA + `}}`, "incompatible /*/a"},
		{`{"$schema":"http://json-schema.org/draft-07/schema#","type":"array","items":[{"type":"string"}],"additionalItems":false}`, `{"items":{"type":"string"},"uniqueItems":true}`, ""},
		{tree(`"a":{"type":"integer"}`), tree(`"a":{"type":"number"}`), ""},
		{tree(`"a":{"type":"number"}`), tree(`"a":{"type":"integer"}`), "incompatible /a"},
		{`{"title":"x","contains":{"const":1},"unevaluatedItems":false}`, `{"description":"y","contains":{"const":1},"unevaluatedItems":false}`, ""},
	} {
		if got := verdicts(satisfies(only(t, c[0]), only(t, c[1]))); got != c[2] {
			t.Errorf("%s for %s:\ngot %q, want %q", c[0], c[1], got, c[2])
		}
	}
}

func TestOnlyANewOptionalFieldKeepsTheVersion(t *testing.T) {
	const (
		condition = `"if":{"required":["x"]},"then":{"required":["y"]},"dependentRequired":{"p":["q"]},"not":{"required":["z"]}`
		either    = `"oneOf":[{"required":["x"]},{"required":["y"]}],"propertyNames":{"maxLength":9},"patternProperties":{"^x-":{"type":"string"}}`
	)
	both := textA + "," + textB
	extending := func(properties string) string {
		return `{"allOf":[` + object(properties) + `],"unevaluatedProperties":false}`
	}
	const (
		unevaluated = `"unevaluatedProperties":false`
		decimal     = `"total":{"type":"string","pattern":"^(?!^[-+.]*$)[+-]?0*\\d*\\.?\\d*$"}`
	)
	card := func(properties string) string {
		return `"if":{"properties":{"k":{"const":"card"}},"required":["k"]},"then":{"properties":{` + properties + `}},"else":{"properties":{"iban":{}}},` + unevaluated
	}
	union := func(keyword, common, properties string) string {
		open := func(tag, properties string) string {
			return object(`"k":{"const":"`+tag+`"},`+properties, `"required":["k"]`)
		}
		return object(common, `"`+keyword+`":[`+open("x", properties)+`,`+open("y", `"y":{}`)+`]`, unevaluated)
	}
	const dependent = `"dependentSchemas":{"a":{"properties":{"c":{}}}},"patternProperties":{"^x-":{}},` + unevaluated
	for _, c := range [][3]string{
		{object(textA, card(`"pan":{}`)), object(both, card(`"pan":{}`)), ""},
		{object(`"k":{}`, card(textA)), object(`"k":{}`, card(both)), ""},
		{union("oneOf", textA, `"x":{}`), union("oneOf", both, `"x":{}`), ""},
		{union("anyOf", `"c":{}`, textA), union("anyOf", `"c":{}`, both), ""},
		{object(textA, dependent), object(both, dependent), ""},
		{object(both, card(`"pan":{}`)), object(textA, card(`"pan":{}`)), "incompatible /b"},
		{object(`"k":{}`, card(both)), object(`"k":{}`, card(textA)), "incompatible /b"},
		{object(decimal), object(decimal + "," + textA), ""},
		{object(decimal+","+textA, `"required":["total"]`), object(decimal+`,"a":{}`, `"required":["total"]`), "incompatible /a"},

		{object(textA), object(both), ""},
		{object(textA, closed), object(both, closed), ""},
		{object(textA, condition), object(both, condition), ""},
		{object(textA, either), object(both, either), ""},
		{extending(textA), extending(both), ""},
		{tree(textA), tree(both), ""},
		{object(textA), object(textA + `,"b":` + object(textA, needA)), ""},
		{object(textA), object(`"a":{"$ref":"#/$defs/s","description":"moved"}`, `"$defs":{"s":{"type":"string"}}`), ""},
		{`{"anyOf":[{"type":"null"},` + object(textA, closed) + `]}`, `{"anyOf":[` + object(both, closed) + `,{"type":"null"}]}`, ""},
		{`{"oneOf":[` + tagged("x", textA) + `,` + tagged("y", textB) + `]}`, `{"oneOf":[` + tagged("x", both) + `,` + tagged("y", textB) + `]}`, ""},
		{`{"enum":["a","b"]}`, `{"enum":["b","a"]}`, ""},

		{object(both), object(textA), "incompatible /b"},
		{object(both, closed), object(textA, closed), "incompatible /b"},
		{object(textA + `,"b":{}`), object(textA), "incompatible /b"},
		{extending(both), extending(textA), "incompatible /b"},
		{object(textA), object(textB), "incompatible /a"},
		{object(textA), object(`"a":{"type":"integer"}`), "incompatible /a"},
		{object(textA), object(`"a":{"type":["string","null"]}`), "incompatible /a"},
		{object(textA), object(both, `"required":["b"]`), "incompatible /b"},
		{object(textA, needA), object(textA), "incompatible /a"},
		{object(textA), object(textA, closed), "incompatible /"},
		{object(textA, `"additionalProperties":{"type":"integer"}`), object(both, `"additionalProperties":{"type":"integer"}`), "incompatible /b"},
		{`{"enum":["a"]}`, `{"enum":["a","b"]}`, "incompatible /"},
		{`{"maxLength":9}`, `{"maxLength":8}`, "incompatible /"},
		{`{"type":"string","pattern":"^a+$"}`, `{"type":"string","pattern":"^aa*$"}`, "undecided /"},
	} {
		if got := verdicts(succeeds(only(t, c[1]), only(t, c[0]))); got != c[2] {
			t.Errorf("%s to %s:\ngot %q, want %q", c[0], c[1], got, c[2])
		}
	}
}

func TestDenselyRecursiveSchemasAreDecided(t *testing.T) {
	web := func(extra string) string {
		var links, defs []string
		for i := range 20 {
			links = append(links, fmt.Sprintf(`"p%d":{"$ref":"#/$defs/d%[1]d"}`, i))
		}
		for i := range 20 {
			defs = append(defs, fmt.Sprintf(`"d%d":%s`, i, object(strings.Join(links, ",")+extra)))
		}
		return `{"$ref":"#/$defs/d0","$defs":{` + strings.Join(defs, ",") + `}}`
	}
	if found := succeeds(only(t, web(","+textA)), only(t, web(""))); found != nil {
		t.Error(found)
	}
}

func TestTooManyAlternativesAreUndecided(t *testing.T) {
	choices := list(30, func(i int) string { return fmt.Sprintf(`{"anyOf":[{"required":["a%d"]},{"required":["b%[1]d"]}]}`, i) })
	found := satisfies(only(t, `{"type":"object","allOf":`+choices+`}`), only(t, `{"minProperties":30}`))
	if got := verdicts(found); got != "undecided /" {
		t.Errorf("got %q", got)
	}
}

func TestAPatternThatTakesTooLongProvesNothing(t *testing.T) {
	t.Parallel()
	have := only(t, fmt.Sprintf(`{"enum":[%q]}`, strings.Repeat("a", 80)))
	if got := verdicts(satisfies(have, only(t, `{"not":{"pattern":"^(?=a)(?:(a|aa|aaa)+\\1b|a)"}}`))); got != "undecided /" {
		t.Errorf("got %q", got)
	}
}
