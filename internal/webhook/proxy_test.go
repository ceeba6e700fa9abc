package webhook

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
)

// forwardProxy lets through those who know its password, and notes what each asked for.
type forwardProxy struct {
	mu    sync.Mutex
	asked []string
}

func (p *forwardProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Proxy-Authorization") != "Basic "+basicCredentials(url.UserPassword("kzhost", "hush@")) {
		w.WriteHeader(http.StatusProxyAuthRequired)
		return
	}
	p.mu.Lock()
	p.asked = append(p.asked, r.Method+" "+r.RequestURI)
	p.mu.Unlock()
	if r.Method != http.MethodConnect {
		(&httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}, Transport: &http.Transport{DisableKeepAlives: true}}).ServeHTTP(w, r)
		return
	}
	server, err := new(net.Dialer).DialContext(r.Context(), "tcp", r.Host)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	client, _, _ := http.NewResponseController(w).Hijack() // HTTP/1.1 allows it
	defer client.Close()
	_, _ = io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n")
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}

// serveScheme serves http, or https with own's certificate.
func serveScheme(t *testing.T, scheme string, own config.TLS, handler http.Handler) string {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	if scheme == "https" {
		server.TLS = own.Client()
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	return server.URL
}

func withUser(address, userinfo string) config.Secret {
	return config.Secret(strings.Replace(address, "//", "//"+userinfo+"@", 1))
}

func TestCallsAndTokensGoThroughTheProxy(t *testing.T) {
	private := privateTLS(t)
	for _, schemes := range [][2]string{{"http", "http"}, {"http", "https"}, {"https", "http"}, {"https", "https"}} {
		t.Run(schemes[0]+" proxy to "+schemes[1], func(t *testing.T) {
			var proxy forwardProxy
			via := serveScheme(t, schemes[0], private, &proxy)
			issuer := serveScheme(t, schemes[1], private, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { issue(w, "token", 0) }))
			api := serveScheme(t, schemes[1], private, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				drain(w, r)
				if r.Header.Get("Authorization") != "Bearer token" || r.Header.Get("Proxy-Authorization") != "" || r.RequestURI != "/events?a=1" {
					t.Errorf("the webhook got %s with %v", r.RequestURI, r.Header)
				}
			}))
			cfg := config.Webhook{
				URL: config.Secret(api + "/events?a=1"), OAuth2: credentials(issuer),
				Proxy: withUser(via, "kzhost:hush%40"), TLS: config.TLS{CA: private.CA},
			}
			w := open(t, cfg)
			expect(t, call(t, w, event()), message.Done, "")
			expect(t, call(t, w, largeEvent()), message.Done, "")

			want := []string{"POST " + issuer + "/hush?key=hush", "POST " + api + "/events?a=1", "POST " + api + "/events?a=1"}
			if schemes[1] == "https" {
				want = []string{"CONNECT " + strings.TrimPrefix(issuer, "https://"), "CONNECT " + strings.TrimPrefix(api, "https://")}
			}
			proxy.mu.Lock()
			if !slices.Equal(proxy.asked, want) {
				t.Errorf("the proxy was asked for %q, not %q", proxy.asked, want)
			}
			proxy.mu.Unlock()

			cfg.Proxy = withUser(via, "kzhost:hush-wrong")
			for _, cfg.OAuth2 = range []*config.OAuth2{cfg.OAuth2, nil} {
				if o := call(t, open(t, cfg), event()); o.Kind != message.Refused || !strings.Contains(o.Summary, "HTTP 407") || strings.Contains(fmt.Sprint(o), "hush") {
					t.Errorf("with the wrong password, got %+v", o)
				}
			}
		})
	}
}

func TestAProxyThatGivesNoTunnelIsARefusal(t *testing.T) {
	silent, _ := serveRaw(t, peer.awaitClose)
	garbled, _ := serveRaw(t, func(p peer) {
		p.head()
		p.send("220 mail ready\r\n\r\n")
	})
	down := config.Secret(strings.Replace(closedPort(t), "http", "https", 1))
	for proxy, cause := range map[string]string{
		serve(t, new(forwardProxy).ServeHTTP): "the proxy answered HTTP 502",
		closedPort(t):                         "connection refused",
		garbled:                               "the proxy gave no HTTP answer",
		silent:                                "timeout",
	} {
		w := open(t, config.Webhook{URL: down, Proxy: withUser(proxy, "kzhost:hush%40")})
		if proxy == silent {
			w.limits.connectTime /= 200
		}
		expect(t, call(t, w, event()), message.Refused, "cannot connect: "+cause)
	}
}
