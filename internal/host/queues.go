package host

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/consumer"
	"github.com/kzhost/kzhost/internal/dedup/postgres"
	"github.com/kzhost/kzhost/internal/effect"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
	"github.com/kzhost/kzhost/internal/wasm"
	"github.com/kzhost/kzhost/internal/webhook"
)

type queue struct {
	*unit
	recipe   queueRecipe
	settings config.Queue
	routes   []consumer.Route
	consumer *consumer.Consumer
}

// queueRecipe is all that a consumer's work depends on. Bindings and contracts
// are not part of it, so they change under a consumer that keeps running.
type queueRecipe struct {
	queue   config.Queue
	store   storeRecipe
	plugins [][sha256.Size]byte
	emitsTo relayRecipe
}

func queueRecipeOf(cfg *config.Config, q config.Queue) queueRecipe {
	r := queueRecipe{queue: q, store: storeRecipeOf(cfg, q)}
	r.queue.Origin, r.queue.Bind, r.queue.Expects, r.queue.Routes = "", nil, "", slices.Clone(q.Routes)
	for i := range r.queue.Routes {
		r.queue.Routes[i].Origin = ""
	}
	for _, handler := range q.Handlers() {
		if handler.Wasm != nil {
			r.plugins = append(r.plugins, digest(handler.Wasm.Path))
		}
		if home, _ := cfg.HomeTable(); cfg.CanEmit(handler.Queue) {
			r.emitsTo = relayRecipeOf(cfg, home)
			r.emitsTo.settings = config.Outbox{}
		}
	}
	return r
}

// digest returns zeros for a file that cannot be read; loading it then says why.
func digest(path string) (sum [sha256.Size]byte) {
	file, err := os.Open(path)
	if err != nil {
		return sum
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, io.LimitReader(file, wasm.MaxModule)); err == nil {
		hash.Sum(sum[:0])
	}
	return sum
}

// openQueues opens the handlers of each consumed queue that is new or changed. It needs no server.
func (h *host) openQueues(ctx context.Context, g, old *generation) error {
	var opening errgroup.Group
	opening.SetLimit(runtime.GOMAXPROCS(0))
	errs := make([]error, len(g.cfg.Queues))
	for n, settings := range g.cfg.Queues {
		if !settings.Consumed() {
			continue
		}
		recipe := queueRecipeOf(g.cfg, settings)
		if i := slices.IndexFunc(old.queues, func(q *queue) bool { return reflect.DeepEqual(q.recipe, recipe) }); i >= 0 {
			g.queues = append(g.queues, old.queues[i])
			continue
		}
		q := h.newQueue(recipe, settings)
		g.queues = append(g.queues, q)
		opening.Go(func() error {
			errs[n] = h.openRoutes(ctx, q)
			return nil
		})
	}
	return errors.Join(opening.Wait(), errors.Join(errs...))
}

func (h *host) newQueue(recipe queueRecipe, settings config.Queue) *queue {
	return &queue{unit: h.newUnit("queue " + settings.Name), recipe: recipe, settings: settings}
}

func (h *host) openRoutes(ctx context.Context, q *queue) error {
	var errs []error
	for _, handler := range q.settings.Handlers() {
		effects := effect.NewCatalog(h.pools.statements)
		var opened interface {
			message.Handler
			io.Closer
		}
		var err error
		if handler.Wasm != nil {
			opened, err = wasm.Load(ctx, handler.Queue, effects.Query, h.Log.With("queue", handler.Name))
		} else {
			opened, err = webhook.New(handler.Queue, "kzhost/"+h.Version, &h.webhooks)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", handler.Origin, err))
			continue
		}
		q.closers = append(q.closers, opened.Close)
		q.routes = append(q.routes, consumer.Route{Settings: handler, Handler: opened, Effects: effects})
	}
	return errors.Join(errs...)
}

// prepareQueue gives a queue its store and, if it is not running yet, its consumer.
func (h *host) prepareQueue(ctx context.Context, q *queue, g, old *generation) error {
	store, storeErr := h.prepareStore(ctx, q, g, old)
	if q.consumer != nil {
		return storeErr
	}
	err := h.retryAtStart(ctx, pg.IsOutage, func() error { return q.prepareStatements(ctx, g) })
	if err := errors.Join(storeErr, err); err != nil {
		return err
	}
	q.consumer, err = consumer.New(q.work, consumer.Options{
		Queue: q.settings, Routes: q.routes,
		Contract: func(m *message.Message) error { return h.contracts.Load().CheckMessage(m) },
		Store:    store, Dialer: h.dialer, Publisher: h.publisher, Topology: h.keeper,
		Health: q.health, Log: h.Log.With("queue", q.settings.Name),
		Tracer: h.telemetry.Tracer, Meter: h.telemetry.Meter,
	})
	q.service = q.consumer
	return err
}

// recheckQueues checks the tables and statements of the queues that a reload would keep running,
// since the database may have changed though the file has not. It returns the errors that a start
// would give, and replaces a queue whose statements now prepare differently. If the database is
// unreachable, the queues are kept unchecked.
func (h *host) recheckQueues(ctx context.Context, g *generation) error {
	var errs []error
	for i, q := range g.queues {
		if q.consumer == nil {
			continue
		}
		altered, err := h.recheck(ctx, q, g)
		if pg.IsOutage(err) {
			break // each of the others would wait for the same database
		}
		if altered && err == nil {
			g.queues[i] = h.newQueue(q.recipe, q.settings)
			err = h.openRoutes(ctx, g.queues[i])
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// recheck prepares a running queue's statements afresh, and reports whether they differ from those
// in use.
func (h *host) recheck(ctx context.Context, q *queue, g *generation) (altered bool, err error) {
	if q.settings.Dedup.Store == config.StorePostgres {
		if _, err := postgres.New(ctx, h.pools.stores, h.pools.statements, q.settings); err != nil {
			return false, err
		}
	}
	for _, r := range q.routes {
		fresh := effect.NewCatalog(h.pools.statements)
		fresh.Mappings = g.tables
		if err := fresh.Prepare(ctx, g.cfg, r.Settings.Queue); err != nil {
			return false, err
		}
		altered = altered || !fresh.Equal(r.Effects)
	}
	return altered, nil
}

func (q *queue) prepareStatements(ctx context.Context, g *generation) error {
	var errs []error
	for _, r := range q.routes {
		r.Effects.Mappings = g.tables
		errs = append(errs, r.Effects.Prepare(ctx, g.cfg, r.Settings.Queue))
	}
	return errors.Join(errs...)
}
