package webhook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
)

// request is what every call to one webhook has in common.
type request struct {
	fixed     []byte // the request line, and the headers that no message changes
	fixedType bool   // the file sets Content-Type
	signer    signer
	events    *cloudEvents // nil for the plain format
}

func newRequest(u, proxy *url.URL, cfg *config.Webhook, userAgent string) (*request, error) {
	signer, err := newSigner(cfg.Secrets)
	if err != nil {
		return nil, err
	}
	header := http.Header{"Host": {u.Host}, "User-Agent": {userAgent}}
	if u.User != nil {
		header.Set("Authorization", "Basic "+basicCredentials(u.User))
	}
	origin := ""
	if proxy != nil && u.Scheme == "http" { // no tunnel: the proxy reads this request
		origin = "http://" + u.Host
		authorizeProxy(header, proxy)
	}
	for name, value := range cfg.Headers { // config has refused those that are ours to set
		header.Set(name, value.Reveal())
	}

	r := &request{fixedType: header["Content-Type"] != nil, signer: signer}
	if cfg.CloudEvents {
		if r.events, err = newCloudEvents(header); err != nil {
			return nil, err
		}
	}
	fixed := bytes.NewBufferString(cfg.Method + " " + origin + target(u) + " HTTP/1.1\r\n")
	_ = header.Write(fixed) // a Buffer cannot fail
	r.fixed = fixed.Bytes()
	return r, nil
}

// target returns the path and query as they were written.
func target(u *url.URL) string {
	written := cmp.Or(u.RawPath, u.EscapedPath(), "/")
	if u.RawQuery != "" || u.ForceQuery {
		written += "?" + u.RawQuery
	}
	return string(appendEscaped(nil, written, visible))
}

func basicCredentials(user *url.Userinfo) string {
	password, _ := user.Password()
	return base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
}

// appendHead appends all that precedes the body of m's request.
func (r *request) appendHead(ctx context.Context, h head, m *message.Message, token string) head {
	h = append(h, r.fixed...)
	if token != "" {
		h.addRaw("Authorization", "Bearer "+token)
	}
	h.add("Content-Length", strconv.Itoa(len(m.Body)))
	h.describeBody(m, !r.fixedType)
	h.add("Idempotency-Key", m.ID)
	correlationID := m.CorrelationID()
	h.add("X-Request-Id", correlationID)
	h.add(message.HeaderCorrelationID, correlationID)
	h.add("kz-routing-key", m.RoutingKey)
	h.add("kz-queue", m.Queue)
	h.add("kz-attempt", strconv.Itoa(m.Attempt))

	id := m.ID
	if id == "" && (len(r.signer) > 0 || r.events != nil) {
		// A signature and a CloudEvent need an id. A random one is never taken for a duplicate.
		id = "anonymous_" + rand.Text()
	}
	h.add("webhook-id", id)
	if len(r.signer) > 0 {
		r.sign(&h, id, m.Body)
	}
	if r.events != nil {
		r.events.describe(&h, m, id)
	}

	for name, value := range m.EachProperty {
		h.addProperty(name, value)
	}
	for _, header := range m.Headers {
		switch header.Name {
		case message.HeaderType, message.HeaderVersion, message.HeaderProducer, message.HeaderOccurredAt:
			h.add(header.Name, header.Value)
		case message.HeaderCorrelationID: // sent above
		case "traceparent", "tracestate": // ctx has the span that continues them
		default:
			h.addForeign(header)
		}
	}
	propagation.TraceContext{}.Inject(ctx, carrier{head: &h})
	return append(h, "\r\n"...)
}

func (r *request) sign(h *head, id string, body []byte) {
	sent := string(appendValue(nil, id))
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	h.addRaw("webhook-timestamp", timestamp)
	h.addRaw("webhook-signature", r.signer.sign(sent, timestamp, body))
}
