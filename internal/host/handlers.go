package host

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/wasm"
	"github.com/kzhost/kzhost/internal/webhook"
)

type handler interface {
	message.Handler
	io.Closer
}

// handlers holds the handler of each queue that is consumed.
type handlers map[string]handler

// Check does all that a host does at its start that needs no server.
func Check(ctx context.Context, cfg *config.Config, opts Options) error {
	opened, err := openHandlers(ctx, cfg, opts)
	opened.close()
	return err
}

// openHandlers returns those that it could open, even with an error.
func openHandlers(ctx context.Context, cfg *config.Config, opts Options) (handlers, error) {
	opened := handlers{}
	var errs []error
	for _, q := range cfg.Queues {
		if !q.Consumed() {
			continue
		}
		if h, err := openHandler(ctx, q, opts); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", q.Origin, err))
		} else {
			opened[q.Name] = h
		}
	}
	return opened, errors.Join(errs...)
}

func openHandler(ctx context.Context, q config.Queue, opts Options) (handler, error) {
	if q.Wasm != nil {
		return wasm.Load(ctx, q, opts.Log.With("queue", q.Name))
	}
	return webhook.New(q, "kzhost/"+opts.Version)
}

func (hs handlers) close() {
	for _, h := range hs {
		_ = h.Close()
	}
}
