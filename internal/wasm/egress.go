package wasm

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/sdk/abi"
)

const (
	maxConnectTime = 5 * time.Second
	// maxIdleTime is below the 5 s after which many servers close a connection, perhaps under a request.
	maxIdleTime = 4 * time.Second
	// maxAge ends connections that steady traffic would keep for ever, so that requests follow a name that has moved.
	maxAge = 30 * time.Second
)

// egress is a plugin's only way to the network. All its instances share the connections.
type egress struct {
	allowed []string

	mu        sync.Mutex
	transport *http.Transport
	since     time.Time // when the transport was made
}

func newEgress(q config.Queue) *egress {
	// Both steps of a connect that hangs must end before the call does: it is refused, not timed out.
	connectTime := min(q.Timeout/3, maxConnectTime)
	return &egress{allowed: q.Wasm.AllowHosts, since: time.Now(), transport: &http.Transport{
		DialContext:            (&net.Dialer{Timeout: connectTime}).DialContext,
		TLSHandshakeTimeout:    connectTime,
		MaxIdleConns:           q.Concurrency * len(q.Wasm.AllowHosts),
		MaxConnsPerHost:        q.Concurrency, // a dial outlives the request that gave up on it
		MaxIdleConnsPerHost:    q.Concurrency,
		IdleConnTimeout:        maxIdleTime,
		MaxResponseHeaderBytes: abi.MaxHTTPHead,
	}}
}

// RoundTrip may change req, which package fetch made for it.
func (e *egress) RoundTrip(req *http.Request) (*http.Response, error) {
	req.URL.Host = strings.ToLower(req.URL.Host) // so that the name dialled is the name checked
	if err := checkAllowed(e.allowed, req.URL); err != nil {
		return nil, err
	}
	propagation.TraceContext{}.Inject(req.Context(), propagation.HeaderCarrier(req.Header))
	return e.current().RoundTrip(req)
}

// current returns the transport to use. net/http has no greatest age for a connection, so the
// whole transport is replaced. The old one closes its busy connections as they fall idle.
func (e *egress) current() *http.Transport {
	e.mu.Lock()
	defer e.mu.Unlock()
	if time.Since(e.since) >= maxAge {
		e.transport.CloseIdleConnections()
		e.transport, e.since = e.transport.Clone(), time.Now()
	}
	return e.transport
}

func checkAllowed(allowed []string, u *url.URL) error {
	defaultPort, known := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	if !known {
		return errors.New("the URL must begin with http:// or https://")
	}
	host, port := u.Hostname(), cmp.Or(u.Port(), defaultPort)
	if !slices.ContainsFunc(allowed, func(entry string) bool {
		a := url.URL{Host: entry}
		return a.Hostname() == host && cmp.Or(a.Port(), port) == port
	}) {
		return fmt.Errorf("%s is not under wasm.allow-hosts", net.JoinHostPort(host, port))
	}
	return nil
}
