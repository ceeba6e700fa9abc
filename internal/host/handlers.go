package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/effect"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/pg"
	"github.com/kzhost/kzhost/internal/wasm"
	"github.com/kzhost/kzhost/internal/webhook"
)

type handler interface {
	message.Handler
	io.Closer
}

// target is a consumed queue's handler, which can be swapped while it is being called.
type target struct {
	queue   config.Queue
	effects *effect.Catalog
	log     *slog.Logger

	mu      sync.Mutex
	handler handler
	calls   *sync.WaitGroup // of that handler
}

// openTargets opens the handler of every queue that is consumed. It needs no server.
func (h *host) openTargets(ctx context.Context, queries *pg.Pool) error {
	var errs []error
	for _, q := range h.cfg.Queues {
		if !q.Consumed() {
			continue
		}
		t := &target{queue: q, effects: effect.NewCatalog(queries), log: h.Log.With("queue", q.Name)}
		opened, err := t.open(ctx, h.Version)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		t.swap(opened)
		h.targets = append(h.targets, t)
		h.atEnd(func() { t.swap(nil) })
	}
	return errors.Join(errs...)
}

func (t *target) open(ctx context.Context, version string) (opened handler, err error) {
	if t.queue.Wasm != nil {
		opened, err = wasm.Load(ctx, t.queue, t.effects.Query, t.log)
	} else {
		opened, err = webhook.New(t.queue, "kzhost/"+version)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.queue.Origin, err)
	}
	return opened, nil
}

// Handle calls the current handler.
func (t *target) Handle(ctx context.Context, m *message.Message) message.Outcome {
	t.mu.Lock()
	current, calls := t.handler, t.calls
	calls.Add(1)
	t.mu.Unlock()
	defer calls.Done()
	return current.Handle(ctx, m)
}

// swap sends new calls to another handler, and closes the old one once its calls have ended.
func (t *target) swap(replacement handler) {
	t.mu.Lock()
	old, calls := t.handler, t.calls
	t.handler, t.calls = replacement, &sync.WaitGroup{}
	t.mu.Unlock()
	if old != nil {
		calls.Wait()
		_ = old.Close()
	}
}
