package dedup

import (
	"context"
	"slices"
	"time"

	"github.com/kzhost/kzhost/internal/timing"
)

// grant is the lease that the claims of one batch share. They begin together and are
// renewed together, so one context and one timer serve them all.
type grant struct {
	at     time.Time // no later than the store's own clock began the lease
	ctx    context.Context
	cancel context.CancelFunc
	lapse  *time.Timer
	claims int // that have not ended
}

// start begins the lease of those claims that were not refused.
func (g *Guard) start(claims []*Claim, refusals []error, at time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	var shared *grant
	var caller context.Context
	for i, c := range claims {
		if refusals[i] != nil || c.ended {
			continue
		}
		if c.caller != caller {
			caller, shared = c.caller, &grant{at: at}
			shared.ctx, shared.cancel = context.WithCancel(caller)
			shared.lapse = time.AfterFunc(g.timeLeft(shared), shared.cancel)
		}
		c.grant = shared
		shared.claims++
	}
}

func (g *grant) leave() {
	if g.claims--; g.claims == 0 {
		g.lapse.Stop()
		g.cancel()
	}
}

// timeLeft keeps back a fifth of the lease, in which a cancelled call can end.
func (g *Guard) timeLeft(shared *grant) time.Duration {
	return g.lease*4/5 - time.Since(shared.at)
}

// keepRenewing renews each claim from a third of its lease on, which leaves
// several tries before it lapses. Every other round goes out even if it is
// empty, so that an idle host knows whether its store works.
func (g *Guard) keepRenewing(ctx context.Context) {
	for round := 0; round == 0 || timing.Beat(ctx, g.lease/10); round++ {
		if due := g.dueForRenewal(); len(due) > 0 || round%2 == 0 {
			g.renew(ctx, due)
		}
	}
}

func (g *Guard) dueForRenewal() []*Claim {
	g.mu.Lock()
	defer g.mu.Unlock()
	var due []*Claim
	now := time.Now() // one reading, so that a grant's claims are due all together or not at all
	for _, c := range g.held {
		if shared := c.grant; shared != nil && shared.ctx.Err() == nil && now.Sub(shared.at) > g.lease/3 {
			due = append(due, c)
		}
	}
	return due
}

func (g *Guard) renew(ctx context.Context, due []*Claim) {
	ctx, cancel := context.WithTimeout(ctx, g.lease/3)
	defer cancel()
	now := time.Now()
	leases := make([]Lease, len(due))
	for i, c := range due {
		leases[i] = Lease{Key: c.Key, Token: c.Token} // not the whole Lease: the claim's owner may be setting Effects
	}
	renewed, err := g.store.Renew(ctx, leases, g.lease)
	if g.report(ctx, err); err != nil {
		return
	}
	slices.Sort(renewed)
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, c := range due {
		// One renewed claim extends its whole grant. Any other of the grant that was not renewed has just ended.
		if _, ok := slices.BinarySearch(renewed, c.Key); ok && c.grant.ctx.Err() == nil {
			c.grant.at = now
			c.grant.lapse.Reset(g.timeLeft(c.grant))
		}
	}
}
