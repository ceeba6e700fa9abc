// Package timing holds the ways in which kzhost waits: backing off, sleeping, grace periods and
// periodic purges. Every wait ends with its context. It also reads processor time, for limits that
// must hold on a busy machine.
package timing

import (
	"context"
	"math"
	"time"
)

// Backoff is a delay that grows with each failure, up to a limit.
type Backoff struct {
	Initial    time.Duration
	Multiplier float64
	Max        time.Duration
}

// After returns the delay that follows the given number of failures, from 1.
func (b Backoff) After(failures int) time.Duration {
	if b.Initial == 0 {
		return 0 // zero times an overflowed power is NaN
	}
	delay := float64(b.Initial) * math.Pow(b.Multiplier, float64(max(failures, 1)-1))
	if delay >= float64(b.Max) {
		return b.Max
	}
	return time.Duration(delay)
}

// Reconnect returns the delay before the next try at a server that has failed
// that many times in a row. It stays short, so that work resumes soon after the server.
func Reconnect(failures int) time.Duration {
	return Backoff{Initial: 50 * time.Millisecond, Multiplier: 2, Max: time.Second}.After(failures)
}

// Sleep waits for d, and reports whether ctx is still alive.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Beat waits for the clock's next multiple of period, and reports whether ctx is still alive. Loops
// with the same period thus wake at the same instant, so an idle process wakes once for all of
// them.
func Beat(ctx context.Context, period time.Duration) bool {
	return Sleep(ctx, period-time.Duration(time.Now().UnixNano())%period)
}

// Linger returns a context that ends a grace period after ctx does. It is for work that has begun
// and should be allowed to finish during a shutdown.
func Linger(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		Sleep(lingering, grace)
		cancel()
	})
	return lingering, func() {
		stop()
		cancel()
	}
}
