package pgtable

import (
	"slices"
	"strconv"
	"strings"

	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// RowKey is the columns that tell a row from all others, and the SQL that turns their
// values into one text and back. kzhost holds on to a row by that text alone.
//
// It is usually just the id. PostgreSQL can keep an id unique in a partitioned table only
// together with the partition key, so there the text is a JSON array of both, such as
// [17, "2027-01-04T10:00:00+00:00"]. By its id alone, a row that was never sent could be marked.
type RowKey []keyColumn

type keyColumn struct {
	name string // quoted
	kind string // that its text is cast to
	// escaped says that the column can hold text that is not UTF-8, which the server would
	// refuse to send. Such bytes travel as octal escapes, so that their row can still be named.
	escaped bool
}

func newRowKey(columns []string, shape *pg.Shape) (key RowKey) {
	for _, name := range columns {
		column := shape.Columns[name]
		c := keyColumn{name: pg.Name(name), kind: column.Cast, escaped: !shape.UTF8 && slices.Contains(Texts(), column.BaseType)}
		if slices.Contains(integers(), column.BaseType) {
			c.kind = "bigint" // still right if the column is widened while the relay runs
		}
		key = append(key, c)
	}
	return key
}

// Text returns the SQL for a row's key as text.
func (k RowKey) Text() string {
	values := make([]string, len(k))
	for i, c := range k {
		if values[i] = c.name; c.escaped {
			values[i] = "encode(convert_to(" + c.name + "::text, getdatabaseencoding()), 'escape')"
		}
	}
	if len(k) == 1 {
		return values[0] + "::text"
	}
	return "json_build_array(" + strings.Join(values, ", ") + ")::text"
}

// Is returns the condition that a row has the key whose text an SQL expression gives.
func (k RowKey) Is(text string) string { return "(" + k.names() + ") = (" + k.values(text) + ")" }

// Listed returns the condition that a row has one of the keys in $1, an array of their texts.
func (k RowKey) Listed() string {
	if len(k) == 1 && !k[0].escaped {
		return k.names() + " = ANY ($1::text[]::" + k[0].kind + "[])"
	}
	return "(" + k.names() + ") IN (SELECT " + k.values("kzhost_listed") + " FROM unnest($1::text[]) AS kzhost_listed)"
}

func (k RowKey) names() string {
	names := make([]string, len(k))
	for i, c := range k {
		names[i] = c.name
	}
	return strings.Join(names, ", ")
}

func (k RowKey) values(text string) string {
	values := make([]string, len(k))
	for i, c := range k {
		value := text
		if len(k) > 1 {
			value = "(" + text + "::json ->> " + strconv.Itoa(i) + ")"
		}
		if c.escaped {
			value = "convert_from(decode(" + value + ", 'escape'), getdatabaseencoding())"
		}
		values[i] = value + "::" + c.kind
	}
	return strings.Join(values, ", ")
}
