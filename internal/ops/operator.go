// Package ops holds what operators do, apart from how it is asked for or printed.
// Nothing here needs a running host.
package ops

import (
	"context"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/contract"
	"github.com/kzhost/kzhost/internal/dedup"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// operatorConnections is the most that an operator opens to one database: one for
// a long read, one for its changes, one to publish, and one left for a status.
const operatorConnections = 4

// Operator does what operators ask, for the command line and the HTTP API alike.
// It needs no running host, connects when first asked, and is safe for concurrent use.
type Operator struct {
	cfg    *config.Config
	dialer *broker.Dialer
	life   context.Context // of its connections
	end    context.CancelFunc

	spoolLimit int64 // 0 for none

	queries   *line         // never publishes, so an alarm does not block it
	longRead  chan struct{} // holds a token while a table is read through
	absent    sync.Map      // wait queue → when it was last found missing
	reading   sync.Map      // DLQ in a round → its depth, with the letters in hand
	publisher *publisher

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
	o.queries, o.publisher = o.newLine("status"), newPublisher(o)
	return o
}

// NewHostOperator is NewOperator for a running host, whose disk no request may fill.
func NewHostOperator(cfg *config.Config) *Operator {
	o := NewOperator(cfg)
	o.spoolLimit = hostSpoolLimit
	return o
}

// UseContracts has events checked against a loaded set, and no longer against the folder.
func (o *Operator) UseContracts(set *contract.Set) { o.publisher.given.Store(set) }

// Config returns the file that the operator works on.
func (o *Operator) Config() *config.Config { return o.cfg }

// Close ends the operator's connections.
func (o *Operator) Close() {
	o.queries.close()
	o.publisher.line.close()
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
		return dedup.PostgresRecords(ctx, pool, q)
	case config.StoreRedis:
		client, err := opened(o, o.clients, q.Dedup.URL, dedup.OpenRedis)
		if err != nil {
			return nil, err
		}
		return dedup.RedisRecords(client, q), nil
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
