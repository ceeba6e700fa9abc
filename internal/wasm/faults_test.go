package wasm

import (
	"context"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/message"
)

// brief is the timeout of a call that would never end.
const brief = 300 * time.Millisecond

func TestMisbehaviourFailsOnlyThatMessage(t *testing.T) {
	const private = "card 4111"
	for _, c := range []struct {
		name           string
		guest          func() (*program, error)
		kind, body     string
		timeout        time.Duration
		reason, detail string
	}{
		{"Go loops", goGuest, "loop", "", brief, "timeout: it was still running", "main.misbehave"},
		{"Go sleeps", goGuest, "sleep", "", time.Second, "timeout: it was still sleeping", ""},
		{"Go recurses exponentially", goGuest, "fibonacci", "", brief, "timeout: it was still running", "main.fibonacci"},
		{"Go recurses deeply", goGuest, "recurse", "", patience, "stack overflow: it recursed too deeply", "main.descend"},
		{"Go allocates", goGuest, "allocate", "", patience, "out of memory: it needs more than wasm.memory (128MiB)", "main.misbehave"},
		{"Go panics", goGuest, "panic", private, patience, "panic: " + private, "goguest/main.go:"},
		{"Go panics at length", goGuest, "panic", strings.Repeat(private, 1<<17), patience, "panic: " + private, "main.explode"},
		{"Go panics in a goroutine", goGuest, "panic-elsewhere", private, patience, "panic: " + private, "main.explode"},
		{"Go deadlocks", goGuest, "deadlock", "", patience, "panic: fatal error: all goroutines are asleep", "main.misbehave"},
		{"Go exits", goGuest, "exit", "", patience, "exit: it exited with status 0", ""},
		{"Go floods the log", goGuest, "flood", "", patience, "log flood: ", ""},
		{"Go prints a line with no end", goGuest, "flood-stdout", "", patience, "log flood: ", ""},
		{"Rust loops", rustGuest, "", "loop", brief, "timeout: it was still running", "kz_v1_handle"},
		{"Rust recurses exponentially", rustGuest, "", "fibonacci", brief, "timeout: it was still running", "fibonacci"},
		{"Rust fills memory in a loop", rustGuest, "", "fill", brief, "timeout: it was still running", ""},
		{"Rust loops over a slow import", rustGuest, "", "random", brief, "timeout: it was still running", ""},
		{"Rust recurses deeply", rustGuest, "", "recurse", patience, "trap: out of bounds memory access under many nested calls, probably a stack overflow", "descend"},
		{"Rust allocates", rustGuest, "", "allocate", patience, "out of memory: ", ""},
		{"Rust panics", rustGuest, "", "panic", patience, "panic: no such wallet", "kz_v1_handle"},
		{"Rust returns an unknown status", rustGuest, "", "status", patience, "ABI violation: it returned the unknown status 77", ""},
		{"Rust passes a wild pointer", rustGuest, "", "pointer", patience, "ABI violation: it passed a pointer outside its memory", "kz_v1_handle"},
	} {
		t.Run(c.name, func(t *testing.T) {
			q := queue("")
			q.Concurrency = 1 // so the next call shows that nothing is still held
			f := startGuest(t, c.guest, q)

			got := f.sendWithin(c.timeout, c.kind, c.body)
			summary, _, _ := strings.Cut(c.reason, ":")
			if got.Kind != message.Failed || got.Summary != summary || !strings.HasPrefix(got.Reason, c.reason) {
				t.Errorf("got %v, %q, %q; want failed, %q", got.Kind, got.Summary, got.Reason, c.reason)
			}
			wantContains(t, got.Detail, c.detail)
			if len(got.Detail) > maxDetail {
				t.Errorf("a detail of %d bytes", len(got.Detail))
			}
			if strings.Contains(f.log.String(), private) {
				t.Error("the body reached the log")
			}
			if len(f.pool.idle) != 0 {
				t.Error("the instance was kept")
			}
			wantDone(t, f.send("ok", ""))
		})
	}
}

func TestSpinningPluginStopsNeitherTheCollectorNorOtherPlugins(t *testing.T) {
	other := startGuest(t, rustGuest, queue(""))
	startGuest(t, goGuest, queue("")).hold(t, runtime.GOMAXPROCS(0)+1, "loop")
	runtime.GC()
	wantDone(t, other.send("ok", ""))
}

func TestEndedContextIsNotCalled(t *testing.T) {
	f := startGuest(t, goGuest, queue(""))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if got := f.Handle(ctx, &message.Message{RoutingKey: "ok"}); got.Kind != message.Failed || got.Summary != "cancelled" {
		t.Errorf("got %+v", got)
	}
}

// A deadline that falls just as a call returns must not stop the next call on that instance.
func TestLateInterruptHarmsNoOtherCall(t *testing.T) {
	f := startGuest(t, rustGuest, queue(""))
	large := strings.Repeat("x", 256<<10)
	for i := range 300 {
		if got := f.sendWithin(time.Duration(i)*time.Microsecond, "", large); got.Kind != message.Done && got.Summary != "timeout" {
			t.Fatalf("got %+v", got)
		}
		wantDone(t, f.send("", large))
	}
}
