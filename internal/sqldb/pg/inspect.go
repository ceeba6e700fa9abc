package pg

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/kzhost/kzhost/internal/config"
)

// Querier is a pool or a transaction.
type Querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// Shape is a table as the database has it.
type Shape struct {
	Database, Schema string
	Columns          map[string]ColumnShape
	Triggered        bool // a trigger may fill in a row as it is inserted
	Partitioned      bool
	Partitions       []config.TableName // those that hold rows
	UTF8             bool               // the database's encoding; any other can hold text that cannot be read
	indexes          []index
	partitionKey     []string // of all levels; "" for an expression
}

// ColumnShape is a column as the database has it.
type ColumnShape struct {
	Type      string // as SQL: character varying(64)
	BaseType  string // as the catalog names it, seen through domains: varchar; any enum is "enum"
	Cast      string // that base type as SQL for any search path, with no width that a cast would cut a value to
	Domain    bool
	Width     int  // the most characters in a varchar or a char, or 0
	Required  bool // an INSERT must give a value
	Nullable  bool
	Defaults  bool   // it has a default, or is an identity
	Default   string // as SQL, or empty
	Generated bool   // an INSERT must not give a value
}

// HasKey reports whether a unique index is on exactly these columns.
func (s *Shape) HasKey(columns ...string) bool {
	sorted := slices.Sorted(slices.Values(columns))
	return slices.ContainsFunc(s.indexes, func(i index) bool {
		return i.Unique && slices.Equal(slices.Sorted(slices.Values(i.Columns)), sorted)
	})
}

// KeyWithPartitions returns the columns, and after them those that PostgreSQL wants beside
// them in a unique index of this table. It has "" for an expression, which no such index can have.
func (s *Shape) KeyWithPartitions(columns ...string) []string {
	key := slices.Clone(columns)
	for _, name := range s.partitionKey {
		if !slices.Contains(key, name) {
			key = append(key, name)
		}
	}
	return key
}

// HasIndex reports whether an index over all rows starts with the column.
func (s *Shape) HasIndex(column string) bool {
	return slices.ContainsFunc(s.indexes, func(i index) bool { return i.Where == "" && len(i.Columns) > 0 && i.Columns[0] == column })
}

type index struct {
	Columns []string // "" for an expression
	Where   string
	Unique  bool // over all rows
	Sorted  int  // how many of its first columns a scan gives in ascending order
}

const inspectSQL = `
SELECT current_database(), n.nspname, c.relkind = 'p', getdatabaseencoding() = 'UTF8',
	EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgtype & 7 = 7),
	(SELECT coalesce(json_object_agg(a.attname, json_build_object(
			'Type', format_type(a.atttypid, a.atttypmod),
			'BaseType', CASE WHEN base.typtype = 'e' THEN 'enum' ELSE base.typname END,
			'Cast', CASE WHEN base.typnamespace = 'pg_catalog'::regnamespace THEN format_type(base.oid, -1)
				ELSE format('%s.%I', base.typnamespace::regnamespace, base.typname) END,
			'Domain', base.oid <> a.atttypid,
			'Width', CASE WHEN base.typname IN ('varchar', 'bpchar') THEN greatest(chain.typmod - 4, 0) ELSE 0 END,
			'Required', a.attnotnull AND NOT a.atthasdef AND a.attidentity = '' AND t.typdefault IS NULL,
			'Nullable', NOT a.attnotnull,
			'Defaults', a.atthasdef OR a.attidentity <> '' OR t.typdefault IS NOT NULL,
			'Default', (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = c.oid AND adnum = a.attnum),
			'Generated', a.attgenerated <> '' OR a.attidentity = 'a')), '{}')
		FROM pg_attribute a
		JOIN pg_type t ON t.oid = a.atttypid
		CROSS JOIN LATERAL (
			WITH RECURSIVE chain (oid, typmod) AS (
				SELECT a.atttypid, a.atttypmod
				UNION ALL
				SELECT d.typbasetype, d.typtypmod FROM chain JOIN pg_type d ON d.oid = chain.oid AND d.typtype = 'd')
			TABLE chain) AS chain
		JOIN pg_type base ON base.oid = chain.oid AND base.typtype <> 'd'
		WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),
	(SELECT coalesce(json_agg(json_build_object(
			'Unique', i.indisunique AND i.indpred IS NULL,
			'Sorted', (SELECT coalesce(min(k) - 1, i.indnkeyatts) FROM generate_series(1, i.indnkeyatts) k
				WHERE NOT pg_index_column_has_property(i.indexrelid, k, 'orderable') OR i.indoption[k - 1] NOT IN (0, 3) OR i.indoption[k - 1] <> i.indoption[0]),
			'Where', pg_get_expr(i.indpred, i.indrelid),
			'Columns', ARRAY(SELECT (SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = i.indkey[k - 1])
				FROM generate_series(1, i.indnkeyatts) k))), '[]')
		FROM pg_index i WHERE i.indrelid = c.oid AND i.indisvalid),
	ARRAY(SELECT coalesce(a.attname::text, '')
		FROM pg_partition_tree(c.oid) AS part
		JOIN pg_partitioned_table p ON p.partrelid = part.relid
		CROSS JOIN unnest(p.partattrs::int2[]) WITH ORDINALITY AS k (attnum, n)
		LEFT JOIN pg_attribute a ON a.attrelid = part.relid AND a.attnum = k.attnum
		ORDER BY part.level, part.relid, k.n),
	(SELECT coalesce(json_agg(json_build_object('Schema', nspname, 'Name', relname) ORDER BY relid), '[]')
		FROM pg_partition_tree(c.oid) JOIN pg_class part ON part.oid = relid JOIN pg_namespace ON pg_namespace.oid = part.relnamespace
		WHERE level > 0 AND part.relkind = 'r')
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid = to_regclass($1)`

// Inspect returns the shape of a table, or nil if there is no such table.
func Inspect(ctx context.Context, db Querier, name config.TableName) (*Shape, error) {
	ctx, cancel := context.WithTimeout(ctx, RoundTripTimeout)
	defer cancel()
	var s Shape
	err := db.QueryRow(ctx, inspectSQL, Quote(name)).Scan(&s.Database, &s.Schema, &s.Partitioned, &s.UTF8, &s.Triggered, &s.Columns, &s.indexes, &s.partitionKey, &s.Partitions)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("look up table %s: %w", name, Advise(err))
	}
	for name, c := range s.Columns {
		if strings.HasPrefix(c.Default, "NULL::") { // the catalog keeps DEFAULT NULL for a type such as timestamp(0)
			c.Defaults, c.Default = false, ""
			s.Columns[name] = c
		}
	}
	return &s, nil
}
