package host

import (
	"context"
	"time"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/dedup"
	"github.com/kzhost/kzhost/internal/dedup/memory"
	"github.com/kzhost/kzhost/internal/dedup/postgres"
	"github.com/kzhost/kzhost/internal/dedup/redis"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

type store struct {
	*unit
	store   *dedup.Guard
	backend dedup.Store
}

// storeRecipe is all that a store depends on. Queues with the same one share theirs.
type storeRecipe struct {
	consumer      string
	settings      config.Dedup
	purgeInterval time.Duration
}

func storeRecipeOf(cfg *config.Config, q config.Queue) storeRecipe {
	return storeRecipe{q.Consumer, q.Dedup, cfg.Outbox.PurgeInterval}
}

// prepareStore returns a queue's dedup store, or nil if it has none.
func (h *host) prepareStore(ctx context.Context, q *queue, l, old *lineup) (*dedup.Guard, error) {
	recipe := q.recipe.store
	switch {
	case recipe.settings.Store == config.StoreNone:
		return nil, nil
	case old.stores[recipe] != nil:
		l.stores[recipe] = old.stores[recipe]
	case l.stores[recipe] == nil:
		s := &store{unit: h.newUnit(storeName(recipe.settings.Store) + " for consumer " + recipe.consumer)}
		backend, err := h.openBackend(ctx, s, q.settings, old)
		if err != nil {
			s.close()
			return nil, err
		}
		s.store = dedup.New(s.work, backend, dedup.Options{
			PurgeInterval: recipe.purgeInterval, Health: s.health, Log: h.Log.With("consumer", recipe.consumer),
		})
		s.backend, s.service, l.stores[recipe] = backend, s.store, s
	}
	return l.stores[recipe].store, nil
}

func (h *host) openBackend(ctx context.Context, s *store, q config.Queue, old *lineup) (backend dedup.Store, err error) {
	switch q.Dedup.Store {
	case config.StoreMemory:
		return memory.New(q.Dedup.Retention, old.memoryOf(q.Consumer)), nil
	case config.StoreRedis:
		client, err := redis.Open(q.Dedup.URL)
		if err != nil {
			return nil, err
		}
		s.closers = append(s.closers, client.Close)
		return redis.New(client, q), nil
	default:
		err = h.persist(ctx, pg.IsOutage, func() error {
			backend, err = postgres.New(ctx, h.pools.stores, h.pools.statements, q)
			return err
		})
		return backend, err
	}
}

// memoryOf returns the backend that has a consumer's ids in memory, or nil. A
// store with other settings must go on from those, or it would let their copies through.
func (l *lineup) memoryOf(consumer string) dedup.Store {
	for recipe, s := range l.stores {
		if recipe.consumer == consumer && recipe.settings.Store == config.StoreMemory {
			return s.backend
		}
	}
	return nil
}

func storeName(kind config.Store) string {
	if kind == config.StorePostgres {
		return "database"
	}
	return string(kind)
}
