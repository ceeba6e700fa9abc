package postgres

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/dedup"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// One statement, so that a message that is being completed shows as claimed or as done.
const (
	lookSQL = `
SELECT (SELECT processed_at::timestamptz FROM {processed} WHERE consumer = $1::text AND message_id = id), {claimed}
FROM unnest($2::text[]) WITH ORDINALITY AS ids (id, n)
ORDER BY n`

	claimedSQL = `hashtextextended(id, 0) IN (SELECT unnest(hashes) FROM {claims} WHERE consumer = $1 AND expires_at > now())`

	forgetSQL = `DELETE FROM {processed} WHERE consumer = $1::text AND message_id = ANY ($2::text[])`
)

type records struct {
	*store
	lookSQL, forgetSQL string
}

// Records returns the records in a queue's tables, or a sqldb.MismatchError.
// It does without the table of claims, which the database of a service that kzhost does not run may lack.
func Records(ctx context.Context, pool *pg.Pool, q config.Queue) (dedup.Records, error) {
	processed, claims := ProcessedTable(q), ClaimsTable(q)
	shape, err := processed.Require(ctx, pool)
	if err != nil {
		return nil, err
	}
	claimed := "false"
	if found, err := pg.Inspect(ctx, pool, claims.Name); err != nil {
		return nil, err
	} else if found != nil {
		claimed = strings.Replace(claimedSQL, "{claims}", pg.Quote(claims.Name), 1)
	}
	fill := strings.NewReplacer("{processed}", pg.Quote(processed.Name), "{claimed}", claimed).Replace
	s := &store{pool: pool, queue: q, keyWidth: cmp.Or(shape.Columns["message_id"].Width, 255)}
	return records{s, fill(lookSQL), fill(forgetSQL)}, nil
}

func (p records) Look(ctx context.Context, ids []string) (found []dedup.Record, err error) {
	err = p.pool.Transact(ctx, func(b *pgx.Batch) {
		b.Queue(p.lookSQL, p.queue.Consumer, dedup.Keys(p, ids)).Query(func(rows pgx.Rows) error {
			var doneAt *time.Time
			var claimed bool
			_, err := pgx.ForEachRow(rows, []any{&doneAt, &claimed}, func() error {
				record := dedup.Record{Claimed: claimed}
				if doneAt != nil {
					record = dedup.Record{Done: true, DoneAt: *doneAt}
				}
				found = append(found, record)
				return nil
			})
			return err
		})
	})
	return found, err
}

func (p records) Forget(ctx context.Context, ids []string) error {
	return p.pool.Transact(ctx, func(b *pgx.Batch) {
		b.Queue(p.forgetSQL, p.queue.Consumer, dedup.Keys(p, ids))
	})
}
