package pg

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

func TestAStatementWaitsForALockNoLongerTheFirstTime(t *testing.T) {
	for name, view := range map[string]func(*Pool) *Pool{"plain": func(p *Pool) *Pool { return p }, "routine": (*Pool).Routine} {
		t.Run(name, func(t *testing.T) {
			pool := database(t, "CREATE TABLE t (n int)")
			migration, err := pgx.ConnectConfig(t.Context(), pool.Config().ConnConfig)
			if err != nil {
				t.Fatal(err)
			}
			defer migration.Close(context.WithoutCancel(t.Context()))
			if _, err := migration.PgConn().Exec(t.Context(), "BEGIN; LOCK TABLE t").ReadAll(); err != nil {
				t.Fatal(err)
			}
			for try := range 2 { // an error makes the statement new again
				if err := view(pool).Transact(t.Context(), func(b *pgx.Batch) { b.Queue("SELECT FROM t") }); !IsContention(err) {
					t.Fatalf("try %d: got %v, want a lock timeout", try, err)
				}
			}
		})
	}
}

func TestARoutineStatementIsKeptAndOutlivesAChangeOfItsTable(t *testing.T) {
	pool := database(t, "CREATE TABLE t (n int); INSERT INTO t VALUES (1)")
	read := func() error {
		return pool.Routine().Transact(t.Context(), func(b *pgx.Batch) { b.Queue("SELECT n FROM t WHERE n > $1", 0) })
	}
	for range 3 {
		if err := read(); err != nil {
			t.Fatal(err)
		}
	}
	if runs := text(t, pool, "SELECT (generic_plans + custom_plans)::text FROM pg_prepared_statements WHERE statement LIKE 'SELECT n %'"); runs != "3" {
		t.Errorf("it ran %s times by its name, want 3", runs)
	}
	exec(t, pool, "ALTER TABLE t ALTER n TYPE bigint")
	if first, second := read(), read(); second != nil {
		t.Errorf("after the change: %v, then %v", first, second)
	}
}

func TestAPlanDoesNotOutliveItsTime(t *testing.T) {
	// The planner works out an immutable function once, so its value tells one plan from another.
	pool := database(t, "CREATE FUNCTION planned() RETURNS timestamptz IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN clock_timestamp(); END'")
	planned := func() (at time.Time) {
		if err := pool.Routine().Transact(t.Context(), func(b *pgx.Batch) {
			b.Queue("SELECT planned()").QueryRow(func(row pgx.Row) error { return row.Scan(&at) })
		}); err != nil {
			t.Fatal(err)
		}
		return at
	}
	planned()
	first := planned()
	time.Sleep(planLife + time.Millisecond)
	if second := planned(); !second.After(first) {
		t.Errorf("the plan of %s is still in use", first)
	}
}
