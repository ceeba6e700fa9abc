package throttle

import (
	"math"
	"time"
)

// headroom is how much of the time between an unloaded call and the timeout may go to load.
const headroom = 0.4

// limit is how many calls a handler can have at once and still answer well within the timeout.
//
// It assumes the worst: that the handler works through its calls one after another, so
// that twice the calls take twice as long. If 4 calls at once take 2 s each and 8 s is
// acceptable, it allows 16. A handler that is as fast with 16 is then allowed more, and one
// that takes milliseconds gets all of its concurrency with the first success.
type limit struct {
	calls, most int
	timeout     float64 // in seconds, as are the other times

	inFlight, latency float64 // averages of the latest calls
	unloaded          float64 // the latency of a call that runs alone
	last              float64 // the latency of the latest success
}

func newLimit(concurrency int, timeout time.Duration) limit {
	return limit{calls: min(max(concurrency/8, 4), concurrency), most: concurrency, timeout: timeout.Seconds()}
}

// forget starts again from one call.
func (l *limit) forget() {
	*l = limit{calls: 1, most: l.most, timeout: l.timeout}
}

// succeeded learns from a call that began as the last of inFlight.
func (l *limit) succeeded(inFlight int, took time.Duration) {
	l.last = took.Seconds()
	if l.inFlight == 0 {
		l.inFlight, l.latency, l.unloaded = float64(inFlight), l.last, l.last/float64(inFlight)
	} else if inFlight == 1 {
		l.unloaded += (l.last - l.unloaded) / 4
	}
	l.adjust(inFlight, l.last)
}

// timedOut learns from a timeout only if the latest success was slow too. Otherwise it may be poison that hangs.
func (l *limit) timedOut(inFlight int) {
	if l.last > l.timeout*headroom {
		l.adjust(inFlight, 2*l.timeout)
	}
}

func (l *limit) adjust(inFlight int, took float64) {
	// Load slows every call, so a fast one says more than a slow one, which may only have had more to do.
	step := 1 / 8.0
	if took < l.latency {
		step = 1 / 3.0
	}
	l.inFlight += (float64(inFlight) - l.inFlight) * step
	l.latency += (took - l.latency) * step
	l.unloaded = min(l.unloaded, l.latency, l.timeout)

	acceptable := l.unloaded + headroom*(l.timeout-l.unloaded)
	spare := acceptable / max(l.latency, 1e-6)
	fitting := min(l.inFlight*spare, float64(l.most))
	if l.latency > acceptable {
		l.calls = max(min(l.calls, int(fitting)), 1)
	} else {
		// The first calls to end are the quickest, so one call proves little unless it was very quick.
		l.calls = max(l.calls, min(int(math.Ceil(fitting)), l.calls+1+int(spare/16)))
	}
}
