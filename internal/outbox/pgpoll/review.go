package pgpoll

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/kzhost/kzhost/internal/outbox/pgtable"
	"github.com/kzhost/kzhost/internal/outbox/pgwrite"
	"github.com/kzhost/kzhost/internal/sqldb"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// Review returns what is slow or risky about relaying the table, or a sqldb.MismatchError
// if the role may not relay it.
func Review(ctx context.Context, pool *pg.Pool, m *pgtable.Mapping) (warnings []string, err error) {
	t := m.Settings
	if m.Config.Outbox.Enabled {
		if warnings, err = checkPrivileges(ctx, pool, m); err != nil {
			return nil, err
		}
	}
	whole := *m.Shape
	whole.Partitions = nil // one warning for each index is enough
	missing, err := pg.Table{Name: t.Name, Indexes: pgtable.Indexes(t, m.Shape)}.MissingIndexSQL(ctx, pool.Pool, &whole)
	if err != nil {
		return nil, err
	}
	for _, index := range missing {
		warnings = append(warnings, fmt.Sprintf("table %s: an index is missing, so kzhost reads the whole table; `kzhost db migrate` runs: %s;", t.Name, index))
	}
	function, err := pgwrite.For(m).FunctionState(ctx, pool)
	if err != nil {
		return nil, err
	}
	if function == pgwrite.FunctionOutdated && pgwrite.For(m).CanPublish() == nil {
		warnings = append(warnings, fmt.Sprintf("table %s: function kzhost_publish was made for another file, table or version of kzhost, "+
			"and may write events wrongly or elsewhere; `kzhost db migrate` replaces it", t.Name))
	}
	switch id := t.Columns.MessageID; {
	case m.IsNumber(id):
		warnings = append(warnings, fmt.Sprintf("%s.columns.message-id: is a number, which another table may use for another event, "+
			"and consumers drop a repeated id; null makes an id of the key and the table's name", t.Origin))
	case id.Name != "" && !m.Shape.HasIndex(id.Name):
		warnings = append(warnings, fmt.Sprintf("table %s: message ids have no index, so `kzhost trace` and publishing with an id read the whole table; "+
			"add it with: CREATE INDEX CONCURRENTLY ON %[1]s (%s);", t.Name, pg.Name(id.Name)))
	}
	const zoneless = "table %s: %s has no time zone, so %s hours late or early if its writer's zone is not kzhost's; " +
		"make it timestamptz, or see that they agree, with timezone= in the database's URL"
	if due := t.Columns.NextAttemptAt.Name; m.Shape.Columns[due].BaseType == "timestamp" {
		warnings = append(warnings, fmt.Sprintf(zoneless, t.Name, "column "+pg.Name(due), "a row is"))
	}
	if m.Types.CreatedAt == "timestamp without time zone" {
		what := "columns.created-at"
		if name := t.Columns.CreatedAt.Name; name != "" {
			what = "column " + pg.Name(name)
		}
		warnings = append(warnings, fmt.Sprintf(zoneless, t.Name, what, "kz-occurred-at is"))
	}
	if stamp := t.Columns.PublishedAt.Name; t.Columns.Status == nil && m.Shape.Columns[stamp].Defaults {
		warnings = append(warnings, fmt.Sprintf("table %s: column %s has a default, and a row that takes it counts as published, so it is purged unsent; "+
			"run: ALTER TABLE %[1]s ALTER COLUMN %[2]s DROP DEFAULT;", t.Name, pg.Name(stamp)))
	}
	if exchange, events := t.Columns.Exchange.Name, pg.Literal(m.Config.Exchanges.Events); isOtherConstant(m.Shape.Columns[exchange].Default, events) {
		warnings = append(warnings, fmt.Sprintf("table %s: a row that names no exchange goes to its column's default, which is not exchanges.events; "+
			"if it should, run: ALTER TABLE %[1]s ALTER COLUMN %s SET DEFAULT %s;", t.Name, pg.Name(exchange), events))
	}
	if m.Twin != "" {
		warnings = append(warnings, fmt.Sprintf("%s: a row with no message id gets the same id as one of %s, and consumers would drop it "+
			"as a copy; make column %s NOT NULL", t.Origin, m.Twin, pg.Name(t.Columns.MessageID.Name)))
	}
	return warnings, nil
}

// isOtherConstant reports whether the catalog's SQL for a default is a string, but not that one.
func isOtherConstant(sql, literal string) bool {
	return strings.HasPrefix(sql, "'") && !strings.HasPrefix(sql, literal+"::")
}

// checkPrivileges explains the relay's statements, which checks the role and runs nothing.
// Without the last two a relay still publishes, so they are only warnings.
func checkPrivileges(ctx context.Context, pool *pg.Pool, m *pgtable.Mapping) (warnings []string, err error) {
	records, purge := newRecords(m), ""
	if records.purgeCondition != "" {
		purge = "DELETE FROM " + m.Table + " WHERE false"
	}
	marking := "UPDATE"
	if records.deletes {
		marking = "DELETE"
	}
	for _, p := range []struct {
		action, privileges, sql string
		params                  int
		needed                  bool
	}{
		{"lock and read rows", "SELECT, UPDATE", newReads(m).lockSQL, 1, true},
		{"record that a row is published", marking, records.markSQL, 1, true},
		{"have a row back off", "UPDATE", records.backOffSQL, 4, false},
		{"purge published rows", "DELETE", purge, 0, false},
	} {
		if p.sql == "" {
			continue
		}
		err := pool.Transact(ctx, func(b *pgx.Batch) { b.Queue("EXPLAIN "+p.sql, make([]any, p.params)...) })
		if err == nil {
			continue
		}
		if !pg.IsRefusal(err) {
			return nil, fmt.Errorf("check the privileges on table %s: %w", m.Settings.Name, err)
		}
		problem := fmt.Sprintf("table %s: kzhost cannot %s: %v", m.Settings.Name, p.action, err)
		if pg.Code(err) == pg.Denied {
			problem += fmt.Sprintf("; GRANT %s ON %s to its role", p.privileges, m.Settings.Name)
		}
		if p.needed {
			return nil, &sqldb.MismatchError{Problems: []string{problem}}
		}
		warnings = append(warnings, problem)
	}
	return warnings, nil
}
