package pgpoll

import (
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/kzhost/kzhost/internal/batch"
	"github.com/kzhost/kzhost/internal/outbox"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

const (
	evaluateSQL = `SELECT count(octet_length({payload})), count({created-at}),
	count(convert_to(concat_ws(' ', {headers}, left({exchange}, 256), left({routing-key}, 256), left({message-id}, 256),
		left({expiration}, 32), left({priority}, 32), left({content-type}, 256), left({correlation-id}, 256)), 'UTF8'))` + fromIDsSQL

	attemptsSQL = `SELECT {row-key}, {attempts} FROM {table} WHERE {listed} AND coalesce({open}, false) FOR UPDATE SKIP LOCKED`
)

// unreadableError means that the user's SQL failed on at least one of some rows.
// It leaves out the server's message, which may quote a payload.
type unreadableError struct {
	ids  []string
	code string
	// unplaced says that it is the SQL of the order that failed, on any pending row; there are no ids.
	unplaced bool
}

func (e *unreadableError) Error() string {
	if e.code == "22021" || e.code == "22P05" {
		return "a row has text that cannot be read as UTF-8, with SQLSTATE " + e.code
	}
	if e.unplaced {
		return "the SQL expression of order-by or columns.sequence fails on a row, with SQLSTATE " + e.code
	}
	return "an SQL expression under columns fails on a row, with SQLSTATE " + e.code
}

// blame makes an unreadableError of an error that one of the rows may have caused.
func blame(err error, ids []string) error {
	if pg.IsRowError(err) {
		return &unreadableError{ids: ids, code: pg.Code(err)}
	}
	return err
}

// findFaults returns the error of each of the suspects on which the user's SQL fails.
func (s *Source) findFaults(ctx context.Context, suspects *unreadableError) (map[string]error, error) {
	ids, evaluate := suspects.ids, s.reads.evaluateSQL
	if suspects.unplaced {
		evaluate = s.order.placeSQL
		if err := s.pool.Transact(ctx, func(b *pgx.Batch) { b.Queue(s.order.unfinishedIDsSQL).Query(pg.Collect(&ids)) }); err != nil {
			return nil, err
		}
	}
	faults := map[string]error{}
	for some := range slices.Chunk(ids, 10_000) {
		for i, err := range batch.Split(some, func(ids []string) []error {
			return batch.All(len(ids), s.pool.Transact(ctx, func(b *pgx.Batch) { b.Queue(evaluate, ids) }))
		}, pg.IsRowError) {
			if pg.IsRowError(err) {
				faults[some[i]] = &unreadableError{code: pg.Code(err), unplaced: suspects.unplaced}
			}
		}
	}
	return faults, nil
}

// takeUnreadable finds the rows that made a batch unreadable, and returns them as a batch of
// their own, each with its error. The relay has them back off like any other row at fault.
func (s *Source) takeUnreadable(ctx context.Context, suspects *unreadableError) (outbox.Batch, error) {
	faults, err := s.findFaults(ctx, suspects)
	if err != nil {
		return outbox.Batch{}, err
	}
	if len(faults) == 0 {
		return outbox.Batch{}, suspects
	}
	tx, err := s.pool.Begin(ctx)
	if err != nil {
		return outbox.Batch{}, err
	}
	var rows []*outbox.Row
	if err := tx.Send(ctx, func(b *pgx.Batch) {
		b.Queue(s.reads.attemptsSQL, slices.Collect(maps.Keys(faults))).Query(func(result pgx.Rows) error {
			var found outbox.Row
			_, err := pgx.ForEachRow(result, []any{&found.ID, &found.Attempts}, func() error {
				found.Err = faults[found.ID]
				rows = append(rows, new(found))
				return nil
			})
			return err
		})
	}); err != nil {
		tx.End(ctx)
		return outbox.Batch{}, err
	}
	taken := outbox.Batch{Tx: batchTx{tx, &s.records}, Rows: rows, Locked: len(rows)}
	if suspects.unplaced {
		taken.Blocking = suspects
	}
	return taken, nil
}
