package host

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/contract"
	"github.com/kzhost/kzhost/internal/outbox/pgtable"
)

// lineup is all that one reading of the file asks for.
type lineup struct {
	cfg       *config.Config
	contracts *contract.Set
	relays    []*relay
	queues    []*queue
	tables    *pgtable.Mappings
	stores    map[storeRecipe]*store
	ballast   []byte
}

// ballastFor returns bytes that are never touched, and only make the collector run
// less often. Each run scans the stack of every delivery, and shrinks those that plugins
// need deep; and a contract's check leaves as much garbage as all else that a message needs.
func ballastFor(l *lineup) []byte {
	switch {
	case l.contracts.Len() > 0:
		return make([]byte, 32<<20)
	case slices.ContainsFunc(l.queues, func(q *queue) bool { return len(q.recipe.plugins) > 0 }):
		return make([]byte, 12<<20)
	}
	return nil
}

// prepare makes a lineup ready to run, with those units of the old one whose
// recipe is the same. It starts nothing; after an error, discard what it returns.
func (h *host) prepare(ctx context.Context, cfg *config.Config, old *lineup) (l *lineup, err error) {
	l = &lineup{cfg: cfg, tables: &pgtable.Mappings{}, stores: map[storeRecipe]*store{}}
	l.contracts, err = contract.Load(cfg.Contracts)
	if err := errors.Join(err, h.openQueues(ctx, l, old)); err != nil {
		return l, err // these need no server, so they do not wait for one
	}
	l.ballast = ballastFor(l)
	errs := []error{h.prepareRelays(ctx, l, old), h.recheckQueues(ctx, l)}
	for _, q := range l.queues {
		errs = append(errs, h.prepareQueue(ctx, q, l, old))
	}
	return l, distinct(errs)
}

func (l *lineup) workers() []*unit {
	var units []*unit
	for _, r := range l.relays {
		units = append(units, r.unit)
	}
	for _, q := range l.queues {
		units = append(units, q.unit)
	}
	return units
}

// discard frees the units that were never launched.
func (l *lineup) discard() {
	units := l.workers()
	for _, s := range l.stores {
		units = append(units, s.unit)
	}
	for _, u := range units {
		if u.stop == nil {
			u.close()
		}
	}
}

// adopt makes a prepared lineup the running one.
func (h *host) adopt(ctx context.Context, next *lineup) changes {
	h.contracts.Store(next.contracts)
	h.live.expect(next)
	changed := h.replace(ctx, h.live.lineup(), next)
	h.live.set(next)
	return changed
}

// changes names the relays and queues that a reload touched.
type changes struct {
	added, replaced, removed []string
}

// replace drains the units that only old has, and launches those that only next has.
// Each waits for its own predecessor alone; the units in both never stop.
func (h *host) replace(ctx context.Context, old, next *lineup) (c changes) {
	for _, s := range next.stores {
		if s.stop == nil {
			h.launch(h.life, s.unit)
		}
	}
	var swaps sync.WaitGroup
	kept := next.workers()
	leaving := slices.DeleteFunc(old.workers(), func(u *unit) bool { return slices.Contains(kept, u) })
	for _, u := range kept {
		if u.stop != nil {
			continue
		}
		i := slices.IndexFunc(leaving, func(other *unit) bool { return other.name == u.name })
		if i < 0 {
			c.added = append(c.added, u.name)
			h.launch(ctx, u)
			continue
		}
		predecessor := leaving[i]
		leaving, c.replaced = slices.Delete(leaving, i, i+1), append(c.replaced, u.name)
		swaps.Go(func() {
			predecessor.stop()
			h.launch(ctx, u)
		})
	}
	for _, u := range leaving {
		c.removed = append(c.removed, u.name)
		swaps.Go(u.stop)
	}
	swaps.Wait()
	for recipe, s := range old.stores {
		if next.stores[recipe] != s {
			swaps.Go(s.stop)
		}
	}
	swaps.Wait()
	return c
}

func (h *host) checkContract(routingKey string, version int, body []byte) error {
	return h.contracts.Load().Check(routingKey, version, body)
}
