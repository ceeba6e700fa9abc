package outbox

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/pg"
)

// batchBytes is how much a batch reads with its locks, and again how much it
// reads after them. It always takes one large row, however large.
const batchBytes = 4 << 20

const (
	// There is no cursor, so a row whose transaction commits late is not skipped.
	// Payloads come along only if their stored size shows them to be small; left()
	// bounds the rest, and keeps enough for the broker's limit to refuse it.
	lockSQL = `
SELECT id::text, left(exchange, 256), left(coalesce(routing_key, ''), 256),
	left(coalesce(nullif(message_id::text, ''), id::text), 256),
	CASE WHEN isfinite(created_at) THEN created_at::timestamptz ELSE 'epoch' END, coalesce(attempts, 0)::bigint,
	{small}, CASE WHEN {small} THEN {payload} END, CASE WHEN {small} THEN headers::text END
FROM {table}
WHERE published_at IS NULL AND {due}
ORDER BY next_attempt_at
LIMIT {batch-size}
FOR UPDATE SKIP LOCKED`

	smallSQL = `(coalesce(pg_column_size(payload), 0) + coalesce(pg_column_size(headers), 0) <= {row-bytes}
		AND pg_column_compression(payload) IS NULL AND pg_column_compression(headers) IS NULL)`

	// The recursion reads one row at a time, so that the rows past the budget are
	// never expanded, not even in the server.
	readLargeSQL = `
WITH RECURSIVE taken (n, total, payload_size, headers_size, payload, headers) AS (
	SELECT 0, 0::bigint, 0, 0, NULL::bytea, NULL::text
	UNION ALL
	SELECT n + 1, total + size.payload + size.headers, size.payload, size.headers,
		CASE WHEN size.payload <= $3 THEN content.payload END, CASE WHEN size.headers <= $4 THEN content.headers END
	FROM taken,
		LATERAL (SELECT {payload-bytes} AS payload, outbox.headers::text AS headers FROM {table} AS outbox
			WHERE id = ($1::text[])[n + 1]::{id-type} LIMIT 1) AS content,
		LATERAL (SELECT coalesce(octet_length(content.payload), 0) AS payload, coalesce(octet_length(content.headers), 0) AS headers) AS size
	WHERE total < $2
)
SELECT n, payload_size, headers_size, payload, headers FROM taken WHERE n > 0`

	markSQL   = `UPDATE {table} SET published_at = clock_timestamp() WHERE id = ANY ($1::text[]::{id-type}[])`
	deleteSQL = `DELETE FROM {table} WHERE id = ANY ($1::text[]::{id-type}[])`

	// The kit's table has no column for "failed", so a failed row is due at infinity.
	backOffSQL = `
UPDATE {table} AS outbox
SET attempts = fate.attempts, next_attempt_at = coalesce(clock_timestamp() + fate.delay, 'infinity')
FROM unnest($1::text[]::{id-type}[], $2::bigint[], $3::interval[]) AS fate (id, attempts, delay)
WHERE outbox.id = fate.id AND outbox.published_at IS NULL`

	purgeCondition = `published_at < now() - $1::interval`
)

// statements holds the relay's SQL for one table.
type statements struct {
	lockSQL, readLargeSQL, markSQL, backOffSQL string
}

func newStatements(name config.TableName, shape *pg.Shape, cfg config.Outbox) statements {
	payload, payloadBytes := "payload::text", "convert_to(outbox.payload::text, 'UTF8')"
	if shape.Columns["payload"].BaseType == "bytea" {
		payload, payloadBytes = "payload", "outbox.payload"
	}
	due := "next_attempt_at <= now()"
	if shape.Columns["next_attempt_at"].Nullable {
		due = "(" + due + " OR next_attempt_at IS NULL)"
	}
	fill := strings.NewReplacer(
		"{due}", due,
		"{table}", pg.Quote(name),
		"{id-type}", shape.Columns["id"].Type,
		"{payload}", payload,
		"{payload-bytes}", payloadBytes,
		"{batch-size}", strconv.Itoa(cfg.BatchSize),
		"{small}", strings.Replace(smallSQL, "{row-bytes}", strconv.Itoa(batchBytes/cfg.BatchSize), 1),
	).Replace
	mark := markSQL
	if cfg.Retention == 0 {
		mark = deleteSQL
	}
	return statements{fill(lockSQL), fill(readLargeSQL), fill(mark), fill(backOffSQL)}
}

// lock locks a batch of due rows and reads as many as its budget of bytes allows.
// The others are left for the next batch.
func (s statements) lock(ctx context.Context, tx *pg.Tx) (rows []*row, locked int, err error) {
	var large []*row
	err = tx.Send(ctx, func(b *pgx.Batch) {
		b.Queue(s.lockSQL).Query(func(result pgx.Rows) error {
			for result.Next() {
				r, small := &row{}, false
				if err := result.Scan(&r.id, &r.exchange, &r.routingKey, &r.messageID, &r.createdAt, &r.attempts,
					&small, &r.payload, &r.headers); err != nil {
					return err
				}
				if small {
					rows = append(rows, r)
				} else {
					large = append(large, r)
				}
			}
			return result.Err()
		})
	})
	locked = len(rows) + len(large)
	if err != nil || len(large) == 0 {
		return rows, locked, err
	}
	err = tx.Send(ctx, func(b *pgx.Batch) {
		b.Queue(s.readLargeSQL, idsOf(large), batchBytes, message.MaxBody, maxHeaders).Query(func(result pgx.Rows) error {
			var n, payloadSize, headersSize int
			var payload, headers []byte
			_, err := pgx.ForEachRow(result, []any{&n, &payloadSize, &headersSize, &payload, &headers}, func() error {
				r := large[n-1]
				r.payload, r.headers, r.err = payload, headers, checkSize(payloadSize, headersSize)
				rows = append(rows, r)
				return nil
			})
			return err
		})
	})
	return rows, locked, err
}

// record returns the statements that write down the fate of each row.
func (s statements) record(rows []*row) func(*pgx.Batch) {
	var marked, backedOff []*row
	var attempts []int64
	var delays []*time.Duration
	for _, r := range rows {
		switch r.fate.result {
		case published, dropped:
			marked = append(marked, r)
		case retried:
			backedOff, attempts, delays = append(backedOff, r), append(attempts, r.fate.attempts), append(delays, &r.fate.delay)
		case failed:
			backedOff, attempts, delays = append(backedOff, r), append(attempts, r.fate.attempts), append(delays, nil)
		case pending:
		}
	}
	return func(b *pgx.Batch) {
		if len(marked) > 0 {
			b.Queue(s.markSQL, idsOf(marked))
		}
		if len(backedOff) > 0 {
			b.Queue(s.backOffSQL, idsOf(backedOff), attempts, delays)
		}
	}
}

func idsOf(rows []*row) []string {
	ids := make([]string, len(rows))
	for i, r := range rows {
		ids[i] = r.id
	}
	return ids
}
