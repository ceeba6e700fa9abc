package throttle

import "time"

const (
	// catchUp is how far calls may fall behind their schedule and still make it up.
	// Without it, late timers would keep a high rate from being reached.
	catchUp = 2 * time.Millisecond

	slowestPace = 4.0 // calls a second
	slowFactor  = 0.85
	// slowedFor is how long after the last request to slow down the pace is lifted.
	slowedFor = 30 * time.Second
)

// pace spaces calls evenly: at the configured rate, or at the lower one that the
// handler was seen to accept.
type pace struct {
	limit    float64 // calls a second; 0 for none
	learned  float64 // the same
	slowedAt time.Time
	next     time.Time
	recent   tally
}

func (p *pace) slowed() bool { return p.learned > 0 }

// hold lets no call begin before that time.
func (p *pace) hold(until time.Time) {
	if p.next.Before(until) {
		p.next = until
	}
}

func (p *pace) begin(now time.Time) {
	if p.slowed() && now.Sub(p.slowedAt) > slowedFor {
		p.learned = 0
	}
	rate := p.limit
	if p.slowed() && (rate == 0 || p.learned < rate) {
		rate = p.learned
	}
	if rate == 0 {
		return
	}
	p.hold(now.Add(-catchUp))
	p.next = p.next.Add(time.Duration(float64(time.Second) / rate))
}

// done raises the pace: barely at first, while it is near what the handler takes,
// and then faster, until it doubles in about a second.
func (p *pace) done(now time.Time) {
	p.recent.add(now)
	if p.slowed() {
		age := now.Sub(p.slowedAt).Seconds()
		p.learned += min(0.02*age*age, 1)
	}
}

// slowDown drops the pace below the rate of recent successes. One burst of
// refusals counts once.
func (p *pace) slowDown(now time.Time) {
	if now.Sub(p.slowedAt) >= time.Second {
		p.learned, p.slowedAt = max(slowFactor*p.recent.perSecond(now), slowestPace), now
	}
}

// tally counts events over about the last second.
type tally struct {
	began             time.Time
	current, previous float64
}

func (t *tally) add(now time.Time) {
	t.advance(now)
	t.current++
}

func (t *tally) perSecond(now time.Time) float64 {
	t.advance(now)
	return t.current + t.previous*(1-now.Sub(t.began).Seconds())
}

func (t *tally) advance(now time.Time) {
	switch age := now.Sub(t.began); {
	case age >= 2*time.Second:
		*t = tally{began: now}
	case age >= time.Second:
		*t = tally{began: t.began.Add(time.Second), previous: t.current}
	}
}
