package dedup

import (
	"context"
	"time"
)

// The tests are in package dedup_test, since they import the stores, which import this package.

const LeaseDuration = leaseDuration

type AloneError = aloneError

// Settle sets the length of a lease, and has the guard act as if its store had long been reachable.
func (g *Guard) Settle(lease time.Duration) { g.lease, g.since = lease, time.Now().Add(-time.Hour) }

func (g *Guard) Store() Store { return g.store }

func (g *Guard) Health() error { return g.opts.Health.Err() }

func (g *Guard) SendCompletions(ctx context.Context, claims []*Claim) ([]error, error) {
	return g.sendCompletions(ctx, claims)
}
