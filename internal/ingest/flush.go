package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kzhost/kzhost/internal/batch"
	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/errkind"
	"github.com/kzhost/kzhost/internal/outbox/pgwrite"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// write commits the requests in one transaction. If the database refuses that, it splits
// them to find the one at fault, so that the others still succeed.
func (p *Publisher) write(requests []*request) []error {
	// Once a lock has timed out, each part that holds that request would wait for it again,
	// and keep all the others waiting. So from then on the parts are given less time.
	locked := false
	errs := batch.Split(requests, func(some []*request) []error {
		err := p.commit(some, locked)
		locked = locked || pg.Code(err) == pg.LockTimeout
		return batch.All(len(some), err)
	}, func(err error) bool {
		return errors.Is(err, pgwrite.ErrGrows) || pg.Code(err) != "" && (!pg.IsOutage(err) || pg.IsContention(err)) && p.writer != nil
	})
	for i, err := range errs {
		switch {
		case errors.Is(err, pgwrite.ErrGrows):
			errs[i] = errkind.Invalid("body", "too-long", err.Error())
		case pg.IsBadData(err):
			errs[i] = errkind.Invalid("body", "invalid", "the database refused the event: "+err.Error())
		case pg.Code(err) == pg.Denied:
			errs[i] = errkind.NotSetUp(fmt.Errorf("%w; to publish, kzhost's role needs INSERT and SELECT on that table", err))
		case err != nil:
			errs[i], p.writer = errkind.FromDatabase(err), nil // the table may have changed
		}
	}
	return errs
}

func (p *Publisher) commit(requests []*request, hurry bool) error {
	pool, err := p.database()
	if err != nil {
		return err
	}
	if p.writer == nil {
		writer, err := pgwrite.OpenWriter(p.life, pool, p.cfg)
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
	write := p.writer.Write
	if hurry {
		write = p.writer.WriteHurried
	}
	if err := write(p.life, pool, events); err != nil {
		return err
	}
	for _, r := range requests {
		for _, e := range r.events {
			r.durable = append(r.durable, e.ID)
		}
	}
	return nil
}

// database returns a pool for one flush at a time. It has a second connection, since one
// to a server that has gone silent keeps its place for a while as it is closed.
func (p *Publisher) database() (*pg.Pool, error) {
	if pool := p.pool.Load(); pool != nil {
		return pool, nil
	}
	if err := p.life.Err(); err != nil {
		return nil, err
	}
	pool, err := pg.Open(p.life, p.table.DatabaseURL, 2)
	if err == nil {
		p.pool.Store(pool)
	}
	return pool, err
}

// confirmPatience ends the wait for a broker that an alarm has blocked.
const confirmPatience = time.Minute

// send publishes the requests together, and waits for the broker's confirms.
func (p *Publisher) send(requests []*request) []error {
	ctx, cancel := context.WithTimeout(p.life, confirmPatience)
	defer cancel()
	conn, err := p.connection()
	if err != nil {
		return batch.All(len(requests), errkind.FromBroker(err))
	}
	var messages []*broker.Publishing
	for _, r := range requests {
		for _, e := range r.events {
			messages = append(messages, e.Publishing(p.cfg, time.Now()))
		}
	}
	results := conn.Publish(ctx, messages)
	errs := make([]error, len(requests))
	for i, r := range requests {
		errs[i], results = r.settle(results[:len(r.events)]), results[len(r.events):]
	}
	return errs
}

// settle notes the events that the broker confirmed, and returns the first failure.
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
	return fmt.Errorf("%d of %d events not published: %w", len(r.events)-len(r.durable), len(r.events), errkind.FromBroker(failure))
}

// connection returns the connection to the broker, and dials again if it was lost.
func (p *Publisher) connection() (*broker.Conn, error) {
	if conn := p.conn.Load(); conn != nil {
		if !conn.Closed() {
			return conn, nil
		}
		conn.Close()
	}
	conn, err := p.dialer.Dial(p.life, "publish")
	if err == nil {
		p.conn.Store(conn)
	}
	return conn, err
}
