package outbox

import (
	"errors"
	"sync"
	"time"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/timing"
)

const (
	minBackoff = time.Second
	maxBackoff = 15 * time.Minute
)

// fate is what becomes of a row after one try.
type fate struct {
	result   result
	attempts int64
	delay    time.Duration // of a row that is retried
}

type result uint8

const (
	pending result = iota // left as it is
	published
	dropped // marked as published, though no queue wanted it
	retried
	failed
)

// decide returns the fate of a row whose publish ended with err. Only the row's
// own fault spends an attempt.
func decide(err error, attempts int64, maxAttempts int, dropUnroutable bool) fate {
	switch {
	case err == nil:
		return fate{result: published}
	case errors.Is(err, broker.ErrOffline):
		return fate{result: pending}
	case errors.Is(err, broker.ErrUnroutable) && dropUnroutable:
		return fate{result: dropped}
	case errors.Is(err, broker.ErrNacked):
		return fate{result: retried, attempts: attempts, delay: minBackoff}
	case attempts >= int64(maxAttempts)-1:
		return fate{result: failed, attempts: max(attempts, int64(maxAttempts))}
	}
	backoff := timing.Backoff{Initial: minBackoff, Multiplier: 2, Max: maxBackoff}
	return fate{result: retried, attempts: attempts + 1, delay: backoff.After(int(attempts) + 1)}
}

// nackSpell is a stretch of time in which a queue keeps refusing rows. Each try
// copies a row to the other bound queues, so it must back off, but it has no
// count of those tries. It waits as long as it has been refused, which doubles.
type nackSpell struct {
	mu         sync.Mutex
	began, end time.Time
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
