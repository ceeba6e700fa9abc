package pg

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kzhost/kzhost/internal/config"
)

// Table is what kzhost needs of a table, and how it would create it.
type Table struct {
	Name    config.TableName
	Columns []Column
	// PrimaryKey is the key of a table that kzhost creates. One that exists needs
	// a unique index on these columns only if NeedsKey is set.
	PrimaryKey []string
	NeedsKey   bool
	// Filled says that kzhost inserts rows, so any other column needs a default.
	Filled bool
	Index  *Index
}

// Column is what kzhost needs of a column.
type Column struct {
	Name, Type  string
	Constraints string   // the rest of its definition
	Accepts     []string // types that work, as the catalog names them; nil for any
	MinWidth    int      // characters that it must hold, if it has a limit
}

// Index is an index without which kzhost is slow.
type Index struct {
	Column, Where string
}

// Text returns the types that Column.Accepts lists for text.
func Text() []string { return []string{"text", "varchar"} }

// Time returns the types that Column.Accepts lists for an instant.
func Time() []string { return []string{"timestamptz", "timestamp"} }

// Literal returns text as an SQL string.
func Literal(text string) string {
	quoted := "'" + strings.ReplaceAll(text, "'", "''") + "'"
	if strings.Contains(text, `\`) {
		return "E" + strings.ReplaceAll(quoted, `\`, `\\`)
	}
	return quoted
}

// CreateSQL returns the statements that create the table.
func (t Table) CreateSQL() []string {
	var b strings.Builder
	fmt.Fprintf(&b, "CREATE TABLE %s (\n", Quote(t.Name))
	for _, c := range t.Columns {
		fmt.Fprintf(&b, "    %s,\n", strings.TrimSpace(fmt.Sprintf("%-15s %-12s %s", c.Name, c.Type, c.Constraints)))
	}
	fmt.Fprintf(&b, "    PRIMARY KEY (%s)\n)", strings.Join(t.PrimaryKey, ", "))
	if t.Index == nil {
		return []string{b.String()}
	}
	return []string{b.String(), t.indexSQL("")}
}

// MissingIndexSQL returns the statement that adds the index that an existing table
// lacks, or "". It blocks no writer, and so cannot run inside a transaction.
func (t Table) MissingIndexSQL(found *Shape) string {
	switch {
	case t.Index == nil || slices.ContainsFunc(found.indexes, func(i index) bool { return i.leadsWith(t.Index.Column) }):
		return ""
	case found.partitioned: // PostgreSQL has no concurrent build for those
		return t.indexSQL("")
	}
	return t.indexSQL(" CONCURRENTLY")
}

func (t Table) indexSQL(mode string) string {
	return fmt.Sprintf("CREATE INDEX%s ON %s (%s) WHERE %s", mode, Quote(t.Name), t.Index.Column, t.Index.Where)
}

// MismatchError lists what keeps kzhost from using a table, each with its remedy.
type MismatchError struct {
	Problems []string
}

func (e *MismatchError) Error() string { return strings.Join(e.Problems, "\n") }

// Require returns the shape of the table, or a MismatchError if it cannot be used.
func (t Table) Require(ctx context.Context, db Querier) (*Shape, error) {
	found, err := Inspect(ctx, db, t.Name)
	if err != nil {
		return nil, err
	}
	return found, t.Diff(found)
}

// Diff returns a MismatchError if a table of that shape, which is nil for a
// missing one, cannot be used.
func (t Table) Diff(found *Shape) error {
	if found == nil {
		return &MismatchError{[]string{fmt.Sprintf(
			"table %s does not exist; create it with `kzhost db migrate`, or print its SQL with `kzhost db sql`", t.Name)}}
	}
	var problems []string
	add := func(problem, remedy string) {
		problems = append(problems, fmt.Sprintf("table %s: %s; mend it with: ALTER TABLE %s %s;", t.Name, problem, t.Name, remedy))
	}
	others := maps.Clone(found.Columns)
	for _, c := range t.Columns {
		has, ok := found.Columns[c.Name]
		delete(others, c.Name)
		switch {
		case !ok:
			add("column "+c.Name+" is missing", strings.TrimSpace(fmt.Sprintf("ADD COLUMN %s %s %s", c.Name, c.Type, c.Constraints)))
		case c.Accepts != nil && !slices.Contains(c.Accepts, has.BaseType):
			add(fmt.Sprintf("column %s is %s, but must be %s", c.Name, has.Type, strings.Join(c.Accepts, " or ")),
				fmt.Sprintf("ALTER COLUMN %[1]s TYPE %[2]s USING %[1]s::text::%[2]s", c.Name, c.Type))
		case has.Width > 0 && has.Width < c.MinWidth:
			add(fmt.Sprintf("column %s is %s, but must hold %d characters", c.Name, has.Type, c.MinWidth),
				fmt.Sprintf("ALTER COLUMN %s TYPE %s", c.Name, c.Type))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(others)) {
		if quoted := Quote(config.TableName{Name: name}); t.Filled && others[name].Required {
			add("column "+quoted+" is NOT NULL with no default, and kzhost has no value for it", "ALTER COLUMN "+quoted+" DROP NOT NULL")
		}
	}
	if t.NeedsKey && !found.HasKey(t.PrimaryKey...) {
		key := "(" + strings.Join(t.PrimaryKey, ", ") + ")"
		add("no unique index is on "+key, "ADD UNIQUE "+key)
	}
	if problems == nil {
		return nil
	}
	return &MismatchError{problems}
}
