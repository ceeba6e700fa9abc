package deadletter

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
)

// The bounds of a summary.
const (
	maxGroups     = 1000
	maxGroupTypes = 5
	maxExample    = 1 << 10 // bytes of any text that a group keeps
)

// Summary is the dead letters of a work queue, by cause.
type Summary struct {
	Queue     string  `json:"queue"`
	Total     int     `json:"total"` // in the DLQ
	Matched   int     `json:"matched"`
	Groups    []Group `json:"groups"`    // the largest first
	Ungrouped int     `json:"ungrouped"` // matches with a cause beyond the first 1000
}

// Group is the dead letters of one cause.
type Group struct {
	Group         string    `json:"group"` // the masked reason, as Filter.Group takes it
	Count         int       `json:"count"`
	Types         []string  `json:"types"` // the first five
	First         time.Time `json:"first,omitzero"`
	Last          time.Time `json:"last,omitzero"`
	Newest        string    `json:"newest"` // the greatest of its letters' refs
	ExampleID     string    `json:"exampleId"`
	ExampleReason string    `json:"exampleReason"`
}

// Summarize groups the letters of a store that match, and leaves them all in place.
func Summarize(ctx context.Context, store Store, queue string, search Search) (Summary, error) {
	s, places := Summary{Queue: queue, Groups: []Group{}}, map[string]int{}
	tally, err := store.Read(ctx, search, func(matches []*Taken) error {
		for _, t := range matches {
			s.add(t.Letter, places)
		}
		return nil
	})
	s.Total, s.Matched = tally.Seen, tally.Matched
	slices.SortStableFunc(s.Groups, func(a, b Group) int { return cmp.Compare(b.Count, a.Count) })
	return s, err
}

// add counts a letter. Places has the index of each group.
func (s *Summary) add(l Letter, places map[string]int) {
	place, known := places[l.Group]
	if !known && len(s.Groups) == maxGroups {
		s.Ungrouped++
		return
	}
	if !known {
		place, places[l.Group] = len(s.Groups), len(s.Groups)
		s.Groups = append(s.Groups, Group{Group: l.Group, ExampleID: example(l.ID), ExampleReason: example(l.Reason)})
	}
	g := &s.Groups[place]
	g.Count, g.Newest = g.Count+1, max(g.Newest, l.Ref)
	if kind := example(l.Type); len(g.Types) < maxGroupTypes && !slices.Contains(g.Types, kind) {
		g.Types = append(g.Types, kind)
	}
	if !l.FailedAt.IsZero() && (g.First.IsZero() || l.FailedAt.Before(g.First)) {
		g.First = l.FailedAt
	}
	if l.FailedAt.After(g.Last) {
		g.Last = l.FailedAt
	}
}

// example copies the start of a text, so that a group does not keep the whole alive.
func example(text string) string {
	return strings.Clone(text[:min(len(text), maxExample)])
}
