package host

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// pools splits database.max-connections into a pool for each kind of work. A relay keeps its
// connection while it waits for the broker, and a user's SQL keeps one for as long as it runs. In a
// shared pool, either could take every connection and keep a dedup claim's lease from being
// renewed.
type pools struct {
	shares             shares
	stores, statements *pg.Pool
	relays             map[config.Secret]*pg.Pool // by database
	most               int                        // connections to one database
}

// shares is the size of each pool of database.url. A kind of work that the file does not have still
// gets a pool of one, which connects only if a reload brings that work.
type shares struct {
	relays, stores, statements int
}

// sharesOf splits database.max-connections evenly among the kinds of work that the file has.
// Users' statements get the remainder: 10 connections among all three kinds are 3, 3 and 4.
func sharesOf(cfg *config.Config) shares {
	var relays, stores, statements int // each 1 if the file has that kind of work
	if _, home := cfg.HomeTable(); home && cfg.Outbox.Enabled {
		relays = 1
	}
	for _, q := range cfg.Queues {
		if !q.Consumed() {
			continue
		}
		if q.Dedup.Store == config.StorePostgres {
			stores = 1
		}
		for _, handler := range q.Handlers() {
			if q.OnDone != "" || cfg.CanEmit(handler.Queue) || handler.Wasm != nil && len(handler.Wasm.SQL) > 0 {
				statements = 1
			}
		}
	}
	total := cfg.Database.MaxConnections
	share := total / max(relays+stores+statements, 1)
	rest := total - share*(relays+stores)
	return shares{relays: max(relays*share, 1), stores: max(stores*share, 1), statements: max(statements*rest, 1)}
}

// starves reports whether a kind of work that is due more has only the one connection of an unused share.
func (s shares) starves(due shares) bool {
	return s.relays == 1 && due.relays > 1 || s.stores == 1 && due.stores > 1 || s.statements == 1 && due.statements > 1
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

// closeUnused closes the pool of each database-url that the running generation does not have: one
// that was rotated or removed, or that came with a file that was refused.
func (p *pools) closeUnused(running *generation) {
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
