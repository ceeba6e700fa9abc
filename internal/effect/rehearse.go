package effect

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/outbox/pgwrite"
	"github.com/kzhost/kzhost/internal/sqldb"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// Review finds what is wrong with a message's effects as far as the file alone
// can tell. Only a database knows which arguments a statement takes.
func Review(ctx context.Context, cfg *config.Config, q config.Queue, m *message.Message, effects message.Effects) error {
	c := NewCatalog(nil)
	for name := range q.Wasm.SQL {
		c.named[name] = &sqldb.Statement{}
	}
	if q.OnDone != "" {
		c.onDone = &sqldb.Statement{}
	}
	if cfg.CanEmit(q) {
		home, _ := cfg.HomeTable()
		c.writer, c.emit = pgwrite.NewWriter(cfg, home, nil), &sqldb.Statement{}
		c.cannotEmit = c.writer.CanEmit()
	}
	bare := message.Effects{Events: effects.Events}
	for _, exec := range effects.Execs {
		bare.Execs = append(bare.Execs, message.Exec{Name: exec.Name})
	}
	_, err := c.Calls(ctx, m, bare)
	return errors.Join(c.Admit(m), err)
}

// Rehearse runs a message's effects as its completion would, and rolls them back.
// It returns how many rows each affected, up to the first that the database
// refused: the statements, then on-done, then the events.
func (c *Catalog) Rehearse(ctx context.Context, m *message.Message, effects message.Effects) (affected []int64, err error) {
	if err := c.Admit(m); err != nil {
		return nil, err
	}
	calls, err := c.Calls(ctx, m, effects)
	if err != nil || len(calls) == 0 {
		return nil, err
	}
	tx, err := c.pool.Begin(ctx)
	if err != nil {
		return nil, err
	}
	defer tx.End(ctx)
	if err := tx.Send(ctx, pg.QueueUserSettings); err != nil {
		return nil, err
	}
	results, err := tx.Run(ctx, calls)
	if err != nil {
		return nil, err
	}
	for _, result := range results {
		if pg.Code(result.Err) == "" { // it ran, though perhaps on the wrong number of rows
			affected = append(affected, result.Rows)
		}
		if result.Err != nil {
			return affected, result.Err
		}
	}
	// No commit will come to check the deferred constraints.
	if err := tx.Send(ctx, func(b *pgx.Batch) { b.Queue("SET CONSTRAINTS ALL IMMEDIATE") }); err != nil {
		return affected, fmt.Errorf("commit: %w", err)
	}
	return affected, nil
}
