package outbox

import (
	"context"
	"errors"
	"math/bits"
	"time"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// relayBatch locks due rows, publishes them and records each one's fate, in one
// transaction. It returns how many rows it locked.
func (r *Relay) relayBatch(ctx context.Context) (int, error) {
	held := r.held.ids(time.Now())
	if len(held) >= maxHeld {
		return 0, errUnwritable
	}
	tx, err := r.poolFor(held).Begin(ctx)
	if err != nil {
		return 0, err
	}
	defer tx.End(ctx)
	lock, publish := r.lockDue, r.publish
	if r.order != nil {
		lock, publish = r.lockInOrder, r.publishInOrder
	}
	rows, err := lock(ctx, tx, held)
	locked := len(rows)
	if err == nil {
		rows, err = r.reads.readLarge(ctx, tx, rows)
	}
	if unreadable, ok := errors.AsType[*unreadableError](err); ok {
		tx.End(ctx)
		return r.setAside(ctx, unreadable)
	}
	if err != nil || len(rows) == 0 {
		return 0, err
	}
	if r.fit(locked, len(rows)) {
		select {
		case r.backlog <- struct{}{}:
		default:
		}
	}

	outage := publish(ctx, rows)

	if err := r.commit(ctx, tx, rows); err != nil {
		return locked, err
	}
	return locked, outage
}

// poolFor has the server keep a batch's plans, unless they need to see the arguments:
// only a list of ids that the planner knows is hashed, or rules out partitions.
func (r *Relay) poolFor(held []string) *pg.Pool {
	if r.order != nil || r.mapping.shape.Partitioned || len(held) > 0 {
		return r.Pool
	}
	return r.Pool.Routine()
}

// fit reports whether a batch left due rows behind, and sizes the next. After one that
// could not read all that it locked, fewer are locked, so that others can overlap with it.
func (r *Relay) fit(locked, read int) (full bool) {
	limit := r.limit.Load()
	if full = int64(locked) >= limit || read < locked; full && r.order == nil {
		r.limit.Store(int64(min(1<<bits.Len(uint(read)), r.Config.Outbox.BatchSize))) // each limit is a statement of its own
	}
	return full
}

// lockDue locks the rows that have been due the longest, but for the held ones.
func (r *Relay) lockDue(ctx context.Context, tx *pg.Tx, held []string) ([]*row, error) {
	if !r.reads.fallible && held == nil {
		return r.reads.scan(ctx, tx, limited(r.reads.dueSQL, r.limit.Load()))
	}
	ids, err := r.reads.lockDueIDs(ctx, tx, held, r.limit.Load())
	if err != nil {
		return nil, err
	}
	return r.reads.lock(ctx, tx, ids)
}

// publish sends the rows and sets the fate of each. It fails if an outage left some pending.
func (r *Relay) publish(ctx context.Context, rows []*row) (outage error) {
	var sent []*row
	var messages []*broker.Publishing
	now := time.Now()
	for _, row := range rows {
		if row.err == nil {
			row.message, row.err = row.publishing(r.Config, now)
		}
		if row.err == nil && r.Contract != nil {
			row.err = r.Contract(row.routingKey.String, row.version(), row.payload)
		}
		if row.err == nil {
			r.instruments.startSend(ctx, row)
			sent, messages = append(sent, row), append(messages, row.message)
		}
	}
	exchangeLost := false
	for i, err := range r.Publisher.Publish(ctx, messages) {
		if broker.IsNotFound(err) && messages[i].Exchange == r.Config.Exchanges.Events {
			err, exchangeLost = broker.ErrOffline, true // ours to declare, so not the row's fault
		}
		sent[i].err = err
		r.instruments.endSend(sent[i])
	}
	for _, row := range rows {
		row.fate = decide(row.err, row.attempts, r.Config.Outbox.MaxAttempts, r.Table.DropUnroutable)
		if errors.Is(row.err, broker.ErrNacked) {
			var born time.Time
			if row.dated {
				born = row.occurredAt
			}
			row.fate.delay = r.nacks.delay(now, born)
		}
		if row.fate.result == pending {
			outage = row.err
		}
	}
	if exchangeLost {
		_ = r.Topology.Repair(ctx) // the next batch tells whether it helped
	}
	return outage
}

// maxLogged keeps the retries of a batch from flooding the log. A row that fails for
// good is always logged, since its table may have no column for the reason.
const maxLogged = 10

func (r *Relay) report(rows []*row) {
	retries := 0
	for _, row := range rows {
		r.instruments.rows[row.fate.result].Add(1)
		if row.fate.result != retried && row.fate.result != failed {
			continue
		}
		if row.fate.result == retried {
			if retries++; retries > maxLogged {
				continue
			}
		}
		log := r.Log.With(row.identity()...).With("attempts", row.fate.attempts, "reason", row.err)
		if row.fate.result == failed {
			log.Error("row failed; it stays in the table and is not tried again")
		} else {
			log.Warn("row not published; backing off", "retry_in", row.fate.delay.Round(time.Second).String())
		}
	}
	if retries > maxLogged {
		r.Log.Warn("more rows of the same batch were not published", "rows", retries-maxLogged)
	}
}
