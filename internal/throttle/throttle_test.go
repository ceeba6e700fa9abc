package throttle

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kzhost/kzhost/internal/message"
)

func newThrottle(rate float64) *Throttle {
	q := defaultQueue()
	q.Concurrency, q.Rate = 8, rate
	return New(q, slog.New(slog.DiscardHandler))
}

func enter(t *testing.T, th *Throttle) *Ticket {
	t.Helper()
	ticket := &Ticket{Arrived: time.Now(), Weight: 1}
	if s := th.Enter(t.Context(), ticket); s.Action != Call {
		t.Fatalf("got %+v, want a call", s)
	}
	return ticket
}

// load keeps 64 messages in line for d. It returns the count of calls, and the most that ran at once.
func load(t *testing.T, th *Throttle, d, latency time.Duration, handler func() message.Outcome) (calls, peak int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	var mu sync.Mutex
	var running int
	call := func() message.Outcome {
		mu.Lock()
		defer mu.Unlock()
		calls, running = calls+1, running+1
		peak = max(peak, running)
		outcome := handler()
		mu.Unlock()
		time.Sleep(latency)
		mu.Lock()
		running--
		return outcome
	}
	var wg sync.WaitGroup
	for range 64 {
		wg.Go(func() {
			for ctx.Err() == nil {
				ticket := &Ticket{Arrived: time.Now(), Weight: 1}
				for s := th.Enter(ctx, ticket); s.Action == Call; {
					o := call()
					if o.Kind == message.Done {
						th.Done(ticket)
						break
					}
					s = th.Failed(ctx, ticket, &o)
				}
			}
		})
	}
	wg.Wait()
	return calls, peak
}

const quick = 5 * time.Millisecond

func always(o message.Outcome) func() message.Outcome {
	return func() message.Outcome { return o }
}

func TestConcurrencyAndRateAreReachedAndKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if _, peak := load(t, newThrottle(0), time.Second, quick, always(done)); peak != 8 {
			t.Errorf("%d calls at once, want 8", peak)
		}
		if calls, _ := load(t, newThrottle(10), 10*time.Second, quick, always(done)); calls < 99 || calls > 101 {
			t.Errorf("%d calls in 10 s at 10/s", calls)
		}
	})
}

func TestAnOutageIsProbedAFewTimesASecondAndEndsGradually(t *testing.T) {
	for _, outage := range []message.Outcome{offline, refused, unavailable} {
		synctest.Test(t, func(t *testing.T) {
			th := newThrottle(0)
			load(t, th, time.Second, quick, always(outage))
			if calls, peak := load(t, th, 10*time.Second, quick, always(outage)); calls < 19 || calls > 41 || peak != 1 || th.State().PausedAt.IsZero() {
				t.Errorf("%+v: %d probes in 10 s, %d at once", outage, calls, peak)
			}
			time.Sleep(probeInterval)
			if _, peak := load(t, th, rampStep+quick, quick, always(done)); peak > 2 {
				t.Errorf("%+v: %d calls at once just after the outage", outage, peak)
			}
			if _, peak := load(t, th, time.Second, quick, always(done)); peak != 8 || th.State() != (State{th.State().FailureShare, 8, time.Time{}, ""}) {
				t.Errorf("%+v: %d calls at once after the outage, and the state %+v", outage, peak, th.State())
			}
		})
	}
}

func TestARateLimiterIsFollowedClosely(t *testing.T) {
	for _, limit := range []int{5, 50, 500} {
		synctest.Test(t, func(t *testing.T) {
			th, second, inSecond, accepted := newThrottle(0), int64(0), 0, 0
			calls, _ := load(t, th, time.Minute, quick, func() message.Outcome {
				if now := time.Now().Unix(); now != second {
					second, inSecond = now, 0
				}
				if inSecond++; inSecond > limit {
					return message.Outcome{Kind: message.Refused, SlowDown: true}
				}
				accepted++
				return done
			})
			if accepted < limit*60*8/10 || calls > accepted*12/10 {
				t.Errorf("limit %d/s: %d accepted in a minute, of %d calls", limit, accepted, calls)
			}
			load(t, th, slowedFor+time.Second, quick, always(done))
			if calls, _ := load(t, th, time.Second, quick, always(done)); calls < 1600 {
				t.Errorf("limit %d/s: %d calls a second once it is gone", limit, calls)
			}
		})
	}
}

func TestTheFailuresOfOneCommitAreNotAStreak(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		th := newThrottle(0)
		batch := make([]*Ticket, 400)
		for i := range batch {
			batch[i] = enter(t, th)
			th.Committing(batch[i])
			time.Sleep(time.Microsecond)
		}
		var failures sync.WaitGroup
		for i := 19; i < len(batch); i += 20 {
			failures.Go(func() {
				if s := th.Failed(t.Context(), batch[i], &failed); s.Action != Wait || batch[i].Attempts != 1 {
					t.Errorf("message %d got %+v, after %d attempts", i, s, batch[i].Attempts)
				}
			})
		}
		synctest.Wait()
		for i, ticket := range batch {
			if i%20 != 19 {
				th.Done(ticket)
			}
		}
		failures.Wait()
	})
}

func TestACommitThatHangsHoldsUpNoVerdictForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		th, began := newThrottle(0), time.Now()
		hanging := enter(t, th)
		th.Committing(hanging)
		if s := th.Failed(t.Context(), enter(t, th), &failed); s.Action != Wait || time.Since(began) > 2*maxCommit {
			t.Errorf("got %+v after %v", s, time.Since(began))
		}
		if s := th.Failed(t.Context(), hanging, &failed); s.Action != Wait {
			t.Errorf("got %+v", s)
		}
	})
}

func TestNoMessageIsHeldForOverTenMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		th, began := newThrottle(0), time.Now()
		ticket, s := enter(t, th), Step{Action: Call}
		for s.Action == Call {
			s = th.Failed(t.Context(), ticket, &offline)
		}
		if held := time.Since(began); s.Action != Park || held < maxHeld || held > maxHeld+time.Second || ticket.Record != (Record{}) {
			t.Errorf("got %+v after %v, with the record %+v", s, held, ticket.Record)
		}
	})
}

func TestTheLogSaysWhatChangedAndDoesNotFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		th, calls := New(defaultQueue(), slog.New(slog.NewTextHandler(&log, nil))), 0
		load(t, th, time.Minute, quick, func() message.Outcome {
			if calls++; calls%2 == 0 {
				return done
			}
			return offline
		})
		load(t, th, time.Second, quick, always(done))
		if pauses := strings.Count(log.String(), "handler paused"); pauses == 0 || pauses > 7 || strings.Count(log.String(), "handler resumed") != pauses {
			t.Errorf("a handler that came and went for a minute left:\n%s", &log)
		}
		if load(t, th, time.Minute, 15*time.Second, always(done)); !strings.Contains(log.String(), "fewer calls at once") {
			t.Errorf("a handler that got slow left:\n%s", &log)
		}
	})
}
