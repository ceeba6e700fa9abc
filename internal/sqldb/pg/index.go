package pg

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/kzhost/kzhost/internal/config"
)

// Index is an index without which kzhost is slow.
type Index struct {
	Columns []config.Column
	Where   string
	History string // matches the published rows, which pile up, so an index that has them will not do; may be empty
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
		served, err := t.anyServes(ctx, db, found.indexes, wanted)
		switch {
		case err != nil:
			return nil, err
		case served:
		case found.Partitioned:
			// Such a table has no concurrent build, but its index adopts those that its partitions have.
			parts, err := partitionIndexSQL(ctx, db, found.Partitions, wanted)
			if err != nil {
				return nil, err
			}
			statements = append(append(statements, parts...), t.indexSQL(wanted, ""))
		default:
			statements = append(statements, t.indexSQL(wanted, " CONCURRENTLY"))
		}
	}
	return statements, nil
}

// partitionIndexSQL returns a statement for each partition that lacks the index; an interrupted migration may
// have built some. PostgreSQL does not adopt an index that is unique or has more columns, so those do not count.
func partitionIndexSQL(ctx context.Context, db Session, partitions []config.TableName, wanted Index) (statements []string, err error) {
	for _, name := range partitions {
		found, err := Inspect(ctx, db, name)
		if err != nil {
			return nil, err
		}
		if found == nil { // it was dropped meanwhile
			continue
		}
		part := Table{Name: name}
		alike := slices.DeleteFunc(found.indexes, func(i index) bool { return i.Unique || len(i.Columns) != len(wanted.Columns) })
		served, err := part.anyServes(ctx, db, alike, wanted)
		if err != nil {
			return nil, err
		}
		if !served {
			statements = append(statements, part.indexSQL(wanted, " CONCURRENTLY"))
		}
	}
	return statements, nil
}

func (t Table) anyServes(ctx context.Context, db Session, found []index, wanted Index) (served bool, err error) {
	for i := 0; i < len(found) && !served && err == nil; i++ {
		served, err = t.serves(ctx, db, found[i], wanted)
	}
	return served, err
}

// serves reports whether an index has the wanted rows in the wanted order, and no history.
// It does not compare expressions: an index on any expression counts as one on the wanted expression.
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
