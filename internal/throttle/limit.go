package throttle

import (
	"math"
	"time"
)

const (
	// headroom is how much of the time between an unloaded call and the timeout may go to load.
	headroom      = 0.4
	latencyMemory = 16 // calls, or half of the limit if that is more
	// Once the calls in flight are down to the first share of their peak, latency
	// should be under the second share of its own. Otherwise the cut did not help.
	cutTo, helpedTo = 0.6, 0.7
)

// limit is how many calls a handler can have at once and still answer well within the timeout.
//
// It assumes the worst: that the handler works through its calls one after another, so
// that twice the calls take twice as long. If 4 calls at once take 2 s each and 8 s is
// acceptable, it allows 16. A handler that is as fast with 16 is then allowed more, and one
// that takes milliseconds gets all of its concurrency with the first success. One that is
// no faster after a cut is simply slow, so its latency becomes the norm, and the limit grows back.
type limit struct {
	calls, most int
	timeout     float64 // in seconds, as are the other times

	mean     level
	samples  float64 // in the mean
	peak     level   // of the mean, since its latency was last acceptable
	unloaded float64 // the latency that is not due to load
	last     float64 // the latency of the latest success
}

type level struct{ inFlight, latency float64 }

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
	if inFlight == 1 && l.unloaded == 0 {
		l.unloaded = l.last
	} else if inFlight == 1 {
		l.unloaded += (l.last - l.unloaded) / 4
	}
	l.adjust(inFlight, l.last)
	if l.mean.inFlight < l.peak.inFlight*cutTo {
		if l.mean.latency > l.peak.latency*helpedTo {
			l.unloaded = l.mean.latency
		}
		l.peak = level{}
	}
}

// timedOut learns from a timeout only if the latest success was slow too. Otherwise it may be poison that hangs.
func (l *limit) timedOut(inFlight int) {
	if l.last > l.timeout*headroom {
		l.adjust(inFlight, 2*l.timeout)
	}
}

func (l *limit) adjust(inFlight int, took float64) {
	memory := max(float64(l.calls)/2, latencyMemory)
	l.samples = min(l.samples+1, memory)
	l.mean.inFlight += (float64(inFlight) - l.mean.inFlight) / l.samples
	l.mean.latency += (took - l.mean.latency) / l.samples
	// It sinks slowly, or a few quick calls would make all the others look like load.
	l.unloaded = min(l.unloaded-max(l.unloaded-l.mean.latency, 0)/(2*memory), l.timeout)

	acceptable := l.unloaded + headroom*(l.timeout-l.unloaded)
	spare := acceptable / max(l.mean.latency, 1e-6)
	fitting := min(l.mean.inFlight*spare, float64(l.most))
	if spare < 1 {
		l.calls = max(min(l.calls, int(fitting)), 1)
		l.peak = level{max(l.peak.inFlight, l.mean.inFlight), max(l.peak.latency, l.mean.latency)}
		return
	}
	// The first calls to end are the quickest, so one call proves little unless it was very quick.
	l.calls = max(l.calls, min(int(math.Ceil(fitting)), l.calls+1+int(spare/16)))
	l.peak = level{}
}
