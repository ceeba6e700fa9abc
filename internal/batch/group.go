// Package batch turns many callers' round trips into one, as a database's group commit does.
// Whatever gathers while a batch is in flight goes out as the next, so an idle system adds no delay
// and a busy one makes large batches. Every item gets a result of its own: Split keeps one bad item
// from failing the rest.
package batch

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// A paced group sleeps after a batch of busyAt items or more, so that the next is larger. With a
// fast disk, a server's cost is per statement rather than per row, so fewer statements spare it.
// The sleep is as long as the batch took, but the two together stay within pacedPeriod: a batch of
// 3 ms is followed by 3 ms, one of 12 ms by 4 ms, and a slower one than 16 ms by none.
const (
	busyAt      = 16                    // items in a batch
	pacedPeriod = 16 * time.Millisecond // for a batch and its rest
)

// Group gathers the items of concurrent callers and flushes them, one batch at a time.
type Group[T any] struct {
	flush func([]T) []error
	paced bool

	mu        sync.Mutex
	gathering *batch[T]
	flushing  bool
}

type batch[T any] struct {
	items   []T
	errs    []error
	flushed atomic.Bool
	waiting []waiters
}

// waiters is the callers in a batch that share a context. They all block on one channel, which is
// closed when the batch is flushed or the context ends. That costs far less than a select for each.
type waiters struct {
	ctx     context.Context
	over    chan struct{}
	unwatch func() bool
}

func (b *batch[T]) join(ctx context.Context) <-chan struct{} {
	if len(b.waiting) == 0 || b.waiting[len(b.waiting)-1].ctx != ctx {
		over := make(chan struct{})
		b.waiting = append(b.waiting, waiters{ctx, over, context.AfterFunc(ctx, func() { close(over) })})
	}
	return b.waiting[len(b.waiting)-1].over
}

func (b *batch[T]) finish(errs []error) {
	b.errs = errs
	b.flushed.Store(true)
	for _, w := range b.waiting {
		if w.unwatch() {
			close(w.over)
		}
	}
}

// NewGroup returns a group that calls flush, which must end in bounded time and
// return one error for each item. A batch is as large as its callers are many.
func NewGroup[T any](flush func([]T) []error) *Group[T] {
	return &Group[T]{flush: flush}
}

// NewPacedGroup is NewGroup for callers that accept up to 8 ms of delay under load, in exchange for
// larger batches.
func NewPacedGroup[T any](flush func([]T) []error) *Group[T] {
	return &Group[T]{flush: flush, paced: true}
}

// Do adds item to the next batch and returns its result. If ctx ends first, the
// item is still flushed.
func (g *Group[T]) Do(ctx context.Context, item T) error {
	g.mu.Lock()
	if g.gathering == nil {
		g.gathering = &batch[T]{}
	}
	b, i := g.gathering, len(g.gathering.items)
	b.items = append(b.items, item)
	over := b.join(ctx)
	if !g.flushing {
		g.flushing = true
		go g.flushAll()
	}
	g.mu.Unlock()

	if <-over; !b.flushed.Load() {
		return ctx.Err()
	}
	return b.errs[i]
}

// flushAll lives only while there are items, so a group needs no closing.
func (g *Group[T]) flushAll() {
	for {
		runtime.Gosched() // callers that can already run join this batch
		g.mu.Lock()
		b := g.gathering
		g.gathering, g.flushing = nil, b != nil
		g.mu.Unlock()
		if b == nil {
			return
		}
		began := time.Now()
		b.finish(g.flush(b.items))
		if took := time.Since(began); g.paced && len(b.items) >= busyAt {
			time.Sleep(min(took, pacedPeriod-took))
		}
	}
}
