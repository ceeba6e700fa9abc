package dedup

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/kzhost/kzhost/internal/sqldb"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
	"github.com/kzhost/kzhost/internal/timing"
)

// Claim is the right to handle one message. It must be completed or released.
type Claim struct {
	lease
	store    *Store          // nil if the claim guards nothing
	caller   context.Context // of the request for it
	position int             // in the batch that is being sent
	ended    bool

	// These are guarded by the store's mutex.
	grant *grant        // nil until it is granted
	gone  chan struct{} // made by a copy that waits for this claim to end
}

// grant is the time that the claims of one batch have. They begin together and are
// renewed together, so they share a context and a timer.
type grant struct {
	at     time.Time // no later than the backend's own clock began the lease
	ctx    context.Context
	cancel context.CancelFunc
	lapse  *time.Timer
	claims int // that have not ended
}

// Unguarded returns a claim that excludes nothing and records nothing, for a
// message that has no id or a queue that has no store.
func Unguarded(ctx context.Context) *Claim {
	return &Claim{caller: ctx}
}

// start begins the time of those claims that were not refused.
func (s *Store) start(claims []*Claim, refusals []error, at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var g *grant
	var caller context.Context
	for i, c := range claims {
		if refusals[i] != nil || c.ended {
			continue
		}
		if c.caller != caller {
			caller, g = c.caller, &grant{at: at}
			g.ctx, g.cancel = context.WithCancel(caller)
			g.lapse = time.AfterFunc(s.timeLeft(g), g.cancel)
		}
		c.grant = g
		g.claims++
	}
}

func (g *grant) leave() {
	if g.claims--; g.claims == 0 {
		g.lapse.Stop()
		g.cancel()
	}
}

// timeLeft keeps back a fifth of the lease, in which a cancelled call can end.
func (s *Store) timeLeft(g *grant) time.Duration {
	return s.lease*4/5 - time.Since(g.at)
}

// Context returns the context for the call. It ends before the lease does.
func (c *Claim) Context() context.Context {
	if c.store == nil {
		return c.caller
	}
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	if c.store.timeLeft(c.grant) <= 0 {
		c.grant.cancel() // a host that was frozen may get here before its timers fire
	}
	return c.grant.ctx
}

// Complete records the message as done, even if the lease has ended, and runs
// its effects in the same transaction unless a rival has completed first. It
// keeps trying through outages and deadlocks, so it fails only with an
// EffectError, after which the claim must be released, or when ctx ends.
func (c *Claim) Complete(ctx context.Context, effects []sqldb.Call) error {
	if c.store == nil {
		return nil
	}
	c.effects = effects
	complete := c.store.completions.Do
	for failures := 0; ; failures++ {
		err := complete(ctx, c)
		if _, failed := errors.AsType[*EffectError](err); failed {
			return err
		}
		_, alone := errors.AsType[*aloneError](err)
		if alone || errors.Is(err, ErrRejected) {
			complete = c.store.completeAlone
			if failures == 0 {
				continue
			}
		}
		if failures == 5 && alone {
			c.store.opts.Log.Warn("a message's SQL cannot commit yet; retrying", "message_id", c.key, "sqlstate", pg.Code(err))
		}
		if errors.Is(err, ErrRejected) {
			c.store.report(ctx, err) // the message was handled, so it is the table that must be mended
		}
		// Two that met in a deadlock must not come back in step.
		if err == nil || !timing.Sleep(ctx, timing.Reconnect(failures)+rand.N(50*time.Millisecond)) {
			c.store.forget(c)
			return err
		}
	}
}

func (s *Store) completeAlone(ctx context.Context, c *Claim) error {
	if err := s.alone.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.alone.Release(1)
	return s.send(ctx, s.sendCompletions, []*Claim{c})[0]
}

// Release gives the claim back, unless it has ended. If the store is out of
// reach, the lease runs out instead.
func (c *Claim) Release(ctx context.Context) {
	if c.store != nil && !c.ended {
		_ = c.store.releases.Do(ctx, c)
		c.store.forget(c)
	}
}

// keepRenewing renews each claim from a third of its lease on, which leaves
// several tries before it lapses. Every other round goes out even if it is
// empty, so that an idle host knows whether its store works.
func (s *Store) keepRenewing(ctx context.Context) {
	for round := 0; round == 0 || timing.Beat(ctx, s.lease/10); round++ {
		if due := s.dueForRenewal(); len(due) > 0 || round%2 == 0 {
			s.renew(ctx, due)
		}
	}
}

func (s *Store) dueForRenewal() []*Claim {
	s.mu.Lock()
	defer s.mu.Unlock()
	var due []*Claim
	now := time.Now() // one reading, so that a grant's claims are due all together or not at all
	for _, c := range s.held {
		if g := c.grant; g != nil && g.ctx.Err() == nil && now.Sub(g.at) > s.lease/3 {
			due = append(due, c)
		}
	}
	return due
}

func (s *Store) renew(ctx context.Context, due []*Claim) {
	ctx, cancel := context.WithTimeout(ctx, s.lease/3)
	defer cancel()
	now := time.Now()
	leases := make([]lease, len(due))
	for i, c := range due {
		leases[i] = lease{key: c.key, token: c.token} // its owner may be writing the rest
	}
	renewed, err := s.backend.renew(ctx, leases, s.lease)
	if s.report(ctx, err); err != nil {
		return
	}
	slices.Sort(renewed)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range due {
		// One is enough: those of its grant that are missing have just ended.
		if _, ok := slices.BinarySearch(renewed, c.key); ok && c.grant.ctx.Err() == nil {
			c.grant.at = now
			c.grant.lapse.Reset(s.timeLeft(c.grant))
		}
	}
}
