package dedup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// Record is what a store knows of one message.
type Record struct {
	Done    bool
	DoneAt  time.Time
	Claimed bool // a host holds a lease on it now
}

// Records is one consumer's store as an operator sees it: it takes no claim.
// Each call is one round trip, however many ids it has.
type Records interface {
	// Look returns a record for each id.
	Look(ctx context.Context, ids []string) ([]Record, error)
	// Forget deletes the done records of the ids, so that they can be handled again.
	Forget(ctx context.Context, ids []string) error
}

// One statement, so that a message that is being completed shows as claimed or as done.
const (
	lookSQL = `
SELECT (SELECT processed_at::timestamptz FROM {processed} WHERE consumer = $1::text AND message_id = id), {claimed}
FROM unnest($2::text[]) WITH ORDINALITY AS ids (id, n)
ORDER BY n`

	claimedSQL = `hashtextextended(id, 0) IN (SELECT unnest(hashes) FROM {claims} WHERE consumer = $1 AND expires_at > now())`

	forgetSQL = `DELETE FROM {processed} WHERE consumer = $1::text AND message_id = ANY ($2::text[])`
)

type postgresRecords struct {
	*postgres
	lookSQL, forgetSQL string
}

// PostgresRecords returns the records in a queue's tables, or a sqldb.MismatchError.
// It does without the table of claims, which a kit service's database lacks.
func PostgresRecords(ctx context.Context, pool *pg.Pool, q config.Queue) (Records, error) {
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
	backend := &postgres{pool: pool, queue: q, keyWidth: cmp.Or(shape.Columns["message_id"].Width, 255)}
	return postgresRecords{backend, fill(lookSQL), fill(forgetSQL)}, nil
}

func (p postgresRecords) Look(ctx context.Context, ids []string) (records []Record, err error) {
	err = p.pool.Transact(ctx, func(b *pgx.Batch) {
		b.Queue(p.lookSQL, p.queue.Consumer, keysOf(p, ids)).Query(func(rows pgx.Rows) error {
			var doneAt *time.Time
			var claimed bool
			_, err := pgx.ForEachRow(rows, []any{&doneAt, &claimed}, func() error {
				record := Record{Claimed: claimed}
				if doneAt != nil {
					record = Record{Done: true, DoneAt: *doneAt}
				}
				records = append(records, record)
				return nil
			})
			return err
		})
	})
	return records, err
}

func (p postgresRecords) Forget(ctx context.Context, ids []string) error {
	return p.pool.Transact(ctx, func(b *pgx.Batch) {
		b.Queue(p.forgetSQL, p.queue.Consumer, keysOf(p, ids))
	})
}

// lookLua answers with two numbers for each key: 1 if it is done, and the time that it has left.
const lookLua = `
local answers = {}
for i, key in ipairs(KEYS) do
	answers[2 * i - 1] = redis.call('GET', key) == 'done' and 1 or 0
	answers[2 * i] = redis.call('PTTL', key)
end
return answers`

const forgetLua = `
for _, key in ipairs(KEYS) do
	if redis.call('GET', key) == 'done' then redis.call('DEL', key) end
end
return {}`

// RedisRecords returns a queue's records on a Redis or Valkey server. That keeps no
// time but a key's expiry, so DoneAt is off by any later change of the retention.
func RedisRecords(client *redis.Client, q config.Queue) Records {
	return Redis(client, q).(*redisBackend)
}

func (r *redisBackend) Look(ctx context.Context, ids []string) ([]Record, error) {
	answers, err := r.eval(ctx, lookLua, r.leasesFor(ids))
	if err != nil {
		return nil, fmt.Errorf("look up done records: %w", err)
	}
	var records []Record
	for answer := range slices.Chunk(answers, 2) {
		left := time.Duration(answer[1]) * time.Millisecond
		record := Record{Claimed: left > afterlife}
		if answer[0] == 1 {
			record = Record{Done: true, DoneAt: time.Now().Add(min(left-r.retention, 0))}
		}
		records = append(records, record)
	}
	return records, nil
}

func (r *redisBackend) Forget(ctx context.Context, ids []string) error {
	_, err := r.eval(ctx, forgetLua, r.leasesFor(ids))
	return err
}

func (r *redisBackend) leasesFor(ids []string) []lease {
	leases := make([]lease, len(ids))
	for i, key := range keysOf(r, ids) {
		leases[i].key = key
	}
	return leases
}

func keysOf(backend Backend, ids []string) []string {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = backend.key(id)
	}
	return keys
}
