package deadletter

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/errkind"
	"github.com/kzhost/kzhost/internal/timing"
)

const (
	// finishPatience is how long an interrupted round goes on, to put the letters back in order.
	finishPatience = 10 * time.Second
	// stepPatience is how much longer its connections live, so that it stops with nothing in hand.
	stepPatience = 5 * time.Second
)

// DLQ is the Store that is a work queue's dead-letter queue on the broker.
//
// AMQP cannot look into a queue: it can only take messages from its head. Nor can a letter simply
// be put back, since each requeue counts toward the broker's delivery limit, which deletes it in
// the end. So every method makes a round. It takes the letters a step at a time, publishes a copy
// of each one that stays to the back of the DLQ, and acks the original once that is confirmed.
// With the letters A B C, a round that has read A leaves B C A; only the whole round restores the order.
type DLQ struct {
	queue   config.Queue
	dialer  *broker.Dialer
	current atomic.Pointer[round] // nil between rounds
}

// NewDLQ returns the store of a work queue, which must have a DLQ.
func NewDLQ(q config.Queue, dialer *broker.Dialer) *DLQ {
	return &DLQ{queue: q, dialer: dialer}
}

// Read implements Store.
func (d *DLQ) Read(ctx context.Context, s Search, visit func([]*Taken) error) (Tally, error) {
	return d.run(ctx, &round{search: s, visit: visit})
}

// Replay implements Store.
func (d *DLQ) Replay(ctx context.Context, s Search, pace Pace, approve Approve) (Tally, error) {
	return d.run(ctx, &round{search: s, approve: approve, replays: true, pace: pace})
}

// Drop implements Store.
func (d *DLQ) Drop(ctx context.Context, s Search, approve Approve) (Tally, error) {
	return d.run(ctx, &round{search: s, approve: approve})
}

// DepthInRound returns how many letters the DLQ had before the step that is under way, or 0
// between rounds. During a step the broker's own count is too low, by the letters in hand.
func (d *DLQ) DepthInRound() int {
	if r := d.current.Load(); r != nil {
		return int(r.depth.Load())
	}
	return 0
}

// round is one pass through a DLQ. It has either visit or approve.
type round struct {
	search  Search
	visit   func([]*Taken) error
	approve Approve
	replays bool // the approved letters are replayed, and not dropped
	pace    Pace

	Tally
	queue    config.Queue
	match    func(*Taken) bool
	rotation *broker.Rotation
	arrivals arrivals
	depth    atomic.Int64
	name     string // marks the copies that this round makes
	dropping int    // of Removed, those that only the ack of this step will delete
	shifted  bool   // a letter has moved to the back
	lapped   int    // how many letters in a row were this round's own copies
	halt     error  // why no more is matched
}

// run makes a round. If ctx ends it matches no more, and takes a few seconds at most to finish.
func (d *DLQ) run(ctx context.Context, r *round) (Tally, error) {
	finishing, stopFinishing := timing.Linger(ctx, finishPatience)
	defer stopFinishing()
	connected, disconnect := timing.Linger(finishing, stepPatience)
	defer disconnect()
	rotation, err := d.dialer.Rotate(connected, d.queue.DeadLetter.Queue)
	if err != nil {
		return Tally{}, d.explain(err)
	}
	defer rotation.Close()
	defer d.current.CompareAndSwap(r, nil)

	r.queue, r.match, r.rotation, r.name = d.queue, r.search.matcher(), rotation, rand.Text()[:10]
	r.arrivals = arrivals{began: time.Now(), initial: rotation.Depth(), replayed: map[fingerprint]bool{}}
	for total, busy := rotation.Depth(), false; r.Seen < total && r.unfinished(ctx) && finishing.Err() == nil; {
		r.depth.Store(int64(rotation.Depth()))
		d.current.Store(r)
		began, removed := time.Now(), r.Removed
		if err := r.step(ctx, connected, total, busy); err != nil {
			return r.Tally, d.explain(errors.Join(r.halt, err))
		}
		total = max(total, r.arrivals.goal(rotation.Depth(), r.Removed))
		if r.search.Progress != nil {
			r.search.Progress(r.Seen, total)
		}
		if busy = r.Removed > removed; r.pace.Rate > 0 && r.Seen < total && r.matching(ctx) {
			owed := time.Duration(float64(r.Removed-removed) / r.pace.Rate * float64(time.Second))
			timing.Sleep(ctx, owed-time.Since(began))
		}
	}
	return r.Tally, d.explain(cmp.Or(ctx.Err(), r.halt))
}

func (d *DLQ) explain(err error) error {
	switch name := d.queue.DeadLetter.Queue; {
	case broker.IsNotFound(err):
		return errkind.NotSetUp(fmt.Errorf("the broker has no DLQ %q; `kzhost topology apply` declares it", name))
	case err != nil:
		return fmt.Errorf("DLQ %q: %w", name, errkind.FromBroker(err))
	}
	return nil
}

// step takes some letters, and settles them.
func (r *round) step(ctx, connected context.Context, total int, busy bool) error {
	room := math.MaxInt
	if r.pace.Room != nil && r.matching(ctx) {
		if room, r.halt = r.pace.Room(ctx); r.halt != nil {
			return nil //nolint:nilerr // the round ends with it, once the order is restored
		}
	}
	var unkept error
	r.dropping = 0
	err := r.rotation.Step(min(room, r.stepSize(ctx, total, busy)), func(chunk []*broker.Received) []error {
		results := r.settle(ctx, connected, chunk)
		unkept = cmp.Or(unkept, cmp.Or(results...))
		return results
	})
	// Step returns a letter's own error only if the broker took the acks of the others.
	if err != nil && !errors.Is(err, unkept) {
		r.Removed -= r.dropping
	}
	return err
}

func (r *round) matching(ctx context.Context) bool {
	return ctx.Err() == nil && r.halt == nil && (r.search.Limit == 0 || r.Matched < r.search.Limit)
}

// unfinished reports whether there is more to match, or an order to restore. If letters expire,
// the round comes to its own copies early, and must stop there. It takes two copies in a row to
// show that, since the broker interleaves the letters that have a priority with the rest.
func (r *round) unfinished(ctx context.Context) bool {
	return r.rotation.Depth() > 0 && r.lapped < 2 && (r.shifted || r.matching(ctx))
}

// stepSize returns the most letters to take next. Busy says that the last step removed some.
func (r *round) stepSize(ctx context.Context, total int, busy bool) int {
	size := total - r.Seen
	if r.Seen >= r.arrivals.initial {
		return 1 // the next may be this round's own copy, and moving those upsets the order
	}
	if !r.matching(ctx) {
		return size
	}
	if r.search.Limit > 0 && !r.shifted {
		size = min(size, r.search.Limit-r.Matched) // one more would move to the back, and need the whole round
	}
	if r.pace.Rate == 0 {
		return size
	}
	seconds := 1.0 // long steps pass over letters that do not match, short ones replay evenly
	if busy {
		seconds = 0.1
	}
	return min(size, int(math.Ceil(r.pace.Rate*seconds)))
}

// settle removes or keeps each letter of a chunk, and returns nil for those that may be acked.
func (r *round) settle(ctx, connected context.Context, chunk []*broker.Received) []error {
	letters := make([]*Taken, len(chunk))
	var matches []*Taken
	for i, received := range chunk {
		letters[i] = take(received, r.queue.DeadLetter.Queue, r.queue.MessageID)
		if received.Headers()[headerRound] == r.name {
			r.lapped++
			continue
		}
		r.Seen, r.lapped = r.Seen+1, 0
		if diedAgain := r.arrivals.see(letters[i], r.Seen, r.rotation.Outranks(received)); !diedAgain && r.matching(ctx) && r.match(letters[i]) {
			matches = append(matches, letters[i])
			r.Matched++
		}
	}
	removed := r.remove(connected, matches)
	r.Removed += len(removed)

	var staying []int
	for i, letter := range letters {
		if !removed[letter] {
			staying = append(staying, i)
		}
	}
	return r.keep(connected, letters, staying)
}

// remove hands over the matches, and returns those that need no place in the DLQ any more: the
// dropped ones, and those with a confirmed copy in the work queue.
func (r *round) remove(connected context.Context, matches []*Taken) map[*Taken]bool {
	if len(matches) == 0 {
		return nil
	}
	if r.visit != nil {
		r.halt = r.visit(matches)
		return nil
	}
	approved, err := r.approve(matches)
	if err != nil {
		r.halt = err
		return nil
	}
	removed := map[*Taken]bool{}
	if !r.replays {
		for _, letter := range approved {
			removed[letter] = true
		}
		r.dropping += len(approved)
		return removed
	}
	copies := make([]*broker.Publishing, len(approved))
	for i, letter := range approved {
		copies[i] = letter.replayed(r.queue.Name)
	}
	for i, err := range r.rotation.Publish(connected, copies) {
		if err == nil {
			removed[approved[i]], r.arrivals.replayed[approved[i].fingerprint()] = true, true
		} else {
			r.halt = replayError(r.queue.Name, err)
		}
	}
	return removed
}

func replayError(queue string, err error) error {
	if errors.Is(err, broker.ErrNacked) {
		err = fmt.Errorf("%w; replay again later, or at a lower rate", err)
	}
	return fmt.Errorf("queue %q did not take a letter, so it stays, with all after it: %w", queue, err)
}

const (
	// keepTries is how often a letter is offered to a DLQ that nacks it, as while it elects a leader.
	keepTries = 8
	// maxReturns is half of RabbitMQ 4's default delivery limit.
	maxReturns = 10
)

var errRescued = errors.New("a letter that it refused again and again was replayed, before the broker's delivery limit could delete it")

// keep copies the letters at some indices to the back of the DLQ, and returns a result for every letter.
func (r *round) keep(connected context.Context, letters []*Taken, staying []int) []error {
	results := make([]error, len(letters))
	for try := 1; len(staying) > 0; try++ {
		r.shifted = true
		copies := make([]*broker.Publishing, len(staying))
		for n, i := range staying {
			copies[n] = letters[i].kept(r.name)
		}
		for n, err := range r.rotation.Publish(connected, copies) {
			results[staying[n]] = keepError(err)
		}
		staying = slices.DeleteFunc(staying, func(i int) bool { return !errors.Is(results[i], broker.ErrNacked) })
		if len(staying) == 0 || try == keepTries || !timing.Sleep(connected, timing.Reconnect(try)) {
			break
		}
	}
	r.rescue(connected, letters, results)
	return results
}

func keepError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, broker.ErrNacked):
		err = fmt.Errorf("%w; raise its length limit, or make room by replaying or dropping with --all --limit N", err)
	}
	return fmt.Errorf("move a letter to the back: %w", err)
}

// rescue replays a letter whose copy the DLQ keeps refusing. Each refusal requeues the original,
// which the broker would delete at its delivery limit; the work queue is the only other place for it.
func (r *round) rescue(connected context.Context, letters []*Taken, results []error) {
	for i, letter := range letters {
		if results[i] == nil || letter.returns < maxReturns {
			continue
		}
		if r.rotation.Publish(connected, []*broker.Publishing{letter.replayed(r.queue.Name)})[0] != nil {
			return
		}
		results[i], r.halt = nil, errRescued
	}
}

// clockSkew is how far behind the clock of whoever wrote a letter may be.
const clockSkew = time.Minute

// arrivals accounts for the letters that die during a round. A round ends when it has seen as
// many letters as the DLQ had at its start. But the broker hands over a new letter that has a
// priority ahead of older ones, and nothing on it says for sure that it is new. Each such letter
// therefore lengthens the round by one, or the last of the old ones would be missed.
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
