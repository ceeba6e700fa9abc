package outbox

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// batchBytes is how much a batch reads with its locks, and again how much it
// reads after them. It always takes one large row, however large.
const batchBytes = 4 << 20

// Names that start with kzhost_ keep clear of the table's own, which the user's SQL may mention.
const (
	// Payloads come along only if their stored size shows them to be small; left()
	// bounds the rest, and keeps enough for the broker's limit to refuse it.
	selectSQL = `
SELECT {row-key} AS kzhost_id, left({exchange}, 256), left({routing-key}, 256), left({message-id}, 256),
	CASE WHEN isfinite({created-at}) THEN {created-at} WHEN isfinite({next-attempt-at}) THEN {next-attempt-at}::timestamptz ELSE now() END AS kzhost_time,
	isfinite({created-at}) IS TRUE, {attempts},
	NOT {small}, CASE WHEN {small} THEN {raw-payload} END, CASE WHEN {small} THEN {headers} END`

	// Most tables have none of these, and do not pay for them.
	propertiesSQL = `,
	coalesce(left({expiration}, 32), ''), coalesce(left({priority}, 32), ''),
	coalesce(left({content-type}, 256), ''), coalesce(left({correlation-id}, 256), '')`

	// There is no cursor, so a row whose transaction commits late is not skipped.
	fromDueSQL = `
FROM {table}
WHERE {due}{not-held}
ORDER BY {next-attempt-at}
FOR UPDATE SKIP LOCKED
LIMIT `

	peekSQL = `SELECT FROM {table} WHERE {due} ORDER BY {next-attempt-at} LIMIT 1`

	notHeldSQL = ` AND ({row-key} = ANY ($1::text[])) IS NOT TRUE`

	// coalesce hides the condition from the planner, which might else read all due rows to find these.
	fromIDsSQL = `
FROM {table}
WHERE {listed} AND coalesce({due}, false)`

	// The recursion reads one row at a time, so that the rows past the budget are
	// never expanded, not even in the server.
	readLargeSQL = `
WITH RECURSIVE kzhost_taken (n, total, payload_size, headers_size, payload, headers) AS (
	SELECT 0, 0::bigint, 0, 0, NULL::bytea, NULL::text COLLATE "C"
	UNION ALL
	SELECT n + 1, total + size.payload + size.headers, size.payload, size.headers,
		CASE WHEN size.payload <= $3 THEN content.payload END, CASE WHEN size.headers <= $4 THEN content.headers END COLLATE "C"
	FROM kzhost_taken,
		LATERAL (SELECT {payload} AS payload, {headers} AS headers FROM {table}
			WHERE {is-next} LIMIT 1) AS content,
		LATERAL (SELECT coalesce(octet_length(content.payload), 0) AS payload, coalesce(octet_length(content.headers), 0) AS headers) AS size
	WHERE total < $2
)
SELECT n, payload_size, headers_size, payload, headers FROM kzhost_taken WHERE n > 0`
)

// fill returns a statement with the mapping's pieces in place of their names. It
// makes one pass, so braces in the user's SQL are left alone.
func (m *Mapping) fill(statement string, more ...string) string {
	c := m.table.Columns
	return strings.NewReplacer(append(more,
		"{table}", m.Table, "{row-key}", m.key.text(), "{listed}", m.key.listed(), "{due}", m.Due, "{open}", m.open,
		"{exchange}", m.Exchange, "{routing-key}", m.RoutingKey, "{message-id}", m.MessageID,
		"{payload}", m.Payload, "{raw-payload}", m.rawPayload, "{headers}", m.Headers, "{small}", m.smallSQL(),
		"{created-at}", m.CreatedAt, "{expiration}", m.Expiration, "{attempts}", m.Attempts,
		"{content-type}", m.ContentType, "{priority}", m.Priority, "{correlation-id}", m.CorrelationID,
		"{next-attempt-at}", c.NextAttemptAt.SQL, "{batch-size}", strconv.Itoa(m.cfg.Outbox.BatchSize),
	)...).Replace(statement)
}

// smallSQL returns the condition that a row fits its share of a batch.
func (m *Mapping) smallSQL() string {
	c := m.table.Columns
	if c.Payload.Name == "" || c.Headers.Exists() && c.Headers.Name == "" {
		return "false" // an expression has no size until it is computed
	}
	headers := c.Headers.SQL
	if headers == "" {
		headers = m.Headers
	}
	unchanged := ""
	if m.rawPayload != c.Payload.SQL { // if the column has become bytea since, only m.Payload reads it rightly
		unchanged = "NOT " + isBytea(c.Payload) + " AND "
	}
	return "(" + unchanged + "coalesce(pg_column_size(" + c.Payload.SQL + "), 0) + coalesce(pg_column_size(" + headers + "), 0) <= " +
		strconv.Itoa(batchBytes/m.cfg.Outbox.BatchSize) +
		" AND pg_column_compression(" + c.Payload.SQL + ") IS NULL AND pg_column_compression(" + headers + ") IS NULL)"
}

// reads holds the SQL that locks and reads the rows of one table.
type reads struct {
	peekSQL, dueSQL, dueIDsSQL, lockSQL, readLargeSQL, evaluateSQL, attemptsSQL string
	// fallible says that the user's SQL or the encoding may fail on a row, so rows are known by id before they are read.
	fallible   bool
	properties bool // rows are read with propertiesSQL
}

func newReads(m *Mapping) reads {
	c, values := m.table.Columns, selectSQL
	properties := c.Expiration.Exists() || c.Priority.Exists() || c.ContentType.Exists() || c.CorrelationID.Exists()
	if properties {
		values += propertiesSQL
	}
	return reads{
		peekSQL:      m.fill(peekSQL),
		dueSQL:       m.fill(values+fromDueSQL, "{not-held}", ""),
		dueIDsSQL:    m.fill("SELECT {row-key} AS kzhost_id"+fromDueSQL, "{not-held}", m.fill(notHeldSQL)),
		lockSQL:      m.fill(values + fromIDsSQL + " FOR UPDATE SKIP LOCKED"),
		readLargeSQL: m.fill(readLargeSQL, "{is-next}", m.key.is("($1::text[])[kzhost_taken.n + 1]")),
		evaluateSQL:  m.fill(evaluateSQL),
		attemptsSQL:  m.fill(attemptsSQL),
		fallible:     m.fallible(),
		properties:   properties,
	}
}

// limited ends a statement with its limit. As an argument, that would be hidden from a plan that is kept.
func limited(sql string, limit int64) string { return sql + strconv.FormatInt(limit, 10) }

// anyDue costs half as much as a batch that finds nothing.
func (s reads) anyDue(ctx context.Context, pool *pg.Pool) (due bool, err error) {
	err = pool.Routine().Transact(ctx, func(b *pgx.Batch) {
		b.Queue(s.peekSQL).Exec(func(found pgconn.CommandTag) error {
			due = found.RowsAffected() > 0
			return nil
		})
	})
	return due, err
}

func (s reads) lockDueIDs(ctx context.Context, tx *pg.Tx, held []string, limit int64) (ids []string, err error) {
	err = tx.Send(ctx, func(b *pgx.Batch) { b.Queue(limited(s.dueIDsSQL, limit), held).Query(collect(&ids)) })
	return ids, err
}

// collect appends a result's one column to values.
func collect[T any](values *[]T) func(pgx.Rows) error {
	return func(result pgx.Rows) (err error) {
		*values, err = pgx.AppendRows(*values, result, pgx.RowTo[T])
		return err
	}
}

// lock locks those of the rows that are due and free, and returns them in the order of the ids.
func (s reads) lock(ctx context.Context, tx *pg.Tx, ids []string) ([]*row, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	rows, err := s.scan(ctx, tx, s.lockSQL, ids)
	if err != nil {
		return nil, blame(err, ids)
	}
	byID := make(map[string]*row, len(rows))
	for _, r := range rows {
		byID[r.id] = r
	}
	rows = rows[:0]
	for _, id := range ids {
		if r := byID[id]; r != nil {
			rows = append(rows, r)
		}
	}
	return rows, nil
}

func (s reads) scan(ctx context.Context, tx *pg.Tx, sql string, args ...any) (rows []*row, err error) {
	err = tx.Send(ctx, func(b *pgx.Batch) {
		b.Queue(sql, args...).Query(func(result pgx.Rows) error {
			var r row
			into := []any{&r.id, &r.exchange, &r.routingKey, &r.messageID, &r.occurredAt, &r.dated, &r.attempts, &r.unread, &r.payload, &r.headers}
			if s.properties {
				into = append(into, &r.expiration, &r.priority, &r.contentType, &r.correlationID)
			}
			for result.Next() {
				r = row{}
				if err := result.Scan(into...); err != nil {
					return err
				}
				rows = append(rows, new(r))
			}
			return result.Err()
		})
	})
	return rows, err
}

// readLarge reads as many of the unread rows as its budget of bytes allows, from the
// first. It returns the rows that are whole; the others are left for the next batch.
func (s reads) readLarge(ctx context.Context, tx *pg.Tx, rows []*row) ([]*row, error) {
	var large []*row
	for _, r := range rows {
		if r.unread {
			large = append(large, r)
		}
	}
	if large == nil {
		return rows, nil
	}
	err := tx.Send(ctx, func(b *pgx.Batch) {
		b.Queue(s.readLargeSQL, idsOf(large), batchBytes, message.MaxBody, maxHeaders).Query(func(result pgx.Rows) error {
			var n, payloadSize, headersSize int
			var payload, headers []byte
			_, err := pgx.ForEachRow(result, []any{&n, &payloadSize, &headersSize, &payload, &headers}, func() error {
				r := large[n-1]
				r.payload, r.headers, r.unread, r.err = payload, headers, false, checkSize(payloadSize, headersSize)
				return nil
			})
			return err
		})
	})
	return slices.DeleteFunc(rows, func(r *row) bool { return r.unread }), blame(err, idsOf(large))
}

func idsOf(rows []*row) []string {
	ids := make([]string, len(rows))
	for i, r := range rows {
		ids[i] = r.id
	}
	return ids
}
