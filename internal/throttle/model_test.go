package throttle

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/kzhost/kzhost/internal/message"
)

var (
	done        = message.Outcome{Kind: message.Done}
	failed      = message.Outcome{Kind: message.Failed}
	unavailable = message.Outcome{Kind: message.Unavailable}
	refused     = message.Outcome{Kind: message.Refused}
	offline     = message.Outcome{Kind: message.Refused, Offline: true}
	permanent   = message.Outcome{Kind: message.Permanent}
)

const forever = 1000 * time.Hour

// fails makes the handler fail for poison, and for that share of other calls until it is mended.
func (s *simulation) fails(with message.Outcome, share float64, mendedAt time.Duration) {
	s.answer = func(m *simMessage) (message.Outcome, time.Duration) {
		took := time.Millisecond + time.Duration(s.random.Int64N(int64(9*time.Millisecond)))
		if m.poison || s.elapsed() < mendedAt && s.random.Float64() < share {
			return with, took
		}
		return done, took
	}
}

// takes makes every call succeed, in a time between the two.
func (s *simulation) takes(least, most time.Duration) {
	s.answer = func(*simMessage) (message.Outcome, time.Duration) {
		return done, least + time.Duration(s.random.Int64N(int64(most-least+1)))
	}
}

// The mixes are drawn from fixed seeds, since a promise of chances fails for some seed or other.
func TestRandomMixesKeepThePromises(t *testing.T) {
	t.Parallel()
	for seed := range uint64(150) {
		s := newSimulation(seed, defaultQueue(), 1+int(seed%3))
		pick := s.random.IntN
		var (
			outcome  = []message.Outcome{failed, failed, unavailable, refused, offline}[pick(5)]
			share    = []float64{0, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1}[pick(8)]
			gap      = []time.Duration{0, 100 * time.Millisecond, 3 * time.Second, time.Minute}[pick(4)]
			latency  = []time.Duration{time.Millisecond, 50 * time.Millisecond, time.Second}[pick(3)]
			poison   = []float64{0, 0.01, 0.05}[pick(3)]
			restarts = pick(3)
			n        = 60 + 600/(1+int(gap/time.Second))
			lasts    = max(time.Minute, time.Duration(n)*gap)
		)
		s.workers = make([]time.Time, []int{0, 4, 16}[pick(3)])
		mix := fmt.Sprintf("seed %d: %d messages %v apart, %v of them poison; %v %v of calls; %d workers that take %v; %d hosts, %d restarts",
			seed, n, gap, poison, outcome.Kind, share, len(s.workers), latency, len(s.hosts), restarts)
		s.answer = func(m *simMessage) (message.Outcome, time.Duration) {
			switch {
			case s.elapsed() < lasts && s.random.Float64() < share:
				return outcome, latency
			case m.poison:
				return failed, latency
			}
			return done, latency
		}
		s.send(n, 0, gap, func(int) bool { return s.random.Float64() < poison })
		s.send(300, lasts, time.Second, none) // for poison to be told by
		for range restarts {
			s.after(time.Duration(s.random.Int64N(int64(lasts))), func() { s.restart(pick(len(s.hosts))) })
		}
		s.run(lasts + time.Hour)

		handful := 3
		if gap >= 3*time.Second && share < 1 {
			handful = 6 // on thin traffic a fluke ends a streak before the average has risen
		}
		if dead := count(s.messages, healthyAndDead); dead > handful*(len(s.hosts)+restarts) {
			t.Errorf("%s: %d healthy messages died", mix, dead)
		}
		if s.timeouts > 0 {
			t.Errorf("%s: %d calls timed out", mix, s.timeouts)
		}
		if s.unsettled > 0 {
			t.Errorf("%s: %d messages were neither handled nor dead-lettered", mix, s.unsettled)
		}
	}
}

func TestABacklogOutlastsAnyShareOfFailures(t *testing.T) {
	t.Parallel()
	for _, outcome := range []message.Outcome{failed, unavailable} {
		for seed, share := range []float64{0.1, 0.2, 0.5, 0.8, 0.9, 0.99, 1} {
			s := newSimulation(uint64(seed), defaultQueue(), 1)
			s.fails(outcome, share, time.Minute)
			s.send(5000, 0, 0, none)
			s.run(90 * time.Second)
			if dead := count(s.messages, healthyAndDead); dead > 1 || s.unsettled > 0 {
				t.Errorf("%v %v: %d died, and %d were left 30 s after the mend", outcome.Kind, share, dead, s.unsettled)
			}
		}
	}
}

func TestATriedBacklogOutlastsFlukesRelapsesAndRestarts(t *testing.T) {
	t.Parallel()
	for _, successes := range []int{1, 100} {
		for _, restart := range []bool{false, true} {
			s, left := newSimulation(1, defaultQueue(), 1), 0
			s.answer = func(*simMessage) (message.Outcome, time.Duration) {
				if left--; left >= 0 || s.elapsed() > 5*time.Minute {
					return done, time.Millisecond
				}
				return failed, time.Millisecond
			}
			for i := range 9 {
				s.after(time.Duration(i+1)*30*time.Second, func() { left = successes })
				if restart {
					s.after(time.Duration(i)*30*time.Second+20*time.Second, func() { s.restart(0) })
				}
			}
			s.send(2000, 0, 0, none)
			s.run(5*time.Minute - time.Second)
			paused := s.hosts[0].model.paused()
			if s.run(time.Hour); count(s.messages, healthyAndDead) > 0 || s.unsettled > 0 || !paused {
				t.Errorf("%d successes at a time, restarts %t: %d died, %d are left, paused %t",
					successes, restart, count(s.messages, healthyAndDead), s.unsettled, paused)
			}
		}
	}
}

func TestATrickleLosesThreeAtMostToATotalOutage(t *testing.T) {
	for _, gap := range []time.Duration{3 * time.Second, 10 * time.Second, time.Hour} {
		s := newSimulation(1, defaultQueue(), 1)
		s.fails(failed, 1, 10*gap)
		s.send(10, 0, gap, none)
		if s.run(forever); count(s.messages, healthyAndDead) > 3 || s.unsettled > 0 {
			t.Errorf("one every %v: %d died, %d are left", gap, count(s.messages, healthyAndDead), s.unsettled)
		}
	}
}

func TestOneFailingMessageGetsExactlyItsAttemptsOnSchedule(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		q := defaultQueue()
		q.Retry.MaxAttempts = rapid.IntRange(1, 60).Draw(t, "max-attempts")
		q.Retry.Max = time.Duration(rapid.IntRange(1, 600).Draw(t, "max")) * time.Second
		s := newSimulation(1, q, rapid.IntRange(1, 3).Draw(t, "hosts"))
		s.fails(failed, 0, 0)
		s.send(rapid.IntRange(0, 200).Draw(t, "healthy"), 0, time.Duration(rapid.IntRange(0, 5000).Draw(t, "gap"))*time.Millisecond, none)
		m := s.send(1, time.Duration(rapid.IntRange(0, 9).Draw(t, "delay"))*time.Second, 0, all)[0]
		s.run(forever)

		if !m.dead || len(m.calls) != q.Retry.MaxAttempts {
			t.Fatalf("dead is %t after %d calls", m.dead, len(m.calls))
		}
		for i, want := 1, q.Retry.Initial; i < len(m.calls); i, want = i+1, min(2*want, q.Retry.Max) {
			if got := m.calls[i] - m.calls[i-1]; got < want || got > want+time.Second {
				t.Fatalf("call %d came after %v, want %v", i+1, got, want)
			}
		}
	})
}

func TestPoisonInABacklogDiesAfterItsAttemptsOrAFewMore(t *testing.T) {
	t.Parallel()
	for _, flaky := range []float64{0, 0.01} {
		s := newSimulation(1, defaultQueue(), 1)
		s.fails(failed, flaky, forever)
		s.send(20_000, 0, 0, func(int) bool { return s.random.IntN(20) == 0 })
		s.run(time.Minute)
		late := count(s.messages, func(m *simMessage) bool { return m.dead && len(m.calls) > 8 })
		if late > 0 || s.unsettled > 5 || count(s.messages, healthyAndDead) > 0 {
			t.Errorf("%d took over 8 calls, %d wait for more traffic, %d healthy ones died", late, s.unsettled, count(s.messages, healthyAndDead))
		}
	}
}

func TestABurstOfPoisonDiesWhileOthersSucceed(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name         string
		burst        int
		outcome      message.Outcome
		takes        time.Duration
		firstTries   time.Duration // are over after this
		healthyWaits time.Duration // from then on
		dead         time.Duration
	}{
		{"fails", 5000, failed, time.Millisecond, 10 * time.Second, 5 * time.Second, 3 * time.Minute},
		{"is unavailable", 20, unavailable, time.Millisecond, 10 * time.Second, time.Second, 3 * time.Minute},
		{"hangs", 100, done, forever, 125 * time.Second, time.Second, 20 * time.Minute},
	} {
		s := newSimulation(1, defaultQueue(), 1)
		s.answer = func(m *simMessage) (message.Outcome, time.Duration) {
			if m.poison {
				return c.outcome, c.takes
			}
			return done, time.Millisecond
		}
		poison := s.send(c.burst, 0, 0, all)
		healthy := s.send(int(c.dead/time.Second), 0, time.Second, none)
		s.run(c.dead)
		heldUp := count(healthy, func(m *simMessage) bool { return !m.done || m.settled > max(m.sent, c.firstTries)+c.healthyWaits })
		if alive := count(poison, unsettled); alive > 0 || heldUp > 0 {
			t.Errorf("a burst that %s: %d are alive after %v, and %d healthy ones were held up", c.name, alive, c.dead, heldUp)
		}
	}
}

func TestVerdictsThatNeedNoEvidence(t *testing.T) {
	for _, c := range []struct {
		pause   bool
		outcome message.Outcome
		calls   int
	}{{true, permanent, 1}, {false, permanent, 1}, {false, failed, 5}, {false, unavailable, 5}, {false, offline, 5}} {
		q := defaultQueue()
		q.Pause = c.pause
		s := newSimulation(1, q, 1)
		s.fails(c.outcome, 1, forever)
		s.send(200, 0, 0, none)
		s.run(8 * time.Second)
		if n := count(s.messages, func(m *simMessage) bool { return m.dead && len(m.calls) == c.calls }); n != 200 {
			t.Errorf("pause: %t, %v: %d of 200 died after %d calls", c.pause, c.outcome.Kind, n, c.calls)
		}
	}
}

func TestAnOutageEndsInOrder(t *testing.T) {
	for _, c := range []struct {
		outcome  message.Outcome
		overtake int // the probe that finds the handler mended
	}{{offline, 0}, {refused, 1}, {unavailable, 1}, {failed, 1}} {
		for _, n := range []int{2, 400} {
			if n == 2 && c.outcome.Kind == message.Failed {
				continue // too few to tell from poison
			}
			for _, lasts := range []time.Duration{40 * time.Second, 590 * time.Second} {
				s := newSimulation(1, defaultQueue(), 1)
				s.fails(c.outcome, 1, lasts)
				s.send(n/2, 0, 0, none)
				s.send(n/2, 30*time.Second, 0, none)
				s.run(forever)
				calls := count(s.messages, func(m *simMessage) bool { return m.done })
				rest := s.handled[c.overtake:]
				if calls != n || !slices.IsSortedFunc(rest, func(a, b *simMessage) int { return a.id - b.id }) {
					t.Errorf("%+v for %v: %d of %d were handled, or not in order", c.outcome, lasts, calls, n)
				}
			}
		}
	}
}

func TestAMessageThatAloneIsRefusedDoesNotKeepTheHandlerPaused(t *testing.T) {
	s := newSimulation(1, defaultQueue(), 1)
	s.fails(refused, 0, 0)
	stuck := s.send(20, 0, 0, all)
	healthy := s.send(100, time.Minute, time.Second, none)
	s.run(3 * time.Minute)
	if late := count(healthy, func(m *simMessage) bool { return !m.done || m.settled > m.sent+time.Second }); late > 0 || count(stuck, unsettled) != 20 {
		t.Errorf("%d healthy messages were held up, and %d refused ones are alive", late, count(stuck, unsettled))
	}
}

func TestASlowHandlerIsKeptBusyButNotOverloaded(t *testing.T) {
	t.Parallel()
	const second = time.Second
	for _, c := range []struct {
		hosts, workers int // no workers: as many as there are calls
		least, most    time.Duration
		wasFast        bool
		timeouts, time float64 // for each message, and beside the least possible
	}{
		{1, 4, 3 * second, 3 * second, false, 0, 1.05},
		{3, 4, 3 * second, 3 * second, false, 0, 1.05},
		{1, 4, 1 * second, 5 * second, false, 0, 1.05},
		{1, 1, 3 * second, 3 * second, false, 0, 1.05},
		{1, 4, 3 * second, 3 * second, true, 0.15, 1.2},
		{1, 1, 12 * second, 12 * second, false, 0.7, 1.7}, // any second call times out
		{1, 0, 3 * second, 3 * second, false, 0, 1.1},
		{1, 0, 12 * second, 12 * second, false, 0, 1.2},
		{1, 0, 1 * second, 18 * second, false, 0, 1.2},
	} {
		s := newSimulation(1, defaultQueue(), c.hosts)
		if c.wasFast {
			s.takes(time.Millisecond, time.Millisecond)
			s.send(100, 0, 0, none)
			s.run(forever)
		}
		s.workers = make([]time.Time, c.workers)
		s.takes(c.least, c.most)
		const rounds = 75
		n := rounds * c.workers
		if n == 0 {
			n = rounds * s.queue.Concurrency
		}
		s.send(n, 0, 0, none)
		s.run(2 * time.Hour)
		took := float64(s.elapsed()) / float64(rounds*(c.least+c.most)/2)
		if handled := count(s.messages, func(m *simMessage) bool { return m.done }); handled != len(s.messages) || float64(s.timeouts) > c.timeouts*float64(n) || took > c.time {
			t.Errorf("%+v: %d handled, %d timeouts, in %.2f times the least", c, handled, s.timeouts, took)
		}
	}
}

func TestQuickCallsDoNotMakeSlowOnesLookLikeLoad(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		s := newSimulation(seed, defaultQueue(), 1)
		s.answer = func(*simMessage) (message.Outcome, time.Duration) {
			if s.random.IntN(5) == 0 {
				return done, time.Millisecond
			}
			return done, 15 * time.Second
		}
		const rounds, mean = 100, 12 * time.Second
		s.send(rounds*s.queue.Concurrency, 0, 0, none)
		if s.run(rounds * mean * 13 / 10); s.unsettled > 0 {
			t.Errorf("seed %d: %d are left, and the limit is %d", seed, s.unsettled, s.hosts[0].model.limit.calls)
		}
	}
}

func TestAConnectionThatFailsNowAndThenPausesNothing(t *testing.T) {
	s := newSimulation(1, defaultQueue(), 1)
	s.fails(offline, 0.05, forever)
	s.send(5000, 0, 0, none)
	if s.run(time.Second + time.Second/4); s.unsettled > 0 || !s.hosts[0].model.resumedAt.IsZero() {
		t.Errorf("%d are left, or the handler was paused", s.unsettled)
	}
}

// On an ordered queue, the key of such a message can fill the prefetch, and then no other call is to come.
func TestPoisonThatHasMetAnOutageDiesOnceTheHandlerIsSeenToBeWell(t *testing.T) {
	for _, others := range []int{0, 20} {
		s := newSimulation(1, defaultQueue(), 1)
		s.answer = func(m *simMessage) (message.Outcome, time.Duration) {
			switch {
			case s.elapsed() < 3*time.Second:
				return unavailable, time.Millisecond
			case m.poison:
				return failed, time.Millisecond
			}
			return done, time.Millisecond
		}
		poison := s.send(1, 0, 0, all)[0]
		s.send(others, 0, 0, none)
		if s.run(5 * time.Minute); !poison.dead || s.unsettled > 0 {
			t.Errorf("with %d others, it is alive after %d calls", others, len(poison.calls))
		}
	}
}

func TestAHandlerThatComesAndGoesLikeClockworkCostsAHandful(t *testing.T) {
	t.Parallel()
	for _, period := range []time.Duration{4 * time.Second, 5 * time.Second, 10 * time.Second} {
		s := newSimulation(1, defaultQueue(), 3)
		s.answer = func(*simMessage) (message.Outcome, time.Duration) {
			if s.elapsed()%period > period/4 {
				return failed, time.Millisecond
			}
			return done, time.Millisecond
		}
		for at := time.Duration(0); at < time.Hour; at += time.Duration(s.random.ExpFloat64() * float64(time.Second/2)) {
			s.send(1, at, 0, none)
		}
		if s.run(2 * time.Hour); count(s.messages, healthyAndDead) > 3*len(s.hosts) || s.unsettled > 0 {
			t.Errorf("up for a quarter of every %v: %d of %d died, and %d are left", period, count(s.messages, healthyAndDead), len(s.messages), s.unsettled)
		}
	}
}
