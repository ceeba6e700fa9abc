package host

import (
	"context"
	"errors"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/consumer"
	"github.com/kzhost/kzhost/internal/outbox"
	"github.com/kzhost/kzhost/internal/pg"
	"github.com/kzhost/kzhost/internal/timing"
	"github.com/kzhost/kzhost/internal/topology"
)

// start checks the plugins, the tables and statements, and only then the topology, so
// that a host that cannot work has declared nothing. It returns the relays and consumers.
func (h *host) start(ctx context.Context) ([]service, error) {
	if err := h.observe(ctx); err != nil {
		return nil, err
	}
	pools, err := h.openPools()
	if err != nil {
		return nil, err
	}
	watchers := map[string]stamp{} // taken first, so that no rebuild is missed
	for _, q := range h.cfg.Queues {
		if h.WatchPlugins && q.Wasm != nil {
			watchers[q.Name] = stampOf(q.Wasm.Path)
		}
	}
	if err := h.openTargets(ctx, pools.statements); err != nil {
		return nil, err
	}

	dialer := broker.NewDialer(h.cfg.Broker)
	closing, cancel := timing.Linger(h.life, flushTimeout)
	h.atEnd(cancel)
	keeper := topology.NewKeeper(closing, topology.Of(h.cfg), dialer, h.Log)
	publisher := broker.NewPublisher(dialer, keeper.Repair, h.board.Add("broker"))

	workers, relayErr := h.newRelays(ctx, pools.relays, publisher, keeper)
	stores, storeErr := h.openStores(ctx, pools)
	errs := []error{relayErr, storeErr}
	for _, t := range h.targets {
		errs = append(errs, h.persist(ctx, pg.IsOutage, func() error { return t.effects.Prepare(ctx, h.cfg, t.queue) }))
	}
	if err := distinct(errs); err != nil {
		return nil, err
	}
	if err := h.declare(ctx, keeper); err != nil {
		return nil, err
	}
	h.runSupport(keeper)
	h.runSupport(publisher)

	for _, t := range h.targets {
		q := t.queue
		if loaded, watched := watchers[q.Name]; watched {
			workers = append(workers, &pluginWatcher{target: t, version: h.Version, loaded: loaded})
		}
		c, err := consumer.New(consumer.Options{
			Queue: q, DeadLetterExchange: h.cfg.Exchanges.DeadLetter, DrainTimeout: h.cfg.ShutdownTimeout,
			Handler: t, Effects: t.effects, Store: stores[q.Name],
			Dialer: dialer, Publisher: publisher, Topology: keeper,
			Health: h.board.Add("queue " + q.Name), Log: t.log,
			Tracer: h.telemetry.Tracer, Meter: h.telemetry.Meter,
		})
		if err != nil {
			return nil, err
		}
		workers = append(workers, c)
	}
	return workers, nil
}

func (h *host) newRelays(ctx context.Context, pool *pg.Pool, publisher *broker.Publisher, keeper *topology.Keeper) ([]service, error) {
	if !h.cfg.Outbox.Enabled {
		return nil, nil
	}
	var relays []service
	var errs []error
	for _, table := range h.cfg.Outbox.Tables {
		opts := outbox.Options{
			Config: h.cfg, Table: table,
			Pool: pool, Publisher: publisher, Topology: keeper,
			Health: h.board.Add("database for outbox " + table.Name.String()), Log: h.Log.With("table", table.Name.String()),
			Tracer: h.telemetry.Tracer, Meter: h.telemetry.Meter,
		}
		errs = append(errs, h.persist(ctx, pg.IsOutage, func() error {
			relay, err := outbox.NewRelay(ctx, opts)
			if err == nil {
				relays = append(relays, relay)
			}
			return err
		}))
	}
	return relays, errors.Join(errs...)
}

func (h *host) declare(ctx context.Context, keeper *topology.Keeper) error {
	// A broker that stops in the middle of a login looks like one that refuses it.
	refusedBefore := false
	return h.persist(ctx, func(err error) bool {
		refused := errors.Is(err, broker.ErrLogin)
		final := refused && refusedBefore
		refusedBefore = refused
		return errors.Is(err, broker.ErrOffline) && !final
	}, func() error { return keeper.Declare(ctx) })
}

// persist repeats a step of the start for as long as it fails with an outage.
func (h *host) persist(ctx context.Context, isOutage func(error) bool, step func() error) error {
	for failures := 1; ; failures++ {
		err := step()
		if ctx.Err() != nil || !isOutage(err) {
			return err
		}
		h.starting.Report(err)
		timing.Sleep(ctx, timing.Reconnect(failures))
	}
}
