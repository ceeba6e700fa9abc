// Package pg is kzhost's way to PostgreSQL: pools, bounded transactions, the
// classes of errors, and the tables that the parts need. It relies on no state in a
// session, so PgBouncer in transaction mode works.
package pg

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/kzhost/kzhost/internal/config"
)

const (
	connectTimeout = 5 * time.Second
	closeTimeout   = 250 * time.Millisecond
)

// Pool is a pool of connections to one database.
type Pool struct {
	*pgxpool.Pool
	reads   *slots // leaves a connection for commits
	routine bool
}

// Routine returns the same pool, for statements that run all the time and whose plans do
// not depend on their arguments. Where no pooler is in the way, the server keeps those plans.
func (p *Pool) Routine() *Pool {
	return &Pool{Pool: p.Pool, reads: p.reads, routine: true}
}

// Open returns a pool that connects when it is first used.
func Open(ctx context.Context, url config.Secret, maxConnections int) (*Pool, error) {
	cfg, err := pgxpool.ParseConfig(url.Reveal())
	if err != nil {
		// Only the cause: the error itself quotes the URL.
		return nil, fmt.Errorf("database.url cannot be used: %w", errors.Unwrap(err))
	}
	cfg.MaxConns = int32(maxConnections)
	cfg.PingTimeout = connectTimeout
	cfg.PrepareConn = func(_ context.Context, conn *pgx.Conn) (bool, error) { return !sessionOf(conn).outlivedPrimary(), nil }
	conn := cfg.ConnConfig
	otherServer := func(f *pgconn.FallbackConfig) bool { return f.Host != conn.Host || f.Port != conn.Port }
	if conn.ValidateConnect == nil && slices.ContainsFunc(conn.Fallbacks, otherServer) {
		// After a failover the first of several servers may still answer, as a standby.
		conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	conn.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe // a name needs a direct connection
	conn.RuntimeParams["client_encoding"] = "UTF8"
	if conn.RuntimeParams["application_name"] == "" {
		conn.RuntimeParams["application_name"] = "kzhost"
	}
	if conn.ConnectTimeout == 0 {
		conn.ConnectTimeout = connectTimeout
	}
	pool, err := pgxpool.NewWithConfig(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return &Pool{Pool: pool, reads: &slots{free: max(maxConnections-1, 1)}}, nil
}

// Close closes the pool, but does not wait for a server that has gone silent.
func (p *Pool) Close() {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		p.Pool.Close()
	}()
	select {
	case <-closed:
	case <-time.After(closeTimeout):
	}
}

// Quote returns a table's name for use in SQL.
func Quote(name config.TableName) string {
	if name.Schema == "" {
		return pgx.Identifier{name.Name}.Sanitize()
	}
	return pgx.Identifier{name.Schema, name.Name}.Sanitize()
}
