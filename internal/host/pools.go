package host

import (
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/pg"
)

// pools holds a share of database.max-connections for each kind of work. A relay
// keeps its connection while it waits for the broker, and a plugin's query for as
// long as it takes; in one pool, either could keep a lease from being renewed.
type pools struct {
	relays, stores, queries *pg.Pool
}

func (h *host) openPools() (p pools, err error) {
	if h.cfg.Database.URL == "" {
		return p, nil
	}
	var relaying, storing, querying int
	if h.cfg.Outbox.Enabled && len(h.cfg.Outbox.Tables) > 0 {
		relaying = 1
	}
	for _, q := range h.cfg.Queues {
		if q.Consumed() && q.Dedup.Store == config.StorePostgres {
			storing = 1
		}
		if q.Consumed() && q.Wasm != nil && len(q.Wasm.SQL) > 0 {
			querying = 1
		}
	}
	share := max(h.cfg.Database.MaxConnections/max(relaying+storing+querying, 1), 1)
	open := func(size int) (pool *pg.Pool) {
		if err == nil {
			pool, err = pg.Open(h.life, h.cfg.Database.URL, max(size, 1))
		}
		if err == nil {
			h.atEnd(pool.Close)
		}
		return pool
	}
	// A pool that is not used opens no connection.
	p.relays, p.stores = open(share), open(h.cfg.Database.MaxConnections-share*(relaying+querying))
	if p.queries = p.stores; querying > 0 {
		p.queries = open(share)
	}
	return p, err
}
