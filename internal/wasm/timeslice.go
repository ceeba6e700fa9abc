package wasm

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// scheduler hands out time slices on a fixed number of processors, in order of arrival.
type scheduler struct {
	processors *semaphore.Weighted
	length     time.Duration // of one time slice
	next       *scheduler    // where a call goes on once its time slice has expired
}

// timeSlice is a call's right to compute on one processor. A timer ends it, so a guest that is
// stuck, in whatever way, cannot keep others waiting.
type timeSlice struct {
	scheduler      *scheduler
	timer          *time.Timer
	ended, expired atomic.Bool
}

func (s *scheduler) await(ctx context.Context) (*timeSlice, error) {
	if err := s.processors.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	t := &timeSlice{scheduler: s}
	t.timer = time.AfterFunc(s.length, func() {
		t.expired.Store(true)
		t.yield()
	})
	return t, nil
}

// yield frees the processor for the next call. The timer keeps running, so a guest that goes on
// computing afterwards still has to wait for a new slice once this one expires.
func (t *timeSlice) yield() {
	if !t.ended.Swap(true) {
		t.scheduler.processors.Release(1)
	}
}

func (t *timeSlice) finish() {
	t.timer.Stop()
	t.yield()
}

// renewed waits for the slice that follows an expired one. If ctx ends first it returns the expired
// one, and the guest runs on only until it is interrupted.
func (t *timeSlice) renewed(ctx context.Context) *timeSlice {
	if next, err := t.scheduler.next.await(ctx); err == nil {
		return next
	}
	return t
}

// timeout is the time that a call has left. It is suspended while the call waits for a time slice.
// Otherwise 32 calls that each need one second of two processors would all time out together.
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
