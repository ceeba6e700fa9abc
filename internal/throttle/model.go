package throttle

import (
	"math"
	"time"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/timing"
)

const (
	// A handler is paused after a run of excused failures. A short run is enough once nothing has
	// succeeded for a while; a busy handler that fails now and then has short runs all the time.
	longRun, shortRun = 12, 4
	silence           = 3 * time.Second

	probeInterval = 500 * time.Millisecond

	maxRetryAfter = time.Hour
	// A try that spends no attempt can repeat without end, so its wait has bounds
	// of its own: never a busy loop, and never slow to notice a recovery.
	minFreeWait = 100 * time.Millisecond
	maxFreeWait = 10 * time.Second

	// maxCommit is how long the outcomes of later calls wait for one whose effects are committing.
	maxCommit = time.Second
)

// model makes every decision about one handler and its messages. It reads no clock and
// takes no lock: it is told what has happened, and advance then answers each ticket
// whose next step is known.
type model struct {
	queue  config.Queue
	answer func(*Ticket, Step)

	evidence evidence
	limit    limit
	pace     pace

	untried, tried line // waiting for a call
	returned       line // waiting to be judged
	running        int
	retrying       int  // of those running
	lastWasRetry   bool // of the calls that have begun
	retriesDone    int  // in a row

	excused             int // failures in a row
	pausedAt, resumedAt time.Time
	lastFailure         message.Outcome
	probe               *Ticket   // that is running
	oldestDue           time.Time // to be probed with; zero while it is
	otherDue            bool
}

func newModel(q config.Queue, answer func(*Ticket, Step)) model {
	m := model{queue: q, answer: answer, limit: newLimit(q.Concurrency, q.Timeout), pace: pace{limit: q.Rate}}
	if !q.Pause {
		m.limit.calls = q.Concurrency
	}
	return m
}

func (m *model) paused() bool { return !m.pausedAt.IsZero() }

// oldest returns the message that has waited longest for a call, or nil.
func (m *model) oldest() *Ticket {
	untried, tried := m.untried.oldest(), m.tried.oldest()
	if untried == nil || tried != nil && tried.Arrived.Before(untried.Arrived) {
		return tried
	}
	return untried
}

// join puts a message in line for a call.
func (m *model) join(t *Ticket) {
	if t.Tries > 0 {
		m.tried.join(t, t.Arrived)
	} else {
		m.untried.join(t, t.Arrived)
	}
}

// free ends a ticket's call, if it has one.
func (m *model) free(now time.Time, t *Ticket) {
	if t.inFlight == 0 {
		return
	}
	t.inFlight, t.took = 0, now.Sub(t.began)
	m.running--
	if t.Tries > 0 {
		m.retrying--
	}
	if t == m.probe {
		m.probe = nil
		if m.oldestDue.IsZero() {
			m.oldestDue, m.otherDue = now.Add(probeInterval), true
		}
	}
}

// handlerReturned frees the call of a ticket, and gives it its place among the outcomes.
//
// Outcomes are judged in the order in which the handler returned. A call with effects has
// one only when its batch has committed, so in the order of their arrival the failures
// would come in runs, and a few bad messages would look like an outage.
func (m *model) handlerReturned(now time.Time, t *Ticket, done bool) {
	switch took := now.Sub(t.began); {
	case !m.queue.Pause:
	case done:
		m.limit.succeeded(t.inFlight, took)
	case took >= m.queue.Timeout:
		m.limit.timedOut(t.inFlight)
	}
	m.free(now, t)
	t.settled = false
	m.returned.join(t, now)
}

// settle gives a call its outcome.
func (m *model) settle(now time.Time, t *Ticket, o *message.Outcome) {
	if t.inFlight > 0 {
		m.handlerReturned(now, t, o.Kind == message.Done)
	}
	t.settled, t.failure = true, nil
	if o.Kind != message.Done {
		t.failure = new(*o)
	}
	if t.line == nil || o.Kind == message.Permanent || o.Offline { // these need no evidence
		t.leave()
		m.judge(now, t)
	}
}

// advance takes every step that is due, and returns when it should next be called at the latest.
func (m *model) advance(now time.Time) (wake time.Time) {
	for t := m.returned.oldest(); t != nil && (t.settled || now.Sub(t.rank) >= maxCommit); t = m.returned.oldest() {
		t.leave()
		if t.settled {
			m.judge(now, t)
		}
	}
	for m.running < m.queue.Concurrency && !now.Before(m.pace.next) {
		t := m.next(now)
		if t == nil {
			break
		}
		t.leave()
		m.running++
		m.lastWasRetry = t.Tries > 0
		if m.lastWasRetry {
			m.retrying++
		}
		t.began, t.inFlight = now, m.running
		m.pace.begin(now)
		m.answer(t, Step{Action: Call})
	}
	m.makeRoom(now)

	if m.oldest() == nil && m.returned.oldest() == nil {
		return wake
	}
	wake = now.Add(rampStep)
	for _, due := range [...]time.Time{m.pace.next, m.oldestDue} {
		if due.After(now) && due.Before(wake) {
			wake = due
		}
	}
	return wake
}

// judge learns from a call's outcome, and decides what becomes of a message that failed.
func (m *model) judge(now time.Time, t *Ticket) {
	o := t.failure
	if o == nil {
		m.succeeded(now, t)
		return
	}
	wasOffline := m.lastFailure.Offline
	m.lastFailure = *o
	if o.SlowDown {
		m.pace.slowDown(now)
	}
	switch {
	case o.Kind == message.Permanent:
		// This shows a connection, but not health: a service can validate while its database is down.
		if wasOffline {
			m.resume(now)
		}
		t.Attempts++
		m.answer(t, Step{Action: DeadLetter})
	case o.Offline && m.queue.Pause:
		m.excuse(now, t) // with nothing in its record, since the handler never saw it
	default:
		if t.Tries > 0 {
			m.retriesDone = 0
		}
		if m.evidence.failed(now, &t.Record, o.Kind) || !m.queue.Pause {
			m.blame(now, t)
		} else {
			m.excuse(now, t)
		}
	}
}

// blame spends one of the message's attempts.
func (m *model) blame(now time.Time, t *Ticket) {
	m.resume(now)
	t.Attempts++
	switch most := m.queue.Retry.MaxAttempts; {
	case t.Attempts < most:
		m.wait(t, m.backoff(t.Attempts))
	case t.proven(most) || !m.queue.Pause:
		m.answer(t, Step{Action: DeadLetter})
	default:
		m.wait(t, uneven(m.backoff(t.Attempts), t.Tries))
	}
}

// excuse puts a failure down to the handler.
func (m *model) excuse(now time.Time, t *Ticket) {
	m.excused++
	if m.excused >= longRun || (m.excused >= shortRun || m.evidence.share() == 1) && now.Sub(m.evidence.lastSuccess) > silence {
		m.pause(now, t)
	}
	if t.failure.Offline || m.paused() && t.failure.RetryAfter <= 0 {
		m.join(t) // it keeps its place, so that the handler resumes with the oldest
		if t.took >= m.queue.Timeout {
			m.pace.hold(now.Add(probeInterval)) // it may be next, and the handler must first learn that its call has ended
		}
	} else {
		m.wait(t, max(uneven(min(m.backoff(t.Tries), maxFreeWait), t.Tries), minFreeWait))
	}
}

func (m *model) backoff(failures int) time.Duration {
	r := m.queue.Retry
	return timing.Backoff{Initial: r.Initial, Multiplier: r.Multiplier, Max: r.Max}.After(failures)
}

// uneven shortens a wait by up to half, differently for each try. A handler that comes and
// goes like clockwork could otherwise be down at every try of one message.
func uneven(wait time.Duration, tries int) time.Duration {
	_, part := math.Modf(float64(tries) * math.Phi)
	return time.Duration(float64(wait) * (1 - part/2))
}

func (m *model) wait(t *Ticket, delay time.Duration) {
	m.answer(t, Step{Action: Wait, Delay: max(delay, min(t.failure.RetryAfter, maxRetryAfter))})
}

func (m *model) succeeded(now time.Time, t *Ticket) {
	m.evidence.succeeded(now, &t.Record)
	m.pace.done(now)
	if t.Tries > 0 && m.paused() {
		m.retriesDone = recoveredAfter
	} else if t.Tries > 0 {
		m.retriesDone++
	}
	m.resume(now)
}

func (m *model) pause(now time.Time, last *Ticket) {
	if m.paused() {
		return
	}
	m.pausedAt, m.oldestDue, m.otherDue = now, now.Add(probeInterval), m.mayBePoison()
	if last.took >= m.queue.Timeout {
		m.limit.forget() // it may have been the cause
	}
}

func (m *model) resume(now time.Time) {
	m.excused = 0
	if m.paused() {
		m.pausedAt, m.resumedAt = time.Time{}, now
		m.probe = nil
	}
}
