package outbox

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// Inspector is an operator's view of one table. It changes no row but a failed one.
type Inspector struct {
	pool *pg.Pool
	cfg  *config.Config
	m    *Mapping
}

// NewInspector returns the inspector of a table, or a sqldb.MismatchError.
func NewInspector(ctx context.Context, pool *pg.Pool, cfg *config.Config, t config.OutboxTable) (*Inspector, error) {
	m, err := Map(ctx, pool, cfg, t)
	if err != nil {
		return nil, err
	}
	return &Inspector{pool, cfg, m}, nil
}

// CountLimit is where a count of rows stops, so that a backlog of any size is read as quickly.
const CountLimit = 100_000

// Backlog is what a table has not yet published. Each count stops at CountLimit,
// and so do Delayed and BackingOff together.
type Backlog struct {
	Due              int     `json:"due"`
	Delayed          int     `json:"delayed"`    // due later, with no attempt spent
	BackingOff       int     `json:"backingOff"` // due later, after an attempt
	Failed           int     `json:"failed"`
	OldestDueSeconds float64 `json:"oldestDueSeconds"` // how long that row has been due; 0 with none
	Capped           bool    `json:"capped"`           // a count has stopped at the limit
}

// A row cannot have been due before it was written, and may have no time of its own.
const backlogSQL = `
SELECT due.n, greatest(extract(epoch FROM now() - due.oldest), 0)::float8, later.untried, later.tried, failed.n
FROM (
	SELECT count(*) AS n, min(since) FILTER (WHERE isfinite(since)) AS oldest
	FROM (SELECT greatest({next}::timestamptz, {created-at}) AS since FROM {table} WHERE {due} ORDER BY {next} LIMIT {limit}) AS found
) AS due, (
	SELECT count(*) FILTER (WHERE spent = 0) AS untried, count(*) FILTER (WHERE spent <> 0) AS tried
	FROM (SELECT {attempts} AS spent FROM {table} WHERE {pending} AND {next} > now() LIMIT {limit}) AS found
) AS later, (
	SELECT count(*) AS n FROM (SELECT FROM {table} WHERE {failed} LIMIT {limit}) AS found
) AS failed`

// Failed rows can be of two kinds, and only a bitmap joins the indexes of both.
const backlogSettingsSQL = `SELECT set_config('statement_timeout', '5s', true), set_config('enable_bitmapscan', $1, true)`

// Backlog counts the rows, through the relay's own index.
func (in *Inspector) Backlog(ctx context.Context) (*Backlog, error) {
	m := in.m
	sql := strings.NewReplacer(
		"{table}", m.Table, "{next}", m.table.Columns.NextAttemptAt.SQL, "{created-at}", m.CreatedAt, "{attempts}", m.Attempts,
		"{due}", m.Due, "{pending}", m.Pending, "{failed}", m.Failed, "{limit}", strconv.Itoa(CountLimit),
	).Replace(backlogSQL)
	var b Backlog
	if err := in.pool.Transact(ctx, func(batch *pgx.Batch) {
		batch.Queue(backlogSettingsSQL, strconv.FormatBool(m.table.Columns.Status != nil))
		batch.Queue(sql).QueryRow(func(row pgx.Row) error {
			return row.Scan(&b.Due, &b.OldestDueSeconds, &b.Delayed, &b.BackingOff, &b.Failed)
		})
	}); err != nil {
		return nil, fmt.Errorf("count the rows of %s: %w", m.table.Name, err)
	}
	b.Capped = max(b.Due, b.Delayed+b.BackingOff, b.Failed) == CountLimit
	return &b, nil
}

// OldestDue returns how long the oldest due row has been due.
func (b *Backlog) OldestDue() time.Duration {
	return time.Duration(b.OldestDueSeconds * float64(time.Second))
}

// Retry makes those of the rows that are still failed due, with no attempt spent,
// and returns how many they were.
func (in *Inspector) Retry(ctx context.Context, keys []string) (int, error) {
	return in.changeFailed(ctx, "UPDATE "+in.m.Table+" SET "+in.m.Revive, keys)
}

// Drop deletes those of the rows that are still failed, and returns how many they were.
func (in *Inspector) Drop(ctx context.Context, keys []string) (int, error) {
	return in.changeFailed(ctx, "DELETE FROM "+in.m.Table, keys)
}

func (in *Inspector) changeFailed(ctx context.Context, change string, keys []string) (changed int, err error) {
	// IS TRUE hides the condition from the planner, which might otherwise walk every failed row for each batch.
	sql := change + " WHERE " + in.m.key.listed() + " AND " + in.m.Failed + " IS TRUE"
	if err := in.pool.Transact(ctx, func(b *pgx.Batch) {
		b.Queue(sql, keys).Exec(func(tag pgconn.CommandTag) error {
			changed = int(tag.RowsAffected())
			return nil
		})
	}); err != nil {
		return 0, fmt.Errorf("change the failed rows of %s: %w", in.m.table.Name, err)
	}
	return changed, nil
}
