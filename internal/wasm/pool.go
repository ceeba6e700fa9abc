package wasm

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// longestTurn is how long calls wait for one that computes, before another instance is made.
	longestTurn = 250 * time.Millisecond
	// idleLife is how long a spare instance is kept.
	idleLife = 30 * time.Second
)

var errClosed = errors.New("the plugin is closed")

// pool lends instances, and keeps as few as the work needs.
//
// More instances than processors would compute no faster, so a call first waits
// for a turn, of which there is one for each processor. A call that sleeps or
// runs long ends its turn and keeps its instance, and only then does the pool grow.
type pool struct {
	create      func() *instance
	concurrency int64
	calls       *semaphore.Weighted
	turns       *semaphore.Weighted
	turnLength  time.Duration

	mu     sync.Mutex
	idle   []*instance // the longest idle first
	shrink *time.Timer // set while there are spare instances
	closed bool
}

func newPool(concurrency int, timeout time.Duration, create func() *instance) *pool {
	return &pool{
		create:      create,
		concurrency: int64(concurrency),
		calls:       semaphore.NewWeighted(int64(concurrency)),
		turns:       semaphore.NewWeighted(int64(runtime.GOMAXPROCS(0))),
		// A call behind nothing but endless loops still has half of its time left.
		turnLength: min(longestTurn, timeout/time.Duration(2*concurrency)),
	}
}

// turn is a call's claim on a processor.
type turn struct {
	turns *semaphore.Weighted
	lapse *time.Timer
	ended atomic.Bool
}

func (t *turn) end() {
	if !t.ended.Swap(true) {
		t.turns.Release(1)
	}
}

func (p *pool) acquire(ctx context.Context) (*instance, *turn, error) {
	if err := p.calls.Acquire(ctx, 1); err != nil {
		return nil, nil, err
	}
	if err := p.turns.Acquire(ctx, 1); err != nil {
		p.calls.Release(1)
		return nil, nil, err
	}
	t := &turn{turns: p.turns}
	in := p.take()
	if in == nil {
		t.end()
		p.calls.Release(1)
		return nil, nil, errClosed
	}
	t.lapse = time.AfterFunc(p.turnLength, t.end)
	return in, t, nil
}

// take prefers the instance that was used last, so that spare ones age. It returns nil once closed.
func (p *pool) take() *instance {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil
	}
	last := len(p.idle) - 1
	if last < 0 {
		return p.create()
	}
	in := p.idle[last]
	p.idle = slices.Delete(p.idle, last, last+1)
	return in
}

// release puts the instance back before it ends the turn, so that the next call finds it.
func (p *pool) release(in *instance, t *turn, reusable bool) {
	if reusable {
		p.put(in)
	} else {
		in.close()
	}
	t.lapse.Stop()
	t.end()
	p.calls.Release(1)
}

func (p *pool) put(in *instance) {
	p.mu.Lock()
	defer p.mu.Unlock()
	in.idleSince = time.Now()
	p.idle = append(p.idle, in)
	if len(p.idle) > 1 && p.shrink == nil {
		p.shrink = time.AfterFunc(idleLife, p.closeSpares)
	}
}

// closeSpares closes the instances that have been idle for long, except the last.
func (p *pool) closeSpares() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 1 && time.Since(p.idle[0].idleSince) >= idleLife {
		p.idle[0].close()
		p.idle = slices.Delete(p.idle, 0, 1)
	}
	p.shrink = nil
	if len(p.idle) > 1 {
		p.shrink = time.AfterFunc(idleLife-time.Since(p.idle[0].idleSince), p.closeSpares)
	}
}

// close waits for the calls in flight, which end with their contexts.
func (p *pool) close() {
	_ = p.calls.Acquire(context.Background(), p.concurrency) // fails only with its context
	defer p.calls.Release(p.concurrency)

	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	if p.shrink != nil {
		p.shrink.Stop()
	}
	for _, in := range p.idle {
		in.close()
	}
	p.idle = nil
}
