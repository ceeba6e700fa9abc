package pg

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/kzhost/kzhost/internal/sqldb"
	"github.com/kzhost/kzhost/internal/testenv"
)

// keepingStatements follows the rule of PgBouncer 1.24 and later: a named statement is
// prepared on the server once for its text, and stays there when its client closes it.
func keepingStatements() (toServer, toClient rewrite) {
	serverNames, prepared := map[string]string{}, map[string]bool{}
	toServer = func(kind byte, body []byte) pgproto3.Message {
		var parse pgproto3.Parse
		var bind pgproto3.Bind
		var describe pgproto3.Describe
		switch {
		case kind == 'P' && parse.Decode(body) == nil && parse.Name != "":
			name := fmt.Sprintf("pooled_%.8x", sha256.Sum256([]byte(parse.Query)))
			if serverNames[parse.Name] = name; prepared[name] {
				return &pgproto3.Parse{} // only for its answer
			}
			parse.Name, prepared[name] = name, true
			return &parse
		case kind == 'B' && bind.Decode(body) == nil:
			bind.PreparedStatement = serverNames[bind.PreparedStatement]
			return &bind
		case kind == 'D' && describe.Decode(body) == nil:
			describe.Name = serverNames[describe.Name]
			return &describe
		}
		return nil // a Close names nothing that the server has
	}
	toClient = func(kind byte, _ []byte) pgproto3.Message {
		if kind == 'K' {
			return &pgproto3.BackendKeyData{ProcessID: 1, SecretKey: make([]byte, 4)}
		}
		return nil
	}
	return toServer, toClient
}

func TestAUsersStatementOutlivesAChangeOfTypeBehindAPooler(t *testing.T) {
	t.Parallel()
	url := testenv.Database(t)
	pool := openAt(t, url, startProxy(t, url, keepingStatements), 1)
	exec(t, pool, "CREATE TABLE t (n int)")
	insert, err := pool.Prepare(t.Context(), sqldb.Statement{SQL: "INSERT INTO t VALUES ($1) RETURNING n"})
	must(t, err)
	double, err := pool.Prepare(t.Context(), sqldb.Statement{SQL: "UPDATE t SET n = n * 2"})
	must(t, err)
	run := func(n string) {
		tx, err := pool.Routine().Begin(t.Context())
		must(t, err)
		defer tx.End(t.Context())
		must(t, tx.Send(t.Context(), QueueUserSettings))
		call := sqldb.Call{Statement: insert, Args: [][]byte{[]byte(n)}}
		results, err := tx.Run(t.Context(), []sqldb.Call{call, call, {Statement: double}, call})
		must(t, err)
		for _, result := range results {
			must(t, result.Err)
		}
		must(t, tx.Commit(t.Context(), func(*pgx.Batch) {}))
	}
	run("1")
	exec(t, pool, "ALTER TABLE t ALTER n TYPE bigint")
	run("5000000000")
	if sum := text(t, pool, "SELECT sum(n)::text FROM t"); sum != "25000000010" {
		t.Errorf("the sum is %s", sum)
	}
}

func TestOnlyAServerOnLinuxIsAskedForAUserTimeout(t *testing.T) {
	pool := database(t, `SELECT set_config('search_path', current_schema() || ', pg_catalog', false)`)
	for platform, want := range map[string]bool{"x86_64-pc-linux-gnu": true, "aarch64-apple-darwin24.4.0": false} {
		exec(t, pool, "CREATE OR REPLACE FUNCTION version() RETURNS text RETURN 'PostgreSQL 18.0 on "+platform+"'")
		var set bool
		must(t, pool.Transact(t.Context(), func(b *pgx.Batch) {
			b.Queue("SELECT source = 'session' FROM pg_settings WHERE name = 'tcp_user_timeout'").QueryRow(func(row pgx.Row) error { return row.Scan(&set) })
		}))
		if set != want {
			t.Errorf("on %s, it is set: %t", platform, set)
		}
	}
}
