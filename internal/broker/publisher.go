package broker

import (
	"context"
	"fmt"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kzhost/kzhost/internal/batch"
	"github.com/kzhost/kzhost/internal/health"
	"github.com/kzhost/kzhost/internal/timing"
)

// Publisher keeps a connection open for all that a host publishes. Nothing is
// consumed on it, because an alarm blocks it whole, acks included.
type Publisher struct {
	dialer  *Dialer
	prepare func(context.Context) error
	health  *health.Part

	mu     sync.Mutex
	conn   *Conn         // nil while it is lost or blocked
	online chan struct{} // closed while conn is set
}

// NewPublisher returns a publisher that calls prepare before it uses each new connection.
func NewPublisher(dialer *Dialer, prepare func(context.Context) error, part *health.Part) *Publisher {
	return &Publisher{dialer: dialer, prepare: prepare, health: part, online: make(chan struct{})}
}

// Run connects, and connects again, until ctx ends.
func (p *Publisher) Run(ctx context.Context) error {
	for failures := 1; ctx.Err() == nil; failures++ {
		wasOnline, err := p.serve(ctx)
		if ctx.Err() == nil {
			p.set(nil, err)
		}
		if wasOnline {
			failures = 1
		}
		timing.Sleep(ctx, timing.Reconnect(failures))
	}
	return nil
}

func (p *Publisher) serve(ctx context.Context) (wasOnline bool, err error) {
	closing, cancel := timing.Linger(ctx, closeTimeout)
	defer cancel()
	conn, err := p.dialer.Dial(closing, "publisher")
	if err != nil {
		return false, err
	}
	defer conn.Close()
	closed := conn.amqp.NotifyClose(make(chan *amqp.Error, 1))
	alarms := conn.amqp.NotifyBlocked(make(chan amqp.Blocking, 8))
	if err := p.prepare(ctx); err != nil {
		return false, err
	}
	p.set(conn, nil)
	for {
		select {
		case <-ctx.Done():
			return true, nil
		case e := <-closed:
			return true, closeCause(e)
		case alarm, open := <-alarms:
			conn.blocked.Store(alarm.Active)
			switch {
			case !open:
				alarms = nil
			case alarm.Active:
				p.set(nil, fmt.Errorf("the broker blocks publishing: %s", alarm.Reason))
			default:
				p.set(conn, nil)
			}
		}
	}
}

func (p *Publisher) set(conn *Conn, cause error) {
	p.health.Report(cause)
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case conn != nil && p.conn == nil:
		close(p.online)
	case conn == nil && p.conn != nil:
		p.online = make(chan struct{})
	}
	p.conn = conn
}

// Await waits until publishing is possible, and reports whether ctx is still alive.
func (p *Publisher) Await(ctx context.Context) bool {
	p.mu.Lock()
	online := p.online
	p.mu.Unlock()
	select {
	case <-online:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Publish is Conn.Publish on the current connection. Without one it fails at once.
//
// If ctx ends first, each result is ErrOffline, though the messages may yet arrive. The
// connection is everyone's, so one caller that gives up, as in a reload, must not cut it.
func (p *Publisher) Publish(ctx context.Context, messages []*Publishing) []error {
	p.mu.Lock()
	conn := p.conn
	p.mu.Unlock()
	if conn == nil || ctx.Err() != nil {
		return batch.All(len(messages), ErrOffline)
	}
	results := make(chan []error, 1)
	go func() { results <- conn.Publish(context.WithoutCancel(ctx), messages) }() // it ends with its confirms, or with the connection
	select {
	case errs := <-results:
		return errs
	case <-ctx.Done():
		return batch.All(len(messages), ErrOffline)
	}
}
