// Package ingest publishes the events that `kzhost publish` and the HTTP API are given.
// It returns an event's id only once the event is durable: committed to the outbox table,
// or confirmed by the broker.
package ingest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/kzhost/kzhost/internal/batch"
	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/contract"
	"github.com/kzhost/kzhost/internal/errkind"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/outbox"
	"github.com/kzhost/kzhost/internal/outbox/pgwrite"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// Event is an event to publish. Without an ID it is given a new one.
type Event = outbox.Event

// Publisher checks events and makes them durable. It connects when it is first used,
// and is safe for concurrent use.
type Publisher struct {
	cfg      *config.Config
	table    config.OutboxTable
	hasTable bool // without one, events go straight to the broker
	group    *batch.Group[*request]

	given atomic.Pointer[contract.Set] // by UseContracts
	load  func() (*contract.Set, error)

	life   context.Context // of its connections
	end    context.CancelFunc
	dialer *broker.Dialer
	// The group runs one flush at a time, and only a flush sets these. Close reads the first two.
	conn   atomic.Pointer[broker.Conn]
	pool   atomic.Pointer[pg.Pool]
	writer *pgwrite.Writer // nil until the table is inspected
}

// NewPublisher returns the publisher for a file. It must be closed.
func NewPublisher(cfg *config.Config) *Publisher {
	p := &Publisher{cfg: cfg, dialer: broker.NewDialer(cfg.Broker)}
	p.life, p.end = context.WithCancel(context.Background())
	p.load = sync.OnceValues(func() (*contract.Set, error) { return contract.Load(cfg.Contracts) })
	flush := p.send
	if p.table, p.hasTable = cfg.HomeTable(); p.hasTable {
		flush = p.write
	}
	p.group = batch.NewGroup(func(requests []*request) []error {
		errs := flush(requests)
		for _, r := range requests {
			r.release()
		}
		return errs
	})
	return p
}

// UseContracts has events checked against a set that is already loaded, and no longer against the folder.
func (p *Publisher) UseContracts(set *contract.Set) { p.given.Store(set) }

// Close ends the publisher's connections.
func (p *Publisher) Close() {
	if conn := p.conn.Load(); conn != nil {
		conn.Close()
	}
	p.end()
	if pool := p.pool.Load(); pool != nil {
		pool.Close()
	}
}

// Publish makes events durable and returns the ids of those that are. They go into
// the file's own outbox table, all or none, where an id that a row already has is
// not written again. Without a table they go to the broker, which confirms each.
//
// Concurrent calls share their commits, but one call's bad event fails only that call.
// An error has a kind from errkind, if its cause is known.
func (p *Publisher) Publish(ctx context.Context, events ...Event) ([]string, error) {
	return p.PublishAndRelease(ctx, func() {}, events...)
}

// PublishAndRelease is Publish for a caller that limits the memory that events take. It calls
// release once it has let go of them. If ctx ends in mid-flush, that is after it has returned.
func (p *Publisher) PublishAndRelease(ctx context.Context, release func(), events ...Event) ([]string, error) {
	events, err := p.admit(events)
	if err != nil || len(events) == 0 {
		release()
		return nil, err
	}
	r := &request{events: events, release: release}
	if err = p.group.Do(ctx, r); ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil, err // the request is still in flight
	}
	return r.durable, err
}

// admit returns a copy of the events in which each has an id, if all are good.
func (p *Publisher) admit(events []Event) ([]Event, error) {
	if p.cfg.Producer == "" {
		return nil, errkind.NotSetUp(fmt.Errorf("%s: producer is not set; every event carries it, so name this service there", p.cfg.Path))
	}
	events = slices.Clone(events)
	for i, e := range events {
		if err := p.check(e); err != nil {
			if len(events) > 1 {
				err = fmt.Errorf("nothing was published: event %d: %w", i+1, err)
			}
			return nil, err
		}
		if events[i].Repeatable = e.ID != ""; e.ID == "" {
			events[i].ID = outbox.NewID()
		}
	}
	return events, nil
}

// request is one call of Publish.
type request struct {
	events  []Event
	durable []string
	release func()
}

func (p *Publisher) contracts() (*contract.Set, error) {
	if set := p.given.Load(); set != nil {
		return set, nil
	}
	return p.load()
}

func (p *Publisher) check(e Event) error {
	for _, name := range [...]struct{ field, text string }{{"type", e.Type}, {"id", e.ID}} {
		if len(name.text) > broker.MaxName {
			return errkind.Invalid(name.field, "too-long", fmt.Sprintf("an event's %s can have %d bytes at most", name.field, broker.MaxName))
		}
		if !pg.IsText(name.text) {
			return errkind.Invalid(name.field, "invalid", "an event's "+name.field+" must be UTF-8 text with no NUL")
		}
	}
	switch {
	case e.Type == "":
		return errkind.Invalid("type", "required", "the type is empty; it is the routing key, such as evt.user.registered")
	case e.Version < 0 || e.Version >= 1<<31:
		return errkind.Invalid("version", "invalid", "the version must be from 1 to 2147483647")
	case p.hasTable && e.LosesVersionIn(p.table):
		return errkind.Invalid("version", "invalid", outbox.ErrNoVersion.Error())
	case e.Delay < 0:
		return errkind.Invalid("delay", "invalid", "the delay cannot be negative")
	case e.Delay > 0 && !p.hasTable:
		return errkind.Invalid("delay", "invalid", "a delayed event waits in an outbox table, and "+p.cfg.Path+" names none in database.url")
	case len(e.Body) > message.MaxBody:
		return errkind.Invalid("body", "too-long", fmt.Sprintf("the body is over the limit of %d MiB", message.MaxBody>>20))
	case !utf8.Valid(e.Body) || !json.Valid(e.Body):
		return errkind.Invalid("body", "invalid", "the body is not one JSON value in UTF-8")
	}
	contracts, err := p.contracts()
	if err != nil {
		return errkind.NotSetUp(err)
	}
	if err := contracts.Check(e.Type, cmp.Or(e.Version, message.VersionOf(e.Type)), e.Body); err != nil {
		return errkind.Invalid("body", "contract", "the event "+err.Error())
	}
	return nil
}
