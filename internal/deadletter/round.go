package deadletter

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/timing"
)

const (
	// finishPatience is how long an interrupted round goes on, to put the letters back in order.
	finishPatience = 10 * time.Second
	// stepPatience is how much longer its connections live, so that it stops with nothing in hand.
	stepPatience = 5 * time.Second
)

// Fate is what becomes of a letter in a round.
type Fate uint8

// The fates of a letter.
const (
	Keep Fate = iota
	Replay
	Drop
)

// Round goes once through the letters that a DLQ has at its start, so it never
// chases those that die again. A letter that stays moves to the back, by a confirmed
// copy; once one has, only the whole round puts them in order again.
type Round struct {
	Queue config.Queue
	Match func(*Taken) bool
	Limit int     // of matches; 0 for none
	Rate  float64 // of replays a second; 0 for no limit
	// Room waits until the work queue can take some replays, and returns how many. It is
	// called with nothing in hand, and may be nil. An error ends the matching.
	Room func(context.Context) (int, error)
	// Decide returns the fate of each of some matches, or nil to keep them all. They
	// are in hand, so it must not wait for long. An error keeps them, and ends the matching.
	Decide   func(context.Context, []*Taken) ([]Fate, error)
	Progress func(done, total int) // may be nil
	// Depth, if set, is told how many letters the DLQ has before each step. The broker's
	// own count then leaves out those in hand.
	Depth func(letters int)
}

// Tally counts what a round did.
type Tally struct {
	Seen, Matched int
	Removed       int // replayed or dropped
}

// round is a Round under way.
type round struct {
	Round
	Tally
	rotation *broker.Rotation
	arrivals arrivals
	name     string
	dropping int   // of Removed, those that only the ack of this step will delete
	shifted  bool  // a letter has moved to the back
	lapped   int   // how many letters in a row were this round's own copies
	halt     error // why no more is matched
}

// Run makes the round. If ctx ends it matches no more, and takes a few seconds at most to finish.
func (plan Round) Run(ctx context.Context, dialer *broker.Dialer) (Tally, error) {
	finishing, stopFinishing := timing.Linger(ctx, finishPatience)
	defer stopFinishing()
	connected, disconnect := timing.Linger(finishing, stepPatience)
	defer disconnect()
	rotation, err := dialer.Rotate(connected, plan.Queue.DeadLetter.Queue)
	if err != nil {
		return Tally{}, err
	}
	defer rotation.Close()

	r := &round{Round: plan, rotation: rotation, name: rand.Text()[:10]}
	r.arrivals = arrivals{began: time.Now(), initial: rotation.Depth(), replayed: map[fingerprint]bool{}}
	for total, busy := rotation.Depth(), false; r.Seen < total && r.unfinished(ctx) && finishing.Err() == nil; {
		if r.Depth != nil {
			r.Depth(rotation.Depth())
		}
		began, removed := time.Now(), r.Removed
		if err := r.step(ctx, connected, total, busy); err != nil {
			return r.Tally, errors.Join(r.halt, err)
		}
		total = max(total, r.arrivals.goal(rotation.Depth(), r.Removed))
		if r.Progress != nil {
			r.Progress(r.Seen, total)
		}
		if busy = r.Removed > removed; r.Rate > 0 && r.Seen < total && r.matching(ctx) {
			owed := time.Duration(float64(r.Removed-removed) / r.Rate * float64(time.Second))
			timing.Sleep(ctx, owed-time.Since(began))
		}
	}
	return r.Tally, cmp.Or(ctx.Err(), r.halt)
}

// step takes some letters, and settles them.
func (r *round) step(ctx, connected context.Context, total int, busy bool) error {
	room := math.MaxInt
	if r.Room != nil && r.matching(ctx) {
		if room, r.halt = r.Room(ctx); r.halt != nil {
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
	return ctx.Err() == nil && r.halt == nil && (r.Limit == 0 || r.Matched < r.Limit)
}

// unfinished reports whether another step has a use. Letters that expire make a round
// shorter than it began. One copy alone does not show that, since letters with a
// priority take turns with the rest.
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
	if r.Limit > 0 && !r.shifted {
		size = min(size, r.Limit-r.Matched) // one letter more would cost the whole round
	}
	if r.Rate == 0 {
		return size
	}
	seconds := 1.0 // long steps pass over letters that do not match, short ones replay evenly
	if busy {
		seconds = 0.1
	}
	return min(size, int(math.Ceil(r.Rate*seconds)))
}

// settle gives each letter of a chunk its fate, and returns nil for those that may be acked.
func (r *round) settle(ctx, connected context.Context, chunk []*broker.Received) []error {
	letters := make([]*Taken, len(chunk))
	var matches []*Taken
	for i, received := range chunk {
		letters[i] = take(received, r.Queue.DeadLetter.Queue, r.Queue.MessageID)
		if received.Headers()[headerRound] == r.name {
			r.lapped++
			continue
		}
		r.Seen, r.lapped = r.Seen+1, 0
		if diedAgain := r.arrivals.see(letters[i], r.Seen, r.rotation.Outranks(received)); !diedAgain && r.matching(ctx) && r.Match(letters[i]) {
			matches = append(matches, letters[i])
			r.Matched++
		}
	}
	removed := r.remove(ctx, connected, matches)
	r.Removed += len(removed)

	var staying []int
	for i, letter := range letters {
		if !removed[letter] {
			staying = append(staying, i)
		}
	}
	return r.keep(connected, letters, staying)
}

// remove returns those of the matches that were dropped, or have a confirmed copy in the work queue.
func (r *round) remove(ctx, connected context.Context, matches []*Taken) map[*Taken]bool {
	if len(matches) == 0 {
		return nil
	}
	fates, err := r.Decide(ctx, matches)
	if err != nil {
		r.halt = err
		return nil
	}
	removed := map[*Taken]bool{}
	var replays []*Taken
	var copies []*broker.Publishing
	for i, fate := range fates {
		switch fate {
		case Replay:
			replays, copies = append(replays, matches[i]), append(copies, matches[i].replayed(r.Queue.Name))
		case Drop:
			removed[matches[i]] = true
			r.dropping++
		case Keep:
		}
	}
	for i, err := range r.rotation.Publish(connected, copies) {
		if err == nil {
			removed[replays[i]], r.arrivals.replayed[replays[i].fingerprint()] = true, true
		} else {
			r.halt = replayError(r.Queue.Name, err)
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
