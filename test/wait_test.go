package test

import (
	"testing"
	"time"
)

// patience bounds a wait for something that has no promised time. It only
// decides how soon a broken build fails, so it allows for a crowded machine.
const patience = 90 * time.Second

// lease is how long a claim outlives the host that holds it.
const lease = 10 * time.Second

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits until ok reports true.
func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	within(t, patience, what, ok)
}

// within waits until ok reports true, which must take no longer than limit.
func within(t *testing.T, limit time.Duration, what string, ok func() bool) {
	t.Helper()
	if !poll(limit, ok) {
		t.Fatalf("waited %v in vain until %s", limit, what)
	}
}

// throughout checks that ok keeps reporting true for d.
func throughout(t *testing.T, d time.Duration, what string, ok func() bool) {
	t.Helper()
	began := time.Now()
	if poll(d, func() bool { return !ok() }) {
		t.Fatalf("after %v it no longer held that %s", time.Since(began).Round(time.Millisecond), what)
	}
}

// poll reports whether ok came true within limit. It asks less often as time passes.
func poll(limit time.Duration, ok func() bool) bool {
	began := time.Now()
	for !ok() {
		waited := time.Since(began)
		if waited > limit {
			return false
		}
		time.Sleep(min(10*time.Millisecond+waited/10, 250*time.Millisecond))
	}
	return true
}

// awaitProgress waits until left reports 0. It gives up only when the number
// stops falling, so one limit suits any volume.
func awaitProgress(t *testing.T, what string, left func() int) {
	t.Helper()
	for least := left(); least > 0; {
		fell := poll(patience, func() bool {
			before := least
			time.Sleep(min(time.Duration(before)*100*time.Microsecond, time.Second)) // counting many is costly
			least = min(least, left())
			return least < before
		})
		if !fell {
			t.Fatalf("waited in vain until %s: %d are left, with no progress for %v", what, least, patience)
		}
	}
}
