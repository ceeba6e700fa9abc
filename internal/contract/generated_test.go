package contract

import (
	"testing"

	"github.com/kzhost/kzhost/internal/config"
)

// Each row has a schema in Pydantic's manner, a value as it writes one, and one that it refuses.
func TestSchemasFromPydanticAcceptWhatItWrites(t *testing.T) {
	for name, c := range map[string][3]string{
		"Decimal":       {`{"anyOf":[{"type":"number"},{"type":"string","pattern":"^(?!^[-+.]*$)[+-]?0*\\d*\\.?\\d*$"}]}`, `"19.99"`, `"."`},
		"condecimal":    {`{"type":"string","pattern":"^(?!^[-+.]*$)[+-]?0*(?:\\d{0,8}|(?=[\\d.]{1,11}0*$)\\d{0,8}\\.\\d{0,2}0*$)"}`, `"19.99"`, `"-"`},
		"AwareDatetime": {`{"type":"string","format":"date-time"}`, `"2030-01-02T03:04:05.000006Z"`, `"2030-01-02T03:04:05"`},
		"timedelta":     {`{"type":"string","format":"duration"}`, `"-P1Y35DT1.5S"`, `"PT.S"`},
		"EmailStr":      {`{"type":"string","format":"email"}`, `"é@münchen.de"`, `"é\u00a0@münchen.de"`},
		"UUID4":         {`{"type":"string","format":"uuid4"}`, `"5d9290c7-ed1e-497b-8621-fe04ffc47133"`, `4`},
		"Pattern":       {`{"type":"string","format":"regex"}`, `"(?P<a>x)"`, `"("`},
		"Rust's regex":  {`{"type":"string","pattern":"(?i)^(?P<a>\\pL+)\\-\\d\\z"}`, `"É-1"`, `"É-"`},
		"tuple":         {`{"type":"array","prefixItems":[{"type":"integer"},{"type":"string"}],"minItems":2,"maxItems":2}`, `[1,"a"]`, `[1,2]`},
		"discriminator": {
			`{"$defs":{"B":` + object(`"k":{"const":"b"}`) + `},"discriminator":{"mapping":{"b":"#/$defs/B"},"propertyName":"k"},"oneOf":[{"$ref":"#/$defs/B"}]}`,
			`{"k":"b"}`, `{"k":"c"}`,
		},
	} {
		set := only(t, c[0])
		if err := set.Check("e", 1, []byte(c[1])); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if set.Check("e", 1, []byte(c[2])) == nil {
			t.Errorf("%s: %s passes", name, c[2])
		}
	}
}

func TestDataInASchemaIsNotRewritten(t *testing.T) {
	const data = `{"items":[1],"type":"string","nullable":true}`
	wantError(t, only(t, `{"properties":{"items":{"const":`+data+`}}}`).Check("e", 1, []byte(`{"items":`+data+`}`)), "")
}

func TestFormatsCanBeIgnoredInEveryDraft(t *testing.T) {
	for _, draft := range []string{"", `"$schema":"http://json-schema.org/draft-07/schema#",`} {
		dir := write(t, files{"e.v1.json": `{` + draft + `"items":{"type":"string","format":"date-time"}}`})
		for ignore, want := range map[bool]string{false: "with its offset", true: ""} {
			set, err := Load(config.Contracts{Dir: dir, IgnoreFormats: ignore})
			must(t, err)
			wantError(t, set.Check("e", 1, []byte(`["2030-01-02T03:04:05"]`)), want)
			wantError(t, set.Check("e", 1, []byte(`[1]`)), "must be string")
		}
	}
}
