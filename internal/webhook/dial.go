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
	d := dialer{address: addressOf(u), proxy: proxy, tls: securing(u, trust.Client())}
	if proxy != nil {
		d.proxyTLS = securing(proxy, withSystemRoots(trust))
	}
	return d
}

func addressOf(u *url.URL) string {
	if u.Scheme == "https" {
		return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "443"))
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80"))
}

// securing completes secured for u's host, or returns nil if u is not https.
func securing(u *url.URL, secured *tls.Config) *tls.Config {
	if u.Scheme != "https" {
		return nil
	}
	secured.ServerName = u.Hostname()
	secured.NextProtos = []string{"http/1.1"}
	secured.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	return secured
}

// withSystemRoots is for a token's issuer or a proxy. Either may be public while the webhook
// is private, so both kinds of authority count.
func withSystemRoots(trust config.TLS) *tls.Config {
	secured := trust.Client()
	if roots, err := x509.SystemCertPool(); err == nil && roots.AppendCertsFromPEM([]byte(trust.CA.Reveal())) {
		secured.RootCAs = roots
	}
	return secured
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

// negotiate makes a socket ready for requests. Those for an http URL go to a proxy as
// they are, since proxies commonly allow a tunnel to port 443 alone.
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

// secure adds a layer of TLS, unless secured is nil.
func (c *conn) secure(secured *tls.Config) error {
	if secured == nil {
		return nil
	}
	layer := tls.Client(c.stream, secured)
	c.stream = layer
	return layer.Handshake()
}

func (d *dialer) tunnel(stream net.Conn) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: d.address}, Host: d.address, Header: http.Header{}}
	authorizeProxy(request.Header, d.proxy)
	if err := request.Write(stream); err != nil {
		return err
	}
	// The reader swallows nothing of the server's, which in TLS waits for the client to speak.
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
