package schema

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/outbox/pgtable"
	"github.com/kzhost/kzhost/internal/outbox/pgwrite"
	"github.com/kzhost/kzhost/internal/sqldb"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
	"github.com/kzhost/kzhost/internal/timing"
)

// Migration is the SQL that a database lacks.
type Migration struct {
	Statements []string // these run in one transaction
	Indexes    []string // on tables that exist; each runs by itself
	Notes      []string // on what was left as it is

	// Mismatch says what only a table's owner may mend. Mending is the SQL for it, and for a function
	// that this role may not install. kzhost never runs that.
	Mismatch error
	Mending  []string
	// Unmendable is the part of Mismatch for which kzhost knows no SQL.
	Unmendable error
}

// SQL returns the statements that Migrate runs, in order.
func (m Migration) SQL() []string {
	return slices.Concat(m.Statements, m.Indexes)
}

// Schema returns the migration of the database if it were empty, without connecting to it.
func (d Database) Schema(ctx context.Context) (Migration, error) {
	return d.plan(ctx, nil)
}

// Plan returns what the database lacks.
func (d Database) Plan(ctx context.Context) (m Migration, err error) {
	err = d.connect(ctx, func(pool *pg.Pool) error {
		m, err = d.plan(ctx, pool.Pool)
		return err
	})
	return m, err
}

// Migrate creates what the database lacks, and returns what that was. It never alters
// a table. Any number of processes may run it at once.
func (d Database) Migrate(ctx context.Context) (m Migration, err error) {
	err = d.connect(ctx, func(pool *pg.Pool) error {
		if err := pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock(hashtext('kzhost db migrate'))"); err != nil {
				return err
			}
			if m, err = d.plan(ctx, tx); err != nil {
				return err
			}
			return execute(ctx, tx.Conn(), m.Statements)
		}); err != nil {
			return err
		}
		if len(m.SQL()) == 0 {
			return nil
		}
		// Even a new table may lack an index: IF NOT EXISTS skips one whose name another table's index has.
		m.Indexes, err = d.buildIndexes(ctx, pool)
		return err
	})
	return m, err
}

// buildIndexes takes a lock, and builds the indexes that are still missing then. A concurrent build
// cannot run in a transaction, so the lock is held by a transaction on a second connection.
func (d Database) buildIndexes(ctx context.Context, pool *pg.Pool) (built []string, err error) {
	locks, err := pg.Open(ctx, d.url, 1)
	if err != nil {
		return nil, err
	}
	defer locks.Close()
	// The lock is polled. A build waits for every statement that began before it, so it would
	// deadlock with one that was waiting for the lock.
	for locked := false; !locked && err == nil; {
		err = pgx.BeginTxFunc(ctx, locks, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
			if err := tx.QueryRow(ctx, "SELECT pg_try_advisory_xact_lock(hashtext('kzhost db migrate indexes'))").Scan(&locked); err != nil || !locked {
				return err
			}
			// This also ends the snapshot of the statement before it.
			if _, err := tx.Exec(ctx, "SET LOCAL idle_in_transaction_session_timeout = 0"); err != nil {
				return err
			}
			m, err := d.plan(ctx, pool.Pool)
			if err != nil {
				return err
			}
			built = m.Indexes
			return pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error { return execute(ctx, conn.Conn(), built) })
		})
		if !locked && err == nil {
			timing.Sleep(ctx, 100*time.Millisecond)
		}
	}
	return built, err
}

func execute(ctx context.Context, conn *pgx.Conn, statements []string) error {
	for _, statement := range statements {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return fmt.Errorf("%s: %w", Headline(statement), err)
		}
	}
	return nil
}

// Headline returns the start of one of a migration's Statements, which says what it creates.
func Headline(statement string) string {
	head, _, _ := strings.Cut(strings.TrimPrefix(statement, "-- "), "(")
	return strings.TrimSpace(strings.Replace(head, " IF NOT EXISTS", "", 1))
}

// plan compares what the file needs with what the database has. A nil db stands for an empty database.
func (d Database) plan(ctx context.Context, db pg.Session) (m Migration, err error) {
	inspect := func(name config.TableName) (*pg.Shape, error) {
		if db == nil {
			return nil, nil
		}
		return pg.Inspect(ctx, db, name)
	}
	var functions []function
	for _, t := range d.outboxes {
		shape, err := inspect(t.Name)
		if err != nil {
			return m, err
		}
		table := pgtable.Table(d.cfg, t)
		table.Indexes = pgtable.Indexes(t, shape)
		fits, err := m.add(ctx, db, table, shape)
		if err != nil {
			return m, err
		}
		f := function{pgwrite.NewWriter(d.cfg, t, shape), t.Name, fits}
		if (shape != nil || fits) && !slices.ContainsFunc(functions, func(other function) bool { return other.Schema() == f.Schema() }) {
			functions = append(functions, f)
		}
	}
	for _, table := range d.dedup {
		shape, err := inspect(table.Name)
		if err != nil {
			return m, err
		}
		if _, err := m.add(ctx, db, table, shape); err != nil {
			return m, err
		}
	}
	// A table with no schema in its name may prove to be in the same schema as another, and a schema has
	// one function. They are installed last to first, so that the file's first table gets it.
	for _, f := range slices.Backward(functions) {
		if err := m.addFunction(ctx, db, f); err != nil {
			return m, err
		}
	}
	return m, nil
}

// function is the kzhost_publish of one schema, which writes to the file's first table there.
type function struct {
	pgwrite.Writer
	table     config.TableName
	tableFits bool
}

// add plans for one table, and reports whether the migration leaves it fit for use.
func (m *Migration) add(ctx context.Context, db pg.Session, t pg.Table, found *pg.Shape) (fits bool, err error) {
	if found == nil && !t.Incomplete {
		m.Statements = append(m.Statements, t.CreateSQL()...)
		return true, nil
	}
	var indexes []string
	if found != nil {
		if indexes, err = t.MissingIndexSQL(ctx, db, found); err != nil {
			return false, err
		}
	}
	mismatch, differs := errors.AsType[*sqldb.MismatchError](t.Diff(found))
	if !differs {
		m.Indexes = append(m.Indexes, indexes...)
		return true, nil
	}
	if mismatch.Unmendable != nil {
		m.Unmendable = errors.Join(m.Unmendable, &sqldb.MismatchError{Problems: mismatch.Unmendable})
	}
	m.Mending = slices.Concat(m.Mending, mismatch.Remedies, indexes)
	m.Mismatch = errors.Join(m.Mismatch, mismatch)
	return false, nil
}

func (m *Migration) addFunction(ctx context.Context, db pg.Querier, f function) (err error) {
	if obstacle := f.CanPublish(); obstacle != nil {
		m.Notes = append(m.Notes, "function kzhost_publish is left out, since "+obstacle.Error())
		return nil //nolint:nilerr // the relay does not need it
	}
	state, permitted := pgwrite.FunctionMissing, true
	if db != nil {
		if state, err = f.FunctionState(ctx, db); err == nil {
			permitted, err = f.MayInstallFunction(ctx, db)
		}
	}
	switch {
	case err != nil, state == pgwrite.FunctionCurrent:
	case state == pgwrite.FunctionForeign:
		m.Notes = append(m.Notes, fmt.Sprintf("function kzhost_publish writes to another table and was left as it is; "+
			"to point it at %s, run DROP FUNCTION kzhost_publish in that table's schema and migrate again, or give each outbox its own schema", f.table))
	case !permitted: // the relay does not need it, so it must not keep the rest from being created
		m.Mending = append(m.Mending, f.FunctionSQL())
		m.Notes = append(m.Notes, fmt.Sprintf("function kzhost_publish for table %s is missing or out of date, and this role may not create or replace it; "+
			"if you call it, have its owner, or that of the schema, apply the output of `kzhost db sql`", f.table))
	case f.tableFits:
		m.Statements = append(m.Statements, f.FunctionSQL())
	default:
		m.Mending = append(m.Mending, f.FunctionSQL())
	}
	return err
}
