package ops

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/outbox"
)

// Publish makes events durable: all of them or none, in the first outbox table.
// Without a table it sends them to the broker and waits for its confirms. It
// returns the events that are durable.
func Publish(ctx context.Context, cfg *config.Config, events []outbox.Event) ([]outbox.Event, error) {
	if cfg.Producer == "" {
		return nil, fmt.Errorf("%s: producer is not set; every event carries it, so name this service there", cfg.Path)
	}
	for _, e := range events {
		if len(e.Type) > broker.MaxName || len(e.ID) > broker.MaxName {
			return nil, fmt.Errorf("an event's type and id can each have %d bytes at most", broker.MaxName)
		}
	}
	if len(cfg.Outbox.Tables) == 0 {
		return publishToBroker(ctx, cfg, events)
	}
	pool, err := OpenDatabase(ctx, cfg)
	if err != nil {
		return nil, err
	}
	defer pool.Close()
	shape, err := outbox.Table(cfg, cfg.Outbox.Tables[0].Name).Require(ctx, pool)
	if err != nil {
		return nil, err
	}
	if err := outbox.NewWriter(cfg, shape).Write(ctx, pool, events); err != nil {
		return nil, err
	}
	return events, nil
}

func publishToBroker(ctx context.Context, cfg *config.Config, events []outbox.Event) ([]outbox.Event, error) {
	messages := make([]*broker.Publishing, len(events))
	for i, e := range events {
		if e.Delay > 0 {
			return nil, fmt.Errorf("a delayed event waits in an outbox table, and %s names none", cfg.Path)
		}
		messages[i] = e.Publishing(cfg, time.Now())
	}
	conn, err := broker.NewDialer(cfg.Broker).Dial(ctx, "publish")
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	var durable []outbox.Event
	var failure error
	for i, err := range conn.Publish(ctx, messages) {
		if err == nil {
			durable = append(durable, events[i])
		} else if failure == nil {
			failure = err
		}
	}
	if broker.IsNotFound(failure) || errors.Is(failure, broker.ErrUnroutable) {
		failure = fmt.Errorf("%w; `kzhost run` declares the exchange and the bindings of its file", failure)
	}
	if failure != nil {
		return durable, fmt.Errorf("%d of %d events not published: %w", len(events)-len(durable), len(events), failure)
	}
	return durable, nil
}
