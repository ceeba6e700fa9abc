package ops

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
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/outbox"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// Event is an event to publish. Without an ID it is given a new one.
type Event = outbox.Event

// Publish makes events durable and returns the ids of those that are. They go into
// the file's own outbox table, all or none, where an id that a row already has is
// not written again. Without a table they go to the broker, which confirms each.
//
// Concurrent calls share their commits, but one call's bad event fails only that call.
// The error is an InvalidError, ErrNotSetUp or ErrUnavailable, if the cause is one of those.
func (o *Operator) Publish(ctx context.Context, events ...Event) ([]string, error) {
	return o.PublishAndRelease(ctx, func() {}, events...)
}

// PublishAndRelease is Publish, and calls release once the events are no longer
// held. If ctx ends first, that is after it has returned.
func (o *Operator) PublishAndRelease(ctx context.Context, release func(), events ...Event) ([]string, error) {
	events, err := o.publisher.admit(events)
	if err != nil || len(events) == 0 {
		release()
		return nil, err
	}
	r := &request{events: events, release: release}
	if err = o.publisher.group.Do(ctx, r); ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil, err // the request is still in flight
	}
	return r.durable, err
}

// admit returns a copy of the events in which each has an id, if all are good.
func (p *publisher) admit(events []Event) ([]Event, error) {
	if p.o.cfg.Producer == "" {
		return nil, kindError{fmt.Errorf("%s: producer is not set; every event carries it, so name this service there", p.o.cfg.Path), ErrNotSetUp}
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

type publisher struct {
	o     *Operator
	table config.OutboxTable
	home  bool // the file has that table
	group *batch.Group[*request]
	line  *line

	given atomic.Pointer[contract.Set] // by a host
	load  func() (*contract.Set, error)

	writer *outbox.Writer // nil until the table is inspected; only a flush uses it
}

func newPublisher(o *Operator) *publisher {
	p := &publisher{o: o, line: o.newLine("publish")}
	p.load = sync.OnceValues(func() (*contract.Set, error) { return contract.Load(o.cfg.Contracts) })
	flush := p.send
	if p.table, p.home = o.cfg.HomeTable(); p.home {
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

func (p *publisher) contracts() (*contract.Set, error) {
	if set := p.given.Load(); set != nil {
		return set, nil
	}
	return p.load()
}

func (p *publisher) check(e Event) error {
	for _, name := range [...]struct{ field, text string }{{"type", e.Type}, {"id", e.ID}} {
		if len(name.text) > broker.MaxName {
			return &InvalidError{name.field, "too-long", fmt.Sprintf("an event's %s can have %d bytes at most", name.field, broker.MaxName)}
		}
		if !pg.IsText(name.text) {
			return &InvalidError{name.field, "invalid", "an event's " + name.field + " must be UTF-8 text with no NUL"}
		}
	}
	switch {
	case e.Type == "":
		return &InvalidError{"type", "required", "the type is empty; it is the routing key, such as evt.user.registered"}
	case e.Version < 0 || e.Version >= 1<<31:
		return &InvalidError{"version", "invalid", "the version must be from 1 to 2147483647"}
	case p.home && e.LosesVersionIn(p.table):
		return &InvalidError{"version", "invalid", outbox.ErrNoVersion.Error()}
	case e.Delay < 0:
		return &InvalidError{"delay", "invalid", "the delay cannot be negative"}
	case e.Delay > 0 && !p.home:
		return &InvalidError{"delay", "invalid", "a delayed event waits in an outbox table, and " + p.o.cfg.Path + " names none in database.url"}
	case len(e.Body) > message.MaxBody:
		return &InvalidError{"body", "too-long", fmt.Sprintf("the body is over the limit of %d MiB", message.MaxBody>>20)}
	case !utf8.Valid(e.Body) || !json.Valid(e.Body):
		return &InvalidError{"body", "invalid", "the body is not one JSON value in UTF-8"}
	}
	contracts, err := p.contracts()
	if err != nil {
		return kindError{err, ErrNotSetUp}
	}
	if err := contracts.Check(e.Type, cmp.Or(e.Version, message.VersionOf(e.Type)), e.Body); err != nil {
		return &InvalidError{"body", "contract", "the event " + err.Error()}
	}
	return nil
}
