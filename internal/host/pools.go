package host

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// pools holds a share of database.max-connections for each kind of work. A relay
// keeps its connection while it waits for the broker, and a user's SQL for as long
// as it takes; in one pool, either could keep a lease from being renewed.
type pools struct {
	shares             shares
	stores, statements *pg.Pool
	relays             map[config.Secret]*pg.Pool // by database
	most               int                        // connections to one database
}

// shares is how the connections to database.url are split. A kind of work that the
// file does not have gets one, which is not opened unless a reload brings that work.
type shares struct {
	relays, stores, statements int
}

func sharesOf(cfg *config.Config) shares {
	var s shares // at first, 1 if there is such work
	if _, home := cfg.HomeTable(); home && cfg.Outbox.Enabled {
		s.relays = 1
	}
	for _, q := range cfg.Queues {
		for _, t := range q.Handlers() {
			if q.Consumed() && q.Dedup.Store == config.StorePostgres {
				s.stores = 1
			}
			if q.Consumed() && (q.OnDone != "" || cfg.CanEmit(t.Queue) || t.Wasm != nil && len(t.Wasm.SQL) > 0) {
				s.statements = 1
			}
		}
	}
	total := cfg.Database.MaxConnections
	share := total / max(s.relays+s.stores+s.statements, 1)
	return shares{max(s.relays*share, 1), max(s.stores*share, 1), max(s.statements*(total-share*(s.relays+s.stores)), 1)}
}

func (h *host) openPools(cfg *config.Config) error {
	p := &pools{shares: sharesOf(cfg), relays: map[config.Secret]*pg.Pool{}, most: cfg.Database.MaxConnections}
	h.pools = p
	h.atEnd(p.close)
	url := cfg.Database.URL
	if url == "" {
		return nil
	}
	var errs [3]error
	p.relays[url], errs[0] = pg.Open(h.life, url, p.shares.relays)
	p.stores, errs[1] = pg.Open(h.life, url, p.shares.stores)
	p.statements, errs[2] = pg.Open(h.life, url, p.shares.statements)
	return cmp.Or(errs[:]...)
}

// relayPool returns the pool that the relays of one database share.
func (h *host) relayPool(url config.Secret) (pool *pg.Pool, err error) {
	if h.pools.relays[url] == nil {
		h.pools.relays[url], err = pg.Open(h.life, url, h.pools.most)
	}
	return h.pools.relays[url], err
}

// closeUnused closes the pool of each database-url that the running lineup does not have: one
// that was rotated or removed, or that came with a file that was refused.
func (p *pools) closeUnused(running *lineup) {
	for url, pool := range p.relays {
		if url != running.cfg.Database.URL && !slices.ContainsFunc(running.relays, func(r *relay) bool { return r.recipe.table.DatabaseURL == url }) {
			closePools(pool)
			delete(p.relays, url)
		}
	}
}

func (p *pools) close() {
	closePools(append(slices.Collect(maps.Values(p.relays)), p.stores, p.statements)...)
}

func closePools(pools ...*pg.Pool) {
	for _, pool := range pools {
		if pool != nil {
			pool.Close()
		}
	}
}
