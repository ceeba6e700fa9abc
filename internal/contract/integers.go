package contract

import (
	"encoding/json"
	"math"
	"strconv"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/kzhost/kzhost/internal/contract/internal/inspect"
)

// integers is a shortcut past the library's big-number arithmetic, which is a
// quarter of a typical check. It only accepts: all else is the library's to judge.
type integers struct {
	least, most int64
	full        *schema
}

// withIntegerShortcut puts the shortcut before a schema that has no rule but type and bounds.
func withIntegerShortcut(s *schema) *schema {
	rest := *s
	rest.Types, rest.Minimum, rest.Maximum, rest.ExclusiveMinimum, rest.ExclusiveMaximum = nil, nil, nil, nil, nil
	if s.Types == nil || !inspect.AllowsType(s, "integer") || !inspect.Twins(&rest, inspect.Anything) {
		return s
	}
	limits := map[int]int64{-1: math.MinInt64, 1: math.MaxInt64}
	for side, b := range inspect.Numbers([]*schema{s}, true) {
		if b.At == nil {
			continue
		}
		if !b.At.Num().IsInt64() {
			return s
		}
		limits[side] = b.At.Num().Int64()
	}
	return &schema{Location: s.Location, Extensions: []jsonschema.SchemaExt{integers{limits[-1], limits[1], s}}}
}

func (r integers) Validate(ctx *jsonschema.ValidatorContext, value any) {
	if number, ok := value.(json.Number); ok {
		if n, err := strconv.ParseInt(string(number), 10, 64); err == nil && r.least <= n && n <= r.most {
			return
		}
	}
	if err := ctx.Validate(r.full, value, nil); err != nil {
		ctx.AddErr(err)
	}
}
