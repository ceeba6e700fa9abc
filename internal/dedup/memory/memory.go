// Package memory keeps dedup records in this process. They are lost when it ends, and no other host sees them.
package memory

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/kzhost/kzhost/internal/dedup"
	"github.com/kzhost/kzhost/internal/sqldb"
)

type store struct {
	retention time.Duration
	*records
}

type records struct {
	mu     sync.Mutex
	claims map[string]claim
	done   map[string]time.Time
}

type claim struct {
	token   int64
	expires time.Time
}

// New returns a store that lasts as long as this process. If it replaces
// another of its kind, the two share their records; replaced may be nil.
func New(retention time.Duration, replaced dedup.Store) dedup.Store {
	if other, ok := replaced.(*store); ok {
		return &store{retention, other.records}
	}
	return &store{retention, &records{claims: map[string]claim{}, done: map[string]time.Time{}}}
}

func (*store) Key(id string) string { return id }

func (m *store) Claim(_ context.Context, leases []dedup.Lease, d time.Duration, takeOver bool) ([]error, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	answers := make([]error, len(leases))
	for i, l := range leases {
		held, claimed := m.claims[l.Key]
		switch _, done := m.done[l.Key]; {
		case done:
			answers[i] = dedup.ErrDone
		case claimed && (!takeOver || held.expires.After(now)):
			answers[i] = dedup.ErrBusy
		default:
			m.claims[l.Key] = claim{l.Token, now.Add(d)}
		}
	}
	return answers, nil
}

func (m *store) Renew(_ context.Context, leases []dedup.Lease, d time.Duration) ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var renewed []string
	for _, l := range leases {
		if m.claims[l.Key].token == l.Token {
			m.claims[l.Key] = claim{l.Token, time.Now().Add(d)}
			renewed = append(renewed, l.Key)
		}
	}
	return renewed, nil
}

func (m *store) Complete(ctx context.Context, leases []dedup.Lease) (map[string]error, error) {
	m.mu.Lock()
	now := time.Now()
	for _, l := range leases {
		m.done[l.Key] = now
	}
	m.mu.Unlock()
	return nil, m.Release(ctx, leases)
}

func (m *store) Release(_ context.Context, leases []dedup.Lease) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, l := range leases {
		if m.claims[l.Key].token == l.Token {
			delete(m.claims, l.Key)
		}
	}
	return nil
}

func (m *store) Purge(context.Context) (int64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before, cutoff := len(m.done), time.Now().Add(-m.retention)
	maps.DeleteFunc(m.done, func(_ string, at time.Time) bool { return at.Before(cutoff) })
	return int64(before - len(m.done)), nil
}

func (*store) Classify(error) sqldb.Class { return sqldb.Unknown } // it never fails
