package contract

import (
	"cmp"
	"slices"
	"strings"
)

// Verdict is the kind of a finding.
type Verdict string

// The verdicts. Each of them fails a check.
const (
	Invalid      Verdict = "invalid"      // the file cannot be used
	Incompatible Verdict = "incompatible" // a body would be refused, or a field is gone
	Undecided    Verdict = "undecided"    // it could be shown neither to fit nor to break
	Unexpected   Verdict = "unexpected"   // a queue would receive a version that it is not ready for
)

// Finding is one problem with a schema, or between two.
type Finding struct {
	Verdict Verdict `json:"verdict"`
	File    string  `json:"file"`
	Path    string  `json:"path,omitempty"` // in the schema if it is invalid, and otherwise in a body
	Problem string  `json:"problem"`
	Next    string  `json:"next"`
	Queue   string  `json:"queue,omitempty"`
	Example string  `json:"example,omitempty"` // a body that shows it, made up from the schemas
}

func (f Finding) String() string {
	where := f.File
	if f.Path != "" {
		where += ": at " + f.Path
	}
	return where + ": " + f.Problem + "; " + f.Next
}

// Findings is an error with a line for each finding.
type Findings []Finding

func (fs Findings) Error() string {
	lines := make([]string, len(fs))
	for i, f := range fs {
		lines[i] = f.String()
	}
	return strings.Join(lines, "\n")
}

// tidy sorts findings and drops the repeats.
func (fs Findings) tidy() Findings {
	order := func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Path, b.Path), cmp.Compare(a.Problem, b.Problem))
	}
	slices.SortStableFunc(fs, order)
	return slices.CompactFunc(fs, func(a, b Finding) bool { return order(a, b) == 0 })
}
