package schema

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/kzhost/kzhost/internal/testenv"
)

// tenants returns a file with those tables, and a connection to its database, which has the schemas a, b and "c %s $body$".
func tenants(t *testing.T, query, tables string) (Database, func(sql string) string) {
	t.Helper()
	url := testenv.EncodedDatabase(t, "UTF8") + query
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { _ = conn.PgConn().Conn().Close() })
	run := func(sql string) (last string) {
		t.Helper()
		results, err := conn.PgConn().Exec(t.Context(), sql).ReadAll()
		must(t, err)
		for _, row := range results[len(results)-1].Rows {
			last = string(row[0])
		}
		return last
	}
	run(`CREATE SCHEMA a; CREATE SCHEMA b; CREATE SCHEMA "c %s $body$"`)
	return Databases(load(t, "producer: '100%s $install$'\nbroker: {url: 'amqp://127.0.0.1'}\ndatabase: {url: '"+url+"'}\noutbox: {tables: ["+tables+"]}"))[0], run
}

func TestTheFunctionOfEachSchemaWritesToItsOwnTableUnderAnySearchPath(t *testing.T) {
	t.Parallel()
	for _, offline := range []bool{false, true} {
		d, run := tenants(t, "", `{name: outbox}, {name: public.second}, {name: a.outbox}, {name: a.second}, {name: '"c %s $body$".outbox'}`)
		if offline {
			m, err := d.Schema(t.Context())
			must(t, err)
			run(strings.Join(m.SQL(), ";\n"))
		} else {
			_, err := d.Migrate(t.Context())
			must(t, err)
		}
		run(`CREATE TABLE b.outbox (LIKE public.outbox INCLUDING ALL); CREATE TEMP TABLE outbox (LIKE public.outbox INCLUDING ALL); SET search_path = b, public`)
		for _, schema := range []string{"public", "a", `"c %s $body$"`} {
			id := run("SELECT " + schema + ".kzhost_publish('evt.a', 1, '{}')")
			if got := run("SELECT string_agg(message_id || (headers ->> 'kz-producer'), ' ') FROM " + schema + ".outbox"); got != id+"100%s $install$" {
				t.Errorf("offline %t: %s.outbox has %q, want %s", offline, schema, got, id)
			}
		}
		if m, err := d.Plan(t.Context()); err != nil || len(m.SQL())+len(m.Notes) > 0 {
			t.Errorf("offline %t: still to do: %+v, %v", offline, m, err)
		}
	}
}

func TestTheFunctionIsMadeBesideATableThatIsLaterInThePath(t *testing.T) {
	t.Parallel()
	d, run := tenants(t, "&search_path=a,b", `{name: outbox, columns: {exchange: null, headers: null, created-at: null}}`)
	run(`CREATE TYPE b.kind AS ENUM ('evt.a'); CREATE TABLE b.outbox (id serial PRIMARY KEY, routing_key b.kind, message_id text, payload json,
		published_at timestamptz, attempts int, next_attempt_at timestamptz)`)
	_, err := d.Migrate(t.Context())
	must(t, err)
	if got := run(`SET search_path = public; SELECT b.kzhost_publish('evt.a', 1, '7'); SELECT payload FROM b.outbox`); got != "7" {
		t.Errorf("the table has %q", got)
	}
}

func TestAFunctionThatFindsItsTableByThePathIsNoticedAndReplaced(t *testing.T) {
	t.Parallel()
	d, run := tenants(t, "", `{name: outbox}`)
	for _, want := range []bool{true, false} {
		_, err := d.Migrate(t.Context())
		must(t, err)
		if want {
			outdate(run)
		}
		warnings, err := CheckTables(t.Context(), d.cfg)
		if got := strings.Join(warnings, "\n"); err != nil || strings.Contains(got, "kzhost_publish") != want {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

// outdate gives the function the body of one that finds its table by the path.
func outdate(run func(string) string) {
	run(strings.Replace(run(`SELECT pg_get_functiondef('kzhost_publish'::regproc)`), `public."outbox"`, `"outbox"`, 1))
}

func TestAReplacedFunctionKeepsWhatItsOwnerGaveIt(t *testing.T) {
	t.Parallel()
	d, run := tenants(t, "", `{name: outbox}`)
	_, err := d.Migrate(t.Context())
	must(t, err)
	outdate(run)
	run(`REVOKE ALL ON FUNCTION kzhost_publish FROM PUBLIC; GRANT EXECUTE ON FUNCTION kzhost_publish TO pg_monitor;
		ALTER FUNCTION kzhost_publish SECURITY DEFINER SET search_path = public, "c %s $body$"`)
	const given = `SELECT (proacl, prosecdef, proconfig)::text FROM pg_proc WHERE proname = 'kzhost_publish'`
	before := run(given)
	m, err := d.Migrate(t.Context())
	if after := run(given); err != nil || len(m.Statements) != 1 || after != before {
		t.Errorf("it had %s, and has %s after %d statements: %v", before, after, len(m.Statements), err)
	}
	run(`SET ROLE pg_monitor; SELECT kzhost_publish('evt.a', 1, '{}')`) // a role with no right to the table
}

func TestARoleThatMayNotInstallAFunctionCanStillMigrate(t *testing.T) {
	t.Parallel()
	d, run := tenants(t, "", `{name: outbox}, {name: a.outbox}`)
	_, err := d.Migrate(t.Context())
	must(t, err)
	outdate(run)
	run(`DROP FUNCTION a.kzhost_publish; GRANT ALL ON SCHEMA public TO pg_monitor; GRANT USAGE ON SCHEMA a TO pg_monitor;
		GRANT SELECT, UPDATE, DELETE ON outbox, a.outbox TO pg_monitor`)
	limited := d
	limited.url += "&role=pg_monitor"
	m, err := limited.Migrate(t.Context())
	if err != nil || m.Mismatch != nil || len(m.Notes) != 2 {
		t.Fatalf("got %+v, %v", m, err)
	}
	run(strings.Join(m.Mending, ";"))
	if m, err := limited.Plan(t.Context()); err != nil || len(m.SQL())+len(m.Notes) > 0 {
		t.Errorf("still to do: %+v, %v", m, err)
	}
}

func TestTheSQLForAnEmptyDatabaseChangesNothingInAMigratedOne(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("é", 31)
	d, run := tenants(t, "", `{name: outbox}, {name: a.`+long+`, order-by: account}`)
	_, err := d.Migrate(t.Context())
	must(t, err)
	m, err := d.Schema(t.Context())
	must(t, err)
	if got := run(strings.Join(m.SQL(), ";\n") + "; SELECT count(*) FROM pg_index WHERE indpred IS NOT NULL"); got != "4" {
		t.Errorf("there are %s partial indexes, want 4", got)
	}
}
