package host

import (
	"context"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/topology"
)

// reload reads the file again and, only if all of it is good, swaps what has
// changed. It reports whether it did.
func (h *host) reload(ctx context.Context, files *watcher) bool {
	defer func() { h.pools.closeUnused(h.live.generation()) }()
	next, err := h.prepareReload(ctx, files)
	if err != nil {
		if ctx.Err() == nil {
			h.Log.Error("not reloaded; the host goes on with its previous file", "error", err)
		}
		return false
	}
	h.keeper.Replace(topology.Of(next.cfg))
	c := h.adopt(ctx, next)
	h.Log.Info("reloaded", "added", c.added, "replaced", c.replaced, "removed", c.removed)
	if h.pools.shares.starves(sharesOf(next.cfg)) {
		h.Log.Warn("a new kind of database work has one connection until a restart gives it its share of database.max-connections")
	}
	return true
}

func (h *host) prepareReload(ctx context.Context, files *watcher) (*generation, error) {
	cfg, err := h.Load(ctx)
	if err != nil {
		return nil, err
	}
	files.follow(cfg)
	old := h.live.generation()
	if old.cfg.Database.URL == "" && cfg.Database.URL != "" {
		return nil, fmt.Errorf("%s: adding database.url needs a restart", cfg.Path)
	}
	if keys := keepUntilRestart(old.cfg, cfg); len(keys) > 0 {
		h.Log.Warn("these settings have changed, which needs a restart; they keep their old values", "settings", keys)
	}
	if err := checkPrefetches(old, cfg); err != nil {
		return nil, err
	}
	next, err := h.prepare(ctx, cfg, old)
	if err == nil {
		err = h.keeper.Check(topology.Of(cfg))
	}
	if err == nil {
		err = h.keeper.Try(topology.Of(cfg))
	}
	if err != nil {
		next.discard()
		return nil, err
	}
	return next, nil
}

// keepUntilRestart gives next the old value of each setting that only a start
// reads, and returns the keys of those that differed.
func keepUntilRestart(old, next *config.Config) (keys []string) {
	for i, table := range next.Outbox.Tables {
		if table.DatabaseURL == next.Database.URL {
			next.Outbox.Tables[i].DatabaseURL = old.Database.URL
		}
	}
	for key, changed := range map[string]bool{
		"broker.url":   !slices.Equal(old.Broker.URLs, next.Broker.URLs),
		"broker.tls":   old.Broker.TLS != next.Broker.TLS,
		"database":     old.Database != next.Database,
		"admin.listen": old.Admin.Listen != next.Admin.Listen,
		"log":          old.Log != next.Log,
	} {
		if changed {
			keys = append(keys, key)
		}
	}
	next.Broker.URLs, next.Broker.TLS, next.Database = old.Broker.URLs, old.Broker.TLS, old.Database
	next.Admin.Listen, next.Log = old.Admin.Listen, old.Log
	slices.Sort(keys)
	return keys
}

// checkPrefetches refuses to lower the prefetch of an ordered queue. A quorum queue redelivers
// messages in the order in which they were returned to it. If a consumer with a smaller prefetch
// took only some of its predecessor's messages and then returned them, they would go behind the
// later ones.
func checkPrefetches(old *generation, next *config.Config) error {
	for _, running := range old.queues {
		q, _ := next.Queue(running.settings.Name)
		if q.OrderBy != nil && q.Prefetch < running.settings.Prefetch {
			return fmt.Errorf("%s: a lower prefetch could reorder the messages that wait; let the queue empty, and then restart", q.Origin)
		}
	}
	return nil
}

type reloadCounter struct {
	counter metric.Int64Counter
}

func newReloadCounter(ctx context.Context, meter metric.Meter) (reloadCounter, error) {
	counter, err := meter.Int64Counter("kzhost.reloads", metric.WithDescription("Reloads, by their result."))
	c := reloadCounter{counter}
	// Both series start at 0, since Prometheus sees no increase in one that first appears as 1.
	c.add(ctx, 0, true)
	c.add(ctx, 0, false)
	return c, err
}

func (c reloadCounter) add(ctx context.Context, n int64, applied bool) {
	result := "failed"
	if applied {
		result = "applied"
	}
	c.counter.Add(ctx, n, metric.WithAttributes(attribute.String("result", result)))
}
