package compat

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/kzhost/kzhost/internal/contract"
	"github.com/kzhost/kzhost/internal/contract/internal/inspect"
)

// satisfies returns what keeps a producer's contracts from giving a consumer what it
// expects: each body that a contract allows must pass the consumer's schema of that name.
func satisfies(s, expected *contract.Set) (found contract.Findings) {
	if expected.Len() == 0 {
		return contract.Findings{{Verdict: contract.Invalid, File: expected.Path("."), Problem: "holds no schema", Next: "add one named as the producer's, or remove expects"}}
	}
	for _, want := range expected.All() {
		file := expected.Path(want.File)
		have := s.Find(want.Event)
		if have == nil {
			found = append(found, contract.Finding{
				Verdict: contract.Undecided, File: file, Problem: "the producer has no contract for this event and version",
				Next: "add " + s.Path(want.File) + ", or correct the name",
			})
			continue
		}
		for _, d := range compare(have.Schema, want.Schema, exactly) {
			found = append(found, d.finding(file, "the producer", "the consumer",
				"promise that in "+s.Path(have.File)+", or expect less"))
		}
	}
	return onePerPath(found)
}

// succeeds returns the changes since an earlier set that need a new version.
// Consumers of the old schema will get new bodies, and old bodies still wait in
// tables and queues, so the two must agree on all but new optional fields.
func succeeds(s, earlier *contract.Set) (found contract.Findings) {
	for _, old := range earlier.All() {
		now := s.Exactly(old.Event)
		if now == nil {
			found = append(found, contract.Finding{
				Verdict: contract.Incompatible, File: s.Path(old.File), Problem: "was deleted, so its messages would go unchecked",
				Next: "restore it; once no such message is left, delete " + earlier.Path(old.File) + " too",
			})
			continue
		}
		file := s.Path(now.File)
		next := fmt.Sprintf("undo that here, and publish it as %s.json", nextVersion(s, now.Event))
		for _, d := range compare(now.Schema, old.Schema, newToOld) {
			found = append(found, d.finding(file, "the new schema", "the old one", next))
		}
		for _, d := range compare(old.Schema, now.Schema, oldToNew) {
			found = append(found, d.finding(file, "the old schema", "the new one", next))
		}
	}
	return onePerPath(found)
}

func nextVersion(s *contract.Set, e contract.Event) contract.Event {
	for s.Exactly(e) != nil {
		e.Version++
	}
	return e
}

type schema = jsonschema.Schema

// maxGapsPerPath bounds the search for an example; one finding is reported for each path.
const maxGapsPerPath = 16

// difference is a gap with its verdict.
type difference struct {
	gap
	verdict contract.Verdict
	example string
}

// compare returns nothing if it has proved that want allows every body that have does.
// A difference is Incompatible if a field is gone, or if the validator confirms an
// example of it. Any other is Undecided.
func compare(have, want *schema, m mode) (differences []difference) {
	p := newProver(m)
	tries := map[string]int{}
	for _, g := range p.prove(have, want) {
		if tries[g.path()]++; tries[g.path()] > maxGapsPerPath {
			continue
		}
		d := difference{gap: g, verdict: contract.Undecided}
		if g.removed {
			d.verdict = contract.Incompatible
		} else if body, ok := p.counterexample(g, have, want); ok {
			d.verdict, d.example = contract.Incompatible, inspect.JSONText(body)
		}
		differences = append(differences, d)
	}
	return differences
}

func (d difference) finding(file, have, want, next string) contract.Finding {
	f := contract.Finding{Verdict: d.verdict, File: file, Path: cmp.Or(d.path(), "/"), Next: next, Example: d.example}
	switch {
	case d.removed:
		f.Problem = "the field was removed or renamed"
	case d.verdict == contract.Undecided:
		f.Problem = fmt.Sprintf("cannot decide whether %s keeps to what %s asks (%s)", have, want, d.rule)
		f.Next = "write that part alike in both, or else " + next
	case d.undeclared:
		f.Problem = fmt.Sprintf("%s does not declare the field, so it allows values that %s refuses", have, want)
	default:
		f.Problem = fmt.Sprintf("%s allows what %s refuses (%s)", have, want, d.rule)
	}
	return f
}

// onePerPath keeps the first finding of each path, or its first certain one.
func onePerPath(found contract.Findings) contract.Findings {
	slices.SortStableFunc(found, func(a, b contract.Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Path, b.Path), cmp.Compare(a.Verdict, b.Verdict))
	})
	return slices.CompactFunc(found, func(a, b contract.Finding) bool { return a.File == b.File && a.Path == b.Path })
}
