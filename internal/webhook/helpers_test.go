package webhook

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
)

// patience bounds a wait that should end at once, on a loaded machine too.
const patience = 30 * time.Second

const okAnswer = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func event() *message.Message {
	envelope := message.Envelope("users", "evt.user.registered", "corr-1", time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC))
	return &message.Message{
		ID: "id-1", Queue: "mail", RoutingKey: "evt.user.registered", ContentType: "application/json",
		Attempt: 1, Headers: envelope[:], Body: []byte(`{"email": "a@example.com"}`),
	}
}

func largeEvent() *message.Message {
	m := event()
	m.Body = make([]byte, 15<<20)
	return m
}

func open(t testing.TB, cfg config.Webhook) *Webhook {
	t.Helper()
	return openIn(t, new(Pools), cfg)
}

func openIn(t testing.TB, pools *Pools, cfg config.Webhook) *Webhook {
	t.Helper()
	cfg.Method = cmp.Or(cfg.Method, http.MethodPost)
	w, err := New(config.Queue{Timeout: patience, Webhook: &cfg}, "kzhost/test", pools)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = w.Close() })
	return w
}

func openURL(t testing.TB, url string) *Webhook {
	t.Helper()
	return open(t, config.Webhook{URL: config.Secret(url)})
}

func call(t testing.TB, w *Webhook, m *message.Message) message.Outcome {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	return w.Handle(ctx, m)
}

func expect(t testing.TB, got message.Outcome, kind message.Kind, summary string) {
	t.Helper()
	if got.Kind != kind || got.Summary != summary {
		t.Fatalf("got %v %q (%s), want %v %q", got.Kind, got.Summary, got.Reason, kind, summary)
	}
}

func await[T any](t testing.TB, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(patience):
		t.Fatal("waited in vain")
		panic("unreachable")
	}
}

func serve(t testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// received is a request as net/http understood it.
type received struct {
	*http.Request
	body []byte
}

func record(t testing.TB) (url string, requests <-chan received) {
	c := make(chan received, 1)
	return serve(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		c <- received{r, body}
	}), c
}

// peer is a server's end of one connection, for answers that net/http would not give.
type peer struct {
	*net.TCPConn
	in *bufio.Reader
}

// head reads a request but for its body, and returns nil if none comes.
func (p peer) head() *http.Request {
	r, _ := http.ReadRequest(p.in)
	return r
}

// request reads a whole request, and reports whether there was one.
func (p peer) request() bool {
	r := p.head()
	if r == nil {
		return false
	}
	_, err := io.Copy(io.Discard, r.Body)
	return err == nil
}

func (p peer) send(s string) bool {
	_, err := io.WriteString(p, s)
	return err == nil
}

func (p peer) awaitClose() { _, _ = io.Copy(io.Discard, p.in) }

// serveRaw runs script on each connection, and then closes it.
func serveRaw(t testing.TB, script func(peer)) (url string, connections *atomic.Int32) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	connections = new(atomic.Int32)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			c, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			connections.Add(1)
			running.Go(func() {
				defer c.Close()
				script(peer{c, bufio.NewReader(c)})
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	return "http://" + listener.Addr().String(), connections
}
