package test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"syscall"
	"testing"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"
)

// reserveAddress returns a loopback address on which a listener can come and go.
// An idle connection to it keeps the system from giving its port to anyone else.
func reserveAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	server, err := listener.Accept()
	must(t, err)
	t.Cleanup(func() {
		_ = client.Close()
		_ = server.Close()
	})
	return listener.Addr().String()
}

// awaitFree waits until nothing listens on an address. A process that another test
// is just starting holds a copy of every listener for a moment, even a closed one.
func awaitFree(t *testing.T, addr string) {
	t.Helper()
	eventually(t, addr+" is free", func() bool {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			_ = conn.Close()
		}
		return errors.Is(err, syscall.ECONNREFUSED)
	})
}

// link is a network path to a server that a test can break.
type link struct {
	t     *testing.T
	url   string // the server's URL, by way of this link
	proxy *toxiproxy.Proxy
}

func newLink(t *testing.T, serverURL string) *link {
	t.Helper()
	u, err := url.Parse(serverURL)
	must(t, err)
	api := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	l := &link{t: t, proxy: toxiproxy.NewProxy(api, t.Name(), reserveAddress(t), u.Host)}
	u.Host = l.proxy.Listen
	l.url = u.String()
	l.up()
	t.Cleanup(l.down)
	return l
}

// down closes every connection and refuses new ones, until up.
func (l *link) down() { l.proxy.Stop() }

// up makes the link sound again. Connections that were black-holed are closed.
func (l *link) up() {
	l.t.Helper()
	l.proxy.Stop()
	l.proxy.Toxics.ResetToxics(context.Background())
	awaitFree(l.t, l.proxy.Listen)
	must(l.t, l.proxy.Start())
}

// cut closes every connection, and accepts new ones at once.
func (l *link) cut() {
	l.t.Helper()
	l.up()
}

// blackHole swallows all bytes in both directions and closes nothing, until up.
func (l *link) blackHole() {
	l.t.Helper()
	for _, stream := range []string{"upstream", "downstream"} {
		toxic := fmt.Sprintf(`{"type": "timeout", "stream": %q, "attributes": {"timeout": 0}}`, stream)
		_, err := l.proxy.Toxics.AddToxicJson(strings.NewReader(toxic))
		must(l.t, err)
	}
}
