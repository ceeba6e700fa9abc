package throttle

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestALineIsInOrderWhoeverLeaves(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var l line
		var model []*Ticket
		t.Repeat(map[string]func(*rapid.T){
			"join": func(t *rapid.T) {
				w := &Ticket{Weight: 2}
				l.join(w, time.Unix(rapid.Int64Range(0, 5).Draw(t, "rank"), 0))
				model = append(model, w)
				slices.SortStableFunc(model, func(a, b *Ticket) int { return a.rank.Compare(b.rank) })
			},
			"leave": func(t *rapid.T) {
				if len(model) == 0 {
					t.Skip()
				}
				i := rapid.IntRange(0, len(model)-1).Draw(t, "place")
				model[i].leave()
				model = slices.Delete(model, i, i+1)
			},
			"": func(t *rapid.T) {
				if !slices.Equal(l.tickets, model) || l.weight != 2*len(model) {
					t.Fatalf("the line is %v, want %v", l, model)
				}
			},
		})
	})
}
