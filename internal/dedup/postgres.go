package dedup

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// One row of kzhost_claims holds a whole batch of claims, as hashes of their ids:
// a row for each would cost as much again as the done records. Two ids with one
// hash would only make each other wait.
//
// In every statement $1 is the consumer. The range on expires_at keeps a scan short
// even while vacuum is held up.
const (
	// A consumer's batches of claims take turns. This must be a statement of its
	// own: only a later snapshot sees the claims that it waited for.
	turnSQL = `SELECT pg_advisory_xact_lock(hashtextextended($1, $2::text::regclass::oid::bigint))`

	// A completion ends its claim as it commits, so one snapshot shows either or both.
	claimSQL = `
WITH asked AS MATERIALIZED (
	SELECT n, hashtextextended(id, 0) AS hash,
		coalesce((SELECT true FROM {processed} WHERE consumer = $1::text AND message_id = id), false) AS done,
		hashtextextended(id, 0) IN (
			SELECT unnest(hashes) FROM {claims}
			WHERE consumer = $1 AND expires_at > CASE WHEN $5 THEN now() ELSE '-infinity' END) AS busy
	FROM unnest($2::text[]) WITH ORDINALITY AS ids (id, n)
), granted AS (
	INSERT INTO {claims} (consumer, expires_at, token, hashes)
	SELECT $1, clock_timestamp() + $4, $3, array_agg(hash) FROM asked WHERE NOT done AND NOT busy HAVING count(*) > 0
)
SELECT n, done FROM asked WHERE done OR busy`

	// A token is used for one batch only, so matching any of ours is matching the
	// right one. Completions keep these rows locked most of the time, so a renewal
	// must wait for them, and all lock in one order.
	oursSQL = `consumer = $1 AND expires_at > now() - interval '10 seconds' AND token = ANY (ARRAY(
	SELECT token FROM {claims} WHERE consumer = $1 AND expires_at > now() - interval '10 seconds' AND token = ANY ($2)
	ORDER BY token FOR UPDATE))`

	renewSQL = `
UPDATE {claims} SET expires_at = clock_timestamp() + $3 WHERE expires_at > now() AND ` + oursSQL + `
RETURNING token`

	releaseSQL = `
UPDATE {claims} SET hashes = ARRAY(SELECT unnest(hashes) EXCEPT SELECT hashtextextended(id, 0) FROM unnest($3::text[]) AS id)
WHERE ` + oursSQL

	insertSQL = `
INSERT INTO {processed} (consumer, message_id, processed_at)
SELECT $1::text, id, now() FROM unnest($2::text[]) AS id`

	recordSQL = insertSQL + `
ON CONFLICT (consumer, message_id) DO NOTHING`

	sweepSQL = `
DELETE FROM {claims}
WHERE consumer = $1 AND expires_at > now() - interval '10 seconds' AND token = ANY ($2) AND hashes = '{}'`
)

type postgres struct {
	pool, effectsPool *pg.Pool
	queue             config.Queue
	claims            string // the table, quoted
	keyWidth          int
	sql               struct{ claim, renew, insert, record, release, sweep string }

	contendedAt atomic.Int64 // in Unix nanoseconds
}

// Postgres returns the backend for a queue's tables, or a sqldb.MismatchError.
// Completions with effects use effectsPool, so that slow SQL never delays a renewal.
func Postgres(ctx context.Context, pool, effectsPool *pg.Pool, q config.Queue) (Backend, error) {
	processed, claims := ProcessedTable(q), ClaimsTable(q)
	shape, processedErr := processed.Require(ctx, pool)
	if pg.IsOutage(processedErr) {
		return nil, processedErr
	}
	if _, err := claims.Require(ctx, pool); err != nil || processedErr != nil {
		return nil, errors.Join(processedErr, err)
	}
	p := &postgres{claims: pg.Quote(claims.Name), pool: pool, effectsPool: effectsPool, queue: q, keyWidth: cmp.Or(shape.Columns["message_id"].Width, 255)}
	names := strings.NewReplacer("{processed}", pg.Quote(processed.Name), "{claims}", pg.Quote(claims.Name))
	p.sql.claim, p.sql.renew, p.sql.record = names.Replace(claimSQL), names.Replace(renewSQL), names.Replace(recordSQL)
	p.sql.insert, p.sql.release, p.sql.sweep = names.Replace(insertSQL), names.Replace(releaseSQL), names.Replace(sweepSQL)
	return p, nil
}

// key keeps an id that the column can hold, as the kit does, and hashes any other.
func (p *postgres) key(id string) string {
	if pg.IsText(id) && utf8.RuneCountInString(id) <= p.keyWidth {
		return id
	}
	sum := sha256.Sum256([]byte(id))
	return hex.EncodeToString(sum[:])[:min(p.keyWidth, 2*sha256.Size)]
}

func (p *postgres) claim(ctx context.Context, leases []lease, d time.Duration, takeOver bool) ([]error, error) {
	keys, tokens := columnsOf(leases)
	answers := make([]error, len(keys))
	return answers, p.pool.Routine().Transact(ctx, func(b *pgx.Batch) {
		b.Queue(turnSQL, p.queue.Consumer, p.claims)
		b.Queue(p.sql.claim, p.queue.Consumer, keys, tokens[0], d, takeOver).Query(func(refused pgx.Rows) error {
			var n int
			var done bool
			_, err := pgx.ForEachRow(refused, []any{&n, &done}, func() error {
				answers[n-1] = ErrBusy
				if done {
					answers[n-1] = ErrDone
				}
				return nil
			})
			return err
		})
	})
}

func (p *postgres) renew(ctx context.Context, leases []lease, d time.Duration) ([]string, error) {
	keys, tokens := columnsOf(leases)
	var extended []int64
	err := p.pool.Routine().Transact(ctx, func(b *pgx.Batch) {
		b.Queue(p.sql.renew, p.queue.Consumer, tokens, d).Query(func(rows pgx.Rows) (err error) {
			extended, err = pgx.CollectRows(rows, pgx.RowTo[int64])
			return err
		})
		if len(keys) == 0 { // an idle host is asking whether the store works
			b.Queue(p.sql.record, p.queue.Consumer, keys)
		}
	})
	slices.Sort(extended)
	var renewed []string
	for _, l := range leases {
		if _, ok := slices.BinarySearch(extended, l.token); ok {
			renewed = append(renewed, l.key)
		}
	}
	return renewed, err
}

func (p *postgres) complete(ctx context.Context, leases []lease) ([]error, error) {
	if slices.ContainsFunc(leases, func(l lease) bool { return len(l.effects) > 0 }) {
		return p.completeWithEffects(ctx, leases)
	}
	keys, tokens := columnsOf(leases)
	commit := func(statement string) error {
		return p.pool.Routine().Transact(ctx, func(b *pgx.Batch) {
			b.Queue(statement, p.queue.Consumer, keys)
			p.queueRelease(b, keys, tokens)
		})
	}
	// A claimed id almost never has a record, and allowing for one costs half as much again.
	err := commit(p.sql.insert)
	if pg.IsBadData(err) {
		err = commit(p.sql.record)
	}
	return make([]error, len(leases)), err
}

func (p *postgres) release(ctx context.Context, leases []lease) error {
	keys, tokens := columnsOf(leases)
	return p.pool.Routine().Transact(ctx, func(b *pgx.Batch) {
		p.queueRelease(b, keys, tokens)
	})
}

func (p *postgres) queueRelease(b *pgx.Batch, keys []string, tokens []int64) {
	b.Queue(p.sql.release, p.queue.Consumer, tokens, keys)
	b.Queue(p.sql.sweep, p.queue.Consumer, tokens)
}

func (p *postgres) purge(ctx context.Context) (int64, error) {
	records, err := p.pool.Purge(ctx, ProcessedTable(p.queue).Name,
		"consumer = $1 AND processed_at < now() - $2::interval", p.queue.Consumer, p.queue.Dedup.Retention)
	if err != nil {
		return records, err
	}
	claims, err := p.pool.Purge(ctx, ClaimsTable(p.queue).Name,
		"consumer = $1 AND expires_at < now() - interval '1 hour'", p.queue.Consumer)
	return records + claims, err
}

// columnsOf returns the keys of the leases, and their distinct tokens.
func columnsOf(leases []lease) (keys []string, tokens []int64) {
	keys, tokens = make([]string, len(leases)), make([]int64, len(leases))
	for i, l := range leases {
		keys[i], tokens[i] = l.key, l.token
	}
	slices.Sort(tokens)
	return keys, slices.Compact(tokens)
}
