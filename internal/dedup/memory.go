package dedup

import (
	"context"
	"maps"
	"sync"
	"time"
)

type memory struct {
	retention time.Duration
	*memoryRecords
}

type memoryRecords struct {
	mu     sync.Mutex
	claims map[string]memoryClaim
	done   map[string]time.Time
}

type memoryClaim struct {
	token   int64
	expires time.Time
}

// Memory returns a backend that lasts as long as this process. If it replaces
// another of its kind, the two share their records; replaced may be nil.
func Memory(retention time.Duration, replaced Backend) Backend {
	if other, ok := replaced.(*memory); ok {
		return &memory{retention, other.memoryRecords}
	}
	return &memory{retention, &memoryRecords{claims: map[string]memoryClaim{}, done: map[string]time.Time{}}}
}

func (*memory) key(id string) string { return id }

func (m *memory) claim(_ context.Context, leases []lease, d time.Duration, takeOver bool) ([]error, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	answers := make([]error, len(leases))
	for i, l := range leases {
		held, claimed := m.claims[l.key]
		switch _, done := m.done[l.key]; {
		case done:
			answers[i] = ErrDone
		case claimed && (!takeOver || held.expires.After(now)):
			answers[i] = ErrBusy
		default:
			m.claims[l.key] = memoryClaim{l.token, now.Add(d)}
		}
	}
	return answers, nil
}

func (m *memory) renew(_ context.Context, leases []lease, d time.Duration) ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var renewed []string
	for _, l := range leases {
		if m.claims[l.key].token == l.token {
			m.claims[l.key] = memoryClaim{l.token, time.Now().Add(d)}
			renewed = append(renewed, l.key)
		}
	}
	return renewed, nil
}

func (m *memory) complete(ctx context.Context, leases []lease) ([]error, error) {
	m.mu.Lock()
	now := time.Now()
	for _, l := range leases {
		m.done[l.key] = now
	}
	m.mu.Unlock()
	return make([]error, len(leases)), m.release(ctx, leases)
}

func (m *memory) release(_ context.Context, leases []lease) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, l := range leases {
		if m.claims[l.key].token == l.token {
			delete(m.claims, l.key)
		}
	}
	return nil
}

func (m *memory) purge(context.Context) (int64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before, cutoff := len(m.done), time.Now().Add(-m.retention)
	maps.DeleteFunc(m.done, func(_ string, at time.Time) bool { return at.Before(cutoff) })
	return int64(before - len(m.done)), nil
}
