package dedup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/kzhost/kzhost/internal/batch"
	"github.com/kzhost/kzhost/internal/sqldb"
)

// sender makes one request for a sorted batch, and returns each claim's answer.
type sender func(context.Context, []*Claim) ([]error, error)

// group returns a group commit in which one member's bad data fails that member alone.
func (g *Guard) group(ctx context.Context, send sender) *batch.Group[*Claim] {
	try := func(claims []*Claim) []error { return g.send(ctx, send, claims) }
	return batch.NewPacedGroup(func(claims []*Claim) []error {
		for i, c := range claims {
			c.position = i
		}
		sorted := slices.SortedFunc(slices.Values(claims), byKey)
		errs := make([]error, len(claims))
		for i, err := range batch.Split(sorted, try, func(err error) bool { return errors.Is(err, ErrRejected) }) {
			errs[sorted[i].position] = err
		}
		return errs
	})
}

// send makes one request, within a time limit, and notes what it shows of the store's health.
func (g *Guard) send(ctx context.Context, send sender, claims []*Claim) []error {
	limit := g.lease / 2
	if slices.ContainsFunc(claims, func(c *Claim) bool { return len(c.Effects) > 0 }) {
		limit = time.Minute // a user's SQL has limits of its own
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	answers, err := send(ctx, claims)
	if err != nil && g.store.Classify(err) == sqldb.BadData {
		return batch.All(len(claims), fmt.Errorf("%w: %w", ErrRejected, err))
	}
	if g.report(ctx, err); err != nil {
		return batch.All(len(claims), err)
	}
	return answers
}

func (g *Guard) sendClaims(ctx context.Context, claims []*Claim) ([]error, error) {
	token, now := rand.Int64(), time.Now()
	for _, c := range claims {
		c.Token = token
	}
	// Nobody can renew a lease while the store is down, so after an outage an expired lease does not
	// mean a dead host. Its holder gets half a lease to record its finished call before we take over.
	g.mu.Lock()
	takeOver := !g.down && !g.since.IsZero() && now.Sub(g.since) > g.lease/2
	g.mu.Unlock()
	refusals, err := g.store.Claim(ctx, leasesOf(claims), g.lease, takeOver)
	if err == nil {
		g.start(claims, refusals, now)
	}
	return refusals, err
}

func (g *Guard) sendReleases(ctx context.Context, claims []*Claim) ([]error, error) {
	return make([]error, len(claims)), g.store.Release(ctx, leasesOf(claims))
}

// errRolledBack is the answer for a completion that shared a transaction with one whose effects failed.
var errRolledBack = errors.New("rolled back with another message")

// sendCompletions commits as many of the claims as it can. A transaction stops at the first
// effect that fails, so the members that were not blamed are tried again, in halves.
func (g *Guard) sendCompletions(ctx context.Context, claims []*Claim) ([]error, error) {
	var failure error // of the store, and of no message
	answers := batch.Split(leasesOf(claims), func(some []Lease) []error {
		blamed, err := g.store.Complete(ctx, some)
		if err != nil || len(blamed) == 0 {
			failure = cmp.Or(err, failure)
			return batch.All(len(some), err)
		}
		answers := make([]error, len(some))
		for i, l := range some {
			switch cause := blamed[l.Key]; {
			case cause == nil:
				answers[i] = errRolledBack
			case len(claims) == 1 && !g.store.Classify(cause).IsOutage():
				answers[i] = &EffectError{cause}
			default:
				answers[i] = &aloneError{cause}
			}
		}
		return answers
	}, func(err error) bool { return errors.Is(err, errRolledBack) })
	if slices.ContainsFunc(answers, func(answer error) bool { return !errors.Is(answer, failure) }) {
		return answers, nil // some have an answer of their own, which the store's failure must not replace
	}
	return answers, failure
}

// EffectError means that a message's own SQL failed, so nothing of it was committed.
type EffectError struct {
	Err error
}

func (e *EffectError) Error() string { return e.Err.Error() }
func (e *EffectError) Unwrap() error { return e.Err }

// aloneError asks for another try in a transaction of the message's own. Its SQL
// may have failed for what another member did, or be waiting for a lock.
type aloneError struct{ error }

func (e *aloneError) Unwrap() error { return e.error }

// byKey is the order in which every host inserts done records, so that none deadlocks.
func byKey(a, b *Claim) int {
	return strings.Compare(a.Key, b.Key)
}

func leasesOf(claims []*Claim) []Lease {
	leases := make([]Lease, len(claims))
	for i, c := range claims {
		leases[i] = c.Lease
	}
	return leases
}
