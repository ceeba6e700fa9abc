package host

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/dedup"
	"github.com/kzhost/kzhost/internal/ops"
)

// Check opens every handler, as a start would. With connect it also checks the
// tables and statements, and logs in to each server. It changes nothing.
func Check(ctx context.Context, cfg *config.Config, opts Options, connect bool) error {
	h := &host{Options: opts, cfg: cfg, life: ctx}
	defer h.close()
	pools, err := h.openPools()
	if err != nil {
		return err
	}
	errs := []error{h.openTargets(ctx, pools.statements)}
	if !connect {
		return errs[0]
	}
	conn, err := broker.NewDialer(cfg.Broker).Dial(ctx, "check")
	errs = append(errs, err)
	if err == nil {
		conn.Close()
	}
	for _, t := range h.targets {
		if t.queue.Dedup.Store == config.StoreRedis {
			errs = append(errs, dedup.PingRedis(ctx, t.queue.Dedup.URL))
		}
	}
	if pools.stores == nil {
		return distinct(errs)
	}
	if err := pools.stores.Ping(ctx); err != nil {
		return distinct(append(errs, fmt.Errorf("database.url: %w", err)))
	}
	for _, table := range ops.Tables(cfg) {
		_, err := table.Require(ctx, pools.stores)
		errs = append(errs, err)
	}
	for _, t := range h.targets {
		errs = append(errs, t.effects.Prepare(ctx, cfg, t.queue))
	}
	return distinct(errs)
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
