// Package host wires the parts that a file asks for, starts them, reloads them and drains them.
//
// One reading of the file gives a generation: a set of relays, consumers and dedup stores, called
// units. A running unit never changes. A reload prepares a whole new generation, and swaps it in
// only if all of it is good. The start is a swap from an empty generation, and the drain is a swap
// to one.
//
// What the units depend on (the broker's publisher, the database pools, telemetry) outlives them,
// so that work which has begun can finish.
package host

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
	"golang.org/x/sync/errgroup"

	"github.com/kzhost/kzhost/internal/admin"
	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/contract"
	"github.com/kzhost/kzhost/internal/health"
	"github.com/kzhost/kzhost/internal/ops"
	"github.com/kzhost/kzhost/internal/telemetry"
	"github.com/kzhost/kzhost/internal/timing"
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

	// life ends only after the drain, unlike the context that Run is given.
	life context.Context
	// support runs every service. If one fails, life ends.
	support *errgroup.Group
	closers []func()
}

// Run runs a host until ctx ends, and then drains it. At the start it waits for servers that are
// unreachable, but fails at once on what waiting cannot fix, such as a wrong password or a missing
// table.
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
	h.replace(ctx, h.live.generation(), &generation{})
	return err
}

// flushTimeout is how long the last spans and metrics may take to be exported.
const flushTimeout = 2 * time.Second

// start checks the plugins, the tables and statements, and only then the topology, so
// that a host that cannot work has declared nothing.
func (h *host) start(ctx context.Context, cfg *config.Config) error {
	h.starting = h.board.Add("host")
	if err := h.observe(ctx, cfg); err != nil {
		return err
	}
	if err := h.openPools(cfg); err != nil {
		return err
	}
	h.dialer = broker.NewDialer(cfg.Broker)
	closing, cancel := timing.Linger(h.life, flushTimeout)
	h.atEnd(cancel)
	h.keeper = topology.NewKeeper(closing, topology.Of(cfg), h.dialer, h.Log)
	h.publisher = broker.NewPublisher(h.dialer, h.keeper.Repair, h.board.Add("broker"))
	monitor, err := ops.NewMonitor(h.live.Operator, h.telemetry.Meter)
	if err != nil {
		return err
	}

	first, err := h.prepare(ctx, cfg, &generation{})
	if err == nil {
		err = h.declare(ctx)
	}
	if err != nil {
		first.discard()
		return err
	}
	h.runSupport(h.keeper)
	h.runSupport(h.publisher)
	h.adopt(ctx, first)
	h.runSupport(monitor)
	h.starting.Report(nil)
	h.starting = nil
	return nil
}

// observe starts telemetry and the admin listener. They come first, so that while the host waits
// for a server, the metrics show that and /readyz says which.
func (h *host) observe(ctx context.Context, cfg *config.Config) (err error) {
	if h.telemetry, err = telemetry.Start(ctx, h.Version, h.Log); err != nil {
		return err
	}
	h.atEnd(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		_ = h.telemetry.Shutdown(ctx) // export errors reach the log by themselves
	})
	_, err = h.telemetry.Meter.Int64ObservableGauge("kzhost.ready",
		metric.WithDescription("1 while every part of the host works."), metric.WithInt64Callback(h.observeReady))
	if err != nil || cfg.Admin.Listen == "" {
		return err
	}
	server, err := admin.Listen(admin.Options{Addr: cfg.Admin.Listen, Board: h.board, Metrics: h.telemetry.Metrics, Host: h.live, Log: h.Log})
	if err != nil {
		return err
	}
	h.adminAddr = server.Addr()
	h.Log.Info("listening", "addr", h.adminAddr)
	h.runSupport(server)
	return nil
}

func (h *host) observeReady(_ context.Context, o metric.Int64Observer) error {
	var ready int64
	if len(h.board.Down()) == 0 {
		ready = 1
	}
	o.Observe(ready)
	return nil
}

func (h *host) declare(ctx context.Context) error {
	isOutage := func(err error) bool { return errors.Is(err, broker.ErrOffline) && !errors.Is(err, broker.ErrLogin) }
	return h.retryAtStart(ctx, isOutage, func() error {
		err := h.keeper.Declare(ctx)
		// A broker that shuts down during a login looks like one that refuses the password, so a
		// refusal is believed only the second time.
		if errors.Is(err, broker.ErrLogin) && timing.Sleep(ctx, timing.Reconnect(1)) {
			return h.keeper.Declare(ctx)
		}
		return err
	})
}

// retryAtStart runs step. While the host is starting, it repeats the step for as long as it fails
// with an outage. In a reload it tries once, since someone is waiting for the result.
func (h *host) retryAtStart(ctx context.Context, isOutage func(error) bool, step func() error) error {
	for failures := 1; ; failures++ {
		err := step()
		if ctx.Err() != nil || h.starting == nil || !isOutage(err) {
			return err
		}
		h.starting.Report(err)
		timing.Sleep(ctx, timing.Reconnect(failures))
	}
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
