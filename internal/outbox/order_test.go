package outbox

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestARowFollowsOnlyTheWholeFrontOfItsRun(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var runs [][]string
		var locked []*Row
		var want []string
		for i, free := range rapid.SliceOf(rapid.SliceOfN(rapid.Bool(), 0, 5)).Draw(t, "free") {
			runs = append(runs, nil)
			for j := range free {
				runs[i] = append(runs[i], fmt.Sprint(i, ".", j))
				if free[j] {
					locked = append(locked, &Row{ID: runs[i][j]})
				}
				if !slices.Contains(free[:j+1], false) {
					want = append(want, strings.Join(runs[i], "<"))
				}
			}
		}
		var got []string
		for _, r := range Link(runs, locked) {
			chain := r.ID
			for r = r.Follows; r != nil; r = r.Follows {
				chain = r.ID + "<" + chain
			}
			got = append(got, chain)
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
