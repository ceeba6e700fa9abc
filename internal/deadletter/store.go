// Package deadletter keeps the messages that could not be handled: it writes them, finds them
// and replays them. A dead letter always fits the broker's limits, and leaves its store only
// when it is dropped or the broker has confirmed its replay.
package deadletter

import (
	"context"
	"time"
)

// Store holds the dead letters of one work queue. DLQ is the one on the broker.
//
// Each method goes once through the letters that are there when it starts, so it never chases
// those that die again. It hands the matches to a function in batches. The store may be locked
// meanwhile, so that function must be quick. Its error ends the search, and leaves the batch
// and all later letters in the store. The Tally is true after an error too.
type Store interface {
	// Read shows the matches to visit, and leaves them in place.
	Read(ctx context.Context, s Search, visit func([]*Taken) error) (Tally, error)
	// Replay sends the approved matches to the work queue, and removes each once the broker has confirmed it.
	Replay(ctx context.Context, s Search, pace Pace, approve Approve) (Tally, error)
	// Drop deletes the approved matches.
	Drop(ctx context.Context, s Search, approve Approve) (Tally, error)
}

// Approve returns those of some matches that may leave the store.
type Approve func(matches []*Taken) ([]*Taken, error)

// ApproveAll is the Approve that holds nothing back.
func ApproveAll(matches []*Taken) ([]*Taken, error) { return matches, nil }

// Pace limits how fast a replay fills the work queue. Its zero value sets no limit.
type Pace struct {
	Rate float64 // letters a second
	// Room waits until the work queue can take some letters, and returns how many. It is
	// called between batches, so it may be slow. Its error ends the replay.
	Room func(context.Context) (int, error)
}

// Tally counts the letters that a search met.
type Tally struct {
	Seen, Matched int
	Removed       int // replayed or dropped
}

// Search says which letters match. Its Filter must have passed Check.
type Search struct {
	Filter
	// Shown, unless it is nil, leaves out the letters that these groups did not count.
	Shown []Shown
	// Refs, unless it is nil, leaves out all other letters.
	Refs []string
	// Progress, unless it is nil, is told how many letters have been looked at.
	Progress func(done, total int)
}

// Shown is a group of a Summary, as someone saw it. With it they can drop just the letters
// that they saw, and none that has died of the same cause since. A limit could not do that,
// since a letter that arrives while a DLQ is read lands among the older ones.
//
// Newest says exactly which letters those are. Count and Last bound a caller that does not send it.
type Shown struct {
	Group  string    `json:"group"`
	Count  int       `json:"count"`
	Last   time.Time `json:"last,omitzero"`
	Newest string    `json:"newest,omitempty"`
}

// matcher returns the test of every condition but the limit. It counts the letters of each
// group in Shown, so it serves one pass through a store.
func (s Search) matcher() func(*Taken) bool {
	passes, listed, left := s.Filter.matcher(), map[string]bool{}, map[string]Shown{}
	for _, ref := range s.Refs {
		listed[ref] = true
	}
	for _, g := range s.Shown {
		left[g.Group] = g
	}
	return func(l *Taken) bool {
		if s.Refs != nil && !listed[l.Ref] || !passes(l) {
			return false
		}
		if s.Shown == nil {
			return true
		}
		g := left[l.Group]
		if g.Count <= 0 || l.FailedAt.After(g.Last) || g.Newest != "" && !l.readBy(g.Newest) {
			return false
		}
		g.Count--
		left[l.Group] = g
		return true
	}
}
