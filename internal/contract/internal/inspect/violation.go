package inspect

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
	MaxName = 40
	MaxPath = 200
	MaxRule = 200
)

// KeptFailures is how many failures a check holds in full at a time.
const KeptFailures = 256

// Violation is one rule that a value breaks. The library's own messages quote
// the value, so the rule is worded here, from the schema alone.
type Violation struct {
	Path string // a JSON Pointer, made printable
	Rule string
}

func (v Violation) String() string { return "at " + cmp.Or(v.Path, "/") + ": " + v.Rule }

// FirstViolation picks the one to report. The library meets them in no fixed order.
func FirstViolation(failure *jsonschema.ValidationError) Violation {
	var all []Violation
	for _, leaf := range leaves(failure) {
		all = append(all, describe(leaf))
	}
	if len(all) == 0 {
		return Violation{Rule: "breaks too many rules to name one"}
	}
	return slices.MinFunc(all, func(a, b Violation) int { return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Rule, b.Rule)) })
}

// leaves returns the failures that are rules in their own right, up to keptFailures.
func leaves(failure *jsonschema.ValidationError) (found []*jsonschema.ValidationError) {
	switch failure.ErrorKind.(type) {
	case nil: // elided
		return nil
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
		for _, cause := range failure.Causes {
			if len(found) < KeptFailures {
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

func describe(failure *jsonschema.ValidationError) Violation {
	rule, member := Wording(failure.ErrorKind)
	var path string
	for _, name := range slices.Concat(failure.InstanceLocation, member) {
		path = ChildPath(path, name)
	}
	return Violation{Shorten(path, MaxPath), Shorten(rule, MaxRule)}
}

// Wording returns a rule as "keyword: what it asks", and the member that it is about, if any.
func Wording(broken jsonschema.ErrorKind) (rule string, member []string) {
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
		return "must be " + JSONText(k.Want)
	case *kind.Enum:
		return "must be one of " + JSONText(k.Want)
	case *kind.Format:
		if k.Want == "date-time" || k.Want == "time" {
			return "must be a valid " + k.Want + ", with its offset or Z"
		}
		return "must be a valid " + k.Want
	case *kind.Pattern:
		return "must match " + k.Want
	case *kind.Minimum:
		return "must be at least " + Decimal(k.Want)
	case *kind.Maximum:
		return "must be at most " + Decimal(k.Want)
	case *kind.ExclusiveMinimum:
		return "must be above " + Decimal(k.Want)
	case *kind.ExclusiveMaximum:
		return "must be below " + Decimal(k.Want)
	case *kind.MultipleOf:
		return "must be a multiple of " + Decimal(k.Want)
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

// ChildPath returns the JSON Pointer to a member, made printable.
func ChildPath(path, name string) string {
	return path + "/" + strings.ReplaceAll(strings.ReplaceAll(PrintableName(name), "~", "~0"), "/", "~1")
}

// PrintableName returns the name of a member as an error may show it.
func PrintableName(name string) string { return Shorten(name, MaxName) }

// Shorten keeps the first characters of a text, and replaces any that do not print.
func Shorten(text string, most int) string {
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

// JSONText returns a decoded value as JSON.
func JSONText(value any) string {
	text, _ := json.Marshal(value) // decoded JSON always marshals
	return string(text)
}

// Decimal writes a number in full. That is exact, since every number here was written in decimal.
func Decimal(n *big.Rat) string {
	digits, _ := n.FloatPrec()
	return n.FloatString(digits)
}
