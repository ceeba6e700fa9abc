package wasm

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// firstSliceLength is how long a call may compute before the next in line gets an instance too.
	firstSliceLength = 250 * time.Millisecond
	// overtimeSliceLength is the length of each later time slice of a call that runs long.
	overtimeSliceLength = 10 * time.Millisecond
	// idleLife is how long a spare instance is kept.
	idleLife = 30 * time.Second
)

var errClosed = errors.New("the plugin is closed")

// pool lends instances to calls, and keeps as few as the work needs, since each holds megabytes.
//
// More instances than processors would compute no faster, so a call first waits for a time slice,
// of which there is one for each processor. With two processors and a concurrency of 32, quick
// calls thus share two instances. A call that blocks on I/O, or outlasts its slice, frees the
// processor but keeps its instance; only then does the next call need a new one.
//
// Calls that outlast their first slice move to a second scheduler, which has one processor fewer.
// Even a flood of endless loops then leaves the rest of the host somewhere to run.
type pool struct {
	create      func() *instance
	concurrency int64
	calls       *semaphore.Weighted
	scheduler   *scheduler

	mu     sync.Mutex
	idle   []*instance // the longest idle first
	shrink *time.Timer // set while there are spare instances
	closed bool
}

func newPool(concurrency int, create func() *instance) *pool {
	processors := int64(runtime.GOMAXPROCS(0))
	overtime := &scheduler{processors: semaphore.NewWeighted(max(1, processors-1)), length: overtimeSliceLength}
	overtime.next = overtime
	return &pool{
		create:      create,
		concurrency: int64(concurrency),
		calls:       semaphore.NewWeighted(int64(concurrency)),
		scheduler:   &scheduler{processors: semaphore.NewWeighted(processors), length: firstSliceLength, next: overtime},
	}
}

// acquire waits for a time slice, and returns an instance that holds it.
func (p *pool) acquire(ctx context.Context) (*instance, error) {
	if err := p.calls.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	slice, err := p.scheduler.await(ctx)
	if err != nil {
		p.calls.Release(1)
		return nil, err
	}
	in := p.take()
	if in == nil {
		slice.finish()
		p.calls.Release(1)
		return nil, errClosed
	}
	in.slice = slice
	return in, nil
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

// release puts the instance back before it ends the time slice, so that the next call finds this
// instance and does not create another.
func (p *pool) release(in *instance, reusable bool) {
	slice := in.slice
	if reusable {
		p.put(in)
	} else {
		in.close()
	}
	slice.finish()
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
