package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/kzhost/kzhost/internal/dedup"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/throttle"
	"github.com/kzhost/kzhost/internal/timing"
)

const (
	// askAgain is the wait for a rival's claim, or for a store that is out of reach.
	askAgain = time.Second
	// refreshAfter is a count of redeliveries, well below RabbitMQ 4's limit of 20.
	refreshAfter = 5
	// homelessWait is how long a message that the DLQ will not take stays away.
	homelessWait = time.Minute
)

// walk takes one delivery from its arrival to its ack. It stops short only when
// ctx ends, with the subscription; the broker then delivers the message again.
func (c *Consumer) walk(ctx context.Context, d *delivery) {
	s := step{action: try}
	if remaining := time.Until(d.history.dueAt); remaining > 0 {
		s = step{action: wait, delay: remaining}
	}
	if d.Redeliveries() >= refreshAfter {
		s.action = park // a copy starts the broker's count again
	}
	for {
		switch s.action {
		case try:
			s = c.try(ctx, d)
		case wait:
			s = c.wait(ctx, d, s.delay)
		case park:
			s = c.park(ctx, d, s.delay)
		case deadLetter:
			s = c.deadLetter(ctx, d, s.cause)
		case ack:
			c.instruments.settled(s.result)
			d.Ack()
			return
		case abandon:
			return
		}
	}
}

// try claims the message, waits for its turn and calls the handler. The claim
// comes first so that claims are made in batches as large as the prefetch, and so
// that a duplicate costs the target nothing.
func (c *Consumer) try(ctx context.Context, d *delivery) step {
	if ctx.Err() != nil {
		return step{action: abandon}
	}
	claim, err := c.claim(d)
	switch {
	case errors.Is(err, dedup.ErrDone):
		return step{action: ack, result: duplicate}
	case errors.Is(err, dedup.ErrBusy):
		return step{action: wait, delay: askAgain}
	case errors.Is(err, dedup.ErrRejected):
		return step{action: deadLetter, cause: rejection(err)}
	case err != nil:
		return c.sitOut(ctx, d, askAgain)
	}

	outcome, evidence, err := c.call(ctx, d, claim)
	if err == nil && outcome.Kind == message.Done {
		if err = claim.Complete(c.work); errors.Is(err, dedup.ErrRejected) {
			outcome, err = rejection(err), nil
		}
	} else {
		claim.Release(c.work)
	}

	if later, ok := errors.AsType[*throttle.LaterError](err); ok {
		return step{action: wait, delay: later.After}
	}
	if err != nil {
		return step{action: try} // kzhost gave the call up, so it counts for nothing
	}
	var s step
	s, d.history = next(outcome, evidence, d.history, c.Queue, time.Now())
	return s
}

func (c *Consumer) claim(d *delivery) (*dedup.Claim, error) {
	if c.Store == nil || d.message.ID == "" {
		return dedup.Unguarded(c.work), nil
	}
	return c.Store.Claim(c.work, d.message.ID)
}

// call calls the handler in its turn. It fails if there was no turn, or if the
// claim ended first.
func (c *Consumer) call(ctx context.Context, d *delivery, claim *dedup.Claim) (message.Outcome, throttle.Evidence, error) {
	permit, err := c.throttle.Acquire(ctx, d.history.tries > 0, d.arrived)
	if err != nil {
		return message.Outcome{}, throttle.Evidence{}, err
	}
	claimed := claim.Context()
	var outcome message.Outcome
	if claimed.Err() == nil && ctx.Err() == nil {
		d.message.Attempt = d.history.attempts + 1
		limited, cancel := context.WithTimeout(claimed, c.Queue.Timeout)
		traced, end := c.instruments.process(limited, d)
		outcome = c.Handler.Handle(traced, &d.message)
		end(outcome)
		cancel()
		if outcome.Kind == message.Done || claimed.Err() == nil {
			return outcome, c.throttle.Report(permit, outcome), nil
		}
	}
	c.throttle.Return(permit)
	return outcome, throttle.Evidence{}, context.Canceled
}

// wait spends a delay in the process if there is room, and otherwise in the
// broker, so that messages that fail never crowd out the healthy ones.
func (c *Consumer) wait(ctx context.Context, d *delivery, delay time.Duration) step {
	weight := d.weight(c.Queue.Prefetch)
	if !c.waitingRoom.TryAcquire(weight) {
		return step{action: park, delay: delay}
	}
	defer c.waitingRoom.Release(weight)
	return c.sitOut(ctx, d, delay)
}

// sitOut spends a delay in the process, unless that would hold the delivery too long.
func (c *Consumer) sitOut(ctx context.Context, d *delivery, delay time.Duration) step {
	if time.Since(d.arrived)+delay > throttle.MaxIdle {
		return step{action: park, delay: delay}
	}
	timing.Sleep(ctx, delay)
	return step{action: try}
}

// park moves the message to a wait queue, from which the broker returns it.
func (c *Consumer) park(ctx context.Context, d *delivery, delay time.Duration) step {
	due := time.Now().Add(delay)
	if c.copyToWaitQueue(d, due) == nil {
		return step{action: ack, result: parked}
	}
	if !timing.Sleep(ctx, askAgain) {
		return step{action: abandon}
	}
	if remaining := time.Until(due); remaining > 0 {
		return step{action: park, delay: remaining}
	}
	d.arrived = time.Now() // it has nowhere else to go, so it may stay in line
	return step{action: try}
}

// deadLetter moves the message to the DLQ, and holds it until the DLQ has taken it.
func (c *Consumer) deadLetter(ctx context.Context, d *delivery, cause message.Outcome) step {
	for began := time.Now(); c.copyToDLQ(d, cause) != nil; {
		if !timing.Sleep(ctx, askAgain) {
			return step{action: abandon}
		}
		if time.Since(began) > throttle.MaxIdle {
			return step{action: park, delay: homelessWait}
		}
	}
	c.Log.Warn("dead-lettered", "id", d.message.ID, "attempts", d.history.attempts, "cause", cause.Summary)
	return step{action: ack, result: deadLettered}
}

func rejection(err error) message.Outcome {
	return message.Outcome{Kind: message.Permanent, Reason: err.Error(), Summary: dedup.ErrRejected.Error()}
}
