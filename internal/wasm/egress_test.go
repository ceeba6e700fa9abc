package wasm

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/otel/propagation"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/sdk/abi"
)

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func allowing(servers ...*httptest.Server) config.Queue {
	q := queue("")
	for _, server := range servers {
		q.Wasm.AllowHosts = append(q.Wasm.AllowHosts, server.Listener.Addr().String())
	}
	return q
}

func response(t *testing.T, got message.Outcome) string {
	t.Helper()
	wantDone(t, got)
	return string(got.Effects.Events[0].Body)
}

// This asks only the decision, so none of these hosts is dialled.
func TestAllowHostsMatchesWholeNamesAndPorts(t *testing.T) {
	allowed := []string{"any.test", "tls.test:443", "[::1]:8080"}
	for address, want := range map[string]bool{
		"http://any.test": true, "https://any.test:8443/x": true, "https://tls.test": true, "http://[::1]:8080": true,
		"http://tls.test": false, "https://tls.test:444": false, "http://[::1]": false, "ftp://any.test": false,
		"http://sub.any.test": false, "http://any.test.other.test": false, "http://any.test@other.test": false, "http:///": false,
	} {
		u, err := url.Parse(address)
		if err != nil {
			t.Fatal(err)
		}
		if err := checkAllowed(allowed, u); (err == nil) != want {
			t.Errorf("%s: got %v", address, err)
		}
	}
}

func TestRequestsCarryTheTraceAndShareAConnectionUntilItIsOld(t *testing.T) {
	const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header()["Tag"] = []string{"a", "b"}
		w.WriteHeader(http.StatusTeapot)
		fmt.Fprintln(w, r.Method, r.URL, string(body), r.Header.Get("Idempotency-Key"), r.Header.Get("Traceparent"), r.RemoteAddr)
	})
	q := queue("")
	q.Wasm.AllowHosts = []string{"localhost"}
	f := startGuest(t, httpGuest, q)
	f.grants.egress.transport.IdleConnTimeout = patience
	ctx := propagation.TraceContext{}.Extract(t.Context(), propagation.MapCarrier{"traceparent": parent})
	m := &message.Message{ID: "m-7", Body: []byte(strings.Replace(server.URL, "127.0.0.1", "LocalHost", 1) + "/a?b=c")}

	first := response(t, f.Handle(ctx, m))
	wantContains(t, first, `418 I'm a teapot ["a" "b"] POST /a?b=c ping m-7 `+parent)
	if second := response(t, f.Handle(ctx, m)); second != first {
		t.Errorf("the second request came another way:\n%s%s", first, second)
	}
	f.grants.egress.since = f.grants.egress.since.Add(-maxAge)
	if third := response(t, f.Handle(ctx, m)); third == first {
		t.Error("the connection outlived its greatest age")
	}
	if f.grants.egress.transport.Proxy != nil {
		t.Error("requests may go through a proxy")
	}
}

func TestEveryHopOfARedirectMustBeAllowed(t *testing.T) {
	var reached atomic.Int32
	last := serve(t, func(w http.ResponseWriter, r *http.Request) {
		reached.Add(1)
		_, _ = io.Copy(w, r.Body)
	})
	first := serve(t, http.RedirectHandler(last.URL, http.StatusTemporaryRedirect).ServeHTTP)

	f := startGuest(t, httpGuest, allowing(first))
	for _, address := range []string{first.URL, last.URL} {
		if got := f.send("", address); got.Kind != message.Failed || !strings.Contains(got.Reason, "is not under wasm.allow-hosts") {
			t.Errorf("got %+v", got)
		}
	}
	if reached.Load() > 0 {
		t.Error("a request reached a host that is not allowed")
	}
	wantContains(t, response(t, startGuest(t, httpGuest, allowing(first, last)).send("", first.URL)), "200 OK [] ping")
}

func TestHostThatCannotBeReachedSpendsNoAttemptAndLeaksNoURL(t *testing.T) {
	plain, dead := serve(t, http.NotFound), serve(t, http.NotFound)
	f := startGuest(t, httpGuest, allowing(plain, dead))
	dead.Close()
	for _, origin := range []string{"http://SECRET@" + dead.Listener.Addr().String(), "https://" + plain.Listener.Addr().String()} {
		got := f.send("", origin+"/SECRET?token=SECRET")
		if got.Kind != message.Refused || !strings.Contains(got.Reason, "cannot connect") {
			t.Errorf("got %+v", got)
		}
		wantContains(t, f.log.String(), "cannot connect")
		if all := fmt.Sprint(got, f.log); strings.Contains(all, "SECRET") {
			t.Errorf("the URL leaked: %s", all)
		}
	}
}

func TestRequestsAreBounded(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch r.URL.Path {
		case "/hang":
			<-r.Context().Done()
		case "/body":
			_, _ = w.Write(make([]byte, abi.MaxHTTPBody+1))
		case "/head":
			w.Header().Set("Tag", strings.Repeat("x", abi.MaxHTTPHead))
		case "/reset":
			panic(http.ErrAbortHandler)
		}
	})
	q := allowing(server)
	q.Wasm.Config = map[string]config.Secret{"at-start": config.Secret(server.URL)}
	f := startGuest(t, httpGuest, q)
	for _, c := range []struct {
		kind, path string
		want       message.Kind
		reason     string
	}{
		{"", "/body", message.Failed, "over the limit of 16 MiB"},
		{"", "/head", message.Failed, "headers exceeded"},
		{"", "/reset", message.Failed, "EOF"},
		{"huge", "/", message.Failed, "a body of 16 MiB"},
		{"impatient", "/hang", message.Permanent, "gave up"},
		{"at-start", "/", message.Failed, "only while it handles a message"},
	} {
		if got := f.send(c.kind, server.URL+c.path); got.Kind != c.want || !strings.Contains(got.Reason, c.reason) {
			t.Errorf("%s %s: got %+v", c.kind, c.path, got)
		}
	}
	if got := f.sendWithin(brief, "", server.URL+"/hang"); got.Kind != message.Failed || got.Summary != "timeout" {
		t.Errorf("got %+v", got)
	}
}

func TestCallsThatWaitForResponsesAreAllInFlight(t *testing.T) {
	meet := meeting(32)
	server := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		meet(r.Context())
	})
	f := startGuest(t, httpGuest, allowing(server))
	f.neverExpire()
	var calls sync.WaitGroup
	for range 32 {
		calls.Go(func() {
			if got := f.send("", server.URL); got.Kind != message.Done {
				t.Errorf("got %+v", got)
			}
		})
	}
	calls.Wait()
}
