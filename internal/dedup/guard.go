package dedup

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kzhost/kzhost/internal/batch"
	"github.com/kzhost/kzhost/internal/health"
	"github.com/kzhost/kzhost/internal/sqldb"
	"github.com/kzhost/kzhost/internal/timing"
)

// Options holds what a guard needs beside its store.
type Options struct {
	PurgeInterval time.Duration
	Health        *health.Part
	Log           *slog.Logger
}

// Guard hands out one consumer's claims. Claims, completions and releases are
// each group-committed.
type Guard struct {
	store Store
	opts  Options
	lease time.Duration

	claims, completions, releases *batch.Group[*Claim]
	// alone admits one completion at a time that cannot share a transaction. Those
	// may wait for locks, and must not take all the connections.
	alone *semaphore.Weighted

	mu    sync.Mutex
	down  bool
	since time.Time         // when the store last went down or came back; zero before the first request
	held  map[string]*Claim // by key, from the request for a claim to its end
}

const leaseDuration = 10 * time.Second

// New returns a guard whose requests end with ctx. It renews no claim until it is Run.
func New(ctx context.Context, store Store, opts Options) *Guard {
	g := &Guard{store: store, opts: opts, lease: leaseDuration, alone: semaphore.NewWeighted(1), held: map[string]*Claim{}}
	g.claims = g.group(ctx, g.sendClaims)
	g.completions = g.group(ctx, g.sendCompletions)
	g.releases = g.group(ctx, g.sendReleases)
	return g
}

// Run renews claims and purges old records until ctx ends.
func (g *Guard) Run(ctx context.Context) error {
	var wg sync.WaitGroup
	wg.Go(func() { timing.PurgeEvery(ctx, g.opts.PurgeInterval, g.opts.Log, g.store.Purge) })
	g.keepRenewing(ctx)
	wg.Wait()
	return nil
}

// Claim is the right to handle one message. It must be completed or released.
type Claim struct {
	Lease
	guard    *Guard          // nil if the claim guards nothing
	caller   context.Context // the context of the request for it
	position int             // in the batch that is being sent
	ended    bool

	// These are protected by Guard.mu.
	grant *grant        // nil until it is granted
	gone  chan struct{} // closed when the claim ends; nil until a copy waits for that
}

// Unguarded returns a claim that excludes nothing and records nothing, for a
// message that has no id or a queue that has no store.
func Unguarded(ctx context.Context) *Claim {
	return &Claim{caller: ctx}
}

// Claim returns a claim on a message id, or ErrDone, ErrBusy, ErrRejected, or an
// error that says that the store is out of reach.
func (g *Guard) Claim(ctx context.Context, id string) (*Claim, error) {
	c := &Claim{guard: g, caller: ctx, Lease: Lease{Key: g.store.Key(id)}}
	if !g.hold(ctx, c) {
		return nil, ErrBusy
	}
	if err := g.claims.Do(ctx, c); err != nil {
		g.forget(c)
		return nil, err
	}
	return c, nil
}

// localPatience is how long a copy waits for one that is running in this process.
// Copies often arrive together, and most calls are over by then.
const localPatience = 250 * time.Millisecond

// hold makes c the one claim on its key in this process.
func (g *Guard) hold(ctx context.Context, c *Claim) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if rival := g.held[c.Key]; rival != nil {
		if rival.gone == nil {
			rival.gone = make(chan struct{})
		}
		g.mu.Unlock()
		select {
		case <-rival.gone:
		case <-time.After(localPatience):
		case <-ctx.Done():
		}
		g.mu.Lock()
		if g.held[c.Key] != nil {
			return false
		}
	}
	g.held[c.Key] = c
	return true
}

// Context returns the context for the call. It ends before the lease does.
func (c *Claim) Context() context.Context {
	if c.guard == nil {
		return c.caller
	}
	c.guard.mu.Lock()
	defer c.guard.mu.Unlock()
	if c.guard.timeLeft(c.grant) <= 0 {
		c.grant.cancel() // a host that was frozen may get here before its timers fire
	}
	return c.grant.ctx
}

// Complete records the message as done, even if the lease has ended, and runs
// its effects in the same transaction unless a rival has completed first. It
// keeps trying through outages and deadlocks, so it fails only with an
// EffectError, after which the claim must be released, or when ctx ends.
func (c *Claim) Complete(ctx context.Context, effects []sqldb.Call) error {
	if c.guard == nil {
		return nil
	}
	c.Effects = effects
	complete := c.guard.completions.Do
	for failures := 0; ; failures++ {
		err := complete(ctx, c)
		if _, failed := errors.AsType[*EffectError](err); failed {
			return err
		}
		// A message that has spoiled a shared transaction gets its own from now on, the first at once.
		_, alone := errors.AsType[*aloneError](err)
		if alone || errors.Is(err, ErrRejected) {
			complete = c.guard.completeAlone
			if failures == 0 {
				continue
			}
		}
		if failures == 5 && alone {
			c.guard.opts.Log.Warn("a message's SQL cannot commit yet; retrying", "message_id", c.Key, "sqlstate", sqldb.State(err))
		}
		if errors.Is(err, ErrRejected) {
			c.guard.report(ctx, err) // the message was handled, so it is the table that must be mended
		}
		// The jitter keeps two that met in a deadlock from meeting again.
		if err == nil || !timing.Sleep(ctx, timing.Reconnect(failures)+rand.N(50*time.Millisecond)) {
			c.guard.forget(c)
			return err
		}
	}
}

func (g *Guard) completeAlone(ctx context.Context, c *Claim) error {
	if err := g.alone.Acquire(ctx, 1); err != nil {
		return err
	}
	defer g.alone.Release(1)
	return g.send(ctx, g.sendCompletions, []*Claim{c})[0]
}

// Release gives the claim back, unless it has ended. If the store is out of
// reach, the lease runs out instead.
func (c *Claim) Release(ctx context.Context) {
	if c.guard != nil && !c.ended {
		_ = c.guard.releases.Do(ctx, c)
		c.guard.forget(c)
	}
}

// forget ends a claim in this process, and wakes any copy that waits for it.
func (g *Guard) forget(c *Claim) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.held, c.Key)
	c.ended = true
	if c.gone != nil {
		close(c.gone)
	}
	if c.grant != nil {
		c.grant.leave()
	}
}

// report notes whether a request reached the store.
func (g *Guard) report(ctx context.Context, err error) {
	if errors.Is(ctx.Err(), context.Canceled) {
		return
	}
	g.opts.Health.Report(err)
	if err != nil && g.store.Classify(err) == sqldb.Contention {
		return // a lock stalls every host alike, so it gives no reason to delay taking over a lease
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if down := err != nil; down != g.down || g.since.IsZero() {
		g.down, g.since = down, time.Now()
	}
}

// Away reports whether the store has been out of reach for longer than a lease.
func (g *Guard) Away() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.down && time.Since(g.since) > g.lease
}
