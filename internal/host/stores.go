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
	guard   *dedup.Guard
	records dedup.Store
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
func (h *host) prepareStore(ctx context.Context, q *queue, g, old *generation) (*dedup.Guard, error) {
	recipe := q.recipe.store
	switch {
	case recipe.settings.Store == config.StoreNone:
		return nil, nil
	case old.stores[recipe] != nil:
		g.stores[recipe] = old.stores[recipe]
	case g.stores[recipe] == nil:
		s := &store{unit: h.newUnit(storeName(recipe.settings.Store) + " for consumer " + recipe.consumer)}
		records, err := h.openStore(ctx, s, q.settings, old)
		if err != nil {
			s.close()
			return nil, err
		}
		s.guard = dedup.New(s.work, records, dedup.Options{
			PurgeInterval: recipe.purgeInterval, Health: s.health, Log: h.Log.With("consumer", recipe.consumer),
		})
		s.records, s.service, g.stores[recipe] = records, s.guard, s
	}
	return g.stores[recipe].guard, nil
}

func (h *host) openStore(ctx context.Context, s *store, q config.Queue, old *generation) (records dedup.Store, err error) {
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
		err = h.retryAtStart(ctx, pg.IsOutage, func() error {
			records, err = postgres.New(ctx, h.pools.stores, h.pools.statements, q)
			return err
		})
		return records, err
	}
}

// memoryOf returns a consumer's in-memory store, or nil. When a reload changes that store's
// settings, the new one must take over its ids, or duplicates of them would be handled again.
func (g *generation) memoryOf(consumer string) dedup.Store {
	for recipe, s := range g.stores {
		if recipe.consumer == consumer && recipe.settings.Store == config.StoreMemory {
			return s.records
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
