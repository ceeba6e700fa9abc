package timing

import (
	"context"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	b := Backoff{Initial: 500 * time.Millisecond, Multiplier: 2, Max: 10 * time.Second}
	var got []float64
	for failures := 1; failures <= 7; failures++ {
		got = append(got, b.After(failures).Seconds())
	}
	if want := []float64{0.5, 1, 2, 4, 8, 10, 10}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestBackoffNeverShrinksOrOverflows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		initial := rapid.Int64Range(0, int64(24*time.Hour)).Draw(t, "initial")
		b := Backoff{
			Initial:    time.Duration(initial),
			Multiplier: rapid.Float64Range(1, 1000).Draw(t, "multiplier"),
			Max:        time.Duration(rapid.Int64Range(initial, math.MaxInt64).Draw(t, "max")),
		}
		n := rapid.IntRange(-5, math.MaxInt32).Draw(t, "failures")
		if this, following := b.After(n), b.After(n+1); this < b.Initial || following < this || following > b.Max {
			t.Fatalf("%s, then %s", this, following)
		}
	})
}

func TestLingeringWorkGetsItsWholeGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		work, cancel := Linger(ctx, 5*time.Second)
		defer cancel()
		began := time.Now()
		<-work.Done()
		if took := time.Since(began); took != 65*time.Second {
			t.Errorf("ended after %s", took)
		}
	})
}
