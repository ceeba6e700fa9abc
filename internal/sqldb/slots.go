package sqldb

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

// Slots shares a pool's connections among readers, each of which is one handler's queries, so
// that slow queries cannot starve quick ones. A free slot goes to the waiting reader that holds
// the fewest. Of those it goes to the one that has held slots for the least time in all: with
// one slot, a reader of 10 ms queries runs two hundred for each 2 s query of another.
type Slots struct {
	mu      sync.Mutex
	free    int
	waiting []*request    // the oldest first
	floor   time.Duration // the least that a reader counts as having spent, so that one that was idle gets no long head start
}

// NewSlots returns n free slots.
func NewSlots(n int) *Slots { return &Slots{free: n} }

// Share is one reader's use of the slots. Their lock guards it.
type Share struct {
	held  int
	spent time.Duration
}

type request struct {
	*Share
	granted chan struct{}
}

// Acquire waits for a slot. Unless it fails, the caller must Release it.
func (s *Slots) Acquire(ctx context.Context, by *Share) error {
	r := &request{Share: by, granted: make(chan struct{})}
	s.update(func() { s.waiting, by.spent = append(s.waiting, r), max(by.spent, s.floor) })
	select {
	case <-r.granted:
		return nil
	case <-ctx.Done():
	}
	var err error // stays nil if it was granted meanwhile
	s.update(func() {
		if i := slices.Index(s.waiting, r); i >= 0 {
			s.waiting, err = slices.Delete(s.waiting, i, i+1), ctx.Err()
		}
	})
	return err
}

// Release frees a slot, and charges its reader the time since it began.
func (s *Slots) Release(by *Share, began time.Time) {
	s.update(func() { s.free, by.held, by.spent = s.free+1, by.held-1, by.spent+time.Since(began) })
}

// update makes a change, and then hands out what is free.
func (s *Slots) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for change(); s.free > 0 && len(s.waiting) > 0; s.free-- {
		s.floor = max(s.floor, slices.MinFunc(s.waiting, bySpent).spent)
		next := slices.MinFunc(s.waiting, func(a, b *request) int { return cmp.Or(cmp.Compare(a.held, b.held), bySpent(a, b)) })
		s.waiting = slices.DeleteFunc(s.waiting, func(r *request) bool { return r == next })
		next.held++
		close(next.granted)
	}
}

func bySpent(a, b *request) int { return cmp.Compare(a.spent, b.spent) }
