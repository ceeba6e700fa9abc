package broker

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/testenv"
	"github.com/kzhost/kzhost/internal/timing"
)

func dialerOf(address string) *Dialer {
	return NewDialer(config.Broker{URLs: []config.Secret{config.Secret(address)}})
}

// frontOf returns a broker's URL by way of a listener, which passes each connection on after a delay.
func frontOf(t *testing.T, listener net.Listener, delay time.Duration) *url.URL {
	t.Helper()
	t.Cleanup(func() { _ = listener.Close() })
	u, err := url.Parse(testenv.Broker(t))
	must(t, err)
	pass := func(to, from net.Conn) {
		defer to.Close()
		_, _ = io.Copy(to, from)
	}
	go func(address string) {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if !timing.Sleep(t.Context(), delay) {
				_ = client.Close()
			} else if broker, err := net.Dial("tcp", address); err == nil {
				go pass(client, broker)
				go pass(broker, client)
			}
		}
	}(u.Host)
	u.Host = listener.Addr().String()
	return u
}

func TestTheURLsCertificatesAreUsed(t *testing.T) {
	t.Parallel()
	ours, stranger := testenv.Certificates(t), testenv.Certificates(t)
	read := func(path string) config.Secret {
		text, err := os.ReadFile(path)
		must(t, err)
		return config.Secret(text)
	}
	server := config.TLS{CA: read(ours.CA), Cert: read(ours.Cert), Key: read(ours.Key)}.Client()
	server.ClientCAs, server.ClientAuth = server.RootCAs, tls.RequireAndVerifyClientCert
	listener, err := tls.Listen("tcp", "127.0.0.1:0", server)
	must(t, err)
	u := frontOf(t, listener, 0)
	u.Scheme = "amqps"

	for _, c := range []struct {
		ca, cert, key string
		section       config.TLS
		fault         string
	}{
		{ca: ours.CA, cert: ours.Cert, key: ours.Key},
		{ca: stranger.CA, cert: ours.Cert, key: ours.Key, section: config.TLS{CA: read(ours.CA)}},
		{ca: stranger.CA, cert: ours.Cert, key: ours.Key, fault: "unknown authority"},
		{ca: ours.CA, fault: "connect to RabbitMQ"},
		{ca: ours.CA + ".missing", fault: "cacertfile in broker.url"},
		{ca: ours.Key, fault: "holds no PEM certificate"},
		{ca: ours.CA, cert: ours.Cert, key: stranger.Key, fault: "certfile and keyfile in broker.url"},
	} {
		u.RawQuery = url.Values{"cacertfile": {c.ca}, "certfile": {c.cert}, "keyfile": {c.key}}.Encode()
		dialer := dialerOf(u.String())
		dialer.cfg.TLS = c.section
		if _, err := dialer.Dial(t.Context(), "test"); (err == nil) != (c.fault == "") || err != nil && !strings.Contains(err.Error(), c.fault) {
			t.Errorf("%s: got %v, want %q", u.RawQuery, err, c.fault)
		}
	}
}

func TestConnectionTimeoutGivesASlowBrokerItsTime(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	u := frontOf(t, listener, handshakeTimeout+time.Second/2)
	_, err = dialerOf(u.String()+"?connection_timeout=90000").Dial(t.Context(), "test")
	must(t, err)
}

func TestASlowNameserverAndADeadAddressAreWaitedOut(t *testing.T) {
	t.Parallel()
	u, err := url.Parse(testenv.Broker(t))
	must(t, err)
	live := u.Hostname()
	u.Host = "rabbit.test:" + u.Port()
	dialer := dialerOf(u.String())
	dialer.lookup = func(ctx context.Context, _ string) ([]string, error) {
		const firstNameserver = 5 * time.Second
		if !timing.Sleep(ctx, firstNameserver) {
			return nil, ctx.Err()
		}
		return []string{"::1", live}, nil // the broker does not listen on the first
	}
	_, err = dialer.Dial(t.Context(), "test")
	must(t, err)

	dialer.cfg.URLs[0] += "?connection_timeout=1"
	if _, err := dialer.Dial(t.Context(), "test"); err == nil {
		t.Error("it outwaited connection_timeout")
	}
}
