package pg

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

// slots bounds the reads at once, so that a reader with slow queries cannot starve the
// others. A free one goes to the reader that holds the fewest, and of those to the one that has spent the least time.
type slots struct {
	mu      sync.Mutex
	free    int
	waiting []*request    // the oldest first
	floor   time.Duration // under the time spent, so that a reader saves none up while it is idle
}

// share is one reader's use of the slots. Their lock guards it.
type share struct {
	held  int
	spent time.Duration
}

type request struct {
	*share
	granted chan struct{}
}

func (s *slots) acquire(ctx context.Context, by *share) error {
	r := &request{share: by, granted: make(chan struct{})}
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

func (s *slots) release(by *share, began time.Time) {
	s.update(func() { s.free, by.held, by.spent = s.free+1, by.held-1, by.spent+time.Since(began) })
}

// update makes a change, and then hands out what is free.
func (s *slots) update(change func()) {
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
