package host

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/contract"
	"github.com/kzhost/kzhost/internal/dedup/redis"
	"github.com/kzhost/kzhost/internal/schema"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
	"github.com/kzhost/kzhost/internal/topology"
)

// Check opens every handler and contract, as a start would. With connect it also
// logs in to each server, and checks the tables, statements, exchanges and queues. It changes nothing.
func Check(ctx context.Context, cfg *config.Config, opts Options, connect bool) (warnings []string, err error) {
	h := &host{Options: opts, life: ctx}
	defer h.close()
	if err := h.openPools(cfg); err != nil {
		return nil, err
	}
	g := &generation{cfg: cfg}
	defer g.discard()
	_, err = contract.Load(cfg.Contracts)
	errs := []error{err, h.openQueues(ctx, g, &generation{})}
	if !connect {
		return nil, distinct(errs)
	}
	conn, err := broker.NewDialer(cfg.Broker).Dial(ctx, "check")
	if errs = append(errs, err); err == nil {
		errs = append(errs, topology.Of(cfg).Check(conn))
		conn.Close()
	}
	for _, q := range g.queues {
		if q.settings.Dedup.Store == config.StoreRedis {
			errs = append(errs, redis.Ping(ctx, q.settings))
		}
	}
	if h.pools.stores != nil {
		if err := h.pools.stores.Ping(ctx); err != nil {
			return nil, distinct(append(errs, fmt.Errorf("database.url: %w", pg.Advise(err))))
		}
	}
	warnings, err = schema.CheckTables(ctx, cfg)
	errs = append(errs, err)
	for _, q := range g.queues {
		errs = append(errs, q.prepareStatements(ctx, g))
	}
	return warnings, distinct(errs)
}

// distinct joins errors, each line once: many queues can lack one table.
func distinct(errs []error) error {
	joined := errors.Join(errs...)
	if joined == nil {
		return nil
	}
	var lines []string
	for line := range strings.SplitSeq(joined.Error(), "\n") {
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return errors.New(strings.Join(lines, "\n"))
}
