package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/time/rate"

	"github.com/kzhost/kzhost/internal/bom"
	"github.com/kzhost/kzhost/internal/config"
)

// bearer holds the token that all calls to a webhook share. There is no background refresh: the
// first call that needs a new token fetches it, under that call's own context.
type bearer struct {
	fetch  func(context.Context) grant
	budget *rate.Limiter // of fetches
	lock   chan struct{} // held during a fetch; a channel, so that waiting ends with a context
	latest atomic.Pointer[grant]
	// failedAt is when the early renewal of a valid token last failed. The lock guards it.
	failedAt time.Time
}

// renewAgain is the wait between tries at an early renewal. A token server that hangs delays the
// call that asks it, so not every call should.
const renewAgain = 10 * time.Second

// grant is the result of one fetch.
type grant struct {
	token   string
	renewAt time.Time // zero for a token that serves until it is rejected
	expiry  time.Time
	failure string // why there is no token, in words that may be logged
}

func newBearer(fetch func(context.Context) grant, budget *rate.Limiter) *bearer {
	b := &bearer{fetch: fetch, budget: budget, lock: make(chan struct{}, 1)}
	b.latest.Store(&grant{failure: "timeout"})
	return b
}

// get returns the latest grant. It first fetches a new one if the last fetch failed, if the token
// is due for renewal, or if it is the one that the caller has just seen rejected.
func (b *bearer) get(ctx context.Context, rejected string) grant {
	seen := b.latest.Load()
	if seen.token != "" && seen.token != rejected && (seen.renewAt.IsZero() || time.Now().Before(seen.renewAt)) {
		return *seen
	}
	if seen.token != rejected && time.Now().Before(seen.expiry) {
		return b.renew(ctx, seen)
	}
	select {
	case b.lock <- struct{}{}:
		defer func() { <-b.lock }()
	case <-ctx.Done():
		return grant{failure: "timeout"}
	}
	if latest := b.latest.Load(); latest != seen || !b.budget.Allow() {
		return *latest
	}
	fetched := b.fetch(ctx)
	// A fetch that failed only because this call ended is not shared: the next call tries for
	// itself.
	if fetched.token != "" || ctx.Err() == nil {
		b.latest.Store(&fetched)
	}
	return fetched
}

// renew replaces a token that is due for renewal but has not expired. If another call is already
// fetching, this one goes ahead with the old token.
func (b *bearer) renew(ctx context.Context, due *grant) grant {
	select {
	case b.lock <- struct{}{}:
		defer func() { <-b.lock }()
	default:
		return *due
	}
	if b.latest.Load() == due && time.Since(b.failedAt) >= renewAgain && b.budget.Allow() {
		if fetched := b.fetch(ctx); fetched.token != "" {
			b.latest.Store(&fetched)
		} else {
			b.failedAt = time.Now()
		}
	}
	return *b.latest.Load()
}

// isToken reports whether s can follow "Bearer " in a header.
func isToken(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return r < '!' || r > '~' })
}

// Issuers meter their tokens, and a webhook that answers 401 to all would
// otherwise have one fetched for each message.
const (
	fetchesPerSecond = 1
	fetchesAtOnce    = 5
)

// issuer is an OAuth2 token endpoint, asked with client credentials.
type issuer struct {
	credentials clientcredentials.Config
	client      *http.Client
	fetchTime   time.Duration
}

func newOAuth2Bearer(cfg *config.Webhook, proxy *url.URL, callTimeout time.Duration) *bearer {
	// A fetch and a connect that both hang must end before their call does.
	fetchTime := min(callTimeout/3, maxConnectTime)

	params := url.Values{}
	for name, value := range cfg.OAuth2.Params {
		params.Set(name, value.Reveal())
	}
	i := &issuer{
		credentials: clientcredentials.Config{
			TokenURL: cfg.OAuth2.TokenURL.Reveal(), Scopes: cfg.OAuth2.Scopes, EndpointParams: params,
			ClientID: cfg.OAuth2.ClientID, ClientSecret: cfg.OAuth2.ClientSecret.Reveal(),
		},
		client: &http.Client{
			// A redirect would take the secret to wherever it points.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			Transport: &http.Transport{
				DialContext:            (&net.Dialer{Timeout: fetchTime}).DialContext,
				TLSHandshakeTimeout:    fetchTime,
				TLSClientConfig:        withSystemRoots(cfg.TLS),
				Proxy:                  http.ProxyURL(proxy),
				OnProxyConnectResponse: checkTunnel,
				DisableKeepAlives:      true,
				MaxResponseHeaderBytes: maxAnswerHead,
			},
		},
		fetchTime: fetchTime,
	}
	return newBearer(i.fetch, rate.NewLimiter(fetchesPerSecond, fetchesAtOnce))
}

// checkTunnel names a proxy's refusal by its status. net/http's own error has only the proxy's words.
func checkTunnel(_ context.Context, _ *url.URL, _ *http.Request, answer *http.Response) error {
	if answer.StatusCode != http.StatusOK {
		return proxyError(answer.StatusCode)
	}
	return nil
}

func (i *issuer) fetch(ctx context.Context) grant {
	ctx, cancel := context.WithTimeout(ctx, i.fetchTime)
	defer cancel()
	token, err := i.credentials.Token(context.WithValue(ctx, oauth2.HTTPClient, i.client))
	if err != nil || !isToken(token.AccessToken) {
		return grant{failure: "webhook.oauth2: " + whyNoToken(ctx, err)}
	}
	g := grant{token: token.AccessToken, expiry: token.Expiry}
	if !token.Expiry.IsZero() {
		g.renewAt = token.Expiry.Add(-time.Until(token.Expiry) / 10)
	}
	return g
}

// whyNoToken never quotes err, which can hold the URL and the issuer's answer.
func whyNoToken(ctx context.Context, err error) string {
	if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		why := fmt.Sprint("the token-url answered HTTP ", answer.Response.StatusCode)
		switch code := answer.ErrorCode; {
		case answer.Response.StatusCode/100 == 3:
			why += "; redirects are not followed, so set it to the final address"
		case code == "invalid_client" || code == "unauthorized_client":
			why += " (" + code + "); check client-id and client-secret"
		case code == "invalid_scope":
			why += " (" + code + "); check scopes"
		case code == "access_denied" || code == "invalid_target":
			why += " (" + code + "); check the audience or resource under params"
		case code == "invalid_request" || code == "invalid_grant" || code == "unsupported_grant_type":
			why += " (" + code + ")"
		}
		return why
	}
	if ctx.Err() != nil {
		return "the token-url did not answer in time"
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return "cannot reach the token-url: " + cmp.Or(networkCause(failed.Err), "no HTTP answer")
	}
	return "the token-url's answer holds no usable access_token"
}

const (
	maxTokenFile = 64 << 10
	// rereadAfter is how long a token from a file is used before the file is read again. Unlike a
	// file watcher, this also notices a swapped symlink, which is how Kubernetes updates a secret.
	rereadAfter = 100 * time.Millisecond
)

func newFileBearer(path string) (*bearer, error) {
	if _, err := readToken(path); err != nil {
		return nil, err
	}
	return newBearer(func(context.Context) grant {
		token, err := readToken(path)
		if err != nil {
			return grant{failure: err.Error()}
		}
		return grant{token: token, renewAt: time.Now().Add(rereadAfter)}
	}, rate.NewLimiter(rate.Inf, 0)), nil
}

func readToken(path string) (string, error) {
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		// The path is not quoted, in case it is the token itself.
		return "", errors.New("webhook.token-file: no such file; give the path of a file that holds the token")
	} else if err != nil {
		return "", fmt.Errorf("webhook.token-file: %w", errors.Unwrap(err))
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(bom.Strip(file), maxTokenFile+1))
	if err != nil {
		return "", fmt.Errorf("webhook.token-file: %w", err)
	}
	token := strings.TrimSpace(string(text))
	if len(text) > maxTokenFile || !isToken(token) {
		return "", fmt.Errorf(`webhook.token-file: %s must hold the token alone, without "Bearer": ASCII with no space, %d KiB at most`,
			path, maxTokenFile>>10)
	}
	return token, nil
}
