package pg

import (
	"fmt"
	"strings"
	"unicode/utf8"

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
