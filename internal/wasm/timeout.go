package wasm

import (
	"context"
	"time"
)

// timeout is the time that a call has left. It stands still while the call waits for a
// processor, or calls that each compute for a second would time each other out.
type timeout struct {
	deadline time.Time
	timer    *time.Timer
	cancel   context.CancelCauseFunc
}

// startTimeout returns a context whose cause is context.DeadlineExceeded once the time is up.
func startTimeout(ctx context.Context, d time.Duration) (context.Context, timeout) {
	ctx, cancel := context.WithCancelCause(ctx)
	return ctx, timeout{time.Now().Add(d), time.AfterFunc(d, func() { cancel(context.DeadlineExceeded) }), cancel}
}

// suspend runs wait without spending any of the time.
func (t *timeout) suspend(wait func()) {
	left, running := time.Until(t.deadline), t.timer.Stop()
	wait()
	if running {
		t.deadline = time.Now().Add(left)
		t.timer.Reset(left)
	}
}

func (t *timeout) stop() {
	t.timer.Stop()
	t.cancel(nil)
}
