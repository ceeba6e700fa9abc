package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kzhost/kzhost/internal/config"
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

func (d *Dialer) dialNode(ctx context.Context, address, name string) (*Conn, error) {
	uri, err := amqp.ParseURI(address)
	plain, _ := url.Parse(address)
	if err != nil {
		return nil, errors.New("broker.url is not an AMQP URL") // err would quote the password
	}
	// We add TLS ourselves, not the library, because frames must see the decrypted bytes.
	plain.Scheme = "amqp"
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

// The URL's connection_timeout replaces each of these.
const (
	// A resolver waits 5 s for a nameserver that is down, before it asks the next.
	lookupTimeout = 20 * time.Second
	// This is short, since there may be another address or node to try.
	connectTimeout   = 3 * time.Second
	handshakeTimeout = 5 * time.Second // RabbitMQ sits on a wrong password for 3 s
)

func timeout(uri amqp.URI, otherwise time.Duration) time.Duration {
	return cmp.Or(time.Duration(max(uri.ConnectionTimeout, 0))*time.Millisecond, otherwise)
}

// connect tries each address of a node's name. It looks the name up every time, so it follows a failover in DNS.
func (d *Dialer) connect(ctx context.Context, uri amqp.URI) (net.Conn, error) {
	looking, cancel := context.WithTimeout(ctx, timeout(uri, lookupTimeout))
	defer cancel()
	addresses, err := d.lookup(looking, uri.Host)
	dialer := net.Dialer{Timeout: timeout(uri, connectTimeout)}
	for _, address := range addresses {
		conn, failure := dialer.DialContext(ctx, "tcp", net.JoinHostPort(address, strconv.Itoa(uri.Port)))
		if failure == nil {
			return conn, nil
		}
		err = cmp.Or(err, failure)
	}
	return nil, err
}

// secure sets the deadline for the TLS and AMQP handshakes, and does the first if the URL is amqps.
func (d *Dialer) secure(sock *socket, uri amqp.URI) (net.Conn, error) {
	if err := sock.SetDeadline(time.Now().Add(timeout(uri, handshakeTimeout))); err != nil || uri.Scheme != "amqps" {
		return sock, err
	}
	cfg, err := d.tlsConfig(uri)
	if err != nil {
		return sock, err
	}
	conn := tls.Client(sock, cfg)
	return conn, conn.Handshake()
}

// tlsConfig takes from the URL's files what broker.tls does not give. They are read for
// each connection, so a renewed certificate needs no restart.
func (d *Dialer) tlsConfig(uri amqp.URI) (*tls.Config, error) {
	cfg := d.cfg.TLS.Client()
	cfg.ServerName = cmp.Or(uri.ServerName, uri.Host)
	if cfg.RootCAs == nil && uri.CACertFile != "" {
		authorities, err := os.ReadFile(uri.CACertFile)
		if err != nil {
			return nil, fmt.Errorf("cacertfile in broker.url: %w", err)
		}
		if cfg.RootCAs = x509.NewCertPool(); !cfg.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, errors.New("cacertfile in broker.url holds no PEM certificate")
		}
	}
	if cfg.Certificates == nil && uri.CertFile+uri.KeyFile != "" {
		// One file may hold both.
		pair, err := tls.LoadX509KeyPair(uri.CertFile, cmp.Or(uri.KeyFile, uri.CertFile))
		if err != nil {
			return nil, fmt.Errorf("certfile and keyfile in broker.url: %w", err)
		}
		cfg.Certificates = []tls.Certificate{pair}
	}
	return cfg, nil
}

// Account is who a broker URL logs in as, and where.
type Account struct {
	User     string
	Password config.Secret
	Vhost    string
}

// AccountOf returns the account of the first URL.
func AccountOf(cfg config.Broker) Account {
	uri, _ := amqp.ParseURI(cfg.URLs[0].Reveal()) // dialling reports one that is malformed
	return Account{User: uri.Username, Password: config.Secret(uri.Password), Vhost: uri.Vhost}
}
