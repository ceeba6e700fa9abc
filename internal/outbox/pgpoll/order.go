package pgpoll

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/kzhost/kzhost/internal/outbox/pgtable"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

const (
	// maxRun is the most rows of one key in a batch. Each costs a wait for the broker.
	maxRun = 32
	// maxSteps is the most keys that one scan looks at, as a multiple of the batch size.
	maxSteps = 10
)

// Each look at a key asks for (key, sequence) order, which only their index can give without a
// sort. With key = …, the planner may take an index on the sequence and pass over every other key.
const (
	lockSQL = `SELECT pg_try_advisory_xact_lock({lock}) FROM set_config('enable_sort', 'off', true) AS a, set_config('enable_incremental_sort', 'off', true) AS b`

	dueKeysSQL = `
SELECT kzhost_key::text, count(*), array_agg(kzhost_id) FILTER (WHERE kzhost_key IS NULL)
FROM (SELECT {key} AS kzhost_key, {row-key} AS kzhost_id FROM {table} WHERE {due} ORDER BY {next-attempt-at} LIMIT {batch-size}) AS due
GROUP BY due.kzhost_key`

	// The scan hops through the index from each key's first row, its head, to the next key's, however many rows lie between.
	// Its range is ($1, $2], where NULL is no bound; it stops after $3 due keys or $4 keys.
	scanSQL = `
WITH RECURSIVE kzhost_scan AS (
	(SELECT head.*, 1 AS steps, (kzhost_id IS NOT NULL)::int AS found
	FROM ({head} AND {key} IS NOT NULL AND ($1::text IS NULL OR {key} > $1::text::{key-type}) {first}) AS head)
	UNION ALL
	SELECT head.*, steps + 1, found + (head.kzhost_id IS NOT NULL)::int
	FROM kzhost_scan, LATERAL ({head} AND {key} > kzhost_scan.kzhost_key {first}) AS head
	WHERE found < $3 AND steps < $4
)
SELECT kzhost_key::text, kzhost_id FROM kzhost_scan`
	headSQL  = `SELECT {key} AS kzhost_key, CASE WHEN {due} THEN {row-key} END AS kzhost_id FROM {table} WHERE {unfinished}`
	firstSQL = `AND ($2::text IS NULL OR {key} <= $2::text::{key-type}) ORDER BY {key}, {sequence} LIMIT 1`

	runsSQL = `
SELECT ARRAY(
	SELECT kzhost_id FROM ({head} AND {key} >= kzhost_wanted.key ORDER BY {key}, {sequence} LIMIT kzhost_wanted.length) AS front
	WHERE front.kzhost_key = kzhost_wanted.key)
FROM unnest($1::text[]::{key-type}[], $2::int[]) AS kzhost_wanted (key, length)`

	keylessSQL = `
SELECT {row-key} AS kzhost_id FROM {table} WHERE {due} AND {key} IS NULL` + notHeldSQL + `
ORDER BY {key}, {next-attempt-at} LIMIT {batch-size}`

	// These find a row whose key or sequence cannot be computed. It may be any pending row.
	unfinishedIDsSQL = `SELECT {row-key} FROM {table} WHERE {unfinished}`
	placeSQL         = `SELECT count(convert_to(({key})::text, 'UTF8')), count({sequence}) FROM {table} WHERE {listed}`
)

// order finds the rows of a table with order-by that are next for their keys.
// One batch at a time uses it, on this host and on all others. An advisory lock sees
// to that, and ends with the transaction, so a host that dies does not keep it.
type order struct {
	lockSQL, dueKeysSQL, scanSQL, runsSQL, keylessSQL, unfinishedIDsSQL, placeSQL string

	mayLackKey bool
	batchSize  int
	cursor     *string // the key at which the last scan stopped, so that the next goes on from there and no key starves
}

func newOrder(m *pgtable.Mapping) *order {
	pieces := []string{
		"{key}", m.Settings.OrderBy.SQL, "{key-type}", m.Types.OrderBy, "{sequence}", m.Settings.Columns.Sequence.SQL,
		"{unfinished}", pgtable.UnfinishedSQL(m.Settings.Columns, m.Shape), "{lock}", pgtable.LockKeySQL("order", m.Settings),
	}
	pieces = append(pieces, "{head}", m.Fill(headSQL, pieces...), "{first}", m.Fill(firstSQL, pieces...))
	fill := func(statement string) string { return m.Fill(statement, pieces...) }
	return &order{
		lockSQL: fill(lockSQL), dueKeysSQL: fill(dueKeysSQL), scanSQL: fill(scanSQL), runsSQL: fill(runsSQL), keylessSQL: fill(keylessSQL),
		unfinishedIDsSQL: fill(unfinishedIDsSQL), placeSQL: fill(placeSQL),
		mayLackKey: pgtable.MayLackKey(m.Settings, m.Shape), batchSize: m.Config.Outbox.BatchSize,
	}
}

// pick returns the ids of runs of due rows, each run the first rows of one key. A row with
// no key is a run by itself. It returns none while another host has the lock.
func (o *order) pick(ctx context.Context, tx *pg.Tx, held []string) ([][]string, error) {
	var locked bool
	var keys, keyless []string
	var lengths []int
	due := 0
	if err := tx.Send(ctx, func(b *pgx.Batch) {
		b.Queue(o.lockSQL).QueryRow(func(row pgx.Row) error { return row.Scan(&locked) })
		b.Queue(o.dueKeysSQL).Query(func(result pgx.Rows) error {
			var key *string
			var rows int
			var ids []string
			_, err := pgx.ForEachRow(result, []any{&key, &rows, &ids}, func() error {
				if due += rows; key == nil {
					keyless = ids
				} else {
					keys, lengths = append(keys, *key), append(lengths, min(rows, maxRun))
				}
				return nil
			})
			return err
		})
	}); err != nil || !locked || due == 0 {
		return nil, err
	}
	if due == o.batchSize { // there are more, and these may all be waiting behind one row
		return o.pickFromBacklog(ctx, tx, held)
	}
	runs, err := o.runs(ctx, tx, keys, lengths)
	return append(runs, alone(keyless)...), err
}

// pickFromBacklog goes through the keys in index order, from where the last batch stopped and round again
// to there. It takes only keys whose first row is due, so keys that are blocked cannot crowd out the rest.
func (o *order) pickFromBacklog(ctx context.Context, tx *pg.Tx, held []string) ([][]string, error) {
	var found heads
	start := o.cursor
	err := o.scan(ctx, tx, &found, start, nil)
	if err == nil && start != nil && o.cursor == nil {
		err = o.scan(ctx, tx, &found, nil, start)
	}
	var keyless []string
	if err == nil && o.mayLackKey {
		err = tx.Send(ctx, func(b *pgx.Batch) { b.Queue(o.keylessSQL, held).Query(pg.Collect(&keyless)) })
	}
	length := min(o.batchSize/max(len(found.keys), 1), maxRun)
	if err != nil || length == 1 {
		return alone(append(found.ids, keyless...)), err
	}
	runs, err := o.runs(ctx, tx, found.keys, slices.Repeat([]int{length}, len(found.keys)))
	return append(runs, alone(keyless)...), err
}

// heads holds the keys whose first row is due, and the ids of those rows.
type heads struct{ keys, ids []string }

// scan adds the heads in a range of keys, and leaves the cursor nil if it reached the range's end.
func (o *order) scan(ctx context.Context, tx *pg.Tx, found *heads, after, through *string) error {
	var key string
	var id *string
	steps := 0
	err := tx.Send(ctx, func(b *pgx.Batch) {
		b.Queue(o.scanSQL, after, through, o.batchSize-len(found.keys), maxSteps*o.batchSize).Query(func(result pgx.Rows) error {
			_, err := pgx.ForEachRow(result, []any{&key, &id}, func() error {
				if steps++; id != nil {
					found.keys, found.ids = append(found.keys, key), append(found.ids, *id)
				}
				return nil
			})
			return err
		})
	})
	if o.cursor = nil; len(found.keys) == o.batchSize || steps == maxSteps*o.batchSize {
		o.cursor = &key
	}
	return err
}

// runs returns the first rows of each key, up to the first that is not due.
func (o *order) runs(ctx context.Context, tx *pg.Tx, keys []string, lengths []int) (runs [][]string, err error) {
	var fronts [][]*string
	err = tx.Send(ctx, func(b *pgx.Batch) { b.Queue(o.runsSQL, keys, lengths).Query(pg.Collect(&fronts)) })
	for _, front := range fronts {
		var run []string
		for _, id := range front {
			if id == nil {
				break
			}
			run = append(run, *id)
		}
		runs = append(runs, run)
	}
	return runs, err
}

// alone makes a run of each row.
func alone(ids []string) [][]string {
	runs := make([][]string, len(ids))
	for i := range ids {
		runs[i] = ids[i : i+1]
	}
	return runs
}
