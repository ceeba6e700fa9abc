// Package postgres keeps dedup records in two PostgreSQL tables. A message's done record and its
// effects commit in one transaction, so the effects happen once or not at all.
package postgres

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
	"github.com/kzhost/kzhost/internal/dedup"
	"github.com/kzhost/kzhost/internal/sqldb"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// One row of kzhost_claims holds a whole batch of claims, as hashes of their ids:
// a row for each would cost as much again as the done records. Two ids with one
// hash would only make each other wait.
//
// In every statement $1 is the consumer. The range on expires_at keeps a scan short
// even while vacuum is held up.
const (
	// One batch of a consumer's claims runs at a time. The lock is a statement of its own, since
	// only a statement that starts after the wait sees the claims that were committed during it.
	lockSQL = `SELECT pg_advisory_xact_lock(hashtextextended($1, $2::text::regclass::oid::bigint))`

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

	// oursSQL matches the rows of the tokens in $2; a token is used for one batch only.
	// Completions keep those rows locked most of the time, so a renewal cannot skip locked
	// rows and must wait. Everyone locks them in token order, so that none deadlocks.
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

type store struct {
	pool, effectsPool *pg.Pool
	queue             config.Queue
	claims            string // the table, quoted
	keyWidth          int
	sql               struct{ claim, renew, insert, record, release, sweep string }

	contendedAt atomic.Int64 // in Unix nanoseconds
}

// New returns the store for a queue's tables, or a sqldb.MismatchError.
// Completions with effects use effectsPool, so that slow SQL never delays a renewal.
func New(ctx context.Context, pool, effectsPool *pg.Pool, q config.Queue) (dedup.Store, error) {
	processed, claims := ProcessedTable(q), ClaimsTable(q)
	shape, processedErr := processed.Require(ctx, pool)
	if pg.IsOutage(processedErr) {
		return nil, processedErr
	}
	if _, err := claims.Require(ctx, pool); err != nil || processedErr != nil {
		return nil, errors.Join(processedErr, err)
	}
	p := &store{claims: pg.Quote(claims.Name), pool: pool, effectsPool: effectsPool, queue: q, keyWidth: cmp.Or(shape.Columns["message_id"].Width, 255)}
	names := strings.NewReplacer("{processed}", pg.Quote(processed.Name), "{claims}", pg.Quote(claims.Name))
	p.sql.claim, p.sql.renew, p.sql.record = names.Replace(claimSQL), names.Replace(renewSQL), names.Replace(recordSQL)
	p.sql.insert, p.sql.release, p.sql.sweep = names.Replace(insertSQL), names.Replace(releaseSQL), names.Replace(sweepSQL)
	return p, nil
}

// Key keeps an id that the column can hold, and hashes any other.
func (p *store) Key(id string) string {
	if pg.IsText(id) && utf8.RuneCountInString(id) <= p.keyWidth {
		return id
	}
	sum := sha256.Sum256([]byte(id))
	return hex.EncodeToString(sum[:])[:min(p.keyWidth, 2*sha256.Size)]
}

func (p *store) Claim(ctx context.Context, leases []dedup.Lease, d time.Duration, takeOver bool) ([]error, error) {
	keys, tokens := columnsOf(leases)
	answers := make([]error, len(keys))
	return answers, p.pool.Routine().Transact(ctx, func(b *pgx.Batch) {
		b.Queue(lockSQL, p.queue.Consumer, p.claims)
		b.Queue(p.sql.claim, p.queue.Consumer, keys, tokens[0], d, takeOver).Query(func(refused pgx.Rows) error {
			var n int
			var done bool
			_, err := pgx.ForEachRow(refused, []any{&n, &done}, func() error {
				answers[n-1] = dedup.ErrBusy
				if done {
					answers[n-1] = dedup.ErrDone
				}
				return nil
			})
			return err
		})
	})
}

func (p *store) Renew(ctx context.Context, leases []dedup.Lease, d time.Duration) ([]string, error) {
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
		if _, ok := slices.BinarySearch(extended, l.Token); ok {
			renewed = append(renewed, l.Key)
		}
	}
	return renewed, err
}

func (p *store) Complete(ctx context.Context, leases []dedup.Lease) (map[string]error, error) {
	if slices.ContainsFunc(leases, func(l dedup.Lease) bool { return len(l.Effects) > 0 }) {
		blamed, err := p.completeWithEffects(ctx, leases)
		for _, cause := range blamed {
			if pg.IsContention(cause) {
				p.contendedAt.Store(time.Now().UnixNano())
			}
		}
		return blamed, err
	}
	keys, tokens := columnsOf(leases)
	commit := func(statement string) error {
		return p.pool.Routine().Transact(ctx, func(b *pgx.Batch) {
			b.Queue(statement, p.queue.Consumer, keys)
			p.queueRelease(b, keys, tokens)
		})
	}
	// A claimed id almost never has a record yet, and ON CONFLICT costs 50% more, so a plain INSERT goes first.
	err := commit(p.sql.insert)
	if pg.IsBadData(err) {
		err = commit(p.sql.record)
	}
	return nil, err
}

func (p *store) Release(ctx context.Context, leases []dedup.Lease) error {
	keys, tokens := columnsOf(leases)
	return p.pool.Routine().Transact(ctx, func(b *pgx.Batch) {
		p.queueRelease(b, keys, tokens)
	})
}

func (p *store) queueRelease(b *pgx.Batch, keys []string, tokens []int64) {
	b.Queue(p.sql.release, p.queue.Consumer, tokens, keys)
	b.Queue(p.sql.sweep, p.queue.Consumer, tokens)
}

func (p *store) Purge(ctx context.Context) (int64, error) {
	records, err := p.pool.Purge(ctx, ProcessedTable(p.queue).Name,
		"consumer = $1 AND processed_at < now() - $2::interval", p.queue.Consumer, p.queue.Dedup.Retention)
	if err != nil {
		return records, err
	}
	claims, err := p.pool.Purge(ctx, ClaimsTable(p.queue).Name,
		"consumer = $1 AND expires_at < now() - interval '1 hour'", p.queue.Consumer)
	return records + claims, err
}

func (*store) Classify(err error) sqldb.Class { return pg.Classify(err) }

// columnsOf returns the keys of the leases, and their distinct tokens.
func columnsOf(leases []dedup.Lease) (keys []string, tokens []int64) {
	keys, tokens = make([]string, len(leases)), make([]int64, len(leases))
	for i, l := range leases {
		keys[i], tokens[i] = l.Key, l.Token
	}
	slices.Sort(tokens)
	return keys, slices.Compact(tokens)
}
