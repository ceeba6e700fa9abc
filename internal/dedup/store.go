// Package dedup makes sure that a message that was handled is not handled again,
// and that two copies of it never run at once.
//
// A consumer claims a message's id, calls the handler, and then completes or
// releases the claim. A claim is a lease: it is renewed while it is held, so the
// claims of a dead host end by themselves. Only a completion says "done".
package dedup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kzhost/kzhost/internal/batch"
	"github.com/kzhost/kzhost/internal/health"
	"github.com/kzhost/kzhost/internal/sqldb"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
	"github.com/kzhost/kzhost/internal/timing"
)

var (
	// ErrDone means that the message was already handled.
	ErrDone = errors.New("already done")
	// ErrBusy means that another copy holds the claim. It may yet fail, so ask again.
	ErrBusy = errors.New("claimed by another copy")
	// ErrRejected means that the store refuses this message's key.
	ErrRejected = errors.New("the dedup store rejects this message")
)

// Backend keeps one consumer's claims and done records. It works on batches,
// which are sorted by key and hold no key twice.
type Backend interface {
	// key returns the form in which a message id is stored.
	key(id string) string
	// claim returns nil, ErrDone or ErrBusy for each lease. It never grants one
	// after the key's completion has committed, nor an expired one without takeOver.
	claim(ctx context.Context, leases []lease, d time.Duration, takeOver bool) ([]error, error)
	// renew extends those of the leases that are still ours, and returns their keys.
	renew(ctx context.Context, leases []lease, d time.Duration) ([]string, error)
	// complete records the keys as done, whoever holds them, and ends our leases. It
	// returns nil, an aloneError or an EffectError for each.
	complete(ctx context.Context, leases []lease) ([]error, error)
	release(ctx context.Context, leases []lease) error
	// purge forgets the records that are past their retention.
	purge(ctx context.Context) (int64, error)
}

// lease is a claim as a backend sees it. Only the token's holder can renew or end it.
type lease struct {
	key     string
	token   int64
	effects []sqldb.Call // of a completion; only the postgres backend is given any
}

// Options holds what a store needs beside its backend.
type Options struct {
	PurgeInterval time.Duration
	Health        *health.Part
	Log           *slog.Logger
}

// Store hands out one consumer's claims. Claims, completions and releases are
// each group-committed.
type Store struct {
	backend Backend
	opts    Options
	lease   time.Duration

	claims, completions, releases *batch.Group[*Claim]
	// alone admits one completion at a time that cannot share a transaction. Those
	// may wait for locks, and must not take all the connections.
	alone *semaphore.Weighted

	mu    sync.Mutex
	down  bool
	since time.Time         // it has been down, or reachable; zero before the first request
	held  map[string]*Claim // from the request to the end
}

const leaseDuration = 10 * time.Second

// New returns a store whose requests end with ctx. It renews no claim until it is Run.
func New(ctx context.Context, backend Backend, opts Options) *Store {
	s := &Store{backend: backend, opts: opts, lease: leaseDuration, alone: semaphore.NewWeighted(1), held: map[string]*Claim{}}
	s.claims = s.group(ctx, s.sendClaims)
	s.completions = s.group(ctx, s.sendCompletions)
	s.releases = s.group(ctx, s.sendReleases)
	return s
}

// Run renews claims and purges old records until ctx ends.
func (s *Store) Run(ctx context.Context) error {
	var wg sync.WaitGroup
	wg.Go(func() { timing.PurgeEvery(ctx, s.opts.PurgeInterval, s.opts.Log, s.backend.purge) })
	s.keepRenewing(ctx)
	wg.Wait()
	return nil
}

// Claim returns a claim on a message id, or ErrDone, ErrBusy, ErrRejected, or an
// error that says that the store is out of reach.
func (s *Store) Claim(ctx context.Context, id string) (*Claim, error) {
	c := &Claim{store: s, caller: ctx, lease: lease{key: s.backend.key(id)}}
	if !s.hold(ctx, c) {
		return nil, ErrBusy
	}
	if err := s.claims.Do(ctx, c); err != nil {
		s.forget(c)
		return nil, err
	}
	return c, nil
}

// localPatience is how long a copy waits for one that is running in this process.
// Copies often arrive together, and most calls are over by then.
const localPatience = 250 * time.Millisecond

// hold makes c the one claim on its key in this process.
func (s *Store) hold(ctx context.Context, c *Claim) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if rival := s.held[c.key]; rival != nil {
		if rival.gone == nil {
			rival.gone = make(chan struct{})
		}
		s.mu.Unlock()
		select {
		case <-rival.gone:
		case <-time.After(localPatience):
		case <-ctx.Done():
		}
		s.mu.Lock()
		if s.held[c.key] != nil {
			return false
		}
	}
	s.held[c.key] = c
	return true
}

func (s *Store) forget(c *Claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.held, c.key)
	c.ended = true
	if c.gone != nil {
		close(c.gone)
	}
	if c.grant != nil {
		c.grant.leave()
	}
}

// sender makes one request for a sorted batch, and returns each claim's answer.
type sender func(context.Context, []*Claim) ([]error, error)

func (s *Store) sendClaims(ctx context.Context, claims []*Claim) ([]error, error) {
	token, now := rand.Int64(), time.Now()
	for _, c := range claims {
		c.token = token
	}
	// No lease can be renewed while the store is away. Their holders may be alive,
	// with a finished call to record, so they get time to come back.
	s.mu.Lock()
	takeOver := !s.down && !s.since.IsZero() && now.Sub(s.since) > s.lease/2
	s.mu.Unlock()
	refusals, err := s.backend.claim(ctx, leasesOf(claims), s.lease, takeOver)
	if err == nil {
		s.start(claims, refusals, now)
	}
	return refusals, err
}

func (s *Store) sendCompletions(ctx context.Context, claims []*Claim) ([]error, error) {
	return s.backend.complete(ctx, leasesOf(claims))
}

func (s *Store) sendReleases(ctx context.Context, claims []*Claim) ([]error, error) {
	return make([]error, len(claims)), s.backend.release(ctx, leasesOf(claims))
}

func (s *Store) send(ctx context.Context, send sender, claims []*Claim) []error {
	limit := s.lease / 2
	if slices.ContainsFunc(claims, func(c *Claim) bool { return len(c.effects) > 0 }) {
		limit = time.Minute // a user's SQL has limits of its own
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	answers, err := send(ctx, claims)
	if pg.IsBadData(err) {
		return batch.All(len(claims), fmt.Errorf("%w: %w", ErrRejected, err))
	}
	if s.report(ctx, err); err != nil {
		return batch.All(len(claims), err)
	}
	return answers
}

// group returns a group commit in which one member's bad data fails that member alone.
func (s *Store) group(ctx context.Context, send sender) *batch.Group[*Claim] {
	try := func(claims []*Claim) []error { return s.send(ctx, send, claims) }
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

func (s *Store) report(ctx context.Context, err error) {
	if errors.Is(ctx.Err(), context.Canceled) {
		return
	}
	s.opts.Health.Report(err)
	if pg.IsContention(err) {
		return // a lock stalls every host alike, so this one is no further away
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if down := err != nil; down != s.down || s.since.IsZero() {
		s.down, s.since = down, time.Now()
	}
}

// Away reports whether the store has been out of reach for longer than a lease.
func (s *Store) Away() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.down && time.Since(s.since) > s.lease
}

// byKey is the order in which every host inserts done records, so that none deadlocks.
func byKey(a, b *Claim) int {
	return strings.Compare(a.key, b.key)
}

func leasesOf(claims []*Claim) []lease {
	leases := make([]lease, len(claims))
	for i, c := range claims {
		leases[i] = c.lease
	}
	return leases
}
