package outbox

import (
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/kzhost/kzhost/internal/broker"
)

func TestOnlyItsOwnFaultCostsARowAnAttempt(t *testing.T) {
	errFault := errors.New("too large")
	rapid.Check(t, func(t *rapid.T) {
		err := rapid.SampledFrom([]error{nil, broker.ErrOffline, broker.ErrNacked, broker.ErrUnroutable, errFault}).Draw(t, "err")
		attempts := rapid.Int64Range(math.MinInt32, math.MaxInt32).Draw(t, "attempts")
		limit, drop := rapid.IntRange(1, 1000).Draw(t, "max-attempts"), rapid.Bool().Draw(t, "drop")
		f := decide(err, attempts, limit, drop)
		unroutable := errors.Is(err, broker.ErrUnroutable)
		atFault := errors.Is(err, errFault) || unroutable && !drop
		switch {
		case (f.Result == Published) != (err == nil), (f.Result == Dropped) != (unroutable && drop):
			t.Fatalf("marked or not marked wrongly: %+v", f)
		case (f.Result == Failed) != (atFault && attempts+1 >= int64(limit)):
			t.Fatalf("failed or not failed wrongly: %+v", f)
		case f.Attempts > math.MaxInt32:
			t.Fatalf("the count overflows: %+v", f)
		case f.Result == Retried && ((f.Attempts > attempts) != atFault || f.Delay < time.Second || f.Delay > 15*time.Minute):
			t.Fatalf("backs off wrongly: %+v", f)
		}
	})
}

func TestARowThatAFullQueueRefusesIsTriedEverLessOften(t *testing.T) {
	var spell nackSpell
	began := time.Now()
	created, now, tries := began.Add(-24*time.Hour), began, 0
	for ; now.Sub(began) < time.Hour; tries++ {
		now = now.Add(spell.delay(now, created))
	}
	if tries > 15 {
		t.Errorf("%d tries in an hour", tries)
	}
	if delay := spell.delay(now, now); delay != time.Second {
		t.Errorf("a new row waits %s", delay)
	}
	if delay := spell.delay(now.Add(time.Minute), created); delay != time.Second {
		t.Errorf("after the spell a row waits %s", delay)
	}
}

func TestHeadersKeepTheirTypesAndDigits(t *testing.T) {
	got, err := parseHeaders([]byte(`{"s": "x", "n": 9007199254740993, "huge": 123456789012345678901234567890, "f": 1.5, "o": {"l": [true, null, 1]}}`))
	want := broker.Table{
		"s": "x", "n": int64(9007199254740993), "huge": "123456789012345678901234567890", "f": 1.5,
		"o": broker.Table{"l": []any{true, nil, int64(1)}},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, %v", got, err)
	}
	for _, text := range []string{`[1]`, `"x"`, `7`, `{"a":`} {
		if _, err := parseHeaders([]byte(text)); !errors.Is(err, errHeaders) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestHeadersAreTheSameHoweverOftenTheyAreEncoded(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		text, _ := json.Marshal(rapid.MapOf(rapid.String(), rapid.Int64()).Draw(t, "headers"))
		want, _ := parseHeaders(text)
		for range 2 {
			text, _ = json.Marshal(string(text))
			if got, err := parseHeaders(text); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("%s: got %v, %v", text, got, err)
			}
		}
	})
}
