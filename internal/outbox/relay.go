// Package outbox relays the rows of an outbox table to the broker. A row is recorded as published
// only after the broker confirmed it and did not return it; a row that cannot be published
// stays, and blocks no other but the later ones of its key.
//
// batch.go is the story of one batch, and this file the loop around it. Neither has any SQL: rows
// come from a Source. For PostgreSQL, pgtable maps and inspects a table, pgpoll is the Source that
// polls it, and pgwrite adds rows to it.
package outbox

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/health"
	"github.com/kzhost/kzhost/internal/timing"
	"github.com/kzhost/kzhost/internal/topology"
)

const (
	// overlap is how many batches are in flight, so that the database and the
	// broker both have work.
	overlap = 3
	// finishTimeout is how long a batch may go on once the host is stopping.
	finishTimeout = 5 * time.Second
)

// Options holds what a relay works with.
type Options struct {
	Config *config.Config
	Table  config.OutboxTable
	Source Source

	Publisher *broker.Publisher
	Topology  *topology.Keeper
	// Contract says how a body breaks the contract of its event. It may be nil.
	Contract func(routingKey string, version int, body []byte) error

	Health *health.Part
	Log    *slog.Logger
	Tracer trace.Tracer
	Meter  metric.Meter
}

// Relay relays one table.
type Relay struct {
	Options
	instruments *instruments
	limit       atomic.Int64  // the most rows that the next batch takes
	backlog     chan struct{} // a full batch sends on it, to wake one drainBacklog
	nacks       nackSpell
	held        held
}

// NewRelay returns the relay for a table.
func NewRelay(opts Options) *Relay {
	r := &Relay{Options: opts, instruments: newInstruments(opts), backlog: make(chan struct{})}
	r.limit.Store(int64(opts.Config.Outbox.BatchSize))
	return r
}

func (r *Relay) ordered() bool { return r.Table.OrderBy.Exists() }

// Published returns how many rows this relay has published.
func (r *Relay) Published() int64 { return r.instruments.rows[Published].Load() }

// Run relays and purges until ctx ends.
func (r *Relay) Run(ctx context.Context) error {
	metrics, err := r.instruments.observe(r.Options)
	if err != nil {
		return err
	}
	work, cancel := timing.Linger(ctx, min(finishTimeout, r.Config.ShutdownTimeout))
	defer cancel()
	var wg sync.WaitGroup
	wg.Go(func() { timing.PurgeEvery(ctx, r.Config.Outbox.PurgeInterval, r.Log, r.Source.Purge) })
	if !r.ordered() {
		for range overlap - 1 {
			wg.Go(func() { r.drainBacklog(ctx, work) })
		}
	}
	r.poll(ctx, work)
	wg.Wait()
	return metrics.Unregister()
}

// poll looks again at once after a batch with rows, and less often the longer it finds none.
// It stops with ctx. Batches run under work, which lasts a little longer, so that one in flight can finish.
func (r *Relay) poll(ctx, work context.Context) {
	idle := timing.Backoff{Initial: time.Millisecond, Multiplier: 2, Max: r.Config.Outbox.PollInterval}
	for empty, failures := 0, 0; r.Publisher.Await(ctx); {
		rows, err := r.look(work, empty > 0 && failures == 0)
		if ctx.Err() == nil && !errors.Is(err, broker.ErrOffline) { // the publisher reports that one
			r.Health.Report(err)
		}
		switch {
		case err != nil:
			failures++
			timing.Sleep(ctx, timing.Reconnect(failures))
		case rows == 0:
			empty, failures = empty+1, 0
			if wait := idle.After(empty); wait < idle.Max {
				timing.Sleep(ctx, wait)
			} else {
				timing.Beat(ctx, wait)
			}
		default:
			empty, failures = 0, 0
		}
	}
}

// look relays a batch, but in a quiet table first asks whether there is one.
func (r *Relay) look(ctx context.Context, quiet bool) (int, error) {
	if quiet {
		if due, err := r.Source.AnyDue(ctx); !due || err != nil {
			return 0, err
		}
	}
	return r.RelayBatch(ctx)
}

// drainBacklog relays beside poll for as long as there is a backlog.
func (r *Relay) drainBacklog(ctx, work context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.backlog:
		}
		for r.Publisher.Await(ctx) {
			if rows, err := r.RelayBatch(work); err != nil || int64(rows) < r.limit.Load() {
				break // poll meets the same error, and reports it
			}
		}
	}
}
