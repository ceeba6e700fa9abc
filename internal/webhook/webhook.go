// Package webhook is the Handler that sends each message to a URL. A call is done only once its
// answer has ended. Its request is never resent, except once with a new token after a 401, which
// says that the server did nothing.
//
// Webhook.send is one call from top to bottom: it takes a connection (pool.go), builds the request
// (request.go), writes it and reads the answer (conn.go), and judges that (outcome.go).
package webhook

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
)

// Webhook calls one queue's URL.
type Webhook struct {
	request   *request
	pool      *pool
	leavePool func()
	limits    connectLimits
	timeout   time.Duration
	bearer    *bearer // nil without oauth2 and token-file
	statuses  map[int]message.Kind
	secrets   redactor
}

// New returns the handler for q.Webhook, which takes its connections from pools. It
// connects only when it is first called.
func New(q config.Queue, userAgent string, pools *Pools) (*Webhook, error) {
	cfg := q.Webhook
	u, err := parseURL("webhook.url", cfg.URL)
	if err != nil {
		return nil, err
	}
	var proxy *url.URL
	if cfg.Proxy != "" {
		if proxy, err = parseURL("webhook.proxy", cfg.Proxy); err != nil {
			return nil, err
		}
	}
	w := &Webhook{timeout: q.Timeout, limits: connectLimitsOf(q), statuses: cfg.Statuses, secrets: newRedactor(u, proxy, cfg.Headers)}
	if w.request, err = newRequest(u, proxy, cfg, userAgent); err != nil {
		return nil, err
	}
	switch {
	case u.User != nil && (cfg.OAuth2 != nil || cfg.TokenFile != ""):
		return nil, errors.New("webhook.url: its user and password set Authorization, as oauth2 or token-file does; keep one")
	case cfg.OAuth2 != nil:
		w.bearer = newOAuth2Bearer(cfg, proxy, q.Timeout)
	case cfg.TokenFile != "":
		if w.bearer, err = newFileBearer(cfg.TokenFile); err != nil {
			return nil, err
		}
	}
	w.pool, w.leavePool = pools.join(u, proxy, cfg)
	return w, nil
}

func parseURL(key string, text config.Secret) (*url.URL, error) {
	u, err := url.Parse(text.Reveal())
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" {
		// The parser's own error would quote the URL.
		return nil, errors.New(key + ": not an HTTP URL; write it as https://host/path")
	}
	return u, nil
}

// Handle sends m and judges the answer. When ctx ends, the connection is closed,
// which is how the receiver learns that the call was abandoned.
func (w *Webhook) Handle(ctx context.Context, m *message.Message) message.Outcome {
	ctx, cancel := context.WithTimeout(ctx, w.timeout)
	defer cancel()
	if err := ctx.Err(); err != nil {
		return unconnected(ctx, err)
	}
	if w.bearer != nil {
		return w.sendWithToken(ctx, m)
	}
	outcome, _ := w.send(ctx, m, "")
	return outcome
}

// sendWithToken replaces a rejected token within the call, so that a revocation
// spends no attempt under any retry settings.
func (w *Webhook) sendWithToken(ctx context.Context, m *message.Message) message.Outcome {
	first := w.bearer.get(ctx, "")
	if first.token == "" {
		return tokenless(ctx, first)
	}
	outcome, status := w.send(ctx, m, first.token)
	if status != http.StatusUnauthorized {
		return outcome
	}
	second := w.bearer.get(ctx, first.token)
	if second.token == "" {
		return tokenless(ctx, second)
	}
	if second.token != first.token {
		outcome, _ = w.send(ctx, m, second.token)
	}
	return outcome
}

// send makes one request. It also returns the HTTP status, or 0 if the outcome did not come from
// one.
func (w *Webhook) send(ctx context.Context, m *message.Message, token string) (_ message.Outcome, status int) {
	c, err := w.pool.get(ctx, w.limits)
	if err != nil {
		return unconnected(ctx, err), 0
	}

	stop := context.AfterFunc(ctx, c.close)
	c.head = w.request.appendHead(ctx, c.head[:0], m, token)
	a, err := c.exchange(m.Body, w.statuses)
	if stop() && err == nil && a.reusable {
		w.pool.put(c)
	} else {
		w.pool.discard(c)
	}

	switch kind := kindOf(a.status, w.statuses); {
	case err == nil && kind == message.Done:
		return message.Outcome{Kind: message.Done}, a.status
	case ctx.Err() != nil:
		return abandoned(ctx), 0
	case err != nil:
		return broken(err), 0
	case a.status == http.StatusProxyAuthRequired && w.pool.proxy != nil:
		return unreachable(proxyError(a.status)), 0
	default:
		return rejected(a, kind, w.secrets.with(token)), a.status
	}
}

// Close closes the idle connections, unless another webhook shares them. A call that is running closes its own.
func (w *Webhook) Close() error {
	w.leavePool()
	return nil
}
