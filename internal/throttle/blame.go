package throttle

import (
	"math"
	"time"

	"github.com/kzhost/kzhost/internal/message"
)

const (
	memory     = 20   // calls, which the failure share averages over
	leastShare = 0.05 // no handler is taken to be more reliable than this, so one failure never proves much
	flakyShare = 1 / 3.0
	downShare  = 0.8
	downStreak = 4 // messages that fail with no success between them
	// fullProof is the guilt that no max-attempts can raise: one chance in 100,000.
	fullProof = 5
)

// Record is what has happened to a message on its queue. It travels with the
// message when that is parked.
type Record struct {
	Tries    int // calls that reached the handler and failed
	Attempts int // those of them that were counted against the message
	// Guilt is n if one healthy message in 10ⁿ would have failed those attempts too.
	Guilt float64
	// Excused says that it has failed in an outage, and not yet again beside a healthy handler.
	Excused  bool
	FailedAt time.Time
}

// innocence is the chance that a healthy message would have fared as badly.
func (r *Record) innocence() float64 { return math.Pow(10, -r.Guilt) }

// evidence is what a handler's calls say about it. It decides whether a failure is
// the message's fault or the handler's.
//
// The difficulty is which calls to believe. A first try is a fair sample, but a retry is
// of a message that was picked for having failed. If retries counted in full, the poison
// that is left after a backlog would look like an outage, and never die. If they did not
// count, a backlog that was tried in one outage would look like poison in the next. So a
// retry counts as far as its message is likely to be healthy: by its innocence, and by
// how often retries have been succeeding. That weight is the same whatever its outcome.
type evidence struct {
	average     float64 // of the failures among the latest calls
	streak      float64 // the failures since the last success, weighted in the same way
	relapses    float64 // the share of the latest retries that failed though others succeeded
	lastSuccess time.Time
}

// share returns the chance that a call with a healthy message fails now.
func (e *evidence) share() float64 {
	if math.Round(e.streak) >= downStreak {
		return 1
	}
	return e.average
}

func (e *evidence) add(failed, weight float64) {
	e.average += (failed - e.average) * weight / memory
	e.average = max(e.average, 1e-9) // or it would sink to numbers that processors are slow with
}

func (e *evidence) weight(r *Record) float64 {
	if r.Tries == 0 {
		return 1
	}
	return (1 - e.relapses) * (1 - e.relapses) * r.innocence()
}

// succeeded learns from a call that succeeded.
func (e *evidence) succeeded(now time.Time, r *Record) {
	if r.Attempts > 1 && r.FailedAt.After(e.lastSuccess) {
		// Nothing else was heard from the handler, and the failures that were
		// discounted as this message's fault turn out to have been the handler's.
		e.add(1, float64(min(r.Attempts-1, fullProof)))
	}
	e.add(0, e.weight(r))
	if r.Tries > 0 {
		e.relapses -= e.relapses / memory
	}
	e.streak, e.lastSuccess = 0, now
}

// failed learns from a call that failed, and notes it in the message's record. It
// reports whether the failure counts against the message.
func (e *evidence) failed(now time.Time, r *Record, kind message.Kind) (blamed bool) {
	share := e.share() // before this failure, which must not be its own excuse
	othersSucceeded := r.Tries > 0 && e.lastSuccess.After(r.FailedAt)
	// With no success since its last failure, a message is blamed only for lack of any
	// other suspect. That is how one message on a quiet queue gets its max-attempts.
	needsSuccess := !othersSucceeded && (r.Excused || kind != message.Failed)

	if r.Tries == 0 || !needsSuccess { // or it is the same news again
		e.streak += e.weight(r)
		e.add(1, e.weight(r))
	}
	if othersSucceeded {
		e.relapses += (1 - e.relapses) / memory
	}
	r.Tries, r.FailedAt = r.Tries+1, now

	if e.share() >= downShare || share >= flakyShare && !othersSucceeded {
		r.Excused = true
		return false
	}
	if needsSuccess || kind == message.Refused {
		return false
	}
	r.Excused = r.Excused && share >= flakyShare
	r.Guilt -= math.Log10(max(share, leastShare))
	return true
}

// proven reports whether a message has failed too often to be healthy. Each attempt
// that the file allows asks for ten times the certainty.
func (r *Record) proven(maxAttempts int) bool {
	return r.Guilt > float64(min(maxAttempts, fullProof))
}
