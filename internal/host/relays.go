package host

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/health"
	"github.com/kzhost/kzhost/internal/outbox"
	"github.com/kzhost/kzhost/internal/outbox/pgpoll"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

type relay struct {
	*unit
	recipe relayRecipe
	relay  *outbox.Relay
	source *pgpoll.Source
}

// relayRecipe is all of the file that a relay's work depends on.
type relayRecipe struct {
	table            config.OutboxTable
	settings         config.Outbox
	producer, events string
}

func relayRecipeOf(cfg *config.Config, table config.OutboxTable) relayRecipe {
	r := relayRecipe{table, cfg.Outbox, cfg.Producer, cfg.Exchanges.Events}
	r.table.Origin, r.settings.Tables = "", nil
	return r
}

func (h *host) prepareRelays(ctx context.Context, g, old *generation) error {
	if !g.cfg.Outbox.Enabled {
		return nil
	}
	var errs []error
	for _, table := range g.cfg.Outbox.Tables {
		r := &relay{unit: h.newUnit("outbox " + table.Name.String()), recipe: relayRecipeOf(g.cfg, table)}
		// A table whose relay runs already is checked like a new one: it may have been altered,
		// and its message ids must be compared with those of the tables that are new.
		err := h.prepareRelay(ctx, r, g, table)
		if i := slices.IndexFunc(old.relays, func(running *relay) bool { return reflect.DeepEqual(running.recipe, r.recipe) }); i >= 0 {
			switch running := old.relays[i]; {
			case pg.IsOutage(err): // one database that is away must not hold up every other change
				r.close()
				r, err = running, g.tables.Keep(running.source.Mapping(), table)
			case err == nil && r.source.Equal(running.source):
				r.close()
				r = running
			}
		}
		g.relays, errs = append(g.relays, r), append(errs, err)
	}
	return errors.Join(errs...)
}

func (h *host) prepareRelay(ctx context.Context, r *relay, g *generation, table config.OutboxTable) error {
	pool, err := h.relayPool(table.DatabaseURL)
	if err != nil {
		return err
	}
	r.health = health.NewPart("database for "+r.name, h.Log)
	return h.retryAtStart(ctx, pg.IsOutage, func() error {
		mapping, err := g.tables.Map(ctx, pool, g.cfg, table)
		if err != nil {
			return err
		}
		log := h.Log.With("table", table.Name.String())
		if r.source, err = pgpoll.Open(ctx, pool, mapping, log); err != nil {
			return err
		}
		r.relay = outbox.NewRelay(outbox.Options{
			Config: g.cfg, Table: table, Source: r.source, Contract: h.checkContract,
			Publisher: h.publisher, Topology: h.keeper,
			Health: r.health, Log: log,
			Tracer: h.telemetry.Tracer, Meter: h.telemetry.Meter,
		})
		r.service = r.relay
		return nil
	})
}
