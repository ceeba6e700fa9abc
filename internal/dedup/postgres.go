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
	"github.com/kzhost/kzhost/internal/pg"
)

// In every statement $1 is the consumer and $2 the message ids. A token is used
// for one batch of claims only, so matching any of ours is matching the right one.
const (
	claimSQL = `
INSERT INTO {claims} AS held (message_id, consumer, token, expires_at)
SELECT id, $1, $3, clock_timestamp() + $4 FROM unnest($2::text[]) AS id
ON CONFLICT (message_id, consumer) DO UPDATE SET token = excluded.token, expires_at = excluded.expires_at
	WHERE $5 AND held.expires_at < clock_timestamp()
RETURNING message_id`

	// This must be a statement of its own, after the claim: only a later snapshot
	// sees the completion that the claim may have waited for.
	doneSQL = `
WITH done AS (
	SELECT id FROM unnest($2::text[]) AS id
	WHERE (SELECT true FROM {processed} WHERE consumer = $1::text AND message_id = id)
), dropped AS (
	DELETE FROM {claims} WHERE message_id = ANY (ARRAY(SELECT id FROM done)) AND consumer = $1 AND token = $3
)
SELECT id FROM done`

	// A row that is locked is being completed, or will be renewed next time.
	renewSQL = `
UPDATE {claims} SET expires_at = clock_timestamp() + $4
WHERE consumer = $1 AND message_id = ANY (ARRAY(
	SELECT message_id FROM {claims} WHERE message_id = ANY ($2) AND consumer = $1 AND token = ANY ($3)
	FOR UPDATE SKIP LOCKED))
RETURNING message_id`

	recordSQL = `
INSERT INTO {processed} (consumer, message_id, processed_at)
SELECT $1::text, id, now() FROM unnest($2::text[]) AS id
ON CONFLICT (consumer, message_id) DO NOTHING`

	releaseSQL = `DELETE FROM {claims} WHERE message_id = ANY ($2) AND consumer = $1 AND token = ANY ($3)`
)

type postgres struct {
	pool, effectsPool *pg.Pool
	queue             config.Queue
	keyWidth          int
	sql               struct{ claim, done, renew, record, release string }

	contendedAt atomic.Int64 // in Unix nanoseconds
}

// Postgres returns the backend for a queue's tables, or a pg.MismatchError.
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
	p := &postgres{pool: pool, effectsPool: effectsPool, queue: q, keyWidth: cmp.Or(shape.Columns["message_id"].Width, 255)}
	names := strings.NewReplacer("{processed}", pg.Quote(processed.Name), "{claims}", pg.Quote(claims.Name))
	p.sql.claim, p.sql.done, p.sql.renew = names.Replace(claimSQL), names.Replace(doneSQL), names.Replace(renewSQL)
	p.sql.record, p.sql.release = names.Replace(recordSQL), names.Replace(releaseSQL)
	return p, nil
}

// key keeps an id that the column can hold, as the kit does, and hashes any other.
func (p *postgres) key(id string) string {
	if utf8.ValidString(id) && !strings.Contains(id, "\x00") && utf8.RuneCountInString(id) <= p.keyWidth {
		return id
	}
	sum := sha256.Sum256([]byte(id))
	return hex.EncodeToString(sum[:])[:min(p.keyWidth, 2*sha256.Size)]
}

func (p *postgres) claim(ctx context.Context, leases []lease, d time.Duration, takeOver bool) ([]error, error) {
	keys, tokens := columnsOf(leases)
	answers := slices.Repeat([]error{ErrBusy}, len(keys))
	answer := func(with error) func(pgx.Rows) error {
		return eachKey(func(key string) {
			if i, ok := slices.BinarySearch(keys, key); ok {
				answers[i] = with
			}
		})
	}
	return answers, p.pool.Transact(ctx, func(b *pgx.Batch) {
		b.Queue(p.sql.claim, p.queue.Consumer, keys, tokens[0], d, takeOver).Query(answer(nil))
		b.Queue(p.sql.done, p.queue.Consumer, keys, tokens[0]).Query(answer(ErrDone))
	})
}

func (p *postgres) renew(ctx context.Context, leases []lease, d time.Duration) ([]string, error) {
	keys, tokens := columnsOf(leases)
	var renewed []string
	err := p.pool.Transact(ctx, func(b *pgx.Batch) {
		b.Queue(p.sql.renew, p.queue.Consumer, keys, tokens, d).Query(eachKey(func(key string) { renewed = append(renewed, key) }))
		if len(keys) == 0 { // an idle host is asking whether the store works
			b.Queue(p.sql.record, p.queue.Consumer, keys)
		}
	})
	return renewed, err
}

func (p *postgres) complete(ctx context.Context, leases []lease) ([]error, error) {
	if slices.ContainsFunc(leases, func(l lease) bool { return len(l.effects) > 0 }) {
		return p.completeWithEffects(ctx, leases)
	}
	keys, tokens := columnsOf(leases)
	return make([]error, len(leases)), p.pool.Transact(ctx, func(b *pgx.Batch) {
		b.Queue(p.sql.record, p.queue.Consumer, keys)
		b.Queue(p.sql.release, p.queue.Consumer, keys, tokens)
	})
}

func (p *postgres) release(ctx context.Context, leases []lease) error {
	keys, tokens := columnsOf(leases)
	return p.pool.Transact(ctx, func(b *pgx.Batch) {
		b.Queue(p.sql.release, p.queue.Consumer, keys, tokens)
	})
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

func eachKey(visit func(string)) func(pgx.Rows) error {
	return func(rows pgx.Rows) error {
		for rows.Next() {
			visit(string(rows.RawValues()[0]))
		}
		return rows.Err()
	}
}
