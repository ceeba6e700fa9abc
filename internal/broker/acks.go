package broker

import (
	"runtime"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	// maxWaitBehind is how long finished deliveries wait for an earlier, slower one, in the hope
	// that one ack can cover them all.
	maxWaitBehind = 100 * time.Millisecond
	// crowdedWaitPerSlot, times the prefetch, replaces that wait once such deliveries fill a
	// quarter of the prefetch, and so begin to starve the consumer. It is not zero because the
	// slower delivery is often in the very next batch of completions.
	crowdedWaitPerSlot = 25 * time.Microsecond
	// ackGap is the least time between acks, since a quorum queue writes each one to its log. It is
	// cut short when an eighth of the prefetch is waiting to be acked.
	ackGap = 20 * time.Millisecond
	// closeDelay is the time left between the last ack and the close. A quorum
	// queue's channel may still be holding acks back, and drops them as it closes.
	closeDelay = 200 * time.Millisecond
)

// slot is a delivery whose ack has not been sent. It is settled once Delivery.Ack has been called.
type slot struct {
	tag     uint64
	settled bool
}

// window holds the unacked deliveries of a channel, in the order of their tags.
type window struct {
	slots   []*slot
	settled int
}

func (w *window) track(tag uint64) *slot {
	s := &slot{tag: tag}
	w.slots = append(w.slots, s)
	return s
}

func (w *window) settle(s *slot) {
	s.settled = true
	w.settled++
}

// takePrefix removes the settled deliveries at the front, and returns the tag of the last, or 0 if
// there are none. One multiple-ack of that tag covers them all. The tag has never been acked
// before, which matters: the broker closes a channel that acks a tag twice.
func (w *window) takePrefix() (tag uint64) {
	for len(w.slots) > 0 && w.slots[0].settled {
		tag, w.slots = w.slots[0].tag, w.slots[1:]
		w.settled--
	}
	return tag
}

// takeRest returns the tags of all settled deliveries, to be acked one by one.
func (w *window) takeRest() (tags []uint64) {
	w.slots = slices.DeleteFunc(w.slots, func(s *slot) bool {
		if s.settled {
			tags = append(tags, s.tag)
		}
		return s.settled
	})
	w.settled = 0
	return tags
}

// acker sends a channel's acks. A multiple-ack covers every delivery up to a tag and halves the
// broker's work, but it cannot skip a delivery that is still running.
//
// Say deliveries 1, 2, 4 and 5 have finished, and 3 has not. The acker sends one ack for 1 and 2,
// and holds back 4 and 5. If 3 finishes soon, one more ack covers 3 to 5. If not, it acks 4 and 5
// singly, so that one slow message never uses up the prefetch.
type acker struct {
	ch       *amqp.Channel
	prefetch int
	wake     chan struct{}
	urge     chan struct{} // cuts the gap short
	stopping chan struct{}
	stopped  chan struct{}
	lastAck  time.Time

	mu     sync.Mutex
	window window
}

func startAcker(ch *amqp.Channel, prefetch int) *acker {
	a := &acker{
		ch:       ch,
		prefetch: prefetch,
		wake:     make(chan struct{}, 1),
		urge:     make(chan struct{}, 1),
		stopping: make(chan struct{}),
		stopped:  make(chan struct{}),
	}
	go a.run()
	return a
}

func (a *acker) track(tag uint64) *slot {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.window.track(tag)
}

func (a *acker) settle(s *slot) {
	a.mu.Lock()
	a.window.settle(s)
	urgent := a.window.settled > a.prefetch/8
	a.mu.Unlock()
	if signal(a.wake); urgent {
		signal(a.urge)
	}
}

// unsettled returns how many deliveries are still being worked on.
func (a *acker) unsettled() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.window.slots) - a.window.settled
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (a *acker) awaitGap() {
	if left := ackGap - time.Since(a.lastAck); left > 0 {
		select {
		case <-time.After(left):
		case <-a.urge:
		}
	}
}

func (a *acker) stop() {
	close(a.stopping)
	<-a.stopped
}

func (a *acker) run() {
	defer close(a.stopped)
	var giveUpWaiting <-chan time.Time
	wasCrowded := false
	for {
		select {
		case <-a.wake:
			a.awaitGap()
			runtime.Gosched() // the rest of the same completed batch is about to settle
			advanced, behind := a.flush(false)
			crowded := behind > a.prefetch/4
			switch {
			case behind == 0:
				giveUpWaiting = nil
			case crowded && !wasCrowded:
				giveUpWaiting = time.After(min(time.Duration(a.prefetch)*crowdedWaitPerSlot, maxWaitBehind))
			case !crowded && (advanced || giveUpWaiting == nil):
				giveUpWaiting = time.After(maxWaitBehind)
			}
			wasCrowded = crowded
		case <-giveUpWaiting:
			a.flush(true)
			giveUpWaiting, wasCrowded = nil, false
		case <-a.stopping:
			a.flush(true)
			if !a.ch.IsClosed() {
				time.Sleep(closeDelay - time.Since(a.lastAck))
			}
			return
		}
	}
}

// flush acks the settled deliveries at the front and, if all is set, the other settled ones too. It
// reports whether the front moved, and how many settled deliveries still wait behind a running one.
// An ack fails only on a closed channel, which the subscription reports.
func (a *acker) flush(all bool) (advanced bool, behind int) {
	a.mu.Lock()
	prefix := a.window.takePrefix()
	var singles []uint64
	if all {
		singles = a.window.takeRest()
	}
	behind = a.window.settled
	a.mu.Unlock()

	if prefix != 0 {
		_ = a.ch.Ack(prefix, true)
	}
	for _, tag := range singles {
		_ = a.ch.Ack(tag, false)
	}
	if prefix != 0 || len(singles) > 0 {
		a.lastAck = time.Now()
	}
	return prefix != 0, behind
}
