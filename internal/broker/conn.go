// Package broker is kzhost's only user of AMQP: connections, confirmed
// publishing, deliveries and their acks. A publish succeeds only if the broker
// confirmed it and did not return it, and an ack only ever reaches the channel
// that made the delivery.
package broker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kzhost/kzhost/internal/config"
)

const closeTimeout = time.Second

var (
	// ErrOffline means that the connection is lost or blocked. What was in flight
	// may or may not have arrived.
	ErrOffline = errors.New("the broker is out of reach")
	// ErrLogin means that the broker hung up on the user, the password or the vhost.
	ErrLogin = errors.New("check the user, password and vhost in broker.url")
)

// Dialer connects to any node of a cluster, starting with the last that answered.
type Dialer struct {
	cfg    config.Broker
	lookup func(ctx context.Context, host string) ([]string, error)
	last   atomic.Int64
}

// NewDialer returns a dialer for the nodes in cfg.
func NewDialer(cfg config.Broker) *Dialer {
	return &Dialer{cfg: cfg, lookup: net.DefaultResolver.LookupHost}
}

// Dial opens a connection, which the broker lists under name. It is cut when ctx ends.
func (d *Dialer) Dial(ctx context.Context, name string) (*Conn, error) {
	var errs []error
	first := int(d.last.Load())
	for i := range d.cfg.URLs {
		node := (first + i) % len(d.cfg.URLs)
		conn, err := d.dialNode(ctx, d.cfg.URLs[node].Reveal(), name)
		if err == nil {
			d.last.Store(int64(node))
			return conn, nil
		}
		errs = append(errs, err)
	}
	return nil, offlineError{errors.Join(errs...)}
}

// offlineError is ErrOffline with a more telling text.
type offlineError struct{ error }

func (e offlineError) Unwrap() []error { return []error{ErrOffline, e.error} }

func (d *Dialer) dialNode(ctx context.Context, address, name string) (*Conn, error) {
	uri, err := amqp.ParseURI(address)
	plain, _ := url.Parse(address)
	if err != nil {
		return nil, errors.New("broker.url is not an AMQP URL") // err would quote the password
	}
	plain.Scheme = "amqp" // TLS is ours to do, since frames must lie above it
	addr := net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port))
	tcp, err := d.connect(ctx, uri)
	if err != nil {
		return nil, fmt.Errorf("connect to RabbitMQ at %s: %w; check that it runs, and the host and port in broker.url", addr, err)
	}
	sock := newSocket(ctx, tcp)
	var stream *frames
	properties := amqp.NewConnectionProperties()
	properties.SetClientConnectionName("kzhost " + name)
	inner, err := amqp.DialConfig(plain.String(), amqp.Config{
		Properties: properties,
		Dial: func(string, string) (net.Conn, error) {
			conn, err := d.secure(sock, uri)
			stream = newFrames(conn)
			return stream, err
		},
	})
	if err != nil {
		_ = sock.Close()
		if e, ok := errors.AsType[*amqp.Error](err); ok && (e.Code == amqp.AccessRefused || e.Code == amqp.NotAllowed) {
			err = fmt.Errorf("%s; %w", e.Reason, ErrLogin)
		}
		return nil, fmt.Errorf("connect to RabbitMQ at %s: %w", addr, err)
	}
	stream.limit.Store(int64(inner.Config.FrameSize))
	return &Conn{amqp: inner, sock: sock}, nil
}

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

// cut is the only way to end a call that is stuck on a blocked connection.
func (c *Conn) cut() {
	_ = c.sock.Close()
}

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
