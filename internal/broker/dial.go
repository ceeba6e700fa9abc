package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// The URL's connection_timeout replaces each of these.
const (
	// A resolver waits 5 s for a nameserver that is down, before it asks the next.
	lookupTimeout = 20 * time.Second
	// This is short, since another address or node may be waiting for its turn.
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

// secure starts the clock on the handshakes, and does that of TLS if the URL asks for it.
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
