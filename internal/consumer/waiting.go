package consumer

import (
	"sync"
	"time"
)

const (
	// crowd is how many messages may wait in the process while a backlog flows past them.
	crowd = 32
	// closedFor is how long the room turns messages away once it has been cleared.
	closedFor = time.Second
)

// waitingRoom is the part of the prefetch in which messages wait for a retry, unacked.
//
// A message is on time there, whereas a parked one returns behind the backlog. But it takes a
// place from the others, and no ack can cover a run of later messages while it is unacked. With
// many failures in a backlog, that costs the healthy messages over half of their rate. So
// when a crowd gathers during a backlog, all of it is sent to wait in the broker.
type waitingRoom struct {
	mu            sync.Mutex
	places, taken int
	cleared       chan struct{}
	closedUntil   time.Time
}

// enter takes places in the room, if it can. The channel is closed when they must be given up.
func (r *waitingRoom) enter(weight int, backlog bool) (cleared <-chan struct{}, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if backlog && r.taken >= crowd && r.cleared != nil {
		close(r.cleared)
		r.cleared, r.closedUntil = nil, time.Now().Add(closedFor)
	}
	if r.taken+weight > r.places || time.Now().Before(r.closedUntil) {
		return nil, false
	}
	if r.cleared == nil {
		r.cleared = make(chan struct{})
	}
	r.taken += weight
	return r.cleared, true
}

func (r *waitingRoom) leave(weight int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.taken -= weight
}
