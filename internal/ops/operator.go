// Package ops is what operators do to a running system, for the command line and the HTTP API
// alike: read its status, trace a message, and replay or drop what has failed. It asks only the
// broker and the databases, so none of it needs a running host.
package ops

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/deadletter"
	"github.com/kzhost/kzhost/internal/dedup"
	"github.com/kzhost/kzhost/internal/dedup/postgres"
	"github.com/kzhost/kzhost/internal/dedup/redis"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// operatorConnections is the most that an operator opens to one database: one for
// a long read, one for its changes, and one left for a status.
const operatorConnections = 3

// Operator does what operators ask, for the command line and the HTTP API alike.
// It needs no running host, connects when first asked, and is safe for concurrent use.
type Operator struct {
	cfg    *config.Config
	dialer *broker.Dialer
	life   context.Context // of its connections
	end    context.CancelFunc

	spoolLimit int64 // 0 for none

	queries  *sharedConn                // never publishes, so an alarm does not block it
	longRead chan struct{}              // holds a token while a table is read through
	absent   sync.Map                   // wait queue → when it was last found missing
	dlqs     map[string]*deadletter.DLQ // by work queue

	mu      sync.Mutex
	pools   map[config.Secret]*pg.Pool
	clients map[config.Secret]*redis.Client
}

// NewOperator returns the operator for a file. It must be closed.
func NewOperator(cfg *config.Config) *Operator {
	life, end := context.WithCancel(context.Background())
	o := &Operator{
		cfg: cfg, dialer: broker.NewDialer(cfg.Broker), life: life, end: end, longRead: make(chan struct{}, 1),
		pools: map[config.Secret]*pg.Pool{}, clients: map[config.Secret]*redis.Client{},
	}
	o.queries = &sharedConn{dial: func() (*broker.Conn, error) { return o.dialer.Dial(life, "status") }}
	o.dlqs = map[string]*deadletter.DLQ{}
	for _, q := range cfg.Queues {
		if q.DeadLetter != nil {
			o.dlqs[q.Name] = deadletter.NewDLQ(q, o.dialer)
		}
	}
	return o
}

// NewHostOperator is NewOperator for a running host, whose disk no request may fill.
func NewHostOperator(cfg *config.Config) *Operator {
	o := NewOperator(cfg)
	o.spoolLimit = hostSpoolLimit
	return o
}

// Config returns the file that the operator works on.
func (o *Operator) Config() *config.Config { return o.cfg }

// Close ends the operator's connections.
func (o *Operator) Close() {
	o.queries.close()
	o.end()
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, pool := range o.pools {
		pool.Close()
	}
	for _, client := range o.clients {
		_ = client.Close()
	}
}

// pool returns the pool for one of the file's databases.
func (o *Operator) pool(url config.Secret) (*pg.Pool, error) {
	return opened(o, o.pools, url, func(url config.Secret) (*pg.Pool, error) { return pg.Open(o.life, url, operatorConnections) })
}

// records returns a queue's done records, or nil if its store is none or a host's memory.
func (o *Operator) records(ctx context.Context, q config.Queue) (dedup.Records, error) {
	switch q.Dedup.Store {
	case config.StorePostgres:
		pool, err := o.pool(o.cfg.Database.URL)
		if err != nil {
			return nil, err
		}
		return postgres.Records(ctx, pool, q)
	case config.StoreRedis:
		client, err := opened(o, o.clients, q.Dedup.URL, redis.Open)
		if err != nil {
			return nil, err
		}
		return redis.Records(client, q), nil
	default:
		return nil, nil
	}
}

// opened returns the one client for a URL.
func opened[T any](o *Operator, clients map[config.Secret]*T, url config.Secret, open func(config.Secret) (*T, error)) (*T, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := o.life.Err(); err != nil {
		return nil, err
	}
	if client := clients[url]; client != nil {
		return client, nil
	}
	client, err := open(url)
	if err == nil {
		clients[url] = client
	}
	return client, err
}

// sharedConn is a connection to the broker that callers share. It is dialled when it is
// first needed, and again when it is found lost.
type sharedConn struct {
	dial    func() (*broker.Conn, error)
	dialing singleflight.Group
	conn    atomic.Pointer[broker.Conn]
}

func (c *sharedConn) get(ctx context.Context) (*broker.Conn, error) {
	ready := c.dialing.DoChan("", func() (any, error) {
		if conn := c.conn.Load(); conn != nil && !conn.Closed() {
			return nil, nil
		}
		c.close()
		conn, err := c.dial()
		if err == nil {
			c.conn.Store(conn)
		}
		return nil, err
	})
	select {
	case dialled := <-ready:
		return c.conn.Load(), dialled.Err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (c *sharedConn) close() {
	if conn := c.conn.Load(); conn != nil {
		conn.Close()
	}
}
