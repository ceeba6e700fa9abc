package config

import (
	"fmt"
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestADurationIsTheSumOfItsParts(t *testing.T) {
	units := map[string]time.Duration{"ms": time.Millisecond, "s": time.Second, "m": time.Minute, "h": time.Hour, "d": day}
	rapid.Check(t, func(t *rapid.T) {
		var text string
		var want time.Duration
		for _, unit := range rapid.SliceOfN(rapid.SampledFrom([]string{"ms", "s", "m", "h", "d"}), 1, 4).Draw(t, "units") {
			tenths := rapid.IntRange(0, 90_000).Draw(t, "tenths")
			text += fmt.Sprint(float64(tenths)/10, unit)
			want += units[unit] / 10 * time.Duration(tenths)
		}
		var got duration
		if err := got.parse(text); err != nil || time.Duration(got) != want {
			t.Fatalf("%s is %v, %v; want %v", text, time.Duration(got), err, want)
		}
	})
}

func TestADurationNeverOverflows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`([0-9]{1,22}(ms|s|m|h|d)){1,5}`).Draw(t, "text")
		var got duration
		if err := got.parse(text); err == nil && (got < 0 || time.Duration(got) > maxDuration) {
			t.Fatalf("%s is %d", text, got)
		}
	})
}

func TestASizeIsItsNumberTimesItsUnit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.Int64Range(0, 1<<20).Draw(t, "n")
		for unit, bytes := range map[string]int64{"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "Mi": 1 << 20, "kB": 1e3, "mb": 1e6, "GB": 1e9} {
			var got size
			if err := got.parse(fmt.Sprint(n) + unit); err != nil || int64(got) != n*bytes {
				t.Fatalf("%d%s is %d, %v", n, unit, got, err)
			}
		}
	})
}

func TestARateIsCallsASecond(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 1e6).Draw(t, "n")
		for period, seconds := range map[string]float64{"s": 1, "m": 60, "h": 3600, "d": 86400, "10s": 10, "100ms": 0.1} {
			var got rate
			if err := got.parse(fmt.Sprintf("%d/%s", n, period)); err != nil || math.Abs(float64(got)*seconds-float64(n)) > 1e-6 {
				t.Fatalf("%d/%s is %v, %v", n, period, got, err)
			}
		}
	})
}

func TestAnUnclearQuantityIsRefused(t *testing.T) {
	for target, texts := range map[scalar][]string{
		new(duration): {"0", "1.5", "-1s", "1w", "1us", "1M", "1s1", "1,5s", "36501d", "36500d1s"},
		new(size):     {"128", "128M", "1,5GiB", "-1MiB", "MiB"},
		new(rate):     {"10", "0/s", "1/0s", "-1/s", "1/2d", "10/week", "1e400/s"},
	} {
		for _, text := range texts {
			if target.parse(text) == nil {
				t.Errorf("%T took %q", target, text)
			}
		}
	}
}
