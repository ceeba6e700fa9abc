package pg

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/sqldb"
	"github.com/kzhost/kzhost/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func database(t *testing.T, setup string) *Pool {
	t.Helper()
	t.Parallel()
	pool, err := Open(context.WithoutCancel(t.Context()), config.Secret(testenv.Database(t)), 1)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	exec(t, pool, setup)
	return pool
}

func exec(t *testing.T, pool *Pool, sql string) {
	t.Helper()
	if _, err := pool.Exec(t.Context(), sql); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
}

func text(t *testing.T, pool *Pool, sql string) (value string) {
	t.Helper()
	if err := pool.QueryRow(t.Context(), sql).Scan(&value); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return value
}

func TestEachMismatchComesWithTheSQLThatMendsIt(t *testing.T) {
	pool := database(t, `CREATE TABLE "Odd; Name" (a int, b varchar(3), extra int NOT NULL)`)
	table := Table{
		Name: config.TableName{Name: "Odd; Name"},
		Columns: []Column{
			{Name: "a", Type: "text", Accepts: Text()},
			{Name: "b", Type: "text", Accepts: Text(), MinWidth: 4},
			{Name: "c", Type: "timestamptz", Constraints: "NOT NULL DEFAULT now()", Accepts: Time()},
		},
		PrimaryKey: []string{"a", "b"}, NeedsKey: true, Filled: true,
		Indexes: []Index{{Columns: []config.Column{{Name: "c"}}, Where: "a IS NULL"}},
	}
	_, err := table.Require(t.Context(), pool)
	mismatch, ok := errors.AsType[*sqldb.MismatchError](err)
	if !ok || len(mismatch.Problems) != 5 || IsOutage(err) {
		t.Fatalf("got %v", err)
	}
	for _, problem := range mismatch.Problems {
		_, remedy, _ := strings.Cut(problem, "mend it with: ")
		exec(t, pool, remedy)
	}
	for _, wantIndex := range []bool{true, false} {
		shape, err := table.Require(t.Context(), pool)
		if err != nil {
			t.Fatalf("after the remedies: %v", err)
		}
		missing, err := table.MissingIndexSQL(t.Context(), pool.Pool, shape)
		if err != nil || (missing != nil) != wantIndex {
			t.Fatalf("missing indexes: %v, %q", err, missing)
		}
		exec(t, pool, strings.Join(missing, ""))
	}
}

func TestNoSQLIsOfferedThatWouldFailOrDestroyData(t *testing.T) {
	pool := database(t, `CREATE TABLE t (id int, at date, body oid, PRIMARY KEY (id, at)) PARTITION BY RANGE (at)`)
	_, err := Table{
		Name:       config.TableName{Name: "t"},
		Columns:    []Column{{Name: "body", Type: "text", Accepts: Text()}},
		PrimaryKey: []string{"id"}, NeedsKey: true,
	}.Require(t.Context(), pool)
	mismatch, ok := errors.AsType[*sqldb.MismatchError](err)
	if !ok || mismatch.Remedies != nil || len(mismatch.Unmendable) != 2 {
		t.Errorf("got %v", err)
	}
}

func TestAPurgeReachesEveryPageAndPartition(t *testing.T) {
	pool := database(t, `
		CREATE TABLE plain (n int, pad text);
		CREATE TABLE parted (n int, pad text) PARTITION BY RANGE (n);
		CREATE TABLE small PARTITION OF parted FOR VALUES FROM (0) TO (100);
		CREATE TABLE large PARTITION OF parted DEFAULT;
		INSERT INTO plain SELECT n, repeat('x', 500) FROM generate_series(1, 9000) n;
		INSERT INTO parted TABLE plain`)
	for _, name := range []string{"plain", "parted"} {
		purged, err := pool.Purge(t.Context(), config.TableName{Name: name}, "n % $1 <> 0", 3)
		if left := text(t, pool, "SELECT count(*)::text FROM "+name+" WHERE n % 3 = 0"); err != nil || purged != 6000 || left != "3000" {
			t.Errorf("%s: purged %d and kept %s: %v", name, purged, left, err)
		}
	}
}

func TestAPurgeGoesPastARowThatMustStay(t *testing.T) {
	pool := database(t, `
		CREATE TABLE t (n int PRIMARY KEY, pad text);
		CREATE TABLE receipts (n int REFERENCES t DEFERRABLE INITIALLY DEFERRED);
		INSERT INTO t SELECT n, repeat('x', 500) FROM generate_series(1, 3000) n;
		INSERT INTO receipts VALUES (2)`)
	purged, err := pool.Purge(t.Context(), config.TableName{Name: "t"}, "n > $1", 1)
	if left := text(t, pool, "SELECT count(*)::text FROM t"); purged != 2998 || left != "2" || err == nil || !strings.Contains(err.Error(), "receipts_n_fkey") {
		t.Errorf("purged %d and kept %s: %v", purged, left, err)
	}
}

func TestATransactionLeavesNothingInItsSession(t *testing.T) {
	pool := database(t, "CREATE TABLE t (n int PRIMARY KEY)")
	insert := func(b *pgx.Batch) { b.Queue("INSERT INTO t VALUES (1)") }
	const session = "SELECT pg_backend_pid() || current_setting('lock_timeout') || (SELECT count(*) FROM pg_prepared_statements)"
	before := text(t, pool, session)
	if first, second := pool.Transact(t.Context(), insert), pool.Transact(t.Context(), insert); first != nil || !IsBadData(second) || IsOutage(second) {
		t.Errorf("got %v, then %v", first, second)
	}
	if after := text(t, pool, session); after != before {
		t.Errorf("the session was %s and is %s", before, after)
	}
}

func TestALiteralIsAnyText(t *testing.T) {
	pool := database(t, "")
	for _, value := range []string{"", "it's", `back\slash'; --`, "$$"} {
		if got := text(t, pool, "SELECT "+Literal(value)); got != value {
			t.Errorf("%q became %q", value, got)
		}
	}
}
