package webhook

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/kzhost/kzhost/internal/config"
)

// dialer opens connections to one address, directly or through a proxy.
type dialer struct {
	address string
	tls     *tls.Config // nil for http

	proxy    *url.URL    // nil for none
	proxyTLS *tls.Config // nil unless the proxy's own URL is https
}

// proxyError is the status with which a proxy would not let a request through.
type proxyError int

func (e proxyError) Error() string {
	if e == http.StatusProxyAuthRequired {
		return "the proxy answered HTTP 407; check the user and password in webhook.proxy"
	}
	return fmt.Sprint("the proxy answered HTTP ", int(e))
}

var errNoProxyAnswer = errors.New("the proxy gave no HTTP answer")

func newDialer(u, proxy *url.URL, trust config.TLS) dialer {
	d := dialer{address: addressOf(u), proxy: proxy, tls: tlsFor(u, trust.Client())}
	if proxy != nil {
		d.proxyTLS = tlsFor(proxy, withSystemRoots(trust))
	}
	return d
}

func addressOf(u *url.URL) string {
	if u.Scheme == "https" {
		return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "443"))
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80"))
}

// tlsFor fills in the TLS settings for u's host, or returns nil if u is not https.
func tlsFor(u *url.URL, settings *tls.Config) *tls.Config {
	if u.Scheme != "https" {
		return nil
	}
	settings.ServerName = u.Hostname()
	settings.NextProtos = []string{"http/1.1"}
	settings.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	return settings
}

// withSystemRoots returns TLS settings that trust the system's authorities as well as
// webhook.tls.ca. They are for a token server or a proxy, which may be public while the webhook is
// private.
func withSystemRoots(trust config.TLS) *tls.Config {
	settings := trust.Client()
	if roots, err := x509.SystemCertPool(); err == nil && roots.AppendCertsFromPEM([]byte(trust.CA.Reveal())) {
		settings.RootCAs = roots
	}
	return settings
}

// dial looks the name up anew each time, which is how calls follow a change in DNS.
func (d *dialer) dial(ctx context.Context) (*conn, error) {
	firstHop := d.address
	if d.proxy != nil {
		firstHop = addressOf(d.proxy)
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", firstHop)
	if err != nil {
		return nil, err
	}
	c := &conn{socket: socket.(*net.TCPConn), stream: socket, opened: time.Now()}
	stop := context.AfterFunc(ctx, c.close)
	if err = d.negotiate(c); !stop() {
		err = ctx.Err()
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// negotiate sets up the layers over a new socket: TLS to the proxy, a tunnel through it, and TLS to
// the server, each where needed. An http URL gets no tunnel, and its requests go to the proxy as
// they are, since proxies commonly allow tunnels only to port 443.
func (d *dialer) negotiate(c *conn) error {
	if err := c.secure(d.proxyTLS); err != nil {
		return err
	}
	if d.proxy != nil && d.tls != nil {
		if err := d.tunnel(c.stream); err != nil {
			return err
		}
	}
	return c.secure(d.tls)
}

// secure adds a layer of TLS, unless settings is nil.
func (c *conn) secure(settings *tls.Config) error {
	if settings == nil {
		return nil
	}
	layer := tls.Client(c.stream, settings)
	c.stream = layer
	return layer.Handshake()
}

func (d *dialer) tunnel(stream net.Conn) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: d.address}, Host: d.address, Header: http.Header{}}
	authorizeProxy(request.Header, d.proxy)
	if err := request.Write(stream); err != nil {
		return err
	}
	// This buffer cannot read past the proxy's answer: a TLS server sends nothing until the client
	// does.
	answer, err := http.ReadResponse(bufio.NewReader(io.LimitReader(stream, maxAnswerHead)), request) //nolint:bodyclose // that would read the tunnel to its end
	if err != nil {
		return errNoProxyAnswer
	}
	if answer.StatusCode/100 != 2 {
		return proxyError(answer.StatusCode)
	}
	return nil
}

func authorizeProxy(header http.Header, proxy *url.URL) {
	if proxy.User != nil {
		header.Set("Proxy-Authorization", "Basic "+basicCredentials(proxy.User))
	}
}
