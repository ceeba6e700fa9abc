package contract

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/contract/internal/inspect"
)

type files = map[string]string

func loadDir(dir string) (*Set, error) { return Load(config.Contracts{Dir: dir}) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, fs files) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range fs {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

func load(t testing.TB, fs files) *Set {
	t.Helper()
	set, err := loadDir(write(t, fs))
	must(t, err)
	return set
}

// only returns a set with one contract, for "e" at version 1.
func only(t testing.TB, schema string) *Set {
	t.Helper()
	return load(t, files{"e.v1.json": schema})
}

// wantError expects no error if part is empty.
func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if (err == nil) != (part == "") || err != nil && !strings.Contains(err.Error(), part) {
		t.Errorf("got %.500v, want %q", err, part)
	}
}

func TestKeyAndVersionChooseTheFile(t *testing.T) {
	set := load(t, files{"a.v1.json": "false", "a.v2.json": "false", "b.v2.v2.json": "false", "c.v2.v3.json": "false", "README.md": "", ".gitkeep": ""})
	for e, file := range map[Event]string{
		{"a", 1}: "a.v1.json", {"a", 2}: "a.v2.json", {"a.v1", 1}: "a.v1.json", {"a.v2", 2}: "a.v2.json", {"a.v2", 1}: "a.v2.json",
		{"b.v2", 2}: "b.v2.v2.json", {"b", 2}: "b.v2.v2.json", {"c.v2", 3}: "c.v2.v3.json",
		{"a", 3}: "", {"a.v3", 3}: "", {"b", 1}: "", {"", 1}: "", {"a.v", 1}: "",
	} {
		wantError(t, set.Check(e.Key, e.Version, []byte("{}")), file)
	}
}

func TestEventWithoutAContractCostsNoAllocation(t *testing.T) {
	none, err := loadDir("")
	must(t, err)
	body := []byte("not JSON")
	for _, set := range []*Set{nil, none, only(t, "false")} {
		if n := testing.AllocsPerRun(10, func() { must(t, set.Check("other.v2", 2, body)) }); n > 0 {
			t.Errorf("%v allocations", n)
		}
	}
}

func TestUnusableFolderIsRefusedWithTheCause(t *testing.T) {
	for _, name := range []string{"e.json", "e.v0.json", "e.v01.json", "e.V1.json", "e-v1.json", "e.v1.JSON", "e.v1.yaml", "e.v1", "e.v1.json.txt", "e.*.v1.json", "Copy of e.v1.json", "sub/e.v1.json"} {
		_, err := loadDir(write(t, files{name: "{}"}))
		wantError(t, err, name+": is not named as a contract")
	}
	for want, fs := range map[string]files{
		"same event and version as e.v2.json":              {"e.v2.json": "{}", "e.v2.v2.json": "{}"},
		"is not JSON (line 3)":                             {"e.v1.json": "{\n\"type\": \"object\"\n// note\n}"},
		"is not JSON (line 1)":                             {"e.v1.json": ""},
		`has the property "type" twice`:                    {"e.v1.json": `{"type":"object","type":"array"}`},
		"at /properties/a/required: is not valid":          {"e.v1.json": `{"properties":{"a":{"required":true}}}`},
		"part.json: at /minimum: is not valid":             {"e.v1.json": `{"$ref":"part.json"}`, "part.json": `{"minimum":"1"}`},
		"JavaScript's RegExp":                              {"e.v1.json": `{"pattern":"(?!a"}`},
		"leads back to itself":                             {"e.v1.json": `{"anyOf":[{"$ref":"#"}]}`},
		"not supported":                                    {"e.v1.json": `{"items":{"$dynamicRef":"#"}}`},
		"absent":                                           {"e.v1.json": `{"$ref":"#/$defs/absent"}`},
		"is the $id of a.json and b.json":                  {"e.v1.json": `{"$ref":"urn:x"}`, "a.json": `{"$id":"urn:x"}`, "b.json": `{"$id":"urn:x"}`},
		"http://127.0.0.1:1/a, which is not in the folder": {"e.v1.json": `{"$ref":"http://127.0.0.1:1/a"}`},
		"http://127.0.0.1:1/b, which is not in the folder": {"e.v1.json": `{"$schema":"http://127.0.0.1:1/b"}`},
		`relative $ref "n.json"`:                           {"e.v1.json": `{"$id":"urn:e","items":{"allOf":[{"$ref":"n.json"}]}}`, "n.json": `{}`},
		"over the limit":                                   {"e.v1.json": strings.Repeat(" ", maxFileSize) + "{}"},
	} {
		_, err := loadDir(write(t, fs))
		wantError(t, err, want)
	}
	_, err := loadDir(filepath.Join(t.TempDir(), "absent"))
	wantError(t, err, "absent: cannot be read")
}

func TestNothingIsLoadedFromOutsideTheFolder(t *testing.T) {
	parent := write(t, files{"outside.json": "{}", "in/README.md": ""})
	file := filepath.Join(parent, "in", "e.v1.json")
	for _, ref := range []string{"../outside.json", "file://" + parent + "/outside.json", parent + "/outside.json"} {
		must(t, os.WriteFile(file, fmt.Appendf(nil, `{"$ref":%q}`, ref), 0o600))
		_, err := loadDir(filepath.Dir(file))
		wantError(t, err, "is not in the folder")
	}
	must(t, os.Remove(file))
	must(t, os.Symlink("../outside.json", file))
	_, err := loadDir(filepath.Dir(file))
	wantError(t, err, "e.v1.json: cannot be read")
}

func TestFilesOfTheFolderCanReferToEachOther(t *testing.T) {
	for name, fs := range map[string]files{
		"by name":       {"e.v1.json": `{"$ref":"shared/é x.json#/$defs/n"}`, "shared/é x.json": `{"$defs":{"n":{"$ref":"../f.v1.json"}}}`, "f.v1.json": `{"type":"integer"}`},
		"by id":         {"e.v1.json": `{"$ref":"https://example.com/n"}`, "n.json": `{"$id":"https://example.com/n","type":"integer"}`},
		"beside the id": {"e.v1.json": `{"$id":"https://example.com/s/e","$ref":"n.json"}`, "n.json": `{"type":"integer"}`},
		"under a URN":   {"e.v1.json": `{"$id":"urn:e","$ref":"#/$defs/n","$defs":{"n":{"$ref":"urn:n"}}}`, "n.json": `{"$id":"urn:n","type":"integer"}`},
		"Windows":       {"e.v1.json": "\uFEFF{\r\n\"type\": \"integer\"\r\n}\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			set := load(t, fs)
			wantError(t, set.Check("e", 1, []byte("1")), "")
			wantError(t, set.Check("e", 1, []byte("true")), "must be integer")
		})
	}
}

func TestConfigMapIsReadThroughItsLinks(t *testing.T) {
	plain := files{"e.v1.json": `{"$ref":"shared/n.json"}`, "shared/n.json": `{"type":"integer"}`}
	dir := write(t, files{"..2030_01/e.v1.json": plain["e.v1.json"], "..2030_01/shared/n.json": plain["shared/n.json"]})
	for link, target := range (files{"..data": "..2030_01", "e.v1.json": "..data/e.v1.json", "shared": "..data/shared"}) {
		must(t, os.Symlink(target, filepath.Join(dir, link)))
	}
	set, err := loadDir(dir)
	must(t, err)
	wantError(t, set.Check("e", 1, []byte("true")), "must be integer")
}

func TestErrorGivesPathAndRuleAndNoValue(t *testing.T) {
	for _, c := range [][3]string{
		{`{"properties":{"a":{"items":{"type":"integer"}}}}`, `{"a":[1,"hunter2"]}`, "at /a/1: type: must be integer, not string"},
		{`{"required":["a"]}`, `{"b":"hunter2"}`, "at /a: required: is missing"},
		{`{"additionalProperties":false}`, `{"z":1,"a/b":"hunter2"}`, "at /a~1b: additionalProperties: is not allowed"},
		{`{"additionalProperties":false}`, `{"\u001b\u0000` + strings.Repeat("x", 38) + `hunter2":1}`, "at /\uFFFD\uFFFD" + strings.Repeat("x", 38) + "…: additionalProperties: is not allowed"},
		{`{"enum":["a",1]}`, `"hunter2"`, `at /: enum: must be one of ["a",1]`},
		{`{"const":"é"}`, `"hunter2"`, `at /: const: must be "é"`},
		{`{"pattern":"^a"}`, `"hunter2"`, "at /: pattern: must match ^a"},
		{`{"format":"email"}`, `"hunter2"`, "at /: format: must be a valid email"},
		{`{"maximum":9007199254740992}`, `9007199254740993`, "at /: maximum: must be at most 9007199254740992"},
		{`{"multipleOf":0.01}`, `19.999`, "at /: multipleOf: must be a multiple of 0.01"},
		{`{"uniqueItems":true}`, `[{"a":150},-150,{"a":1.50e2}]`, "at /: uniqueItems: items 0 and 2 are equal"},
		{`{"anyOf":[{"type":"null"},{"maxLength":3}]}`, `"hunter2"`, "at /: maxLength: its length must be at most 3"},
		{`{"oneOf":[{"properties":{"k":{"const":1}}},{"properties":{"k":{"const":2}},"required":["b"]}]}`, `{"k":2}`, "at /b: required: is missing"},
		{`{"oneOf":[{},{}]}`, `"hunter2"`, "at /: oneOf: must match exactly one alternative"},
		{`{}`, `{"a":hunter2}`, "the body is not JSON (at byte 5)"},
		{`{}`, ``, "the body is not JSON (at byte 0)"},
		{`{}`, `{} hunter2`, "the body is not JSON: more follows its end (at byte 2)"},
		{`{}`, `{"a":1,"\u0061":2}`, `the body has the property "a" twice (at byte 17)`},
	} {
		err := only(t, c[0]).Check("e", 1, []byte(c[1]))
		if want := "breaks the contract e.v1.json: " + c[2]; err == nil || err.Error() != want {
			t.Errorf("got  %v\nwant %s", err, want)
		}
	}
}

func TestIntegerBoundsAreExact(t *testing.T) {
	for schema, bodies := range map[string]map[string]string{
		`{"type":"integer","exclusiveMinimum":-2,"maximum":2.5}`: {"-2": "above", "-1": "", "2": "", "2.0": "", "3": "at most", "0.5": "integer", "99999999999999999999": "at most"},
		`{"type":"number","minimum":1e30}`:                       {"9223372036854775807": "at least", "1e30": ""},
		`{"type":"integer","multipleOf":2}`:                      {"3": "multiple", "4": ""},
	} {
		for body, want := range bodies {
			wantError(t, only(t, schema).Check("e", 1, []byte(body)), want)
		}
	}
}

func list(n int, item func(int) string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = item(i)
	}
	return "[" + strings.Join(items, ",") + "]"
}

func nested(depth int, inner string) string {
	return strings.Repeat("[", depth) + inner + strings.Repeat("]", depth)
}

// Without the bounds, each of these takes hours or gigabytes.
func TestHugeBodiesStayBounded(t *testing.T) {
	signs := func(i int) string { return list(15, func(bit int) string { return fmt.Sprint(i>>bit&1*2 - 1) }) }
	tree := `{"anyOf":[{"type":"array","items":{"$ref":"#"}},{"type":"array","items":{"$ref":"#"}}]}`
	for _, c := range [][3]string{
		{`{"maxLength":9}`, `"` + strings.Repeat("a", 16<<20) + `"`, "maxLength"},
		{`{}`, strings.Repeat("[", 16<<20), "nests more than 128 deep"},
		{`{}`, "[" + strings.Repeat("0,", 8<<20) + "0]", "more than 1000000 values"},
		{`{"minimum":0}`, "1e999999999999999999999", "exponent"},
		{`{"minimum":0}`, "1e-999999999", "exponent"},
		{`{"minimum":0}`, strings.Repeat("9", 16<<20), "digits"},
		{`{"uniqueItems":true}`, list(1<<15, signs), ""},
		{tree, nested(100, "0"), "too many steps"},
		{`{"minLength":1,"allOf":[{"items":{"$ref":"#"}},{"items":{"$ref":"#"}}]}`, nested(14, `"`+strings.Repeat("é", 1<<19)+`"`), "too many steps"},
	} {
		wantError(t, only(t, c[0]).Check("e", 1, []byte(c[1])), c[2])
	}
}

func TestFailuresHeldDoNotGrowWithTheBody(t *testing.T) {
	const n = 50_000
	set := only(t, `{"type":"array","items":{"$ref":"#"}}`)
	k := newChecker(set.All()[0].Schema)
	body, err := k.decoder.decode([]byte(nested(20, list(n, func(int) string { return "0" }))))
	must(t, err)
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	err = k.validate(body, n, 2*n)
	runtime.GC()
	runtime.ReadMemStats(&after)
	if held := int64(after.HeapAlloc) - int64(before.HeapAlloc); err == nil || held > 32*n {
		t.Errorf("%d bytes are held for %d failures", held, n)
	}
	runtime.KeepAlive(body)
	runtime.KeepAlive(err)

	// Alternatives that failed and did not matter leave room for the failure that does.
	set = only(t, `{"items":{"anyOf":[{"$ref":"#/$defs/null"},{"minimum":0,"type":"integer"}]},"$defs":{"null":{"type":"null"}}}`)
	wantError(t, set.Check("e", 1, []byte(list(1002, func(i int) string { return fmt.Sprint(1000 - i) }))), "at /1001: minimum")
}

const (
	orderSchema = `{"type":"object","required":["orderId","customerId","amount","currency","placedAt"],"properties":{
		"orderId":{"type":"string","format":"uuid"},"customerId":{"type":"integer"},"amount":{"type":"integer","minimum":1},
		"currency":{"enum":["EUR","USD"]},"placedAt":{"type":"string","format":"date-time"},
		"email":{"type":"string","maxLength":200},"gift":{"type":"boolean"},"note":{"type":["string","null"]}}}`
	order = `{"orderId": "7d1c3a52-9f0e-4b7a-8c55-2e6f1a9b0d34", "customerId": 481516, "amount": 12950, "currency": "EUR", ` +
		`"placedAt": "2030-01-02T14:13:01Z", "email": "customer@example.com", "gift": false, "note": "leave it at the door, by the bell"}`
)

func TestConcurrentChecksDoNotMix(t *testing.T) {
	set := only(t, orderSchema)
	var wg sync.WaitGroup
	for body, want := range map[string]string{order: "", strings.Replace(order, "EUR", "GBP", 1): "/currency", strings.Replace(order, "12950", "0", 1): "/amount"} {
		wg.Go(func() {
			for range 500 {
				wantError(t, set.Check("e", 1, []byte(body)), want)
			}
		})
	}
	wg.Wait()
}

func BenchmarkCheck(b *testing.B) {
	set, body := only(b, orderSchema), []byte(order)
	for name, key := range map[string]string{"contract": "e", "none": "evt.order.shipped"} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := set.Check(key, 1, body); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// object returns the schema of an object with those properties.
func object(properties string) string { return `{"type":"object","properties":{` + properties + `}}` }

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{order, `[[],{},"\u00e9\n",-1.5e3,null]`, `{1:2}`, `[1,]`, `{"a"}`, `[}`, `{"a":]`, `tru`, `"`, `{"`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := new(decoder).decode(data)
		want, reference := jsonschema.UnmarshalJSON(strings.NewReader(string(data)))
		if err == nil && (reference != nil || inspect.JSONText(got) != inspect.JSONText(want)) {
			t.Errorf("got %v, want %v (%v)", got, want, reference)
		}
	})
}
