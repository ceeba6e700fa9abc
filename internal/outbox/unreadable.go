package outbox

import (
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/kzhost/kzhost/internal/batch"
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
func (r *Relay) findFaults(ctx context.Context, suspects *unreadableError) (map[string]error, error) {
	ids, evaluate := suspects.ids, r.reads.evaluateSQL
	if suspects.unplaced {
		evaluate = r.order.placeSQL
		if err := r.Pool.Transact(ctx, func(b *pgx.Batch) { b.Queue(r.order.inLineIDsSQL).Query(collect(&ids)) }); err != nil {
			return nil, err
		}
	}
	faults := map[string]error{}
	for some := range slices.Chunk(ids, 10_000) {
		for i, err := range batch.Split(some, func(ids []string) []error {
			return batch.All(len(ids), r.Pool.Transact(ctx, func(b *pgx.Batch) { b.Queue(evaluate, ids) }))
		}, pg.IsRowError) {
			if pg.IsRowError(err) {
				faults[some[i]] = &unreadableError{code: pg.Code(err), unplaced: suspects.unplaced}
			}
		}
	}
	return faults, nil
}

// setAside finds the rows that made a batch unreadable, and has them back off like any
// other row at fault. It returns how many there were.
func (r *Relay) setAside(ctx context.Context, suspects *unreadableError) (int, error) {
	faults, err := r.findFaults(ctx, suspects)
	if err != nil {
		return 0, err
	}
	if len(faults) == 0 {
		return 0, suspects
	}
	maxAttempts := r.Config.Outbox.MaxAttempts
	if suspects.unplaced { // only a failed row is out of every line
		maxAttempts = 1
	}
	tx, err := r.Pool.Begin(ctx)
	if err != nil {
		return 0, err
	}
	defer tx.End(ctx)
	var rows []*row
	if err := tx.Send(ctx, func(b *pgx.Batch) {
		b.Queue(r.reads.attemptsSQL, slices.Collect(maps.Keys(faults))).Query(func(result pgx.Rows) error {
			var found row
			_, err := pgx.ForEachRow(result, []any{&found.id, &found.attempts}, func() error {
				found.err = faults[found.id]
				found.fate = decide(found.err, found.attempts, maxAttempts, false)
				rows = append(rows, new(found))
				return nil
			})
			return err
		})
	}); err != nil {
		return 0, err
	}
	if err := r.commit(ctx, tx, rows); err != nil {
		return 0, err
	}
	if suspects.unplaced && !anyFailed(rows) {
		return 0, suspects
	}
	return len(rows), nil
}
