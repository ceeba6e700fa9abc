package pg

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/kzhost/kzhost/internal/config"
)

// Querier is a pool or a transaction.
type Querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// Shape is a table as the database has it.
type Shape struct {
	Schema      string
	Columns     map[string]ColumnShape
	indexes     []index
	partitioned bool
}

// ColumnShape is a column as the database has it.
type ColumnShape struct {
	Type     string // as SQL: character varying(64)
	BaseType string // as the catalog names it, seen through a domain: varchar
	Width    int    // the most characters in a varchar, or 0
	Required bool   // an INSERT must give a value
	Nullable bool
	Defaults bool // it has a default, or is an identity
}

// HasKey reports whether a unique index is on exactly these columns.
func (s *Shape) HasKey(columns ...string) bool {
	sorted := slices.Sorted(slices.Values(columns))
	return slices.ContainsFunc(s.indexes, func(i index) bool {
		return i.Unique && slices.Equal(slices.Sorted(slices.Values(i.Columns)), sorted)
	})
}

type index struct {
	Columns []string
	Unique  bool // over all rows
}

func (i index) leadsWith(column string) bool {
	return len(i.Columns) > 0 && i.Columns[0] == column
}

const inspectSQL = `
SELECT n.nspname, c.relkind = 'p',
	(SELECT coalesce(json_object_agg(a.attname, json_build_object(
			'Type', format_type(a.atttypid, a.atttypmod),
			'BaseType', base.typname,
			'Width', CASE WHEN base.typname = 'varchar' THEN greatest(a.atttypmod - 4, t.typtypmod - 4, 0) ELSE 0 END,
			'Required', a.attnotnull AND NOT a.atthasdef AND a.attidentity = '',
			'Nullable', NOT a.attnotnull,
			'Defaults', a.atthasdef OR a.attidentity <> '')), '{}')
		FROM pg_attribute a
		JOIN pg_type t ON t.oid = a.atttypid
		JOIN pg_type base ON base.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
		WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),
	(SELECT coalesce(json_agg(json_build_object(
			'Unique', i.indisunique AND i.indpred IS NULL,
			'Columns', ARRAY(SELECT pg_get_indexdef(i.indexrelid, k, true) FROM generate_series(1, i.indnkeyatts) k))), '[]')
		FROM pg_index i WHERE i.indrelid = c.oid AND i.indisvalid)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid = to_regclass($1)`

// Inspect returns the shape of a table, or nil if there is no such table.
func Inspect(ctx context.Context, db Querier, name config.TableName) (*Shape, error) {
	ctx, cancel := context.WithTimeout(ctx, RoundTripTimeout)
	defer cancel()
	var s Shape
	err := db.QueryRow(ctx, inspectSQL, Quote(name)).Scan(&s.Schema, &s.partitioned, &s.Columns, &s.indexes)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("look up table %s in database.url: %w", name, err)
	}
	return &s, nil
}
