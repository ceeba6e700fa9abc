package host

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/contract"
	"github.com/kzhost/kzhost/internal/health"
	"github.com/kzhost/kzhost/internal/outbox/pgtable"
	"github.com/kzhost/kzhost/internal/timing"
)

// generation is the relays, consumers and stores that one reading of the file asks for. Consecutive
// generations share the units that have not changed.
type generation struct {
	cfg       *config.Config
	contracts *contract.Set
	relays    []*relay
	queues    []*queue
	tables    *pgtable.Mappings
	stores    map[storeRecipe]*store
	ballast   []byte
}

// ballastFor returns a heap ballast: bytes that are never touched, and so take no physical memory,
// but that make the garbage collector run less often. The host's live heap is small, and without
// this the collector costs about a tenth of the throughput in two cases. Checking a contract
// doubles the garbage per message. And each collection shrinks the goroutine stacks that plugin
// calls must then grow again.
func ballastFor(g *generation) []byte {
	switch {
	case g.contracts.Len() > 0:
		return make([]byte, 32<<20)
	case slices.ContainsFunc(g.queues, func(q *queue) bool { return len(q.recipe.plugins) > 0 }):
		return make([]byte, 12<<20)
	}
	return nil
}

// prepare builds the generation for cfg, reusing each unit of old whose recipe is unchanged. A
// recipe is the part of the config that a unit depends on. prepare starts nothing. Even with an
// error it returns a generation, which the caller must discard.
func (h *host) prepare(ctx context.Context, cfg *config.Config, old *generation) (g *generation, err error) {
	g = &generation{cfg: cfg, tables: &pgtable.Mappings{}, stores: map[storeRecipe]*store{}}
	g.contracts, err = contract.Load(cfg.Contracts)
	if err := errors.Join(err, h.openQueues(ctx, g, old)); err != nil {
		// Contracts and handlers need no server, so their errors are reported before waiting for
		// one.
		return g, err
	}
	g.ballast = ballastFor(g)
	errs := []error{h.prepareRelays(ctx, g, old), h.recheckQueues(ctx, g)}
	for _, q := range g.queues {
		errs = append(errs, h.prepareQueue(ctx, q, g, old))
	}
	return g, distinct(errs)
}

func (g *generation) relaysAndQueues() []*unit {
	var units []*unit
	for _, r := range g.relays {
		units = append(units, r.unit)
	}
	for _, q := range g.queues {
		units = append(units, q.unit)
	}
	return units
}

// discard frees the units that were never launched.
func (g *generation) discard() {
	units := g.relaysAndQueues()
	for _, s := range g.stores {
		units = append(units, s.unit)
	}
	for _, u := range units {
		if u.stop == nil {
			u.close()
		}
	}
}

// adopt makes a prepared generation the running one.
func (h *host) adopt(ctx context.Context, next *generation) changes {
	h.contracts.Store(next.contracts)
	h.live.expect(next)
	changed := h.replace(ctx, h.live.generation(), next)
	h.live.set(next)
	return changed
}

// changes names the relays and queues that a reload touched.
type changes struct {
	added, replaced, removed []string
}

// replace drains the units that only old has, and launches those that only next has. Units in both
// never stop. A changed unit starts as soon as its own predecessor has drained, so a slow queue
// holds up no other. Stores start first and stop last, since draining consumers still use them.
func (h *host) replace(ctx context.Context, old, next *generation) (c changes) {
	for _, s := range next.stores {
		if s.stop == nil {
			h.launch(h.life, s.unit)
		}
	}
	var swaps sync.WaitGroup
	kept := next.relaysAndQueues()
	leaving := slices.DeleteFunc(old.relaysAndQueues(), func(u *unit) bool { return slices.Contains(kept, u) })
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

// unit is a relay, a consumer or a store. It never changes: a reload keeps it or replaces it.
type unit struct {
	name    string
	health  *health.Part
	service service

	// work is the context for work in progress. It outlives the start of a drain, and ends only
	// when the drain has taken longer than shutdown-timeout.
	work    context.Context
	abort   context.CancelFunc
	closers []func() error
	stop    func() // nil until it is launched
}

func (h *host) newUnit(name string) *unit {
	u := &unit{name: name, health: health.NewPart(name, h.Log)}
	u.work, u.abort = context.WithCancel(h.life)
	return u
}

func (u *unit) close() {
	u.abort()
	for _, closer := range u.closers {
		_ = closer() // nothing is left to lose
	}
}

// launch runs a unit until ctx ends or it is stopped.
func (h *host) launch(ctx context.Context, u *unit) {
	ctx, drain := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() {
		timing.Sleep(u.work, h.live.generation().cfg.ShutdownTimeout)
		u.abort()
	})
	hide, ended := h.board.Show(u.health), make(chan struct{})
	h.support.Go(func() error {
		defer close(ended)
		return u.service.Run(ctx)
	})
	u.stop = func() {
		drain()
		<-ended
		hide()
		u.close()
	}
}
