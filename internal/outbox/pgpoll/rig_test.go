package pgpoll

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	amqp "github.com/rabbitmq/amqp091-go"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/health"
	"github.com/kzhost/kzhost/internal/outbox"
	"github.com/kzhost/kzhost/internal/outbox/pgtable"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
	"github.com/kzhost/kzhost/internal/testenv"
	"github.com/kzhost/kzhost/internal/topology"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// rig is a table in a schema of its own, and a queue that takes every key under evt.
type rig struct {
	t       testing.TB
	cfg     *config.Config
	pool    *pg.Pool
	options outbox.Options
	channel *amqp.Channel
}

// newRig takes the outbox section of a file, and the SQL that creates its table; with none, kzhost creates it.
func newRig(t testing.TB, section, create string) *rig {
	t.Helper()
	return newRigIn(t, testenv.Database(t), section, create)
}

func newRigIn(t testing.TB, databaseURL, section, create string) *rig {
	t.Helper()
	r := &rig{t: t}
	path, brokerURL := filepath.Join(t.TempDir(), "kzhost.yaml"), testenv.Broker(t)
	r.must(os.WriteFile(path, []byte("producer: shop\nbroker: {url: '"+brokerURL+"'}\ndatabase: {url: '"+databaseURL+"'}\n"+
		"queues: [{name: all, bind: [evt.#]}]\noutbox: "+section), 0o600))
	var err error
	r.cfg, err = config.Load(path, nil)
	r.must(err)
	r.pool, err = pg.Open(context.Background(), r.cfg.Database.URL, 6)
	r.must(err)
	t.Cleanup(r.pool.Close)
	r.exec(create)
	if create == "" {
		for _, statement := range pgtable.Table(r.cfg, r.cfg.Outbox.Tables[0]).CreateSQL() {
			r.exec(statement)
		}
	}
	conn, err := amqp.Dial(brokerURL)
	r.must(err)
	t.Cleanup(func() { _ = conn.Close() })
	r.channel, err = conn.Channel()
	r.must(err)
	r.options = outbox.Options{
		Config: r.cfg, Table: r.cfg.Outbox.Tables[0], Log: slog.New(slog.DiscardHandler),
		Tracer: tracenoop.Tracer{}, Meter: metricnoop.Meter{},
	}
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) exec(sql string, args ...any) {
	r.t.Helper()
	_, err := r.pool.Exec(r.t.Context(), sql, args...)
	r.must(err)
}

// want checks a query's one column of text.
func (r *rig) want(want, sql string) {
	r.t.Helper()
	rows, _ := r.pool.Query(r.t.Context(), "SELECT coalesce(string_agg(v::text, ' '), '') FROM ("+sql+") AS q (v)")
	got, err := pgx.CollectOneRow(rows, pgx.RowTo[string])
	r.must(err)
	if got != want {
		r.t.Errorf("%s\n got: %s\nwant: %s", sql, got, want)
	}
}

func (r *rig) mapping() *pgtable.Mapping {
	r.t.Helper()
	m, err := pgtable.Map(r.t.Context(), r.pool, r.cfg, r.options.Table)
	r.must(err)
	return m
}

func (r *rig) warnings(m *pgtable.Mapping) string {
	r.t.Helper()
	warnings, err := Review(r.t.Context(), r.pool, m)
	r.must(err)
	return strings.Join(warnings, "\n")
}

type testRelay struct {
	*outbox.Relay
	source *Source
}

// open maps the table as a host does, and returns its relay.
func (r *rig) open(opts outbox.Options) (*testRelay, error) {
	m, err := pgtable.Map(r.t.Context(), r.pool, r.cfg, opts.Table)
	if err != nil {
		return nil, err
	}
	source, err := Open(r.t.Context(), r.pool, m, opts.Log)
	opts.Source = source
	return &testRelay{outbox.NewRelay(opts), source}, err
}

// relay returns a relay that is connected, but not running.
func (r *rig) relay() *testRelay {
	r.t.Helper()
	ctx, opts, dialer := r.t.Context(), r.options, broker.NewDialer(r.cfg.Broker)
	opts.Health, opts.Topology = health.NewPart("relay", opts.Log), topology.NewKeeper(ctx, topology.Of(r.cfg), dialer, opts.Log)
	opts.Publisher = broker.NewPublisher(dialer, opts.Topology.Repair, health.NewPart("broker", opts.Log))
	r.must(opts.Topology.Declare(ctx))
	var running sync.WaitGroup
	r.t.Cleanup(running.Wait)
	running.Go(func() { _ = opts.Topology.Run(ctx) })
	running.Go(func() { _ = opts.Publisher.Run(ctx) })
	opts.Publisher.Await(ctx)
	relay, err := r.open(opts)
	r.must(err)
	return relay
}

// run runs a relay until stop is called.
func (r *rig) run(relay *testRelay) (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	done := make(chan error)
	go func() { done <- relay.Run(ctx) }()
	return func() {
		cancel()
		r.must(<-done)
	}
}

func (r *rig) await(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatal("gave up waiting until " + what)
		}
	}
}

// drain relays batches until one is empty, and takes what they published from the queue.
func (r *rig) drain(relay *testRelay) []amqp.Delivery {
	r.t.Helper()
	before := relay.Published()
	for rows := 1; rows > 0; {
		var err error
		rows, err = relay.RelayBatch(r.t.Context())
		r.must(err)
	}
	return r.take(int(relay.Published() - before))
}

// take takes all the queue's messages, which must be n.
func (r *rig) take(n int) []amqp.Delivery {
	r.t.Helper()
	var messages []amqp.Delivery
	for {
		m, ok, err := r.channel.Get("all", true)
		r.must(err)
		if !ok {
			break
		}
		messages = append(messages, m)
	}
	if len(messages) != n {
		r.t.Fatalf("the queue has %d messages, want %d", len(messages), n)
	}
	return messages
}
