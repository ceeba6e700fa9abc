package admin

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/kzhost/kzhost/internal/deadletter"
	"github.com/kzhost/kzhost/internal/ops"
)

func loadOpenAPI(t *testing.T) *openapi3.T {
	t.Helper()
	doc, err := openapi3.NewLoader().LoadFromFile("openapi.yaml")
	if err == nil {
		err = doc.Validate(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return doc
}

func TestOpenAPIHasExactlyTheRoutes(t *testing.T) {
	type operation struct {
		parameters  []string
		token, body bool
	}
	served, described := map[string]operation{}, map[string]operation{}
	for _, rt := range new(Server).routes() {
		served[rt.method+" "+strings.TrimSuffix(rt.path, "{$}")] = operation{slices.Sorted(slices.Values(rt.parameters)), rt.access == private, rt.body}
	}
	for path, item := range loadOpenAPI(t).Paths.Map() {
		for method, op := range item.Operations() {
			var names []string
			for _, p := range op.Parameters {
				if p.Value.In == openapi3.ParameterInQuery {
					names = append(names, p.Value.Name)
				}
			}
			slices.Sort(names)
			described[method+" "+path] = operation{names, op.Security == nil, op.RequestBody != nil}
		}
	}
	for name, want := range served {
		if got, ok := described[name]; !ok || !reflect.DeepEqual(got, want) {
			t.Errorf("%s is served as %+v, but described (%v) as %+v", name, want, ok, got)
		}
		delete(described, name)
	}
	for name := range described {
		t.Errorf("%s is described, but not served", name)
	}
}

// Responses in other tests show only the fields that happen to be set.
func TestOpenAPIHasExactlyTheFieldsOfEachType(t *testing.T) {
	schemas := loadOpenAPI(t).Components.Schemas
	c := comparison{t, map[*openapi3.Schema]bool{}}
	for name, value := range map[string]any{
		"Published": published{}, "PauseState": pauseState{}, "Flow": flow{}, "Activity": Activity{}, "Jobs": jobList{},
		"Status": ops.Status{}, "Trace": ops.Trace{}, "Summary": deadletter.Summary{}, "Shown": deadletter.Shown{}, "ShownRow": ops.ShownRow{}, "Record": deadletter.Record{},
		"Rows": listing{}, "Letters": listing{},
	} {
		c.compare(name, reflect.TypeOf(value), schemas[name].Value)
	}
	for name, schema := range schemas {
		if !c.seen[schema.Value] {
			t.Errorf("no type has the schema %s", name)
		}
	}
}

type comparison struct {
	t    *testing.T
	seen map[*openapi3.Schema]bool
}

func (c comparison) compare(path string, goType reflect.Type, schema *openapi3.Schema) {
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	want := map[reflect.Kind]string{
		reflect.String: "string", reflect.Bool: "boolean", reflect.Int: "integer", reflect.Int64: "integer",
		reflect.Float64: "number", reflect.Slice: "array", reflect.Map: "object", reflect.Struct: "object",
	}[goType.Kind()]
	if goType == reflect.TypeFor[time.Time]() {
		want = "string"
	}
	switch {
	case goType == reflect.TypeOf(listing{}.Items).Elem():
	case !schema.Type.Is(want):
		c.t.Errorf("%s is a %s, but described as %v", path, want, schema.Type)
	case want == "array":
		c.compare(path+"[]", goType.Elem(), schema.Items.Value)
	case goType.Kind() == reflect.Map:
		c.compare(path+"{}", goType.Elem(), schema.AdditionalProperties.Schema.Value)
	case want == "object" && !c.seen[schema]:
		c.seen[schema] = true
		c.compareFields(path, goType, schema)
	}
}

func (c comparison) compareFields(path string, goType reflect.Type, schema *openapi3.Schema) {
	left := maps.Clone(schema.Properties)
	for _, field := range reflect.VisibleFields(goType) {
		name, option, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous || !field.IsExported() || name == "-" {
			continue
		}
		property := left[name]
		if property == nil {
			c.t.Errorf("%s.%s (%s) is not described", path, name, field.Name)
			continue
		}
		delete(left, name)
		behindPointer := len(field.Index) > 1 && goType.Field(field.Index[0]).Type.Kind() == reflect.Pointer
		if always := option == "" && !behindPointer; always != slices.Contains(schema.Required, name) {
			c.t.Errorf("%s.%s: required must be %v", path, name, always)
		}
		c.compare(path+"."+name, field.Type, property.Value)
	}
	for name := range left {
		c.t.Errorf("%s.%s is described, but does not exist", path, name)
	}
}
