package outbox

import (
	"math/rand/v2"
	"slices"
)

// A run is the ids of one key's next rows, in the order in which they must be published.
// A source with order-by finds runs, locks the rows that Choose gives, and returns what Link makes of them.

// Choose shuffles the runs, so that the keys that do not fit a batch are not the same each time, and returns
// the ids to lock. It leaves out the rows that the request skips, which holds back the rest of their keys.
func (q Request) Choose(runs [][]string) []string {
	rand.Shuffle(len(runs), func(i, j int) { runs[i], runs[j] = runs[j], runs[i] })
	slices.Sort(q.Skip)
	ids := slices.DeleteFunc(slices.Concat(runs...), func(id string) bool {
		_, found := slices.BinarySearch(q.Skip, id)
		return found
	})
	return ids[:min(len(ids), q.Limit)]
}

// Link has each row follow the one before it in its run. A run ends at a row that could not be
// locked. The rows are in the order of the runs.
func Link(runs [][]string, rows []*Row) (linked []*Row) {
	for _, run := range runs {
		var previous *Row
		broken := false
		for _, id := range run {
			if len(rows) == 0 || rows[0].ID != id {
				broken = true
				continue
			}
			if !broken {
				rows[0].Follows, previous = previous, rows[0]
				linked = append(linked, rows[0])
			}
			rows = rows[1:]
		}
	}
	return linked
}
