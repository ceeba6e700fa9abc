package consumer

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/throttle"
)

func kitQueue() config.Queue {
	return config.Queue{Pause: true, Retry: config.Retry{MaxAttempts: 5, Initial: 500 * time.Millisecond, Multiplier: 2, Max: 10 * time.Second}}
}

func TestAFailingMessageGetsTheKitsSchedule(t *testing.T) {
	var waits []float64
	s, h := step{action: wait}, history{}
	for s.action == wait {
		s, h = next(message.Outcome{}, throttle.Evidence{}, h, kitQueue())
		waits = append(waits, s.delay.Seconds())
	}
	if !slices.Equal(waits, []float64{0.5, 1, 2, 4, 0}) || s.action != deadLetter || h.attempts != 5 {
		t.Errorf("waits %v, then action %d after %d attempts", waits, s.action, h.attempts)
	}
}

func TestWhatSpendsAnAttempt(t *testing.T) {
	then := time.Now()
	tried := history{tries: 1, triedAt: then}
	before, since := throttle.Evidence{LastDone: then.Add(-time.Second)}, throttle.Evidence{LastDone: then.Add(time.Second)}
	paused := throttle.Evidence{Down: true, LastDone: since.LastDone}
	for _, c := range []struct {
		name     string
		kind     message.Kind
		evidence throttle.Evidence
		history  history
		want     bool
	}{
		{"a failure", message.Failed, before, tried, true},
		{"a failed probe", message.Failed, paused, tried, false},
		{"a permanent probe", message.Permanent, paused, tried, true},
		{"refused while others pass", message.Refused, since, tried, false},
		{"unavailable while others pass", message.Unavailable, since, tried, true},
		{"unavailable since the others passed", message.Unavailable, before, tried, false},
		{"unavailable at the first try", message.Unavailable, since, history{}, false},
		{"an unavailable probe", message.Unavailable, paused, tried, false},
	} {
		if got := spends(c.kind, c.evidence, c.history, true); got != c.want {
			t.Errorf("%s: got %t", c.name, got)
		}
		if !spends(c.kind, c.evidence, c.history, false) {
			t.Errorf("%s: spends nothing with pause: false", c.name)
		}
	}
}

func TestTheNextStepKeepsItsPromises(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		q := kitQueue()
		q.Pause = rapid.Bool().Draw(t, "pause")
		q.Retry.MaxAttempts = rapid.IntRange(1, 8).Draw(t, "max-attempts")
		q.Retry.Max = time.Duration(rapid.Int64Range(int64(time.Second), int64(48*time.Hour)).Draw(t, "max"))
		q.Retry.Initial = time.Duration(rapid.Int64Range(0, int64(q.Retry.Max)).Draw(t, "initial"))
		now, h := time.Now(), history{}
		for range 40 {
			o := message.Outcome{
				Kind:       message.Kind(rapid.IntRange(0, int(message.Refused)).Draw(t, "kind")),
				RetryAfter: time.Duration(rapid.Int64().Draw(t, "retry-after")),
			}
			e := throttle.Evidence{At: now, Down: q.Pause && rapid.Bool().Draw(t, "paused"), LastDone: now.Add(time.Duration(rapid.Int64Range(-9, 9).Draw(t, "done")))}
			s, after := next(o, e, h, q)
			outage := q.Pause && o.Kind != message.Permanent && (e.Down || o.Kind == message.Refused)
			switch {
			case (s.action == ack) != (o.Kind == message.Done):
				t.Fatalf("action %d follows %s", s.action, o.Kind)
			case outage && after.attempts != h.attempts:
				t.Fatalf("an outage spent an attempt")
			case (s.action == deadLetter) != (o.Kind == message.Permanent || after.attempts == q.Retry.MaxAttempts):
				t.Fatalf("action %d follows %s at attempt %d", s.action, o.Kind, after.attempts)
			case s.action != wait:
				return
			case s.delay < min(o.RetryAfter, time.Hour) || s.delay > max(q.Retry.Max, time.Hour):
				t.Fatalf("waits %s", s.delay)
			case after.attempts == h.attempts && s.delay < minFreeWait:
				t.Fatalf("a free try repeats after %s", s.delay)
			}
			h = after
		}
	})
}
