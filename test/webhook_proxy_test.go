package test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
)

func TestQueuesShareAConnectionThroughTheProxyThatAlsoCarriesTheirTokens(t *testing.T) {
	t.Parallel()
	behind := "http://" + reserveAddress(t) // nothing listens there, so only the proxy can answer for it
	var mu sync.Mutex
	connections := set{}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.RequestURI == behind+"/token" && r.PostFormValue("audience") == "billing":
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, `{"access_token": "for-billing"}`) // a failure shows as a call with no token
		case r.RequestURI == behind+"/events" && r.Header.Get("Authorization") == "Bearer for-billing":
			mu.Lock()
			defer mu.Unlock()
			connections.add(r.RemoteAddr)
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	defer proxy.Close()

	queues, config := numbered("billing", 8), "queues:"
	for _, name := range queues {
		config += fmt.Sprintf(`
- name: %s
  bind: [evt.%[1]s]
  webhook:
    url: %[2]s/events
    proxy: %[3]s
    oauth2: {token-url: %[2]s/token, client-id: a, client-secret: b, params: {audience: billing}}`, name, behind, proxy.URL)
	}
	w := newWorld(t, setup{config: config})
	w.start()
	for _, name := range queues {
		w.exec(insertEvents, "evt."+name, []string{name})
		w.awaitDone(name, name)
	}
	mu.Lock()
	defer mu.Unlock()
	if len(connections) == len(queues) { // a long stall between two calls may cost a connection
		t.Errorf("each of the %d queues had its own connection", len(queues))
	}
}
