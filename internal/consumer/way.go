package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kzhost/kzhost/internal/dedup"
	"github.com/kzhost/kzhost/internal/effect"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/sqldb"
	"github.com/kzhost/kzhost/internal/throttle"
	"github.com/kzhost/kzhost/internal/timing"
)

const (
	// askAgain is the wait for a rival's claim, or for a store that is out of reach.
	askAgain = time.Second
	// refreshAfter is a count of redeliveries, well below RabbitMQ 4's limit of 20.
	refreshAfter = 5
	// maxIdle is how long a delivery may stay unacked while it is neither in line nor being handled.
	maxIdle = 30 * time.Second
	// fullDLQWait is how long a message is parked when the DLQ will not take it.
	fullDLQWait = time.Minute
)

// process takes one delivery from its arrival to its ack. It stops short only when
// ctx ends, with the subscription; the broker then delivers the message again.
func (c *Consumer) process(ctx context.Context, d *delivery) {
	c.order.awaitTurn(d)
	defer c.order.endTurn(d)
	s := d.first
	if s.action == try {
		s = c.resume(d)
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
			s = c.deadLetter(ctx, d, *s.cause)
		case ack:
			c.instruments.settled(c.work, d, s.result)
			d.Ack()
			return
		case abandon:
			c.order.remember(d)
			return
		}
	}
}

// admit finds the message's route, checks its contract, and returns its first step. It
// runs before process, one message at a time: a check needs a deep stack, and many times
// the body's memory.
func (c *Consumer) admit(d *delivery) step {
	m := &d.message
	version := m.Version()
	if d.route = c.match(m.RoutingKey, version); d.route == nil {
		return reject("no route matches its routing key", fmt.Sprintf("no route matches the routing key %s at version %d", m.RoutingKey, version))
	}
	if err := c.checkFields(d); err != nil {
		return reject("its body cannot be read", err.Error())
	}
	if err := c.Contract(m); err != nil {
		return reject("it is against its contract", err.Error())
	}
	if err := d.route.Effects.Admit(m); err != nil {
		return step{action: deadLetter, cause: new(effect.Outcome(err))}
	}
	return step{action: try}
}

// resume returns the first step of an admitted message whose turn has come.
func (c *Consumer) resume(d *delivery) step {
	s := step{action: try}
	if remaining := time.Until(d.dueAt); remaining > 0 {
		s = step{action: wait, delay: remaining}
	}
	if c.order.mayReorder() && d.Redeliveries() >= refreshAfter {
		s.action = park // a copy starts the broker's count again
	}
	return s
}

func reject(summary, reason string) step {
	return step{action: deadLetter, cause: &message.Outcome{Kind: message.Permanent, Summary: summary, Reason: reason}}
}

// try claims the message, waits until the throttle lets it through, and calls the handler. The claim
// comes first so that claims are made in batches as large as the prefetch, and so
// that a duplicate costs the handler nothing.
func (c *Consumer) try(ctx context.Context, d *delivery) step {
	if ctx.Err() != nil {
		return step{action: abandon}
	}
	claim, err := c.claim(d.message.ID)
	switch {
	case errors.Is(err, dedup.ErrDone):
		return step{action: ack, result: duplicate}
	case errors.Is(err, dedup.ErrBusy):
		return step{action: wait, delay: askAgain}
	case errors.Is(err, dedup.ErrRejected):
		return reject(dedup.ErrRejected.Error(), err.Error())
	case err != nil:
		return d.waitUnacked(ctx, askAgain, nil)
	}
	defer claim.Release(c.work)

	// While the handler is paused a message that fails keeps its claim and its place in
	// line, so one try can hold many calls.
	var outcome message.Outcome
	verdict := d.route.throttle.Enter(ctx, &d.ticket)
	for verdict.Action == throttle.Call {
		var ok bool
		if outcome, ok = c.call(d, claim); !ok {
			d.route.throttle.Leave(&d.ticket)
			return step{action: try} // kzhost gave the call up, so it counts for nothing
		}
		if outcome.Kind == message.Done {
			return step{action: ack, result: done}
		}
		verdict = d.route.throttle.Failed(ctx, &d.ticket, &outcome)
		if verdict.Action != throttle.DeadLetter && outcome.Kind != message.Refused {
			c.explainWait(d, outcome.Summary)
		}
	}
	switch verdict.Action {
	case throttle.Wait:
		return step{action: wait, delay: verdict.Delay}
	case throttle.Park:
		return step{action: park, delay: verdict.Delay}
	case throttle.DeadLetter:
		return step{action: deadLetter, cause: new(outcome)}
	}
	return step{action: abandon}
}

// explainWait tells why a message that has used its attempts is not dead-lettered.
func (c *Consumer) explainWait(d *delivery, cause string) {
	if d.ticket.Tries >= c.Queue.Retry.MaxAttempts {
		c.warnOfWait.Do(func() {
			c.Log.Warn("a message keeps failing, but is not dead-lettered until others succeed and show that the handler is not at fault",
				append(d.ids(), "calls", d.ticket.Tries, "cause", cause)...)
		})
	}
}

func (c *Consumer) claim(id string) (*dedup.Claim, error) {
	if c.Store == nil || id == "" {
		return dedup.Unguarded(c.work), nil
	}
	return c.Store.Claim(c.work, id)
}

// call calls the handler and, if that is done, completes the claim and tells the throttle.
// It has no outcome if the claim or the drain ended first.
func (c *Consumer) call(d *delivery, claim *dedup.Claim) (o message.Outcome, ok bool) {
	claimed := claim.Context()
	if claimed.Err() != nil {
		return o, false
	}
	d.message.Attempt = d.ticket.Attempts + 1
	ctx, end := c.instruments.process(claimed, d)
	defer func() { end(o, ok) }()

	o, effects := c.handle(ctx, d)
	if o.Kind != message.Done {
		return o, claimed.Err() == nil
	}
	if len(effects) == 0 { // nothing of this message's can fail any more
		d.route.throttle.Done(&d.ticket)
		return o, claim.Complete(c.work, nil) == nil
	}

	// The handler is free for the next call while this one's batch commits, as long
	// as there is room for what that batch holds.
	if size := o.Effects.Size(); size > 0 {
		if c.uncommitted.Acquire(c.work, size) != nil {
			return o, false
		}
		defer c.uncommitted.Release(size)
	}
	d.route.throttle.Committing(&d.ticket)
	err := claim.Complete(c.work, effects)
	if _, failed := errors.AsType[*dedup.EffectError](err); failed {
		return effect.Outcome(err), true
	} else if err != nil {
		return o, false
	}
	d.route.throttle.Done(&d.ticket)
	return o, true
}

// handle returns the handler's outcome, and the SQL that must commit if that is done.
func (c *Consumer) handle(ctx context.Context, d *delivery) (o message.Outcome, effects []sqldb.Call) {
	defer c.survive(d, func(fault message.Outcome) { o = fault })
	if o = d.route.Handler.Handle(ctx, &d.message); o.Kind != message.Done {
		return o, nil
	}
	effects, err := d.route.Effects.Calls(ctx, &d.message, o.Effects)
	if err != nil {
		return effect.Outcome(err), nil
	}
	return o, effects
}

// wait spends a delay in the process if there is room, and otherwise in the
// broker, so that messages that fail never crowd out the healthy ones.
func (c *Consumer) wait(ctx context.Context, d *delivery, delay time.Duration) step {
	backlog := c.order.mayReorder() && c.instruments.consumed.Load()-d.number > int64(c.Queue.Prefetch/8)
	cleared, ok := c.waitingRoom.enter(d.ticket.Weight, backlog)
	if !ok {
		return step{action: park, delay: delay}
	}
	defer c.waitingRoom.leave(d.ticket.Weight)
	return d.waitUnacked(ctx, delay, cleared)
}

// waitUnacked spends a delay in the process, unless that would hold the delivery too long.
func (d *delivery) waitUnacked(ctx context.Context, delay time.Duration, cleared <-chan struct{}) step {
	if time.Since(d.ticket.Arrived)+delay > maxIdle {
		return step{action: park, delay: delay}
	}
	return d.sleep(ctx, delay, cleared)
}

// sleep has the rest of the delay spent in the broker if cleared is closed meanwhile.
func (d *delivery) sleep(ctx context.Context, delay time.Duration, cleared <-chan struct{}) step {
	d.dueAt = time.Now().Add(delay)
	select {
	case <-cleared:
		return step{action: park, delay: time.Until(d.dueAt)}
	case <-time.After(delay):
	case <-ctx.Done():
	}
	return step{action: try}
}

// park moves the message to a wait queue, from which the broker returns it.
func (c *Consumer) park(ctx context.Context, d *delivery, delay time.Duration) step {
	if !c.order.mayReorder() { // it stays, and blocks its key
		return d.sleep(ctx, delay, nil)
	}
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
	d.ticket.Arrived = time.Now() // it has nowhere else to go, so it may stay in line
	return step{action: try}
}

// deadLetter moves the message to the DLQ, and holds it until the DLQ has taken it.
func (c *Consumer) deadLetter(ctx context.Context, d *delivery, cause message.Outcome) step {
	for began := time.Now(); c.copyToDLQ(d, cause) != nil; {
		if !timing.Sleep(ctx, askAgain) {
			return step{action: abandon}
		}
		if c.order.mayReorder() && time.Since(began) > maxIdle {
			return step{action: park, delay: fullDLQWait}
		}
	}
	c.Log.Warn("dead-lettered", append(d.ids(), "attempts", d.ticket.Attempts, "cause", cause.Summary)...)
	return step{action: ack, result: deadLettered}
}
