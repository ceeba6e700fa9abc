// Package broker is kzhost's only user of AMQP: connections, confirmed publishing, deliveries and
// their acks. A publish succeeds only if the broker confirmed it and did not return it, and an ack
// only ever reaches the channel that made the delivery.
//
// There are three ways to read a queue: a Subscription feeds a consumer, Subscription.Move empties
// one queue into another, and a Rotation looks through a queue by moving its messages to the back.
// "The library" is amqp091-go; frames.go and priority.go work around its limits.
package broker

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const closeTimeout = time.Second

// Conn is one connection. It never reconnects: its user dials another.
type Conn struct {
	amqp    *amqp.Connection
	sock    *socket
	blocked atomic.Bool // by a memory or disk alarm

	exchanges sync.Map // names known to exist

	mu   sync.Mutex
	idle []*channel
}

// Closed reports whether the connection has ended.
func (c *Conn) Closed() bool {
	return c.amqp.IsClosed()
}

// version returns the release that the broker says it is, such as "4.2.5".
func (c *Conn) version() string { return Text(c.amqp.Properties["version"]) }

// olderThan reports whether the broker is known to be older than a release.
func (c *Conn) olderThan(major, minor int) bool {
	its := make([]int, 2)
	_, err := fmt.Sscanf(c.version(), "%d.%d", &its[0], &its[1])
	return err == nil && slices.Compare(its, []int{major, minor}) < 0
}

// Close ends the connection, politely if the broker answers in time.
func (c *Conn) Close() {
	cut := time.AfterFunc(closeTimeout, c.cut)
	defer cut.Stop()
	_ = c.amqp.Close()
	c.cut()
}

// cut closes the socket without AMQP's closing handshake. Nothing else ends a call that is stuck on
// a connection that the broker has blocked.
func (c *Conn) cut() {
	_ = c.sock.Close()
}

// maxUnconfirmed bounds the publishes in flight on one channel. The channel has
// room for as many returns, because the library drops one that finds no room.
const maxUnconfirmed = 1024

// channel is an AMQP channel in confirm mode. The broker refuses a request by closing its channel,
// so each is lent to one caller at a time, and a refusal harms no one else.
type channel struct {
	*amqp.Channel
	closed  <-chan *amqp.Error
	returns <-chan amqp.Return // nil until the first publish
}

func (c *Conn) takeChannel() (*channel, error) {
	c.mu.Lock()
	for len(c.idle) > 0 {
		ch := c.idle[len(c.idle)-1]
		c.idle = c.idle[:len(c.idle)-1]
		if !ch.IsClosed() {
			c.mu.Unlock()
			return ch, nil
		}
	}
	c.mu.Unlock()

	inner, err := c.amqp.Channel()
	if err != nil {
		return nil, classify(err)
	}
	ch := &channel{Channel: inner, closed: inner.NotifyClose(make(chan *amqp.Error, 1))}
	return ch, classify(inner.Confirm(false))
}

func (c *Conn) putChannel(ch *channel) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idle = append(c.idle, ch)
}

func (c *Conn) request(do func(*amqp.Channel) error) error {
	ch, err := c.takeChannel()
	if err != nil {
		return err
	}
	defer c.putChannel(ch)
	return classify(do(ch.Channel))
}

var (
	// ErrOffline means that the connection is lost or blocked. What was in flight
	// may or may not have arrived.
	ErrOffline = errors.New("the broker is out of reach")
	// ErrLogin means that the broker hung up on the user, the password or the vhost.
	ErrLogin = errors.New("check the user, password and vhost in broker.url")
)

// offlineError is ErrOffline with a more telling text.
type offlineError struct{ error }

func (e offlineError) Unwrap() []error { return []error{ErrOffline, e.error} }

// RefusedError is the broker's refusal of one request. The connection lives on.
type RefusedError struct {
	Code   int
	Reason string
}

func (e *RefusedError) Error() string {
	return "the broker refused it: " + e.Reason
}

func isRefused(err error) bool {
	_, ok := errors.AsType[*RefusedError](err)
	return ok
}

// classify turns an error of the library into a RefusedError or ErrOffline.
func classify(err error) error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*amqp.Error](err); ok && e.Server && e.Recover {
		return &RefusedError{Code: e.Code, Reason: e.Reason}
	}
	return fmt.Errorf("%w: %w", ErrOffline, err)
}

// closeCause reads why a channel or connection ended from its NotifyClose channel.
func closeCause(e *amqp.Error) error {
	if e == nil {
		return ErrOffline
	}
	return classify(e)
}
