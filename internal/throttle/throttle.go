// Package throttle decides when one handler is called, and what becomes of a message
// that it fails. It keeps two promises: a message is dead-lettered only on evidence that
// a healthy one would have got through, and the handler is not overloaded into failing.
//
// The decisions are in a pure model (model.go). It weighs failures in blame.go, latency in
// limit.go and requests to slow down in pace.go, and picks the next call in schedule.go.
// This file gives it a clock and a lock.
package throttle

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
)

// logGap keeps a handler that fails on and off from filling the log.
const logGap = 10 * time.Second

// Ticket is one delivery's dealings with the throttle. Its owner may use the exported
// fields until it calls Enter, and again after any step but Call.
type Ticket struct {
	Record
	Arrived time.Time
	Weight  int // the places of the prefetch that it takes

	steps chan Step
	line  *line
	rank  time.Time

	// These describe its latest call.
	began    time.Time
	inFlight int // as it began, itself included; 0 once it has ended
	took     time.Duration
	settled  bool
	failure  *message.Outcome
}

// Step is what to do next with a message.
type Step struct {
	Action Action
	Delay  time.Duration // of Wait and Park
}

// Action is the kind of a step.
type Action uint8

// The actions. After Call, the ticket must be passed to Done, Failed or Leave.
const (
	Abandon    Action = iota // the context has ended
	Call                     // call the handler
	Wait                     // enter again after the delay
	Park                     // the same, but wait in the broker, to make room for others
	DeadLetter               // give the message up
)

// State is what operators see of a handler.
type State struct {
	FailureShare float64
	Limit        int       // on calls at once
	PausedAt     time.Time // zero unless it is paused
	Cause        string    // of the pause
}

// Throttle guards one handler.
type Throttle struct {
	log *slog.Logger

	mu     sync.Mutex
	model  model
	timer  *time.Timer
	wakeAt time.Time // zero unless the timer is set

	logged            State
	slowed            bool
	pauseLog, fallLog rate.Sometimes
}

// New returns the throttle for one of a queue's handlers.
func New(q config.Queue, log *slog.Logger) *Throttle {
	th := &Throttle{log: log, model: newModel(q, func(t *Ticket, s Step) { t.steps <- s })}
	th.pauseLog.Interval, th.fallLog.Interval = logGap, logGap
	return th
}

// Enter puts a message in line, and waits for its next step.
func (th *Throttle) Enter(ctx context.Context, t *Ticket) Step {
	if t.steps == nil {
		t.steps = make(chan Step, 1)
	}
	th.tell(func(time.Time) { th.model.join(t) })
	return th.await(ctx, t)
}

// Committing frees the call of a handler that is done, but whose effects may still fail.
func (th *Throttle) Committing(t *Ticket) {
	th.tell(func(now time.Time) { th.model.handlerReturned(now, t, true) })
}

// Done ends a call that succeeded, and with it the ticket.
func (th *Throttle) Done(t *Ticket) {
	th.tell(func(now time.Time) { th.model.settle(now, t, &message.Outcome{Kind: message.Done}) })
}

// Failed ends a call that did not succeed, and waits for the message's next step.
func (th *Throttle) Failed(ctx context.Context, t *Ticket, o *message.Outcome) Step {
	th.tell(func(now time.Time) { th.model.settle(now, t, o) })
	return th.await(ctx, t)
}

// Leave ends a call that says nothing of the handler, because kzhost gave it up.
func (th *Throttle) Leave(t *Ticket) {
	th.tell(func(now time.Time) {
		t.leave()
		th.model.free(now, t)
	})
}

// await begins no call once ctx has ended, but still returns a verdict that has been reached.
func (th *Throttle) await(ctx context.Context, t *Ticket) (s Step) {
	select {
	case s = <-t.steps:
		if s.Action != Call || ctx.Err() == nil {
			return s
		}
	case <-ctx.Done():
	}
	th.Leave(t)
	if len(t.steps) > 0 {
		s = <-t.steps
	}
	if s.Action == Call {
		return Step{Action: Abandon}
	}
	return s
}

// tell gives the model an event, and lets it take the steps that follow.
func (th *Throttle) tell(event func(now time.Time)) {
	th.mu.Lock()
	defer th.mu.Unlock()
	now := time.Now()
	event(now)
	wake := th.model.advance(now)
	th.logChanges()
	if wake.IsZero() || !th.wakeAt.IsZero() && !wake.Before(th.wakeAt) {
		return
	}
	th.wakeAt = wake
	if th.timer == nil {
		th.timer = time.AfterFunc(wake.Sub(now), th.wake)
	} else {
		th.timer.Reset(wake.Sub(now))
	}
}

func (th *Throttle) wake() {
	th.tell(func(time.Time) { th.wakeAt = time.Time{} })
}

// State returns the handler's present state.
func (th *Throttle) State() State {
	th.mu.Lock()
	defer th.mu.Unlock()
	m := &th.model
	if m.paused() {
		return State{FailureShare: 1, Limit: 1, PausedAt: m.pausedAt, Cause: m.lastFailure.Summary}
	}
	return State{FailureShare: m.evidence.share(), Limit: m.allowed(time.Now())}
}

func (th *Throttle) logChanges() {
	m := &th.model
	switch paused := m.paused(); {
	case paused && th.logged.PausedAt.IsZero():
		th.pauseLog.Do(func() {
			th.logged.PausedAt = m.pausedAt
			th.log.Warn("handler paused: call after call fails, so messages wait and spend no attempts until one succeeds", "cause", m.lastFailure.Summary)
		})
	case !paused && !th.logged.PausedAt.IsZero():
		th.logged.PausedAt = time.Time{}
		th.log.Info("handler resumed")
	}
	if l := &m.limit; l.calls < th.logged.Limit && !m.paused() {
		th.fallLog.Do(func() {
			th.log.Warn("fewer calls at once: they were getting slow enough to time out",
				"limit", l.calls, "latency", fmt.Sprintf("%.2gs", l.mean.latency), "timeout", m.queue.Timeout.String())
		})
	}
	if m.pace.slowed() && !th.slowed {
		th.log.Info("handler asks for fewer calls; slowing down")
	}
	th.logged.Limit, th.slowed = m.limit.calls, m.pace.slowed()
}
