package webhook

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
)

// closedPort returns the address of a port that stays taken but accepts nothing:
// the near end of a connection.
func closedPort(t *testing.T) string {
	t.Helper()
	address, _ := serveRaw(t, peer.awaitClose)
	c, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(address, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return "http://" + c.LocalAddr().String()
}

func serveTLS(t *testing.T, cfg *tls.Config) *httptest.Server {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
	}))
	server.TLS, server.EnableHTTP2 = cfg, true
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

func trusting(t *testing.T, server *httptest.Server) *Webhook {
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return open(t, config.Webhook{URL: config.Secret(server.URL), TLS: config.TLS{CA: config.Secret(ca)}})
}

// awaitHangUp waits until the server's close has reached the idle connection.
func awaitHangUp(t *testing.T, w *Webhook) {
	t.Helper()
	raw, err := w.pool.idle[0].socket.SyscallConn()
	if err != nil {
		t.Fatal(err)
	}
	if err := raw.Read(readable); err != nil {
		t.Fatal(err)
	}
}

func readable(fd uintptr) bool {
	_, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
	return !errors.Is(err, syscall.EAGAIN)
}

func TestConnectionClosedWhileIdleCostsNoFailure(t *testing.T) {
	for name, farewell := range map[string]string{"silently": "", "with a 408": "HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n"} {
		t.Run(name, func(t *testing.T) {
			idle := make(chan struct{}, 1)
			address, _ := serveRaw(t, func(p peer) {
				p.request()
				p.send(okAnswer)
				select {
				case <-idle:
					p.send(farewell)
				case <-t.Context().Done():
				}
			})
			w := openURL(t, address)
			for range 3 {
				expect(t, call(t, w, event()), message.Done, "")
				idle <- struct{}{}
				awaitHangUp(t, w)
			}
		})
	}
}

func acceptAll(p peer) {
	for p.request() {
		p.send(okAnswer)
	}
}

func TestSteadyTrafficFollowsAnAddressThatMoved(t *testing.T) {
	before, _ := serveRaw(t, acceptAll)
	after, connections := serveRaw(t, acceptAll)
	w := openURL(t, before)
	expect(t, call(t, w, event()), message.Done, "")
	w.pool.address = strings.TrimPrefix(after, "http://") // what a lookup would find from now on
	for want, age := range []time.Duration{0, maxAge} {
		w.pool.idle[0].opened = time.Now().Add(-age)
		expect(t, call(t, w, event()), message.Done, "")
		expect(t, call(t, w, event()), message.Done, "")
		if got := int(connections.Load()); got != want {
			t.Errorf("at the age of %v, the new address has had %d connections", age, got)
		}
	}
}

func TestWebhooksShareConnectionsUntilTheLastIsClosed(t *testing.T) {
	hungUp := make(chan struct{}, 2)
	address, connections := serveRaw(t, func(p peer) {
		acceptAll(p)
		hungUp <- struct{}{}
	})
	var pools Pools
	webhooks := make([]*Webhook, 300)
	for i := range webhooks {
		webhooks[i] = openIn(t, &pools, config.Webhook{URL: config.Secret(address + "/" + strconv.Itoa(i))})
	}
	for _, w := range webhooks {
		expect(t, call(t, w, event()), message.Done, "")
		_ = w.Close()
	}
	await(t, hungUp)
	if got := connections.Load(); got != 1 || len(pools.pools) != 0 {
		t.Errorf("they used %d connections, and left %d pools", got, len(pools.pools))
	}
}

func TestAConnectionIsNotLentToAWebhookWithoutItsCertificate(t *testing.T) {
	private := privateTLS(t)
	address := serveMutual(t, private, tls.VersionTLS13, drain)
	var pools Pools
	expect(t, call(t, openIn(t, &pools, config.Webhook{URL: address, TLS: private}), event()), message.Done, "")
	if o := call(t, openIn(t, &pools, config.Webhook{URL: address, TLS: config.TLS{CA: private.CA}}), event()); o.Kind != message.Refused {
		t.Errorf("got %+v", o)
	}
}

func TestCallsInACrowdWaitInLineButAreNeverShutOut(t *testing.T) {
	const crowd = 4
	hanging := make(chan struct{})
	address, connections := serveRaw(t, func(p peer) {
		for r := p.head(); r != nil; r = p.head() {
			if r.Header.Get("kz-queue") == "hangs" {
				hanging <- struct{}{}
				p.awaitClose()
			}
			_, _ = io.Copy(io.Discard, r.Body)
			p.send(okAnswer)
		}
	})
	w := openURL(t, address)
	w.limits.crowd, w.limits.crowdWait = crowd, patience
	var calls sync.WaitGroup
	defer calls.Wait()
	for range 100 {
		calls.Go(func() {
			if o := call(t, w, event()); o.Kind != message.Done {
				t.Errorf("got %+v", o)
			}
		})
	}
	calls.Wait()
	if got := connections.Load(); got > crowd {
		t.Errorf("a burst opened %d connections", got)
	}

	w.limits.crowdWait = 10 * time.Millisecond
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for range crowd {
		calls.Go(func() { w.Handle(ctx, &message.Message{Queue: "hangs"}) })
		await(t, hanging)
	}
	expect(t, call(t, w, event()), message.Done, "")
}

func TestConnectionsThatNoCallNeedsAreClosed(t *testing.T) {
	hungUp := make(chan struct{})
	address, _ := serveRaw(t, func(p peer) {
		acceptAll(p)
		close(hungUp)
	})
	expect(t, call(t, openURL(t, address), event()), message.Done, "")
	await(t, hungUp)
}

func TestADeadlineBeforeThereIsAConnectionIsARefusal(t *testing.T) {
	silent, _ := serveRaw(t, peer.awaitClose)
	w := openURL(t, strings.Replace(silent, "http", "https", 1))
	for _, left := range []time.Duration{0, 20 * time.Millisecond} {
		ctx, cancel := context.WithTimeout(t.Context(), left)
		expect(t, w.Handle(ctx, event()), message.Refused, "cannot connect: timeout")
		cancel()
	}
}

func TestLongIdleConnectionIsNotTrusted(t *testing.T) {
	address, connections := serveRaw(t, acceptAll)
	w := openURL(t, address)
	expect(t, call(t, w, event()), message.Done, "")
	w.pool.idle[0].idleSince = time.Now().Add(-maxIdleTime)
	expect(t, call(t, w, event()), message.Done, "")
	if got := connections.Load(); got != 2 {
		t.Errorf("used %d connections, want 2", got)
	}
}

func TestRequestIsNeverResent(t *testing.T) {
	address, connections := serveRaw(t, func(p peer) {
		p.request()
		p.send(okAnswer)
		p.request()
		_ = p.SetLinger(0) // the close becomes a reset
	})
	w := openURL(t, address)
	expect(t, call(t, w, event()), message.Done, "")
	expect(t, call(t, w, event()), message.Unavailable, "connection closed before the answer ended")
	if got := connections.Load(); got != 1 {
		t.Errorf("used %d connections, want 1", got)
	}
}

func TestConcurrentCallsGetTheirOwnAnswers(t *testing.T) {
	const callers = 16
	address, connections := serveRaw(t, func(p peer) {
		for r := p.head(); r != nil; r = p.head() {
			_, _ = io.Copy(io.Discard, r.Body)
			p.send("HTTP/1.1 500 Oops\r\nContent-Length: 0\r\nRetry-After: " + r.Header.Get("kz-attempt") + "\r\n\r\n")
		}
	})
	w := openURL(t, address)
	var calls sync.WaitGroup
	for caller := range callers {
		calls.Go(func() {
			for i := range 50 {
				m := event()
				m.Attempt = caller*50 + i
				if o := call(t, w, m); o.RetryAfter != time.Duration(m.Attempt)*time.Second {
					t.Errorf("call %d got %+v", m.Attempt, o)
				}
			}
		})
	}
	calls.Wait()
	if got := connections.Load(); got > callers {
		t.Errorf("%d callers used %d connections", callers, got)
	}
}

func TestHTTPSDeliversAndSurvivesAnIdleClose(t *testing.T) {
	server := serveTLS(t, &tls.Config{NextProtos: []string{"h2", "http/1.1"}})
	w := trusting(t, server)
	expect(t, call(t, w, event()), message.Done, "")
	expect(t, call(t, w, largeEvent()), message.Done, "")
	server.CloseClientConnections()
	awaitHangUp(t, w)
	expect(t, call(t, w, event()), message.Done, "")
}

func TestNoConnectionIsRefused(t *testing.T) {
	silent, _ := serveRaw(t, peer.awaitClose)
	hanging, err := New(config.Queue{
		Timeout: 100 * time.Millisecond,
		Webhook: &config.Webhook{URL: config.Secret(strings.Replace(silent, "http", "https", 1))},
	}, "", new(Pools))
	if err != nil {
		t.Fatal(err)
	}
	plain := serve(t, http.NotFound)
	http1 := []string{"http/1.1"}
	for cause, w := range map[string]*Webhook{
		"connection refused":   openURL(t, closedPort(t)),
		"DNS lookup failed":    openURL(t, "http://not..a.name"), // malformed, so no resolver is asked
		"timeout":              hanging,
		"TLS handshake failed": openURL(t, strings.Replace(plain, "http", "https", 1)),
		"TLS certificate not valid for this host, or not trusted": openURL(t, serveTLS(t, &tls.Config{NextProtos: http1}).URL),
		"the server refused: tls: certificate required":           trusting(t, serveTLS(t, &tls.Config{NextProtos: http1, ClientAuth: tls.RequireAnyClientCert})),
	} {
		t.Run(cause, func(t *testing.T) { expect(t, call(t, w, event()), message.Refused, "cannot connect: "+cause) })
	}
}

func TestAddressesGetTheirDefaultPorts(t *testing.T) {
	for url, want := range map[string][2]string{
		"http://localhost/a":  {"localhost:80", "localhost"},
		"https://localhost":   {"localhost:443", "localhost"},
		"https://[::1]":       {"[::1]:443", "[::1]"},
		"http://[::1]:8080/a": {"[::1]:8080", "[::1]:8080"},
	} {
		w := openURL(t, url)
		if w.pool.address != want[0] || !strings.Contains(string(w.request.fixed), "\r\nHost: "+want[1]+"\r\n") {
			t.Errorf("%s: dials %s and sends %s", url, w.pool.address, strconv.Quote(string(w.request.fixed)))
		}
	}
}
