// Package pgpoll is the outbox.Source that polls a PostgreSQL table. A batch is one transaction,
// which locks its rows with SKIP LOCKED and records their dispositions as it commits. It keeps no
// position in the table, so a row whose transaction commits late is not skipped.
package pgpoll

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/kzhost/kzhost/internal/outbox"
	"github.com/kzhost/kzhost/internal/outbox/pgtable"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// Source polls one table.
type Source struct {
	pool    *pg.Pool
	mapping *pgtable.Mapping
	reads   reads
	records records
	order   *order // nil for a table without order-by
}

// Open returns the source for a table, and logs what Review finds. It fails with
// a sqldb.MismatchError if the pool's role may not relay the table.
func Open(ctx context.Context, pool *pg.Pool, m *pgtable.Mapping, log *slog.Logger) (*Source, error) {
	warnings, err := Review(ctx, pool, m)
	if err != nil {
		return nil, err
	}
	for _, warning := range warnings {
		log.Warn(warning)
	}
	s := &Source{pool: pool, mapping: m, reads: newReads(m), records: newRecords(m)}
	if m.Settings.OrderBy.Exists() {
		s.order = newOrder(m)
	}
	return s, nil
}

// Mapping returns the table as it was when the source was opened.
func (s *Source) Mapping() *pgtable.Mapping { return s.mapping }

// Equal reports whether two sources of the same settings found their table alike, and so run the same SQL.
func (s *Source) Equal(other *Source) bool {
	a, b := s.mapping, other.mapping
	return s.reads == other.reads && s.records == other.records && a.Types == b.Types &&
		pgtable.MayLackKey(a.Settings, a.Shape) == pgtable.MayLackKey(b.Settings, b.Shape)
}

// AnyDue costs half as much as a batch that finds nothing. An ordered table has no index for it.
func (s *Source) AnyDue(ctx context.Context) (due bool, err error) {
	if s.order != nil {
		return true, nil
	}
	err = s.pool.Routine().Transact(ctx, func(b *pgx.Batch) {
		b.Queue(s.reads.peekSQL).Exec(func(found pgconn.CommandTag) error {
			due = found.RowsAffected() > 0
			return nil
		})
	})
	return due, err
}

// Take locks due rows and reads them. If the user's SQL fails on some, the batch has only those, with their errors.
func (s *Source) Take(ctx context.Context, request outbox.Request) (outbox.Batch, error) {
	tx, err := s.poolFor(request).Begin(ctx)
	if err != nil {
		return outbox.Batch{}, err
	}
	lock := s.lockDue
	if s.order != nil {
		lock = s.lockInOrder
	}
	rows, err := lock(ctx, tx, request)
	locked := len(rows)
	if err == nil {
		rows, err = s.reads.readLarge(ctx, tx, rows)
	}
	if err == nil {
		return outbox.Batch{Tx: batchTx{tx, &s.records}, Rows: rows, Locked: locked}, nil
	}
	tx.End(ctx)
	if suspects, ok := errors.AsType[*unreadableError](err); ok {
		return s.takeUnreadable(ctx, suspects)
	}
	return outbox.Batch{}, err
}

// poolFor has the server reuse a batch's plans, unless the planner needs to see the arguments: it
// can hash a list of ids, or rule out partitions by it, only if it knows the list.
func (s *Source) poolFor(request outbox.Request) *pg.Pool {
	if s.order != nil || s.mapping.Shape.Partitioned || len(request.Skip) > 0 {
		return s.pool
	}
	return s.pool.Routine()
}

// lockDue locks the rows that have been due the longest. That is one statement, unless some must be
// skipped, or reading one may fail: their ids are then needed first, to find the row at fault.
func (s *Source) lockDue(ctx context.Context, tx *pg.Tx, request outbox.Request) ([]*outbox.Row, error) {
	limit := strconv.Itoa(request.Limit) // part of the text, since a plan that is reused cannot see an argument
	if !s.reads.fallible && len(request.Skip) == 0 {
		return s.reads.scan(ctx, tx, s.reads.dueSQL+limit)
	}
	var ids []string
	if err := tx.Send(ctx, func(b *pgx.Batch) { b.Queue(s.reads.dueIDsSQL+limit, request.Skip).Query(pg.Collect(&ids)) }); err != nil {
		return nil, err
	}
	return s.reads.lock(ctx, tx, ids)
}

// lockInOrder locks the next rows of each key. Each comes after the row that it follows.
func (s *Source) lockInOrder(ctx context.Context, tx *pg.Tx, request outbox.Request) ([]*outbox.Row, error) {
	runs, err := s.order.pick(ctx, tx, request.Skip)
	if pg.IsRowError(err) {
		return nil, &unreadableError{code: pg.Code(err), unplaced: true}
	}
	if err != nil {
		return nil, err
	}
	rows, err := s.reads.lock(ctx, tx, request.Choose(runs))
	return outbox.Link(runs, rows), err
}

// batchTx is the transaction that holds the locks on a batch's rows.
type batchTx struct {
	*pg.Tx
	records *records
}

func (tx batchTx) Commit(ctx context.Context, rows []*outbox.Row) error {
	return tx.Tx.Commit(ctx, tx.records.record(rows))
}

// Record is a batch's Commit, in a transaction of its own.
func (s *Source) Record(ctx context.Context, rows []*outbox.Row) error {
	return s.pool.Transact(ctx, s.records.record(rows))
}

// Postpone changes only the time at which a row is due.
func (s *Source) Postpone(ctx context.Context, id string, delay time.Duration) error {
	return s.pool.Transact(ctx, func(b *pgx.Batch) {
		b.Queue(s.records.postponeSQL, []string{id}, delay)
		s.records.queueCheck(b, []string{id})
	})
}

// Refusal counts a change that was skipped in silence as refused.
func (*Source) Refusal(err error) (cause string, refused bool) {
	switch {
	case errors.Is(err, errSkipped):
		return errSkipped.Error(), true
	case pg.IsRefusal(err):
		return pg.Cause(err), true
	}
	return "", false
}

// Purge does nothing to a table whose rows are deleted as they are published.
func (s *Source) Purge(ctx context.Context) (int64, error) {
	if s.records.purgeCondition == "" {
		return 0, nil
	}
	return s.pool.Purge(ctx, s.mapping.Settings.Name, s.records.purgeCondition, s.mapping.Config.Outbox.Retention)
}
