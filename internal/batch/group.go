// Package batch turns many callers' round trips into one. Whatever gathers while
// a batch is in flight goes out as the next, so an idle system adds no delay and
// a busy one makes large batches.
package batch

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// A paced group that is busy rests after a quick batch, for as long as that took, so that the
// next is larger: with a fast disk, a server's time goes to statements, not rows.
const (
	busyAt     = 16                    // items in a batch
	slowEnough = 16 * time.Millisecond // for a batch and its rest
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
	parties []party
}

// party is the callers of a batch that share a context. They wait on one channel
// for either end, which costs far less than a select for each.
type party struct {
	ctx     context.Context
	over    chan struct{}
	unwatch func() bool
}

func (b *batch[T]) join(ctx context.Context) <-chan struct{} {
	if len(b.parties) == 0 || b.parties[len(b.parties)-1].ctx != ctx {
		over := make(chan struct{})
		b.parties = append(b.parties, party{ctx, over, context.AfterFunc(ctx, func() { close(over) })})
	}
	return b.parties[len(b.parties)-1].over
}

func (b *batch[T]) finish(errs []error) {
	b.errs = errs
	b.flushed.Store(true)
	for _, p := range b.parties {
		if p.unwatch() {
			close(p.over)
		}
	}
}

// NewGroup returns a group that calls flush, which must end in bounded time and
// return one error for each item. A batch is as large as its callers are many.
func NewGroup[T any](flush func([]T) []error) *Group[T] {
	return &Group[T]{flush: flush}
}

// NewPacedGroup is NewGroup for callers who would rather spare the server than have their answer soonest.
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
			time.Sleep(min(took, slowEnough-took))
		}
	}
}
