// Package outbox relays the rows of an outbox table to the broker, and holds all
// outbox SQL. A row is marked published only after the broker confirmed it and
// did not return it; a row that cannot be published stays, and blocks no other
// but the later ones of its key.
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
	"github.com/kzhost/kzhost/internal/sqldb/pg"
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
	Config   *config.Config
	Table    config.OutboxTable
	Mappings *Mappings // may be nil

	Pool      *pg.Pool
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
	mapping     *Mapping
	reads       reads
	records     records
	order       *order // nil for a table without order-by
	instruments *instruments
	limit       atomic.Int64  // of the rows that a batch locks
	backlog     chan struct{} // wakes a helper
	nacks       nackSpell
	held        held
}

// NewRelay returns the relay for a table, or a sqldb.MismatchError.
func NewRelay(ctx context.Context, opts Options) (*Relay, error) {
	m, err := opts.Mappings.Map(ctx, opts.Pool, opts.Config, opts.Table)
	if err != nil {
		return nil, err
	}
	warnings, err := m.Review(ctx, opts.Pool)
	if err != nil {
		return nil, err
	}
	for _, warning := range warnings {
		opts.Log.Warn(warning)
	}
	r := &Relay{Options: opts, mapping: m, reads: newReads(m), records: newRecords(m), instruments: newInstruments(opts), backlog: make(chan struct{})}
	r.limit.Store(int64(opts.Config.Outbox.BatchSize))
	if opts.Table.OrderBy.Exists() {
		r.order = newOrder(m)
	}
	return r, nil
}

// Equal reports whether two relays of the same settings found their table alike, and so run the same SQL.
func (r *Relay) Equal(other *Relay) bool {
	return r.reads == other.reads && r.records == other.records && r.mapping.types == other.mapping.types &&
		mayLackKey(r.Table, r.mapping.shape) == mayLackKey(other.Table, other.mapping.shape)
}

// Published returns how many rows this relay has published.
func (r *Relay) Published() int64 { return r.instruments.rows[published].Load() }

// Run relays and purges until ctx ends.
func (r *Relay) Run(ctx context.Context) error {
	metrics, err := r.instruments.observe(r.Options)
	if err != nil {
		return err
	}
	work, cancel := timing.Linger(ctx, min(finishTimeout, r.Config.ShutdownTimeout))
	defer cancel()
	var wg sync.WaitGroup
	if r.records.purgeCondition != "" {
		wg.Go(func() { timing.PurgeEvery(ctx, r.Config.Outbox.PurgeInterval, r.Log, r.purge) })
	}
	if r.order == nil {
		for range overlap - 1 {
			wg.Go(func() { r.help(ctx, work) })
		}
	}
	r.poll(ctx, work)
	wg.Wait()
	return metrics.Unregister()
}

// poll looks again at once after a batch with rows, and less often the longer it finds none.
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
			if pause := idle.After(empty); pause < idle.Max {
				timing.Sleep(ctx, pause)
			} else {
				timing.Beat(ctx, pause)
			}
		default:
			empty, failures = 0, 0
		}
	}
}

// look relays a batch, but in a quiet table first asks whether there is one. An
// ordered table has no index for that question.
func (r *Relay) look(ctx context.Context, quiet bool) (int, error) {
	if quiet && r.order == nil {
		if due, err := r.reads.anyDue(ctx, r.Pool); !due || err != nil {
			return 0, err
		}
	}
	return r.relayBatch(ctx)
}

// help relays beside poll for as long as there is a backlog.
func (r *Relay) help(ctx, work context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.backlog:
		}
		for r.Publisher.Await(ctx) {
			if rows, err := r.relayBatch(work); err != nil || int64(rows) < r.limit.Load() {
				break // poll meets the same error, and reports it
			}
		}
	}
}

func (r *Relay) purge(ctx context.Context) (int64, error) {
	return r.Pool.Purge(ctx, r.Table.Name, r.records.purgeCondition, r.Config.Outbox.Retention)
}
