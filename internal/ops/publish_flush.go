package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kzhost/kzhost/internal/batch"
	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/outbox"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// write commits the requests together, or apart if one of them is refused.
func (p *publisher) write(requests []*request) []error {
	locked := false // the search for a request that waits for a lock holds up all others
	errs := batch.Split(requests, func(some []*request) []error {
		err := p.commit(some, locked)
		locked = locked || pg.Code(err) == pg.LockTimeout
		return batch.All(len(some), err)
	}, func(err error) bool {
		return errors.Is(err, outbox.ErrGrows) || pg.Code(err) != "" && (!pg.IsOutage(err) || pg.IsContention(err)) && p.writer != nil
	})
	for i, err := range errs {
		switch {
		case errors.Is(err, outbox.ErrGrows):
			errs[i] = &InvalidError{"body", "too-long", err.Error()}
		case pg.IsBadData(err):
			errs[i] = &InvalidError{"body", "invalid", "the database refused the event: " + err.Error()}
		case pg.Code(err) == pg.Denied:
			errs[i] = kindError{fmt.Errorf("%w; to publish, kzhost's role needs INSERT and SELECT on that table", err), ErrNotSetUp}
		case err != nil:
			errs[i], p.writer = fromDatabase(err), nil // the table may have changed
		}
	}
	return errs
}

func (p *publisher) commit(requests []*request, hurry bool) error {
	pool, err := p.o.pool(p.table.DatabaseURL)
	if err != nil {
		return err
	}
	if p.writer == nil {
		writer, err := outbox.OpenWriter(p.o.life, pool, p.o.cfg)
		if err != nil {
			return err
		}
		p.writer = &writer
	}
	// Hosts that are given the same ids must write them in one order, or they deadlock.
	var events []Event
	for _, r := range slices.SortedStableFunc(slices.Values(requests), func(a, b *request) int { return strings.Compare(a.events[0].ID, b.events[0].ID) }) {
		events = append(events, r.events...)
	}
	writer := *p.writer
	if hurry {
		writer = writer.Hurried()
	}
	if err := writer.Write(p.o.life, pool, events); err != nil {
		return err
	}
	for _, r := range requests {
		for _, e := range r.events {
			r.durable = append(r.durable, e.ID)
		}
	}
	return nil
}

// confirmPatience ends the wait for a broker that an alarm has blocked.
const confirmPatience = time.Minute

// send publishes the requests together, and waits for the broker's confirms.
func (p *publisher) send(requests []*request) []error {
	ctx, cancel := context.WithTimeout(p.o.life, confirmPatience)
	defer cancel()
	conn, err := p.line.get(ctx)
	if err != nil {
		return batch.All(len(requests), fromBroker(err))
	}
	var messages []*broker.Publishing
	for _, r := range requests {
		for _, e := range r.events {
			messages = append(messages, e.Publishing(p.o.cfg, time.Now()))
		}
	}
	results := conn.Publish(ctx, messages)
	errs := make([]error, len(requests))
	for i, r := range requests {
		errs[i], results = r.settle(results[:len(r.events)]), results[len(r.events):]
	}
	return errs
}

func (r *request) settle(results []error) (failure error) {
	for i, err := range results {
		if err == nil {
			r.durable = append(r.durable, r.events[i].ID)
		} else if failure == nil {
			failure = err
		}
	}
	if failure == nil {
		return nil
	}
	return fmt.Errorf("%d of %d events not published: %w", len(r.events)-len(r.durable), len(r.events), fromBroker(failure))
}
