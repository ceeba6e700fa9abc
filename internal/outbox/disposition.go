package outbox

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/timing"
)

const (
	minBackoff = time.Second
	maxBackoff = 15 * time.Minute
)

// Disposition is what becomes of a row after one try.
type Disposition struct {
	Result   Result
	Attempts int64         // the row's new count, if it is retried or failed
	Delay    time.Duration // before a retried row is due again
}

// Result is the state in which a try leaves a row.
type Result uint8

// The results of a try.
const (
	Pending   Result = iota // left as it is
	Published               // confirmed by the broker
	Dropped                 // recorded as published, though no queue wanted it
	Retried                 // due again after a delay
	Failed                  // kept, and never due again
)

// Delivered reports whether the row is finished with, so that the next of its key may follow.
func (r Result) Delivered() bool { return r == Published || r == Dropped }

// AnyFailed reports whether one of the rows has failed for good.
func AnyFailed(rows []*Row) bool {
	return slices.ContainsFunc(rows, func(r *Row) bool { return r.Disposition.Result == Failed })
}

// decide returns the disposition of a row whose publish ended with err. Only the row's
// own fault spends an attempt.
func decide(err error, attempts int64, maxAttempts int, dropUnroutable bool) Disposition {
	switch {
	case err == nil:
		return Disposition{Result: Published}
	case errors.Is(err, broker.ErrOffline):
		return Disposition{Result: Pending}
	case errors.Is(err, broker.ErrUnroutable) && dropUnroutable:
		return Disposition{Result: Dropped}
	case errors.Is(err, broker.ErrNacked):
		return Disposition{Result: Retried, Attempts: attempts, Delay: minBackoff}
	case attempts >= int64(maxAttempts)-1:
		return Disposition{Result: Failed, Attempts: max(attempts, int64(maxAttempts))}
	}
	backoff := timing.Backoff{Initial: minBackoff, Multiplier: 2, Max: maxBackoff}
	return Disposition{Result: Retried, Attempts: attempts + 1, Delay: backoff.After(int(attempts) + 1)}
}

// nackSpell times the retries of rows that a full queue refuses.
//
// Such a row must back off, since each try sends another copy to the other bound queues. But it is
// not at fault, so its tries are not counted, and there is no count to compute a delay from. The delay is
// instead the time for which refusals have gone on: a row that is refused 4 s after they began waits
// 4 s, is refused again at 8 s, and waits 8 s. A row that is younger than that waits only its own age.
type nackSpell struct {
	mu         sync.Mutex
	began, end time.Time // the spell ends if no row is refused by then
}

func (s *nackSpell) delay(now, createdAt time.Time) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now.After(s.end) {
		s.began = now
	}
	delay := min(max(min(now.Sub(s.began), now.Sub(createdAt)), minBackoff), maxBackoff)
	if end := now.Add(delay + 10*minBackoff); end.After(s.end) {
		s.end = end
	}
	return delay
}
