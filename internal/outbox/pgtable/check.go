package pgtable

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/sqldb"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// Map inspects a table in its own database, has the server check the SQL that the file
// gives for it, and returns its mapping. What does not fit is a sqldb.MismatchError.
func Map(ctx context.Context, pool *pg.Pool, cfg *config.Config, t config.OutboxTable) (*Mapping, error) {
	shape, err := Table(cfg, t).Require(ctx, pool)
	if err != nil {
		return nil, err
	}
	var problems []string
	for _, p := range probes(t, shape) {
		statement, err := pool.Prepare(ctx, sqldb.Statement{SQL: p.sql})
		switch {
		case pg.IsOutage(err):
			return nil, err
		case err != nil:
			problems = append(problems, fmt.Sprintf("%s.%s: table %s refuses it: %v", t.Origin, p.setting, t.Name, err))
		case statement.Params() > 0:
			problems = append(problems, fmt.Sprintf("%s.%s: can have no parameter such as $1", t.Origin, p.setting))
		}
	}
	if problems != nil {
		return nil, &sqldb.MismatchError{Problems: problems}
	}
	var types ValueTypes
	for _, value := range []struct {
		config.Column
		setting string
		kind    *string
	}{
		{t.Columns.Payload, "columns.payload", &types.Payload}, {t.Columns.CreatedAt, "columns.created-at", &types.CreatedAt},
		{t.Columns.Expiration, "columns.expiration", &types.Expiration}, {t.OrderBy, "order-by", &types.OrderBy},
	} {
		if !value.Exists() {
			continue
		}
		if *value.kind, err = typeOf(ctx, pool, t.Name, value.Column); err != nil {
			return nil, fmt.Errorf("%s.%s: %w", t.Origin, value.setting, err)
		}
	}
	if types.OrderBy == "record" || strings.HasSuffix(types.OrderBy, "[]") {
		return nil, &sqldb.MismatchError{Problems: []string{t.Origin + ".order-by: must be one value; join several, as in a || '/' || b"}}
	}
	m := newMapping(cfg, t, shape, types)
	return m, m.checkOrderIsStable(ctx, pool)
}

// checkOrderIsStable refuses an order that reads a column that kzhost writes, since a row that
// backed off would lose its place. The server is asked to compute it without those columns.
func (m *Mapping) checkOrderIsStable(ctx context.Context, pool *pg.Pool) error {
	t, c := m.Settings, m.Settings.Columns
	if !t.OrderBy.Exists() {
		return nil
	}
	written := []string{c.Attempts.Name, c.NextAttemptAt.Name, c.PublishedAt.Name, m.ReasonColumn.Name}
	if c.Status != nil {
		written = append(written, c.Status.Column.Name)
	}
	var stable []string
	for name := range m.Shape.Columns {
		if !slices.Contains(written, name) {
			stable = append(stable, pg.Name(name))
		}
	}
	_, err := pool.Prepare(ctx, sqldb.Statement{SQL: "SELECT " + t.OrderBy.SQL + ", " + c.Sequence.SQL +
		" FROM (SELECT " + strings.Join(stable, ", ") + " FROM " + m.Table + ") AS " + pg.Name(t.Name.Name)})
	switch {
	case pg.Code(err) == pg.NoColumn:
		return &sqldb.MismatchError{Problems: []string{t.Origin + ": order-by and columns.sequence cannot read a column that kzhost writes, " +
			"since a row that backs off would lose its place"}}
	case pg.IsOutage(err):
		return err
	}
	return nil // an expression that names the table's schema cannot be checked this way
}

func typeOf(ctx context.Context, pool *pg.Pool, table config.TableName, value config.Column) (kind string, err error) {
	const sql = "SELECT format_type(pg_typeof(coalesce((SELECT %s FROM %s WHERE false), NULL)), -1)" // coalesce sees through a domain
	err = pool.Transact(ctx, func(b *pgx.Batch) {
		b.Queue(fmt.Sprintf(sql, value.SQL, pg.Quote(table))).QueryRow(func(row pgx.Row) error { return row.Scan(&kind) })
	})
	return kind, err
}

// Mappings remembers the tables of one file, so that a start maps each once. Its zero value
// is ready, and a nil one remembers nothing.
type Mappings struct {
	mu    sync.Mutex
	known []*Mapping
}

// Map is the function Map. It also refuses two tables whose events would share message ids.
func (ms *Mappings) Map(ctx context.Context, pool *pg.Pool, cfg *config.Config, t config.OutboxTable) (*Mapping, error) {
	if ms == nil {
		return Map(ctx, pool, cfg, t)
	}
	ms.mu.Lock()
	defer ms.mu.Unlock()
	for _, m := range ms.known {
		if m.Settings == t {
			return m, nil
		}
	}
	m, err := Map(ctx, pool, cfg, t)
	if err != nil {
		return nil, err
	}
	return m, ms.add(m)
}

// Keep is Map for a table that cannot be inspected now. It takes the mapping of its running relay.
func (ms *Mappings) Keep(running *Mapping, t config.OutboxTable) error {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if slices.ContainsFunc(ms.known, func(m *Mapping) bool { return m.Settings == t }) {
		return nil
	}
	m := *running
	m.Settings = t
	return ms.add(&m)
}

func (ms *Mappings) add(m *Mapping) error {
	t := m.Settings
	for _, twin := range ms.known {
		if !m.mayUsePrefix() || !twin.mayUsePrefix() || m.idPrefix != twin.idPrefix {
			continue
		}
		if m.Twin = twin.Settings.Origin; !t.Columns.MessageID.Exists() || !twin.Settings.Columns.MessageID.Exists() {
			return &sqldb.MismatchError{Problems: []string{fmt.Sprintf("%s: its events would have the same ids as those of %s, and consumers would "+
				"drop them as copies; set columns.message-id to an expression such as 'east-' || %s", t.Origin, twin.Settings.Origin, pg.Name(t.Columns.ID.Name))}}
		}
	}
	ms.known = append(ms.known, m)
	return nil
}

// mayUsePrefix reports whether a row can lack a message id, so that its numbered key stands in.
func (m *Mapping) mayUsePrefix() bool {
	id := m.Settings.Columns.MessageID
	return m.idPrefix != "" && (!id.Exists() || m.Shape.Columns[id.Name].Nullable)
}

// probe is a statement that the server refuses if one setting is wrong.
type probe struct{ setting, sql string }

func probes(t config.OutboxTable, shape *pg.Shape) (all []probe) {
	// A condition, since that admits no aggregate and no function that returns a set.
	test := func(setting, condition string) {
		all = append(all, probe{setting, "SELECT FROM " + pg.Quote(t.Name) + " WHERE " + condition})
	}
	c := t.Columns
	for _, value := range []struct {
		config.Column
		setting, kind string
	}{
		{c.Exchange, "exchange", "text"}, {c.RoutingKey, "routing-key", "text"}, {c.MessageID, "message-id", "text"},
		{c.Payload, "payload", "text"}, {c.Headers, "headers", "text"}, {c.CreatedAt, "created-at", "timestamptz"},
		{c.Expiration, "expiration", "text"}, {c.ContentType, "content-type", "text"}, {c.Priority, "priority", "text"},
		{c.CorrelationID, "correlation-id", "text"},
	} {
		if value.Exists() && value.Name == "" {
			test("columns."+value.setting, cast(value.Column, value.kind)+" IS NULL")
		}
	}
	if t.OrderBy.Exists() {
		test("order-by", t.OrderBy.SQL+" < "+t.OrderBy.SQL)
		test("columns.sequence", c.Sequence.SQL+" < "+c.Sequence.SQL)
	}
	if s := c.Status; s != nil {
		test("columns.status.pending", statusIs(s, s.Pending, shape))
		test("columns.status.published", statusIs(s, s.Published, shape))
		if s.Failed != "" {
			test("columns.status.failed", statusIs(s, s.Failed, shape))
		}
	}
	return all
}
