package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/kzhost/kzhost/internal/dedup"
	"github.com/kzhost/kzhost/internal/effect"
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
	if err := c.Effects.Admit(&d.message); err != nil {
		return step{action: deadLetter, cause: effect.Outcome(err)}
	}
	claim, err := c.claim(d)
	switch {
	case errors.Is(err, dedup.ErrDone):
		return step{action: ack, result: duplicate}
	case errors.Is(err, dedup.ErrBusy):
		return step{action: wait, delay: askAgain}
	case errors.Is(err, dedup.ErrRejected):
		return step{action: deadLetter, cause: message.Outcome{Kind: message.Permanent, Reason: err.Error(), Summary: dedup.ErrRejected.Error()}}
	case err != nil:
		return c.sitOut(ctx, d, askAgain)
	}
	defer claim.Release(c.work)

	permit, err := c.throttle.Acquire(ctx, d.history.past(), d.arrived)
	if later, ok := errors.AsType[*throttle.LaterError](err); ok {
		return step{action: wait, delay: later.After}
	} else if err != nil {
		return step{action: abandon}
	}
	outcome, evidence, ok := c.call(d, claim, permit)
	if !ok {
		return step{action: try} // kzhost gave the call up, so it counts for nothing
	}
	var s step
	s, d.history = next(outcome, evidence, d.history, c.Queue)
	return s
}

func (c *Consumer) claim(d *delivery) (*dedup.Claim, error) {
	if c.Store == nil || d.message.ID == "" {
		return dedup.Unguarded(c.work), nil
	}
	return c.Store.Claim(c.work, d.message.ID)
}

// call calls the handler and, if that is done, completes the claim. It has no
// outcome if the claim or the drain ended first.
func (c *Consumer) call(d *delivery, claim *dedup.Claim, permit throttle.Permit) (o message.Outcome, e throttle.Evidence, ok bool) {
	defer c.throttle.Return(&permit)
	claimed := claim.Context()
	if claimed.Err() != nil {
		return o, e, false
	}
	d.message.Attempt = d.history.attempts + 1
	ctx, cancel := context.WithTimeout(claimed, c.Queue.Timeout)
	defer cancel()
	ctx, end := c.instruments.process(ctx, d)
	defer func() { end(o, ok) }()

	if o = c.Handler.Handle(ctx, &d.message); o.Kind != message.Done {
		if claimed.Err() != nil {
			return o, e, false
		}
		return o, c.throttle.Report(&permit, o), true
	}
	effects, err := c.Effects.Calls(ctx, &d.message, o.Effects)
	if err != nil {
		o = effect.Outcome(err)
		return o, c.throttle.Report(&permit, o), true
	}

	// The target is free for the next call while this one's batch commits, as long
	// as there is room for what that batch holds.
	if size := o.Effects.Size(); size > 0 {
		if c.uncommitted.Acquire(c.work, size) != nil {
			return o, e, false
		}
		defer c.uncommitted.Release(size)
	}
	c.throttle.Yield(&permit)
	err = claim.Complete(c.work, effects)
	if _, failed := errors.AsType[*dedup.EffectError](err); failed {
		o = effect.Outcome(err)
	} else if err != nil {
		return o, e, false
	}
	return o, c.throttle.Report(&permit, o), true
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
	c.Log.Warn("dead-lettered", "message_id", d.message.ID, "attempts", d.history.attempts, "cause", cause.Summary)
	return step{action: ack, result: deadLettered}
}
