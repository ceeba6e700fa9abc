package pg

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/kzhost/kzhost/internal/batch"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/timing"
)

// purgePages is how much of a table one transaction purges: 1 MiB.
const purgePages = 128

const pagesSQL = `
SELECT max(pg_relation_size(relid)) / current_setting('block_size')::int
FROM (SELECT relid FROM pg_partition_tree($1::text::regclass) UNION SELECT $1::text::regclass) AS parts`

// Purge deletes the rows of a table for which condition holds, and returns how
// many. It reads the table once, a few pages a transaction, so it needs no index,
// and rests as long as it works, so that traffic goes on. It goes past a row that the
// table will not let go, and fails at the end.
func (p *Pool) Purge(ctx context.Context, table config.TableName, condition string, args ...any) (int64, error) {
	var pages int64
	if err := p.Transact(ctx, func(b *pgx.Batch) {
		b.Queue(pagesSQL, Quote(table)).QueryRow(func(row pgx.Row) error { return row.Scan(&pages) })
	}); err != nil {
		return 0, fmt.Errorf("purge %s: %w", table, err)
	}
	pass := purge{pool: p, table: Quote(table), condition: condition, args: slices.Clip(args)}
	for first := int64(0); first < pages; first += purgePages {
		began := time.Now()
		if err := pass.step(ctx, pageStart(first), pageStart(first+purgePages)); err != nil {
			return pass.purged, fmt.Errorf("purge %s: %w", table, err)
		}
		timing.Sleep(ctx, time.Since(began))
	}
	if pass.kept > 0 {
		return pass.purged, fmt.Errorf("purge %s: the table refuses to delete %d of its old rows, with %s", table, pass.kept, Cause(pass.refusal))
	}
	return pass.purged, nil
}

// purge is one pass over a table.
type purge struct {
	pool             *Pool
	table, condition string
	args             []any

	purged, kept int64
	refusal      error // the last
}

// place is where a row lies. A TID is unique only within one partition, so it needs its table.
type place struct {
	Table uint32
	TID   pgtype.TID
}

// These are formats, which take the numbers of their two parameters.
const (
	inPagesSQL  = "ctid >= $%d AND ctid < $%d"
	inPlacesSQL = "ctid = ANY ($%[2]d::tid[]) AND (tableoid, ctid) IN (SELECT * FROM unnest($%[1]d::oid[], $%[2]d::tid[]))"
)

// step purges a range of pages. If the table refuses, it halves their rows until it has those that must stay.
func (p *purge) step(ctx context.Context, from, to pgtype.TID) error {
	if err := p.delete(ctx, inPagesSQL, from, to); !keepsRow(err) {
		return err
	}
	var places []place
	if err := p.pool.Transact(ctx, func(b *pgx.Batch) {
		p.queue(b, "SELECT tableoid, ctid", inPagesSQL, from, to).Query(func(rows pgx.Rows) (err error) {
			places, err = pgx.CollectRows(rows, pgx.RowToStructByPos[place])
			return err
		})
	}); err != nil {
		return err
	}
	for _, err := range batch.Split(places, func(some []place) []error {
		tables, tids := make([]uint32, len(some)), make([]pgtype.TID, len(some))
		for i, at := range some {
			tables[i], tids[i] = at.Table, at.TID
		}
		return batch.All(len(some), p.delete(ctx, inPlacesSQL, tables, tids))
	}, keepsRow) {
		if keepsRow(err) {
			p.kept, p.refusal = p.kept+1, err
		} else if err != nil {
			return err
		}
	}
	return nil
}

// keepsRow reports whether the table refuses to delete some row. A missing privilege or column
// (class 42) is true of every row, so it is not worth searching for the one at fault.
func keepsRow(err error) bool { return IsRefusal(err) && class(err) != "42" }

func (p *purge) delete(ctx context.Context, where string, args ...any) error {
	var deleted int64
	err := p.pool.Transact(ctx, func(b *pgx.Batch) {
		p.queue(b, "DELETE", where, args...).Exec(func(tag pgconn.CommandTag) error {
			deleted = tag.RowsAffected()
			return nil
		})
	})
	if err == nil { // a deferred constraint fails the commit
		p.purged += deleted
	}
	return err
}

func (p *purge) queue(b *pgx.Batch, verb, where string, args ...any) *pgx.QueuedQuery {
	// An index that fits the condition would be read whole for every step.
	b.Queue("SET LOCAL enable_indexscan = off")
	where = fmt.Sprintf(where, len(p.args)+1, len(p.args)+2)
	return b.Queue(verb+" FROM "+p.table+" WHERE "+where+" AND ("+p.condition+")", append(p.args, args...)...)
}

func pageStart(page int64) pgtype.TID {
	return pgtype.TID{BlockNumber: uint32(page), Valid: true}
}
