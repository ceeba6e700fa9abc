package throttle

import (
	"slices"
	"time"

	"github.com/kzhost/kzhost/internal/message"
)

const (
	// rampStep is how often the calls double after a pause, from one.
	rampStep = 100 * time.Millisecond
	// recoveredAfter is the number of retries that must succeed in a row before they may take every call.
	recoveredAfter = 3
	// maxHeld is how long a delivery may wait in line, well within RabbitMQ's default consumer_timeout.
	maxHeld = 10 * time.Minute
	// maxCrowding is how long it may do so while it keeps other messages out of the prefetch.
	maxCrowding = 500 * time.Millisecond
)

// allowed returns how many calls may run at once, while the handler is not paused.
func (m *model) allowed(now time.Time) int {
	return min(m.limit.calls, 1<<min(now.Sub(m.resumedAt)/rampStep, 16))
}

// next returns the message to call the handler with now, or nil. It is the oldest, except that
// until retries are seen to succeed they get half of the calls, or a quarter while first tries wait.
func (m *model) next(now time.Time) *Ticket {
	if m.paused() {
		if m.probe != nil {
			return nil
		}
		m.probe = m.nextProbe(now)
		return m.probe
	}
	allowed, untried := m.allowed(now), m.untried.oldest()
	forRetries := allowed / 2
	if untried != nil {
		forRetries = allowed / 4
	}
	switch {
	case m.running >= allowed:
		return nil
	case !m.queue.Pause || m.retriesDone >= recoveredAfter || m.retrying < forRetries:
		return m.oldest()
	case m.retrying == 0 && (untried == nil || !m.lastWasRetry): // less than one call is every other call
		return m.oldest()
	}
	return untried
}

// nextProbe is next for a paused handler. The oldest message goes first, so that the pause ends
// in order. But if the handler sees it, it may be poison, and so may all that arrived with
// it. So each time that it has failed, the message that is least like it follows.
func (m *model) nextProbe(now time.Time) *Ticket {
	oldest, newest := m.oldest(), m.untried.newest()
	otherDue := m.otherDue && !m.lastFailure.Offline
	m.otherDue = false
	switch {
	case otherDue && newest != nil:
		return newest
	case otherDue && len(m.tried.tickets) > 1:
		return slices.MinFunc(m.tried.tickets[1:], func(a, b *Ticket) int { return a.FailedAt.Compare(b.FailedAt) })
	case oldest != nil && !now.Before(m.oldestDue):
		m.oldestDue = time.Time{}
		return oldest
	case m.mayBePoison():
		return newest
	}
	return nil
}

// mayBePoison reports whether a paused handler fails as it would for a burst of poison, and does
// not say that it is down. Healthy messages may then be behind the burst, so it is passed quickly.
func (m *model) mayBePoison() bool {
	return m.lastFailure.Kind == message.Failed || m.lastFailure.Kind == message.Permanent
}

// makeRoom parks the messages that have been held too long, and the newest of those
// that keep others out of the prefetch: untried ones, or those of another route.
func (m *model) makeRoom(now time.Time) {
	if m.queue.OrderBy != nil {
		return
	}
	for t := m.oldest(); t != nil && now.Sub(t.Arrived) > maxHeld; t = m.oldest() {
		m.park(t, 0)
	}
	routes := max(len(m.queue.Routes), 1)
	room, patience, away := (m.queue.Prefetch-1)/2/routes, maxCrowding, 5*time.Second
	if m.paused() {
		// The wait grows with the pause, so that a long outage does not churn a large backlog.
		away = min(max(now.Sub(m.pausedAt)/10, away), 5*time.Minute)
		if !m.mayBePoison() {
			patience = 0
		}
	}
	shorten := func(l *line, room int) {
		for l.weight > room && now.Sub(l.newest().Arrived) >= patience {
			m.park(l.newest(), away)
		}
	}
	switch {
	case !m.queue.Pause:
	case m.paused() && routes > 1:
		shorten(&m.tried, room/2)
		shorten(&m.untried, max(room/2, 1))
	case m.paused() && m.lastFailure.Offline: // no message could do better
	case m.untried.oldest() == nil && (m.paused() || m.retriesDone < recoveredAfter):
		shorten(&m.tried, room)
	}
}

func (m *model) park(t *Ticket, away time.Duration) {
	t.leave()
	m.answer(t, Step{Action: Park, Delay: away})
}
