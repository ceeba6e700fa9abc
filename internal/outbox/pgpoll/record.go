package pgpoll

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/kzhost/kzhost/internal/outbox"
	"github.com/kzhost/kzhost/internal/outbox/pgtable"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// maxReason is the most characters that a last-error column is given.
const maxReason = 1000

// A row is changed only while it is open, so a status that another wrote is kept.
// coalesce hides that from the planner, which might else read all open rows to find these.
const (
	markSQL   = `UPDATE {table} SET {changes} WHERE {listed} AND coalesce({open}, false)`
	deleteSQL = `DELETE FROM {table} WHERE {listed} AND coalesce({open}, false)`

	postponeSQL = `UPDATE {table} SET {next-attempt-at} = clock_timestamp() + $2::interval WHERE {listed} AND coalesce({open}, false)`

	// A table need have no column for "failed", so a failed row is due at infinity.
	backOffSQL = `
UPDATE {table}
SET {attempts} = kzhost_attempts, {next-attempt-at} = coalesce(clock_timestamp() + kzhost_delay, 'infinity'){changes}
FROM unnest($1::text[], $2::bigint[], $3::interval[], $4::text[]) AS kzhost_try (kzhost_id, kzhost_attempts, kzhost_delay, kzhost_reason)
WHERE {is-this} AND coalesce({open}, false)`

	// A trigger, a rule or a policy can skip or undo a change with no error. A table that has none is not read.
	stillDueSQL = `SELECT` + fromIDsSQL + `
	AND (SELECT relhastriggers OR relhasrules OR relrowsecurity OR relhassubclass OR relkind <> 'r' FROM pg_class WHERE oid = {name}::regclass)`
)

var errSkipped = errors.New("a trigger, rule or policy that leaves it as it was")

// A commit does not normally wait for the disk: if a crash of the database undoes it, the rows are
// only published again, under the same ids. A batch with a failed row does wait. The later rows of
// that row's key go ahead once it has failed, so if it came back it would be published out of order.
const hurrySQL = `SET LOCAL synchronous_commit = off`

// records holds the SQL that writes down what became of the rows of one table.
type records struct {
	markSQL, backOffSQL, postponeSQL, stillDueSQL string
	deletes                                       bool   // markSQL does
	utf8                                          bool   // the database is
	purgeCondition                                string // empty for a table that keeps no published row
}

func newRecords(m *pgtable.Mapping) records {
	c := m.Settings.Columns
	// With only a status, the column that said when a row was due says when it was published.
	stamp := cmp.Or(c.PublishedAt.SQL, c.NextAttemptAt.SQL)
	onMark, onBackOff := stamp+" = clock_timestamp()", ""
	if s := c.Status; s != nil {
		onMark += ", " + s.Column.SQL + " = " + pg.Literal(s.Published)
		if s.Failed != "" {
			onBackOff += ", " + s.Column.SQL + " = CASE WHEN kzhost_delay IS NULL THEN " + pg.Literal(s.Failed) + " ELSE " + s.Column.SQL + " END"
		}
	}
	if column := m.Shape.Columns[m.ReasonColumn.Name]; m.ReasonColumn.Exists() {
		onBackOff += ", " + m.ReasonColumn.SQL + " = left(kzhost_reason, " + strconv.Itoa(min(cmp.Or(column.Width, maxReason), maxReason)) + ")"
		if column.Nullable && !column.Domain {
			onMark += ", " + m.ReasonColumn.SQL + " = NULL"
		}
	}
	r := records{
		markSQL: m.Fill(deleteSQL), deletes: true, utf8: m.Shape.UTF8, postponeSQL: m.Fill(postponeSQL),
		stillDueSQL: m.Fill(stillDueSQL, "{name}", pg.Literal(m.Table)),
		backOffSQL:  m.Fill(backOffSQL, "{changes}", onBackOff, "{attempts}", c.Attempts.SQL, "{is-this}", m.Key.Is("kzhost_id")),
	}
	if !c.PublishedAt.Exists() && c.Status == nil {
		return r
	}
	// Some ORMs write year 1 or 1970 for a time that is not set. kzhost never published such a row.
	r.purgeCondition = m.Published + " AND " + stamp + " > '1970-01-02' AND " + stamp + " < now() - $1::interval"
	if m.Config.Outbox.Retention > 0 {
		r.markSQL, r.deletes = m.Fill(markSQL, "{changes}", onMark), false
	}
	return r
}

// record returns the statements that write down the disposition of each row.
func (s records) record(rows []*outbox.Row) func(*pgx.Batch) {
	var marked, backedOff, reasons []string
	var attempts []int64
	var delays []*time.Duration
	for _, r := range rows {
		switch r.Disposition.Result {
		case outbox.Published, outbox.Dropped:
			marked = append(marked, r.ID)
		case outbox.Retried, outbox.Failed:
			delay := &r.Disposition.Delay
			if r.Disposition.Result == outbox.Failed {
				delay = nil
			}
			backedOff, attempts, delays = append(backedOff, r.ID), append(attempts, r.Disposition.Attempts), append(delays, delay)
			reasons = append(reasons, s.storable(r.Err.Error()))
		case outbox.Pending:
		}
	}
	return func(b *pgx.Batch) {
		if !outbox.AnyFailed(rows) {
			b.Queue(hurrySQL)
		}
		if len(marked) > 0 {
			b.Queue(s.markSQL, marked)
		}
		if len(backedOff) > 0 {
			b.Queue(s.backOffSQL, backedOff, attempts, delays, reasons)
		}
		s.queueCheck(b, slices.Concat(marked, backedOff))
	}
}

// storable replaces each character of a reason that the database might refuse.
func (s records) storable(reason string) string {
	return strings.Map(func(c rune) rune {
		if c == 0 || c == utf8.RuneError || c >= utf8.RuneSelf && !s.utf8 {
			return '?'
		}
		return c
	}, reason)
}

// queueCheck gives errSkipped if one of the rows is still due. The transaction commits all the same.
func (s records) queueCheck(b *pgx.Batch, ids []string) {
	b.Queue(s.stillDueSQL, ids).Exec(func(due pgconn.CommandTag) error {
		if due.RowsAffected() > 0 {
			return errSkipped
		}
		return nil
	})
}
