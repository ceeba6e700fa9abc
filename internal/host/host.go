// Package host wires the parts that a file asks for, starts them, reloads them and
// drains them. What the relays and consumers depend on outlives them, so that all
// that has begun can finish.
package host

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/contract"
	"github.com/kzhost/kzhost/internal/health"
	"github.com/kzhost/kzhost/internal/telemetry"
	"github.com/kzhost/kzhost/internal/topology"
	"github.com/kzhost/kzhost/internal/webhook"
)

// Options holds what a host needs beside its file.
type Options struct {
	Version string
	Log     *slog.Logger
	// Ready, if set, is called once, when every part first works. The address is
	// that of the admin listener, or empty.
	Ready func(adminAddr string)

	// Load reads the file again, for each signal on Reload.
	Load   func(context.Context) (*config.Config, error)
	Reload <-chan os.Signal
	// Watch also reloads when the file, a plugin or a contract is saved.
	Watch bool
}

// service is a long-lived part. It returns once ctx has ended and its goroutines have.
type service interface {
	Run(ctx context.Context) error
}

// host holds what lasts through every reload.
type host struct {
	Options
	board     *health.Board
	starting  *health.Part // nil once the host has started
	telemetry *telemetry.Telemetry
	adminAddr string
	pools     *pools
	dialer    *broker.Dialer
	keeper    *topology.Keeper
	publisher *broker.Publisher

	live      *live
	contracts atomic.Pointer[contract.Set]
	webhooks  webhook.Pools

	life    context.Context // ends after the drain
	support *errgroup.Group // of every service; one that fails ends life
	closers []func()
}

// Run runs a host until ctx ends, and then drains it. It waits for servers that
// are away, but fails at once on what waiting cannot mend.
func Run(ctx context.Context, cfg *config.Config, opts Options) error {
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	h := &host{Options: opts, board: health.NewBoard(opts.Log)}
	h.live = newLive(cfg, h.board)
	h.atEnd(h.live.close)
	h.support, h.life = errgroup.WithContext(life)

	err := h.run(ctx, cfg)
	end()
	err = errors.Join(err, h.support.Wait())
	h.close()
	return err
}

func (h *host) run(ctx context.Context, cfg *config.Config) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(h.life, stop)() // a service has failed

	files := newWatcher(cfg) // before the start, so that no save is missed
	if err := h.start(ctx, cfg); ctx.Err() == nil && err != nil {
		return err // being stopped while starting is no failure
	}
	context.AfterFunc(ctx, h.board.Stop)
	var err error
	if ctx.Err() == nil {
		err = h.serve(ctx, files)
	}

	stop()
	h.Log.Info("draining")
	defer h.Log.Info("stopped")
	h.replace(ctx, h.live.lineup(), &lineup{})
	return err
}

// serve announces the host once it is ready, and reloads it when asked, until ctx ends.
func (h *host) serve(ctx context.Context, files *watcher) error {
	reloads, err := newReloadCounter(ctx, h.telemetry.Meter)
	if err != nil {
		return err
	}
	starting := time.Tick(10 * time.Millisecond)
	var watching <-chan time.Time
	if h.Watch {
		watching = time.Tick(watchInterval)
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-starting:
			if len(h.board.Down()) == 0 {
				starting = nil
				h.announce()
			}
		case <-h.Reload:
			reloads.add(ctx, 1, h.reload(ctx, files))
		case <-watching:
			if files.saved() {
				reloads.add(ctx, 1, h.reload(ctx, files))
			}
		}
	}
}

func (h *host) announce() {
	h.Log.Info("ready", "version", h.Version)
	if h.Ready != nil {
		h.Ready(h.adminAddr)
	}
}

func (h *host) runSupport(s service) {
	h.support.Go(func() error { return s.Run(h.life) })
}

func (h *host) atEnd(closer func()) {
	h.closers = append(h.closers, closer)
}

func (h *host) close() {
	for _, closer := range slices.Backward(h.closers) {
		closer()
	}
}
