package effect

import (
	"context"
	"errors"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
	"github.com/kzhost/kzhost/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func prepare(t *testing.T, url, onDone string, statements map[string]string) (*Catalog, error) {
	t.Helper()
	pool, err := pg.Open(context.WithoutCancel(t.Context()), config.Secret(url), 2)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	q := config.Queue{Origin: "kzhost.yaml:3: queues[0]", OnDone: onDone, Wasm: &config.Wasm{SQL: map[string]config.Statement{}}}
	for name, sql := range statements {
		q.Wasm.SQL[name] = config.Statement{SQL: sql}
	}
	c := NewCatalog(pool)
	return c, c.Prepare(t.Context(), &config.Config{}, q)
}

// databaseWith returns the URL of a fresh schema in which that SQL has run.
func databaseWith(t *testing.T, sql string) string {
	t.Helper()
	url := testenv.Database(t)
	c, _ := prepare(t, url, "", nil)
	if _, err := c.pool.Exec(t.Context(), sql); err != nil {
		t.Fatal(err)
	}
	return url
}

func TestValuesKeepTheirPrecisionBothWays(t *testing.T) {
	t.Parallel()
	c, err := prepare(t, testenv.Database(t), "", map[string]string{
		"echo": `SELECT $1::bigint AS n, $2::numeric, $3::timestamptz AT TIME ZONE 'UTC', $4::uuid, $5::bytea, $6::jsonb, $7::text, $8::text, $9::bytea`,
	})
	if err != nil {
		t.Fatal(err)
	}
	values := []message.Value{
		[]byte("9223372036854775807"), []byte("0.100000000000000000000000000001"), []byte("2027-01-02 03:04:05.678901"),
		[]byte("0198a8f0-7c1e-7d3a-9a55-3f1f2b6c4d5e"), []byte("\x00\xff\\x"), []byte(`{"a": 9007199254740993}`), nil, {}, {},
	}
	args := append([]message.Value{}, values...)
	args[2] = []byte("2027-01-02T04:04:05.678901+01:00")
	rows, err := c.Query(t.Context(), message.Exec{Name: "echo", Args: args})
	if err != nil || rows.Columns[0] != "n" || !reflect.DeepEqual(rows.Values, [][]message.Value{values}) {
		t.Errorf("got %q, %v", rows, err)
	}
}

func TestBytesReachADomainOverByteaAsTheyAre(t *testing.T) {
	t.Parallel()
	url := databaseWith(t, "CREATE DOMAIN blob AS bytea; CREATE DOMAIN image AS blob")
	c, err := prepare(t, url, "", map[string]string{"echo": "SELECT $1::image"})
	if err != nil {
		t.Fatal(err)
	}
	values := []message.Value{[]byte(`a\\b\101`)}
	if rows, err := c.Query(t.Context(), message.Exec{Name: "echo", Args: values}); err != nil || !reflect.DeepEqual(rows.Values[0], values) {
		t.Errorf("got %q, %v", rows, err)
	}
}

func TestARowFarOverTheLimitIsNotFetched(t *testing.T) {
	c, err := prepare(t, testenv.Database(t), "", map[string]string{"wide": "SELECT repeat('x', $1::int << 20)"})
	if err != nil {
		t.Fatal(err)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err = c.Query(t.Context(), message.Exec{Name: "wide", Args: []message.Value{[]byte("40")}})
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, errTooMuch) || allocated > maxResultBytes {
		t.Errorf("allocated %d bytes, and got %v", allocated, err)
	}
	if _, err := c.Query(t.Context(), message.Exec{Name: "wide", Args: []message.Value{[]byte("3")}}); err != nil {
		t.Error(err)
	}
}

func TestAQueryIsReadOnlyAndBounded(t *testing.T) {
	t.Parallel()
	url := databaseWith(t, "CREATE TABLE t (n int)")
	c, err := prepare(t, url, "", map[string]string{
		"write": "INSERT INTO t VALUES (1)", "long": "SELECT generate_series(1, 1e12::bigint)",
		"wide": "SELECT repeat('x', 5 << 20)", "number": "SELECT $1::int",
	})
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"write": "read-only", "long": "over the limit", "wide": "over the limit", "number": "takes 1 argument", "other": `no statement "other"`,
	} {
		if _, err := c.Query(t.Context(), message.Exec{Name: name}); err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, message.ErrUnreachable) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	number := message.Exec{Name: "number", Args: []message.Value{[]byte("x")}}
	if _, err := c.Query(t.Context(), number); !errors.Is(err, message.ErrBadData) {
		t.Errorf("a bad argument: got %v", err)
	}
	away, _ := prepare(t, "postgres://127.0.0.1:1/none", "", nil)
	away.named = c.named
	if _, err := away.Query(t.Context(), number); !errors.Is(err, message.ErrUnreachable) {
		t.Errorf("a database that is away: got %v", err)
	}
}

func TestEveryBadStatementIsNamedAtTheStart(t *testing.T) {
	t.Parallel()
	_, err := prepare(t, testenv.Database(t), "SELECT $1::text, $2::text", map[string]string{
		"missing": "INSERT INTO nowhere VALUES (1)", "two": "SELECT 1; COMMIT", "good": "SELECT 1",
	})
	if err == nil || pg.IsOutage(err) || strings.Count(err.Error(), "kzhost.yaml:3: queues[0].") != 3 {
		t.Fatalf("got %v", err)
	}
	for _, want := range []string{"on-done: has only $1", `wasm.sql.missing: ERROR: relation "nowhere"`, "wasm.sql.two: "} {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("%q is not in:\n%v", want, err)
		}
	}
}

func TestQueriesLeaveAConnectionForCommitsAndAreRefusedInTime(t *testing.T) {
	t.Parallel()
	c, err := prepare(t, testenv.Database(t), "", map[string]string{"slow": "SELECT pg_sleep(4.5)"})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 6*time.Second)
	defer cancel()
	answers := make(chan error, 2)
	for range 2 { // as many as the pool has connections
		go func() {
			_, err := c.Query(ctx, message.Exec{Name: "slow"})
			answers <- err
		}()
	}
	if err := <-answers; !errors.Is(err, message.ErrUnreachable) || ctx.Err() != nil {
		t.Errorf("the query that had to wait: %v", err)
	}
	cancel()
	t.Log("the query that ran:", <-answers)
}
