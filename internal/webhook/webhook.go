// Package webhook is the Handler that POSTs each message to a URL. One call is
// one request, never resent, and it is done only once a 2xx answer has ended.
package webhook

import (
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
)

// Webhook calls one queue's URL.
type Webhook struct {
	request *request
	pool    *pool
	secrets *strings.Replacer // hides what an answer echoes of the URL and the headers
}

// New returns the handler for q.Webhook. It connects only when it is first called.
func New(q config.Queue, userAgent string) (*Webhook, error) {
	u, err := url.Parse(q.Webhook.URL.Reveal())
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" {
		// The parser's own error would quote the URL.
		return nil, errors.New("webhook.url: not an HTTP URL; write it as https://host/path")
	}
	request, err := newRequest(u, q.Webhook, userAgent)
	if err != nil {
		return nil, err
	}
	return &Webhook{request: request, pool: newPool(u, q.Timeout), secrets: newRedactor(u, q.Webhook.Headers)}, nil
}

// Handle sends m and judges the answer. When ctx ends, the connection is closed,
// which is how the receiver learns that the call was abandoned.
func (w *Webhook) Handle(ctx context.Context, m *message.Message) message.Outcome {
	if ctx.Err() != nil {
		return abandoned(ctx)
	}
	c, err := w.pool.get(ctx)
	if err != nil {
		if ctx.Err() != nil {
			return abandoned(ctx)
		}
		return unreachable(err)
	}

	stop := context.AfterFunc(ctx, c.close)
	c.head = w.request.appendHead(ctx, c.head[:0], m)
	a, err := c.exchange(m.Body)
	if stop() && err == nil && a.reusable {
		w.pool.put(c)
	} else {
		c.close()
	}

	switch {
	case err == nil && a.ok():
		return message.Outcome{Kind: message.Done}
	case ctx.Err() != nil:
		return abandoned(ctx)
	case err != nil:
		return broken(err)
	default:
		return rejected(a, w.secrets)
	}
}

// Close closes the idle connections. A call that is running closes its own.
func (w *Webhook) Close() error {
	w.pool.close()
	return nil
}
