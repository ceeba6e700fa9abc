package plugindev

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/effect"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/schema"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
	"github.com/kzhost/kzhost/internal/wasm"
)

// Queue returns the queue of that name or, for no name, the only one that has a plugin.
func Queue(cfg *config.Config, name string) (config.Queue, error) {
	queues := slices.DeleteFunc(slices.Clone(cfg.Queues), func(q config.Queue) bool {
		return !slices.ContainsFunc(q.Handlers(), func(t config.Handler) bool { return t.Wasm != nil })
	})
	var names []string
	for _, q := range queues {
		if q.Name == name || name == "" && len(queues) == 1 {
			return q, nil
		}
		names = append(names, q.Name)
	}
	switch {
	case len(queues) == 0:
		return config.Queue{}, fmt.Errorf("no queue in %s has a plugin; give one `wasm: PATH`", cfg.Path)
	case name == "":
		return config.Queue{}, fmt.Errorf("several queues have a plugin; name one of %s", strings.Join(names, ", "))
	}
	return config.Queue{}, fmt.Errorf("%s has no queue %q with a plugin; name one of %s", cfg.Path, name, strings.Join(names, ", "))
}

// handlerFor returns the index of the first handler that takes an event, or -1.
func handlerFor(handlers []config.Handler, routingKey string, version int) int {
	return slices.IndexFunc(handlers, func(t config.Handler) bool { return t.Takes(routingKey, version) })
}

// Invoke calls, once with each message, the plugin of q that it is routed to, and
// reports each call. It calls no webhook and commits nothing: with connect the
// effects run and are rolled back, and without it no database is asked.
func Invoke(ctx context.Context, cfg *config.Config, q config.Queue, connect bool, messages []*message.Message, report func(Invocation)) error {
	var pool *pg.Pool
	var err error
	if connect {
		if pool, err = schema.OpenDatabase(ctx, cfg); err != nil {
			return err
		}
		defer pool.Close()
	}
	handlers := q.Handlers()
	loaded := make([]*rehearsal, len(handlers))
	defer func() {
		for _, r := range loaded {
			if r != nil {
				r.plugin.Close()
			}
		}
	}()
	for _, m := range messages {
		call := Invocation{ID: m.ID, Type: m.Type()}
		switch i := handlerFor(handlers, m.RoutingKey, m.Version()); {
		case i < 0:
			call.setOutcome(message.Outcome{Kind: message.Permanent, Reason: "no route matches its routing key"})
		case handlers[i].Wasm == nil:
			call.Outcome, call.Reason = "skipped", fmt.Sprintf("the route %s leads to a webhook", handlers[i].Label())
		default:
			if loaded[i] == nil {
				if loaded[i], err = loadRehearsal(ctx, cfg, handlers[i].Queue, pool); err != nil {
					return err
				}
			}
			loaded[i].call(ctx, m, &call)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		report(call)
	}
	return nil
}

// rehearsal is one plugin, with a way to try its effects.
type rehearsal struct {
	queue    config.Queue
	plugin   *wasm.Plugin
	logs     logRecorder
	rehearse func(context.Context, *message.Message, message.Effects) (affected []int64, err error)
}

var errOffline = errors.New("a query needs the database; add --connect")

// loadRehearsal loads a handler's plugin. With a nil pool no database is asked.
func loadRehearsal(ctx context.Context, cfg *config.Config, q config.Queue, pool *pg.Pool) (_ *rehearsal, err error) {
	r := &rehearsal{queue: q}
	query := func(context.Context, message.Exec) (message.Rows, error) { return message.Rows{}, errOffline }
	r.rehearse = func(ctx context.Context, m *message.Message, effects message.Effects) ([]int64, error) {
		return nil, effect.Review(ctx, cfg, q, m, effects)
	}
	if pool != nil {
		catalog := effect.NewCatalog(pool)
		if err := catalog.Prepare(ctx, cfg, q); err != nil {
			return nil, err
		}
		query, r.rehearse = catalog.Query, catalog.Rehearse
	}
	if r.plugin, err = wasm.Load(ctx, q, query, slog.New(&r.logs)); err != nil {
		return nil, fmt.Errorf("%s: %w", q.Origin, err)
	}
	return r, nil
}

func (r *rehearsal) call(ctx context.Context, m *message.Message, call *Invocation) {
	outcome := r.plugin.Handle(ctx, m)
	call.Logs = r.logs.take()
	if outcome.Kind == message.Done {
		affected, err := r.rehearse(ctx, m, outcome.Effects)
		call.setEffects(r.queue, outcome.Effects, affected)
		if err != nil {
			outcome = effect.Outcome(err)
		}
	}
	call.setOutcome(outcome)
}
