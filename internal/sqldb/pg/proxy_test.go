package pg

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/url"
	"slices"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/kzhost/kzhost/internal/config"
)

// rewrite is shown each message of the protocol that passes a proxy, and returns another to send in its place, or nil.
type rewrite func(kind byte, body []byte) pgproto3.Message

// startProxy returns the address of a proxy before the server of a URL. It asks for each connection's rewrites.
func startProxy(t *testing.T, databaseURL string, rewrites func() (toServer, toClient rewrite)) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	target := parseURL(t, databaseURL).Host
	var running sync.WaitGroup
	t.Cleanup(func() { _ = listener.Close(); running.Wait() })
	running.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			server, err := net.Dial("tcp", target)
			if err != nil {
				t.Error(err)
				return
			}
			toServer, toClient := rewrites()
			running.Go(func() { forward(server, client, 4, toServer) }) // a client's first message has no kind
			running.Go(func() { forward(client, server, 5, toClient) })
		}
	})
	return listener.Addr().String()
}

func forward(to, from net.Conn, firstHead int, change rewrite) {
	defer to.Close()
	for size := firstHead; ; size = 5 {
		head := make([]byte, size)
		if _, err := io.ReadFull(from, head); err != nil {
			return
		}
		packet := slices.Concat(head, make([]byte, binary.BigEndian.Uint32(head[size-4:])-4))
		if _, err := io.ReadFull(from, packet[size:]); err != nil {
			return
		}
		if change != nil {
			if other := change(packet[0], packet[size:]); other != nil {
				packet, _ = other.Encode(nil)
			}
		}
		if _, err := to.Write(packet); err != nil {
			return
		}
	}
}

// openAt opens a pool to the database of a URL, at other addresses.
func openAt(t *testing.T, databaseURL, addresses string, size int) *Pool {
	t.Helper()
	moved := parseURL(t, databaseURL)
	moved.Host = addresses
	pool, err := Open(context.WithoutCancel(t.Context()), config.Secret(moved.String()), size)
	must(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func parseURL(t *testing.T, text string) *url.URL {
	t.Helper()
	parsed, err := url.Parse(text)
	must(t, err)
	return parsed
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
