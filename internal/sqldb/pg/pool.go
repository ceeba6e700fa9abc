// Package pg is kzhost's way to PostgreSQL: pools, transactions that cannot hang, the classes of
// its errors, and checking and creating tables. It relies on no state in a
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
	"github.com/kzhost/kzhost/internal/sqldb"
)

const (
	connectTimeout = 5 * time.Second
	closeTimeout   = 250 * time.Millisecond
)

// Pool is a pool of connections to one database.
type Pool struct {
	*pgxpool.Pool
	reads   *sqldb.Slots // one fewer than the connections, so that queries never keep a commit waiting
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
	conn.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe // unnamed statements, which work through a pooler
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
	return &Pool{Pool: pool, reads: sqldb.NewSlots(max(maxConnections-1, 1))}, nil
}

// acquire returns a connection. Whatever the pool's words for having none, that is an outage,
// unless the server has refused us.
func (p *Pool) acquire(ctx context.Context) (*pgxpool.Conn, error) {
	conn, err := p.Acquire(ctx)
	if err != nil {
		return nil, sqldb.Unreachable(err)
	}
	return conn, nil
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
