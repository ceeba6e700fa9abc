package webhook

import (
	"context"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/kzhost/kzhost/internal/config"
)

const (
	maxConnectTime = 10 * time.Second
	// Many servers close a connection after 5 s of silence, and a request that
	// crosses that close on the wire is lost.
	maxIdleTime = 4 * time.Second
	// maxAge ends a connection that steady traffic would keep for ever, so that calls
	// follow a name that has moved, and reach the servers that a balancer has gained.
	maxAge = 30 * time.Second

	// An address is crowded once it has crowdingQueues times a queue's concurrency in connections,
	// or minCrowd if that is more. A call to a crowded address waits up to maxCrowdWait for a
	// connection to come free, and only then opens another. The limit is soft on purpose: hundreds
	// of queues with a backlog share a few hundred sockets, yet calls that hang can only delay the
	// others, never shut them out.
	crowdingQueues = 32
	minCrowd       = 512
	maxCrowdWait   = time.Second
)

// Pools lets webhooks that reach one address in the same way share their connections.
// Its zero value is ready for use.
type Pools struct {
	mu    sync.Mutex
	pools map[poolKey]*pool
}

// poolKey is all that a connection depends on. Credentials that go in a header are not part of it.
type poolKey struct {
	scheme, address string
	proxy           config.Secret
	trust           config.TLS
}

// join returns the pool for a webhook, which calls leave when it is closed.
func (ps *Pools) join(u, proxy *url.URL, cfg *config.Webhook) (p *pool, leave func()) {
	key := poolKey{u.Scheme, addressOf(u), cfg.Proxy, cfg.TLS}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.pools == nil {
		ps.pools = map[poolKey]*pool{}
	}
	if p = ps.pools[key]; p == nil {
		p = &pool{dialer: newDialer(u, proxy, cfg.TLS)}
		ps.pools[key] = p
	}
	p.members++
	return p, sync.OnceFunc(func() {
		ps.mu.Lock()
		defer ps.mu.Unlock()
		if p.members--; p.members == 0 {
			delete(ps.pools, key)
			p.close()
		}
	})
}

// pool keeps connections between calls. fasthttp's own pool cannot abandon a dial when a context ends.
type pool struct {
	dialer
	members int // the mutex of Pools guards it

	mu sync.Mutex
	// size counts the places in the pool. A place is an open connection, or a call's right to open
	// one.
	size int
	idle []*conn // the latest last
	// waiting is the line of calls to a crowded address. Each is sent a connection, or nil for the
	// right to open one.
	waiting []chan *conn
	sweep   *time.Timer // set while any connection is idle
	closed  bool
}

// connectLimits is what a queue's settings mean for getting a connection.
type connectLimits struct {
	crowd       int
	crowdWait   time.Duration
	connectTime time.Duration
}

// connectLimitsOf leaves a call at least two fifths of its time for the answer.
func connectLimitsOf(q config.Queue) connectLimits {
	return connectLimits{
		crowd:       max(q.Concurrency*crowdingQueues, minCrowd),
		crowdWait:   min(q.Timeout/10, maxCrowdWait),
		connectTime: min(q.Timeout/2, maxConnectTime),
	}
}

// get returns a connection that the server has not closed. The caller gives it to put or to discard.
func (p *pool) get(ctx context.Context, limits connectLimits) (*conn, error) {
	for c := p.take(ctx, limits); c != nil; c = p.take(ctx, limits) {
		if time.Since(c.idleSince) < maxIdleTime && c.quiet() {
			return c, nil
		}
		p.discard(c)
		limits.crowdWait = 0 // no call waits twice
	}
	ctx, cancel := context.WithTimeout(ctx, limits.connectTime)
	defer cancel()
	c, err := p.dial(ctx)
	if err != nil {
		p.release(nil)
	}
	return c, err
}

// take gets a place in the pool, and returns its connection, or nil if the caller is to open one.
func (p *pool) take(ctx context.Context, limits connectLimits) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		c := p.idle[last]
		p.idle = slices.Delete(p.idle, last, last+1)
		return c
	}
	if p.size >= limits.crowd {
		place := make(chan *conn, 1)
		p.waiting = append(p.waiting, place)
		p.mu.Unlock()
		select {
		case c := <-place:
			p.mu.Lock()
			return c
		case <-time.After(limits.crowdWait):
		case <-ctx.Done():
		}
		p.mu.Lock()
		i := slices.Index(p.waiting, place)
		if i < 0 {
			return <-place // it was sent one just now
		}
		p.waiting = slices.Delete(p.waiting, i, i+1)
	}
	p.size++
	return nil
}

// put takes back a connection that is ready for another request.
func (p *pool) put(c *conn) {
	if c.idleSince = time.Now(); c.idleSince.Sub(c.opened) >= maxAge {
		p.discard(c)
	} else {
		p.release(c)
	}
}

func (p *pool) discard(c *conn) {
	c.close()
	p.release(nil)
}

// release gives up a place, with its connection unless that is nil.
func (p *pool) release(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case len(p.waiting) > 0:
		p.waiting[0] <- c
		p.waiting = p.waiting[1:]
	case c == nil:
		p.size--
	case p.closed:
		c.close()
	default:
		p.idle = append(p.idle, c)
		if p.sweep == nil {
			p.sweep = time.AfterFunc(maxIdleTime, p.closeStale)
		}
	}
}

// closeStale closes the connections that have been idle too long. Calls take the most recently used
// connection, so nothing else would ever reach those left over from a burst.
func (p *pool) closeStale() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(c *conn) bool {
		stale := time.Since(c.idleSince) >= maxIdleTime
		if stale {
			c.close()
			p.size--
		}
		return stale
	})
	if len(p.idle) > 0 {
		p.sweep.Reset(maxIdleTime)
	} else {
		p.sweep = nil
	}
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		c.close()
	}
	p.idle, p.closed = nil, true
	if p.sweep != nil {
		p.sweep.Stop()
	}
}
