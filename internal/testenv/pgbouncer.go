package testenv

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/kzhost/kzhost/internal/devstack/daemon"
)

const pgBouncerConfig = `[databases]
pooled = %s

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = plain
auth_file = users
pool_mode = transaction
max_client_conn = 500
; Handing out server connections in turn exposes any reliance on session state.
server_round_robin = 1
`

// PgBouncer is a private PgBouncer in transaction mode.
type PgBouncer struct {
	*daemon.Server
	password string
}

// StartPgBouncer starts a pooler for this test alone, in front of a URL from
// Database or from a private server.
func StartPgBouncer(t testing.TB, databaseURL string) *PgBouncer {
	t.Helper()
	bin, err := daemon.Package{
		Name:     "pgbouncer",
		Programs: []string{"pgbouncer"},
		Dirs:     []string{"/usr/sbin"},
		Install:  "scripts/install.sh pgbouncer",
	}.Locate()
	must(t, err)
	database, err := pgconn.ParseConfig(databaseURL)
	must(t, err)
	target := fmt.Sprintf("host=%s port=%d dbname=%s user=%s password=%s",
		database.Host, database.Port, database.Database, database.User, database.Password)
	if schema, ok := strings.CutPrefix(database.RuntimeParams["options"], searchPathOption); ok {
		// PgBouncer refuses a client that sends options.
		target += " connect_query='SET search_path = " + schema + "'"
	}

	home, err := daemon.NewHome("pgbouncer", daemon.NotRoot, 1)
	must(t, err)
	p := &PgBouncer{password: freshName(), Server: &daemon.Server{
		Home:       home,
		Command:    daemon.Command{Path: filepath.Join(bin, "pgbouncer"), Args: []string{"pgbouncer.ini"}, KillSignal: syscall.SIGKILL},
		StopSignal: syscall.SIGINT,
		Ready:      daemon.Listening(home.Port(0)),
	}}
	closeAfter(t, p)
	must(t, home.Write(map[string]string{
		"pgbouncer.ini": fmt.Sprintf(pgBouncerConfig, target, home.Port(0)),
		"users":         fmt.Sprintf("%q %q\n", "kzhost", p.password),
	}))
	must(t, p.Start(t.Context()))
	return p
}

// URL returns the URL that reaches the database through the pooler.
func (p *PgBouncer) URL() string {
	return fmt.Sprintf("postgres://kzhost:%s@%s/pooled?sslmode=disable", p.password, daemon.Address(p.Home.Port(0)))
}
