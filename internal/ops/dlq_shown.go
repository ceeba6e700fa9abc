package ops

import (
	"time"

	"github.com/kzhost/kzhost/internal/deadletter"
)

// Shown is a group of a Summary, as someone saw it.
type Shown struct {
	Group  string    `json:"group"`
	Count  int       `json:"count"`
	Last   time.Time `json:"last,omitzero"`
	Newest string    `json:"newest,omitempty"`
}

// within narrows a match, for one round, to the letters that the groups counted. Newest says exactly
// which those are; the count and the time bound a caller that does not send it.
// A limit cannot do that, since a letter that arrives during a round lands among the older ones.
func within(shown []Shown, match func(*deadletter.Taken) bool) func(*deadletter.Taken) bool {
	left := map[string]Shown{}
	for _, g := range shown {
		left[g.Group] = g
	}
	return func(l *deadletter.Taken) bool {
		g := left[l.Group]
		if g.Count <= 0 || l.FailedAt.After(g.Last) || g.Newest != "" && !l.ReadBy(g.Newest) || !match(l) {
			return false
		}
		g.Count--
		left[l.Group] = g
		return true
	}
}

// among narrows a match to the letters that have those refs.
func among(refs []string, match func(*deadletter.Taken) bool) func(*deadletter.Taken) bool {
	listed := setOf(refs)
	return func(l *deadletter.Taken) bool { return listed[l.Ref] && match(l) }
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}
