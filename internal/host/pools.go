package host

import (
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/pg"
)

// pools holds a share of database.max-connections for each kind of work. A relay
// keeps its connection while it waits for the broker, and a user's SQL for as long
// as it takes; in one pool, either could keep a lease from being renewed.
type pools struct {
	relays, stores, statements *pg.Pool
}

func (h *host) openPools() (p pools, err error) {
	if h.cfg.Database.URL == "" {
		return p, nil
	}
	var relays, stores, statements int // 1 if there is such work
	if h.cfg.Outbox.Enabled && len(h.cfg.Outbox.Tables) > 0 {
		relays = 1
	}
	for _, q := range h.cfg.Queues {
		if q.Consumed() && q.Dedup.Store == config.StorePostgres {
			stores = 1
		}
		if q.Consumed() && (q.OnDone != "" || h.cfg.CanEmit(q) || q.Wasm != nil && len(q.Wasm.SQL) > 0) {
			statements = 1
		}
	}
	total := h.cfg.Database.MaxConnections
	share := max(total/max(relays+stores+statements, 1), 1)
	open := func(size int) (pool *pg.Pool) { // a pool that is not used opens no connection
		if err == nil {
			pool, err = pg.Open(h.life, h.cfg.Database.URL, max(size, 1))
		}
		if err == nil {
			h.atEnd(pool.Close)
		}
		return pool
	}
	p.relays = open(share)
	p.stores = open(share)
	p.statements = open(total - share*(relays+stores))
	return p, err
}
