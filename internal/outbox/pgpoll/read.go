package pgpoll

import (
	"context"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/outbox"
	"github.com/kzhost/kzhost/internal/outbox/pgtable"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// batchBytes is a batch's budget, which it has twice: for the small rows that come with the statement
// that locks them, and for the large ones that it fetches afterwards. One large row is always fetched.
const batchBytes = 4 << 20

// Names that start with kzhost_ keep clear of the table's own, which the user's SQL may mention.
const (
	// A payload is read here only if its stored size shows it to be small. left() bounds the other
	// values, but keeps more than the broker's 255 bytes, so that one that is too long is still refused.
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

// smallSQL returns the condition that a row fits its share of a batch.
func smallSQL(m *pgtable.Mapping) string {
	c := m.Settings.Columns
	if c.Payload.Name == "" || c.Headers.Exists() && c.Headers.Name == "" {
		return "false" // an expression has no size until it is computed
	}
	headers := c.Headers.SQL
	if headers == "" {
		headers = m.Headers
	}
	unchanged := ""
	if m.RawPayload != c.Payload.SQL { // if the column has become bytea since, only m.Payload reads it rightly
		unchanged = "NOT " + pgtable.IsBytea(c.Payload) + " AND "
	}
	return "(" + unchanged + "coalesce(pg_column_size(" + c.Payload.SQL + "), 0) + coalesce(pg_column_size(" + headers + "), 0) <= " +
		strconv.Itoa(batchBytes/m.Config.Outbox.BatchSize) +
		" AND pg_column_compression(" + c.Payload.SQL + ") IS NULL AND pg_column_compression(" + headers + ") IS NULL)"
}

// reads holds the SQL that locks and reads the rows of one table.
type reads struct {
	peekSQL, dueSQL, dueIDsSQL, lockSQL, readLargeSQL, evaluateSQL, attemptsSQL string
	// fallible says that the user's SQL or the encoding may fail on a row, so rows are known by id before they are read.
	fallible   bool
	properties bool // rows are read with propertiesSQL
}

func newReads(m *pgtable.Mapping) reads {
	c, values := m.Settings.Columns, selectSQL
	properties := c.Expiration.Exists() || c.Priority.Exists() || c.ContentType.Exists() || c.CorrelationID.Exists()
	if properties {
		values += propertiesSQL
	}
	return reads{
		peekSQL:      m.Fill(peekSQL),
		dueSQL:       m.Fill(values+fromDueSQL, "{small}", smallSQL(m), "{not-held}", ""),
		dueIDsSQL:    m.Fill("SELECT {row-key} AS kzhost_id"+fromDueSQL, "{not-held}", m.Fill(notHeldSQL)),
		lockSQL:      m.Fill(values+fromIDsSQL+" FOR UPDATE SKIP LOCKED", "{small}", smallSQL(m)),
		readLargeSQL: m.Fill(readLargeSQL, "{is-next}", m.Key.Is("($1::text[])[kzhost_taken.n + 1]")),
		evaluateSQL:  m.Fill(evaluateSQL),
		attemptsSQL:  m.Fill(attemptsSQL),
		fallible:     m.Fallible(),
		properties:   properties,
	}
}

// lock locks those of the rows that are due and free, and returns them in the order of the ids.
func (s reads) lock(ctx context.Context, tx *pg.Tx, ids []string) ([]*outbox.Row, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	rows, err := s.scan(ctx, tx, s.lockSQL, ids)
	if err != nil {
		return nil, blame(err, ids)
	}
	byID := make(map[string]*outbox.Row, len(rows))
	for _, r := range rows {
		byID[r.ID] = r
	}
	rows = rows[:0]
	for _, id := range ids {
		if r := byID[id]; r != nil {
			rows = append(rows, r)
		}
	}
	return rows, nil
}

func (s reads) scan(ctx context.Context, tx *pg.Tx, sql string, args ...any) (rows []*outbox.Row, err error) {
	err = tx.Send(ctx, func(b *pgx.Batch) {
		b.Queue(sql, args...).Query(func(result pgx.Rows) error {
			var r outbox.Row
			var routingKey pgtype.Text
			into := []any{&r.ID, &r.Exchange, &routingKey, &r.MessageID, &r.OccurredAt, &r.Dated, &r.Attempts, &r.Unread, &r.Payload, &r.Headers}
			if s.properties {
				into = append(into, &r.Expiration, &r.Priority, &r.ContentType, &r.CorrelationID)
			}
			for result.Next() {
				r = outbox.Row{}
				if err := result.Scan(into...); err != nil {
					return err
				}
				r.RoutingKey, r.NoRoutingKey = routingKey.String, !routingKey.Valid
				rows = append(rows, new(r))
			}
			return result.Err()
		})
	})
	return rows, err
}

// readLarge reads as many of the unread rows as its budget of bytes allows, from the
// first. It returns the rows that are whole; the others are left for the next batch.
func (s reads) readLarge(ctx context.Context, tx *pg.Tx, rows []*outbox.Row) ([]*outbox.Row, error) {
	var large []*outbox.Row
	for _, r := range rows {
		if r.Unread {
			large = append(large, r)
		}
	}
	if large == nil {
		return rows, nil
	}
	err := tx.Send(ctx, func(b *pgx.Batch) {
		b.Queue(s.readLargeSQL, idsOf(large), batchBytes, message.MaxBody, outbox.MaxHeaders).Query(func(result pgx.Rows) error {
			var n, payloadSize, headersSize int
			var payload, headers []byte
			_, err := pgx.ForEachRow(result, []any{&n, &payloadSize, &headersSize, &payload, &headers}, func() error {
				r := large[n-1]
				r.Payload, r.Headers, r.Unread, r.Err = payload, headers, false, outbox.CheckSize(payloadSize, headersSize)
				return nil
			})
			return err
		})
	})
	return slices.DeleteFunc(rows, func(r *outbox.Row) bool { return r.Unread }), blame(err, idsOf(large))
}

func idsOf(rows []*outbox.Row) []string {
	ids := make([]string, len(rows))
	for i, r := range rows {
		ids[i] = r.ID
	}
	return ids
}
