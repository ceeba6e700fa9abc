package pg

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/sqldb"
)

// Table is what kzhost needs of a table, and how it would create it.
type Table struct {
	Name    config.TableName
	Columns []Column
	// PrimaryKey is the key of a table that kzhost creates. One that exists needs
	// a unique index on these columns only if NeedsKey is set.
	PrimaryKey []string
	NeedsKey   bool
	// KeyMayHavePartitions lets that index have the partition key too, as it must in a partitioned table.
	KeyMayHavePartitions bool
	// Filled says that kzhost inserts rows, so any other column needs a default.
	Filled  bool
	Indexes []Index
	// Incomplete says that kzhost reads columns that it cannot name, so it cannot create the table.
	Incomplete bool
}

// Column is what kzhost needs of a column.
type Column struct {
	Name, Type  string
	Constraints string   // the rest of its definition
	Accepts     []string // types that work, as the catalog names them; nil for any
	MinWidth    int      // characters that it must hold, if it has a limit
	NotNull     bool     // it must not allow NULL
	Nullable    bool     // it must allow NULL
	Optional    bool     // a table that exists may lack it
	Convertible bool     // the file may read it through an expression, whatever its type
	Instead     string   // what the file could say in place of adding the column
}

// Text returns the types that Column.Accepts lists for text.
func Text() []string { return []string{"text", "varchar"} }

// Time returns the types that Column.Accepts lists for an instant.
func Time() []string { return []string{"timestamptz", "timestamp"} }

// IsText reports whether PostgreSQL can hold s as text.
func IsText(s string) bool { return utf8.ValidString(s) && !strings.ContainsRune(s, 0) }

// Literal returns text as an SQL string.
func Literal(text string) string {
	quoted := "'" + strings.ReplaceAll(text, "'", "''") + "'"
	if strings.Contains(text, `\`) {
		return "E" + strings.ReplaceAll(quoted, `\`, `\\`)
	}
	return quoted
}

// Name returns a column's name for use in SQL, quoted only if it must be.
func Name(column string) string { return config.TableName{Name: column}.String() }

func listSQL(columns []string) string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = Name(column)
	}
	return "(" + strings.Join(names, ", ") + ")"
}

// CreateSQL returns the statements that create the table. They do nothing where they have run
// before, as they have if `kzhost dev` made the tables ahead of an application's own migration.
func (t Table) CreateSQL() []string {
	var b strings.Builder
	fmt.Fprintf(&b, "CREATE TABLE IF NOT EXISTS %s (\n", Quote(t.Name))
	for _, c := range t.Columns {
		fmt.Fprintf(&b, "    %s,\n", strings.TrimSpace(fmt.Sprintf("%-15s %-12s %s", Name(c.Name), c.Type, c.Constraints)))
	}
	fmt.Fprintf(&b, "    PRIMARY KEY %s\n)", listSQL(t.PrimaryKey))
	statements := []string{b.String()}
	for _, index := range t.Indexes {
		statements = append(statements, t.indexSQL(index, " IF NOT EXISTS "+Name(t.indexName(index))))
	}
	return statements
}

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
	var mismatch sqldb.MismatchError
	refuse := func(problem string) {
		mismatch.Problems, mismatch.Unmendable = append(mismatch.Problems, problem), append(mismatch.Unmendable, problem)
	}
	if found == nil {
		remedy := "create it with `kzhost db migrate`, or print its SQL with `kzhost db sql`"
		if t.Incomplete {
			remedy = "create it yourself, since kzhost cannot tell which columns its SQL expressions read"
		}
		refuse(fmt.Sprintf("table %s does not exist; %s", t.Name, remedy))
		return &mismatch
	}
	add := func(problem, change string) {
		remedy := fmt.Sprintf("ALTER TABLE %s %s", t.Name, change)
		mismatch.Problems = append(mismatch.Problems, fmt.Sprintf("table %s: %s; mend it with: %s;", t.Name, problem, remedy))
		mismatch.Remedies = append(mismatch.Remedies, remedy)
	}
	others := maps.Clone(found.Columns)
	for _, c := range t.Columns {
		has, ok := found.Columns[c.Name]
		delete(others, c.Name)
		switch name := Name(c.Name); {
		case c.Optional:
		case !ok:
			problem := "column " + name + " is missing"
			if c.Instead != "" {
				problem += " (" + c.Instead + ")"
			}
			add(problem, strings.TrimSpace(fmt.Sprintf("ADD COLUMN %s %s %s", name, c.Type, c.Constraints)))
		case !c.accepts(has) && has.BaseType == "oid": // a cast would put the object's number in its place
			refuse(fmt.Sprintf("table %s: column %s points to a large object; under columns, read it as lo_get(%[2]s)", t.Name, name))
		case !c.accepts(has):
			problem := fmt.Sprintf("column %s is %s, but must be %s", name, has.Type, strings.Join(c.Accepts, " or "))
			if c.Convertible {
				problem += " (or convert it with an expression under columns)"
			}
			add(problem, fmt.Sprintf("ALTER COLUMN %[1]s TYPE %[2]s USING %[1]s::text::%[2]s", name, c.Type))
		case c.NotNull && has.Nullable:
			add("column "+name+" allows NULL", "ALTER COLUMN "+name+" SET NOT NULL")
		case c.Nullable && !has.Nullable:
			add("column "+name+" does not allow NULL ("+c.Instead+")", "ALTER COLUMN "+name+" DROP NOT NULL")
		case has.Width > 0 && has.Width < c.MinWidth:
			add(fmt.Sprintf("column %s is %s, but must hold %d characters", name, has.Type, c.MinWidth),
				fmt.Sprintf("ALTER COLUMN %s TYPE %s", name, c.Type))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(others)) {
		if quoted := Quote(config.TableName{Name: name}); t.Filled && others[name].Required {
			add("column "+quoted+" is NOT NULL with no default, and kzhost has no value for it", "ALTER COLUMN "+quoted+" DROP NOT NULL")
		}
	}
	key := t.key(found)
	switch {
	case !t.NeedsKey || found.HasKey(key...):
	case slices.Contains(key, "") || len(found.KeyWithPartitions(key...)) > len(key):
		refuse(fmt.Sprintf("table %s: no unique index is on %s, and its partition key rules one out; "+
			"partition it by plain columns that the index may have, or not at all", t.Name, listSQL(t.PrimaryKey)))
	default:
		add("no unique index is on "+listSQL(key), "ADD UNIQUE "+listSQL(key))
	}
	for _, name := range key[len(t.PrimaryKey):] { // an index takes no two NULLs for equal
		if found.Columns[name].Nullable {
			add("column "+Name(name)+" is in the partition key, and allows NULL", "ALTER COLUMN "+Name(name)+" SET NOT NULL")
		}
	}
	if mismatch.Problems == nil {
		return nil
	}
	return &mismatch
}

// Mended returns the columns and keys that a table of that shape will have once it is
// mended, or created if it is nil.
func (t Table) Mended(found *Shape) *Shape {
	shape := Shape{Columns: map[string]ColumnShape{}, indexes: []index{{Columns: t.key(found), Unique: true}}}
	if found != nil {
		maps.Copy(shape.Columns, found.Columns)
		shape.indexes, shape.Triggered, shape.Schema = append(shape.indexes, found.indexes...), found.Triggered, found.Schema
	}
	for _, c := range t.Columns {
		has, ok := shape.Columns[c.Name]
		if !ok {
			has.Defaults = strings.Contains(c.Constraints, "DEFAULT")
			if strings.Contains(c.Constraints, "UNIQUE") {
				shape.indexes = append(shape.indexes, index{Columns: []string{c.Name}, Unique: true})
			}
		}
		if !ok || !c.accepts(has) {
			has.BaseType, _, _ = strings.Cut(c.Type, "(")
		}
		shape.Columns[c.Name] = has
	}
	return &shape
}

// key returns the columns that need a unique index in a table of that shape, which may be nil.
func (t Table) key(found *Shape) []string {
	if found != nil && t.KeyMayHavePartitions {
		return found.KeyWithPartitions(t.PrimaryKey...)
	}
	return t.PrimaryKey
}

func (c Column) accepts(found ColumnShape) bool {
	return c.Accepts == nil || slices.Contains(c.Accepts, found.BaseType)
}
