package pg

import (
	"bytes"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/kzhost/kzhost/internal/testenv"
)

// readOnlyWhile makes each session that begins while on is set read-only for good, as one on a demoted server is.
func readOnlyWhile(on *atomic.Bool) rewrite {
	return func(kind byte, body []byte) pgproto3.Message {
		var startup pgproto3.StartupMessage
		if kind != 0 || !on.Load() || startup.Decode(body) != nil {
			return nil
		}
		startup.Parameters["default_transaction_read_only"] = "on"
		return &startup
	}
}

// reportAs replaces what the server says of being read-only, as a proxy may.
func reportAs(name, value string) rewrite {
	return func(kind byte, body []byte) pgproto3.Message {
		if kind == 'S' && string(body) == "default_transaction_read_only\x00on\x00" {
			return &pgproto3.ParameterStatus{Name: name, Value: value}
		}
		if kind == 'S' && bytes.HasPrefix(body, []byte("in_hot_standby")) {
			return &pgproto3.ParameterStatus{Name: "unknown"}
		}
		return nil
	}
}

func TestAPoolLetsGoOfConnectionsThatCannotWrite(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		report rewrite
		sql    string
	}{
		"a reader, on a read-only server": {nil, "SELECT"},
		"a reader, on a standby":          {reportAs("in_hot_standby", "on"), "SELECT"},
		"a writer that is not told":       {reportAs("unknown", ""), "CREATE TEMP TABLE t () ON COMMIT DROP"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var demoted atomic.Bool
			demoted.Store(true)
			url := testenv.Database(t)
			pool := openAt(t, url, startProxy(t, url, func() (rewrite, rewrite) { return readOnlyWhile(&demoted), tc.report }), 1)
			_ = pool.Transact(t.Context(), func(b *pgx.Batch) { b.Queue(tc.sql) }) // a writer's fails
			if text(t, pool, "SHOW transaction_read_only") != "on" {
				t.Fatal("a server that is read-only cannot be read")
			}
			demoted.Store(false)
			time.Sleep(readOnlyLife + time.Millisecond)
			if text(t, pool, "SHOW transaction_read_only") != "off" {
				t.Error("the connection is still in use")
			}
		})
	}
}

func TestOfSeveralServersTheOneThatTakesWritesIsUsed(t *testing.T) {
	t.Parallel()
	var demoted atomic.Bool
	demoted.Store(true)
	url := testenv.Database(t)
	standby := startProxy(t, url, func() (rewrite, rewrite) { return readOnlyWhile(&demoted), nil })
	exec(t, openAt(t, url, standby+","+parseURL(t, url).Host, 1), "CREATE TABLE t ()")
}

func TestOneConnectionThatBreaksRetiresTheOthers(t *testing.T) {
	t.Parallel()
	url := testenv.Database(t)
	pool := openAt(t, url, parseURL(t, url).Host, 2)
	tx, err := pool.Begin(t.Context())
	must(t, err)
	defer tx.End(t.Context())
	const backend = "SELECT pg_backend_pid()::text"
	other := text(t, pool, backend)
	must(t, tx.conn.Conn().PgConn().Conn().Close())
	if err := tx.Commit(t.Context(), func(*pgx.Batch) {}); !IsOutage(err) || text(t, pool, backend) == other {
		t.Errorf("after %v, the other connection is still in use", err)
	}
}
