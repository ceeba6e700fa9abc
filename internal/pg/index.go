package pg

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/kzhost/kzhost/internal/config"
)

// Index is an index without which kzhost is slow.
type Index struct {
	Columns []config.Column
	Where   string
	History string // the rows that pile up, which an index that stands in must leave out; may be empty
}

// AllRows is the condition that every row meets.
const AllRows = "true"

// Session is a pgx pool or transaction.
type Session interface {
	Querier
	Begin(ctx context.Context) (pgx.Tx, error)
}

// MissingIndexSQL returns the statements that add the indexes that an existing table
// lacks. They block no writer, and so cannot run inside a transaction.
func (t Table) MissingIndexSQL(ctx context.Context, db Session, found *Shape) (statements []string, err error) {
	for _, wanted := range t.Indexes {
		served := false
		for i := 0; i < len(found.indexes) && !served; i++ {
			if served, err = t.serves(ctx, db, found.indexes[i], wanted); err != nil {
				return nil, fmt.Errorf("look at the indexes of %s: %w", t.Name, err)
			}
		}
		if !served {
			statements = append(statements, t.buildSQL(wanted, found)...)
		}
	}
	return statements, nil
}

// buildSQL returns the statements that add one index. A partitioned table has no concurrent
// build, but its index adopts those that its partitions have, and then has nothing to build.
func (t Table) buildSQL(index Index, found *Shape) (statements []string) {
	if !found.Partitioned {
		return []string{t.indexSQL(index, " CONCURRENTLY")}
	}
	for _, name := range found.Partitions {
		part := Table{Name: name}
		statements = append(statements, part.indexSQL(index, " CONCURRENTLY IF NOT EXISTS "+Name(part.indexName(index))))
	}
	return append(statements, t.indexSQL(index, ""))
}

// serves reports whether an index has the wanted rows in the wanted order, and no history.
// Any expression passes for any other.
func (t Table) serves(ctx context.Context, db Session, found index, wanted Index) (bool, error) {
	if found.Sorted < len(wanted.Columns) {
		return false, nil
	}
	for i, c := range wanted.Columns {
		if same, err := t.isColumn(ctx, db, c, found.Columns[i]); !same {
			return false, err
		}
	}
	if found.Where == "" {
		return wanted.History == "", nil
	}
	complete, err := t.excludes(ctx, db, wanted.Where, "("+found.Where+") IS NOT TRUE")
	if !complete || wanted.History == "" {
		return complete, err
	}
	return t.excludes(ctx, db, found.Where, wanted.History)
}

var collateClause = regexp.MustCompile(`(?i)\sCOLLATE\s+("[^"]*"|[\w.]+)`)

// isColumn reports whether an index on c has that name in the catalog. An expression has
// none, unless it comes down to a column, as a collation or a cast to its own type does.
func (t Table) isColumn(ctx context.Context, db Session, c config.Column, name string) (bool, error) {
	if c.Name != "" || name == "" {
		return c.Name == name, nil
	}
	return t.excludes(ctx, db, collateClause.ReplaceAllString(c.SQL, "")+" IS NULL", Name(name)+" IS NOT NULL")
}

// excludes reports whether the planner can prove that no row meets both conditions. It
// proves that as it does for a partial index, and statistics have no part in it.
func (t Table) excludes(ctx context.Context, db Session, a, b string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, RoundTripTimeout)
	defer cancel()
	tx, err := db.Begin(ctx)
	if err != nil {
		return false, err
	}
	defer func() { _ = tx.Rollback(ctx) }()
	if _, err := tx.Exec(ctx, "SET LOCAL constraint_exclusion = on"); err != nil {
		return false, err
	}
	var explained [1]struct {
		Plan struct {
			Filter string `json:"One-Time Filter"`
		}
	}
	err = tx.QueryRow(ctx, fmt.Sprintf("EXPLAIN (FORMAT JSON) SELECT FROM %s WHERE (%s) AND (%s)", Quote(t.Name), a, b)).Scan(&explained)
	if IsRefusal(err) { // as for a column that is yet to be added
		return false, nil
	}
	return explained[0].Plan.Filter == "false", err
}

// indexName returns the name that PostgreSQL would choose or, where that is too long, its start and a hash of it.
func (t Table) indexName(index Index) string {
	const maxName = 63
	name := t.Name.Name
	for _, c := range index.Columns {
		name += "_" + cmp.Or(c.Name, "expr")
	}
	if name += "_idx"; len(name) <= maxName {
		return name
	}
	suffix := fmt.Sprintf("_%08x_idx", crc32.ChecksumIEEE([]byte(name)))
	return strings.ToValidUTF8(name[:maxName-len(suffix)], "") + suffix
}

func (t Table) indexSQL(index Index, mode string) string {
	columns := make([]string, len(index.Columns))
	for i, c := range index.Columns {
		if columns[i] = c.SQL; c.Name != "" {
			columns[i] = Name(c.Name)
		}
	}
	statement := fmt.Sprintf("CREATE INDEX%s ON %s (%s)", mode, Quote(t.Name), strings.Join(columns, ", "))
	if index.Where != AllRows {
		statement += " WHERE " + index.Where
	}
	return statement
}
