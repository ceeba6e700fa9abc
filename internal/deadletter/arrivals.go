package deadletter

import "time"

// clockSkew is how far behind the clock of whoever wrote a letter may be.
const clockSkew = time.Minute

// arrivals makes a round see every old letter although new ones jump the queue. The broker hands
// a letter with a priority over ahead of older ones, and nothing on it says for sure that it is new.
type arrivals struct {
	began    time.Time
	initial  int // the DLQ's depth at the start
	urgent   int // letters seen that may have jumped the queue
	replayed map[fingerprint]bool
}

// goal returns how many letters a round must see to have seen all that were there at
// its start: one more for each that may have jumped the queue.
func (a *arrivals) goal(depth, removed int) int {
	arrived := max(0, depth+removed-a.initial)
	return a.initial + min(a.urgent, arrived)
}

// see notes the nth letter of a round, and reports whether the round itself replayed it.
func (a *arrivals) see(t *Taken, nth int, urgent bool) (diedAgain bool) {
	if urgent {
		a.urgent++
	} else if nth <= a.initial {
		return false
	}
	old := !t.FailedAt.IsZero() && t.FailedAt.Before(a.began.Add(-clockSkew))
	return !old && a.replayed[t.fingerprint()]
}
