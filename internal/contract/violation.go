package contract

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"unicode"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// The most characters that an error shows of a property's name, of a path and of a rule.
const (
	maxName = 40
	maxPath = 200
	maxRule = 200
)

// violation is one rule that a value breaks. The library's own messages quote
// the value, so the rule is worded here, from the schema alone.
type violation struct {
	path string // a JSON Pointer, made printable
	rule string
}

func (v violation) String() string { return "at " + cmp.Or(v.path, "/") + ": " + v.rule }

// firstViolation picks the one to report. The library meets them in no fixed order.
func firstViolation(failure *jsonschema.ValidationError) violation {
	var all []violation
	for _, leaf := range leaves(failure) {
		all = append(all, describe(leaf))
	}
	if len(all) == 0 {
		return violation{rule: "breaks too many rules to name one"}
	}
	return slices.MinFunc(all, func(a, b violation) int { return cmp.Or(cmp.Compare(a.path, b.path), cmp.Compare(a.rule, b.rule)) })
}

// leaves returns the failures that are rules in their own right, up to keptFailures.
func leaves(failure *jsonschema.ValidationError) (found []*jsonschema.ValidationError) {
	switch failure.ErrorKind.(type) {
	case nil: // elided
		return nil
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
		for _, cause := range failure.Causes {
			if len(found) < keptFailures {
				found = append(found, leaves(cause)...)
			}
		}
		return found
	case *kind.AnyOf, *kind.OneOf:
		if found = meantAlternative(failure); found != nil {
			return found
		}
	}
	return []*jsonschema.ValidationError{failure}
}

// meantAlternative returns the failures of the only alternative that has the
// value's type and its tag, if there is just one.
func meantAlternative(failure *jsonschema.ValidationError) []*jsonschema.ValidationError {
	var alternatives [][]*jsonschema.ValidationError
	for _, cause := range failure.Causes {
		alternatives = append(alternatives, leaves(cause))
	}
	depth := len(failure.InstanceLocation)
	otherType := func(leaf *jsonschema.ValidationError) bool {
		_, ok := leaf.ErrorKind.(*kind.Type)
		return ok && len(leaf.InstanceLocation) == depth
	}
	otherTag := func(leaf *jsonschema.ValidationError) bool {
		_, isConst := leaf.ErrorKind.(*kind.Const)
		_, isEnum := leaf.ErrorKind.(*kind.Enum)
		return (isConst || isEnum) && len(leaf.InstanceLocation) == depth+1
	}
	for _, excludes := range []func(*jsonschema.ValidationError) bool{otherType, otherTag} {
		alternatives = slices.DeleteFunc(alternatives, func(a []*jsonschema.ValidationError) bool { return slices.ContainsFunc(a, excludes) })
		if len(alternatives) == 1 {
			return alternatives[0]
		}
	}
	return nil
}

func describe(failure *jsonschema.ValidationError) violation {
	rule, member := wording(failure.ErrorKind)
	var path string
	for _, name := range slices.Concat(failure.InstanceLocation, member) {
		path = childPath(path, name)
	}
	return violation{shorten(path, maxPath), shorten(rule, maxRule)}
}

// wording returns a rule as "keyword: what it asks", and the member that it is about, if any.
func wording(broken jsonschema.ErrorKind) (rule string, member []string) {
	switch k := broken.(type) {
	case *kind.Required:
		return "required: is missing", k.Missing[:1]
	case *kind.DependentRequired:
		return "dependentRequired: must come with " + k.Prop, k.Missing[:1]
	case *kind.Dependency:
		return "dependencies: must come with " + k.Prop, k.Missing[:1]
	case *kind.AdditionalProperties:
		return "additionalProperties: is not allowed", []string{slices.Min(k.Properties)}
	case *kind.PropertyNames:
		return "propertyNames: is not an allowed name", []string{k.Property}
	case *kind.FalseSchema:
		return "is not allowed", nil
	case *kind.Not:
		return "not: matches what it must not", nil
	}
	return strings.Join(broken.KeywordPath(), " ") + ": " + demand(broken), nil
}

func demand(broken jsonschema.ErrorKind) string {
	switch k := broken.(type) {
	case *kind.Type:
		return "must be " + strings.Join(k.Want, " or ") + ", not " + k.Got
	case *kind.Const:
		return "must be " + jsonText(k.Want)
	case *kind.Enum:
		return "must be one of " + jsonText(k.Want)
	case *kind.Format:
		if k.Want == "date-time" || k.Want == "time" {
			return "must be a valid " + k.Want + ", with its offset or Z"
		}
		return "must be a valid " + k.Want
	case *kind.Pattern:
		return "must match " + k.Want
	case *kind.Minimum:
		return "must be at least " + decimal(k.Want)
	case *kind.Maximum:
		return "must be at most " + decimal(k.Want)
	case *kind.ExclusiveMinimum:
		return "must be above " + decimal(k.Want)
	case *kind.ExclusiveMaximum:
		return "must be below " + decimal(k.Want)
	case *kind.MultipleOf:
		return "must be a multiple of " + decimal(k.Want)
	case *kind.MinLength:
		return fmt.Sprint("its length must be at least ", k.Want)
	case *kind.MaxLength:
		return fmt.Sprint("its length must be at most ", k.Want)
	case *kind.MinItems:
		return fmt.Sprint("its length must be at least ", k.Want)
	case *kind.MaxItems:
		return fmt.Sprint("its length must be at most ", k.Want)
	case *kind.MinProperties:
		return fmt.Sprint("its size must be at least ", k.Want)
	case *kind.MaxProperties:
		return fmt.Sprint("its size must be at most ", k.Want)
	case *kind.UniqueItems:
		return fmt.Sprintf("items %d and %d are equal", k.Duplicates[0], k.Duplicates[1])
	case *kind.AnyOf:
		return "must match an alternative"
	case *kind.OneOf:
		return "must match exactly one alternative"
	default:
		return "is not met"
	}
}

func childPath(path, name string) string {
	return path + "/" + strings.ReplaceAll(strings.ReplaceAll(printableName(name), "~", "~0"), "/", "~1")
}

func printableName(name string) string { return shorten(name, maxName) }

// shorten keeps the first characters of a text, and replaces any that do not print.
func shorten(text string, most int) string {
	var kept []rune
	for _, r := range text {
		if len(kept) == most {
			return string(kept) + "…"
		}
		if !unicode.IsPrint(r) {
			r = unicode.ReplacementChar
		}
		kept = append(kept, r)
	}
	return string(kept)
}

func jsonText(value any) string {
	text, _ := json.Marshal(value) // decoded JSON always marshals
	return string(text)
}

// decimal is exact, since every number here was written in decimal.
func decimal(n *big.Rat) string {
	digits, _ := n.FloatPrec()
	return n.FloatString(digits)
}
