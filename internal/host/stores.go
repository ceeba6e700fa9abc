package host

import (
	"context"
	"errors"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/dedup"
	"github.com/kzhost/kzhost/internal/pg"
)

// openStores returns the dedup store of each queue that has one. Queues with the
// same consumer name and settings share theirs.
func (h *host) openStores(ctx context.Context, p pools) (map[string]*dedup.Store, error) {
	type identity struct {
		consumer string
		settings config.Dedup
	}
	shared := map[identity]*dedup.Store{}
	stores := map[string]*dedup.Store{}
	var errs []error
	for _, q := range h.cfg.Queues {
		if !q.Consumed() || q.Dedup.Store == config.StoreNone {
			continue
		}
		id := identity{q.Consumer, q.Dedup}
		if shared[id] == nil {
			backend, err := h.openBackend(ctx, p, q)
			if err != nil {
				errs = append(errs, err)
				continue
			}
			shared[id] = dedup.New(h.life, backend, dedup.Options{
				PurgeInterval: h.cfg.Outbox.PurgeInterval,
				Health:        h.board.Add(storeName(q) + " for consumer " + q.Consumer),
				Log:           h.Log.With("consumer", q.Consumer),
			})
			h.runSupport(shared[id])
		}
		stores[q.Name] = shared[id]
	}
	return stores, errors.Join(errs...)
}

func (h *host) openBackend(ctx context.Context, p pools, q config.Queue) (backend dedup.Backend, err error) {
	switch q.Dedup.Store {
	case config.StoreMemory:
		return dedup.Memory(q.Dedup.Retention), nil
	case config.StoreRedis:
		client, err := dedup.OpenRedis(q.Dedup.URL)
		if err != nil {
			return nil, err
		}
		h.atEnd(func() { _ = client.Close() })
		return dedup.Redis(client, q), nil
	default:
		err = h.persist(ctx, pg.IsOutage, func() error {
			backend, err = dedup.Postgres(ctx, p.stores, p.statements, q)
			return err
		})
		return backend, err
	}
}

func storeName(q config.Queue) string {
	if q.Dedup.Store == config.StorePostgres {
		return "database"
	}
	return string(q.Dedup.Store)
}
