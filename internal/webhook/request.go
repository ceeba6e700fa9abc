package webhook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"golang.org/x/net/http/httpguts"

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
	fixed := bytes.NewBufferString(cfg.Method + " " + origin + pathAndQuery(u) + " HTTP/1.1\r\n")
	_ = header.Write(fixed) // a Buffer cannot fail
	r.fixed = fixed.Bytes()
	return r, nil
}

// pathAndQuery returns the path and query as they were written.
func pathAndQuery(u *url.URL) string {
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
			h.addPublisherHeader(header)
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

// signer holds the keys of Standard Webhooks signatures: several while rotating.
type signer [][]byte

func newSigner(secrets []config.Secret) (signer, error) {
	var keys signer
	for _, secret := range secrets {
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret.Reveal(), "whsec_"))
		if err != nil || len(key) == 0 {
			return nil, errors.New("webhook.secret: must be whsec_ followed by base64")
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// sign returns the value of webhook-signature. It hashes the body in place,
// where the reference library would copy it twice.
func (s signer) sign(id, timestamp string, body []byte) string {
	signatures := make([]string, len(s))
	for i, key := range s {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(id + "." + timestamp + "."))
		mac.Write(body)
		signatures[i] = "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
	}
	return strings.Join(signatures, " ")
}

// untyped is the type of a message with no envelope and no routing key.
const untyped = "kzhost.message"

// cloudEvents adds the attributes of CloudEvents 1.0 in HTTP's binary mode.
type cloudEvents struct {
	fixedSource bool // the file sets ce-source
}

func newCloudEvents(fixed http.Header) (*cloudEvents, error) {
	for _, name := range []string{"ce-specversion", "ce-id", "ce-type", "ce-time", "ce-correlationid"} {
		if fixed.Values(name) != nil {
			return nil, fmt.Errorf("webhook.headers: format: cloudevents sets %s itself; remove it", name)
		}
	}
	return &cloudEvents{fixedSource: fixed.Values("ce-source") != nil}, nil
}

func (c *cloudEvents) describe(h *head, m *message.Message, id string) {
	h.addAttribute("ce-specversion", "1.0")
	h.addAttribute("ce-id", id)
	h.addAttribute("ce-type", cmp.Or(m.Type(), untyped))
	h.addAttribute("ce-correlationid", m.CorrelationID())
	if !c.fixedSource {
		h.addAttribute("ce-source", sourceOf(m))
	}
	at, err := time.Parse(time.RFC3339, m.Header(message.HeaderOccurredAt))
	if err != nil {
		at = m.Properties.Timestamp.UTC()
	}
	// A receiver refuses the whole event over a time that it cannot read, such as
	// milliseconds taken for seconds, whose year has five digits.
	if text, err := at.MarshalText(); err == nil && !at.IsZero() {
		h.addAttribute("ce-time", string(text))
	}
}

// sourceOf returns a URI reference, whatever bytes the names hold.
func sourceOf(m *message.Message) string {
	if producer := m.Header(message.HeaderProducer); producer != "" {
		return "/producers/" + url.PathEscape(producer)
	}
	return "/queues/" + url.PathEscape(m.Queue)
}

// head is a request's header block as it goes on the wire. A publisher's bytes
// enter it only percent-encoded, so they cannot end a line or start another.
type head []byte

// add appends a header of ours, unless its value is empty.
func (h *head) add(name, value string) {
	if value != "" {
		*h = append(append(*h, name...), ": "...)
		*h = append(appendValue(*h, value), "\r\n"...)
	}
}

// addProperty appends an AMQP property, unless it is not set.
func (h *head) addProperty(name, value string) {
	if value != "" {
		*h = append(*h, message.PropertyPrefix...)
		h.add(name, value)
	}
}

// addPublisherHeader appends one of the publisher's own headers. The prefix keeps it from overriding
// ours.
func (h *head) addPublisherHeader(header message.Header) {
	*h = append(*h, "kz-header-"...)
	*h = append(appendEscaped(*h, header.Name, plainInName), ": "...)
	*h = append(appendValue(*h, header.Value), "\r\n"...)
}

// addAttribute appends a CloudEvents header, encoded as that standard says, unless its value is empty.
func (h *head) addAttribute(name, value string) {
	if value != "" {
		*h = append(append(*h, name...), ": "...)
		*h = append(appendEscaped(*h, value, plainInAttribute), "\r\n"...)
	}
}

// addRaw appends a header whose value is known to be printable ASCII.
func (h *head) addRaw(name, value string) {
	*h = append(append(*h, name...), ": "...)
	*h = append(append(*h, value...), "\r\n"...)
}

// carrier lets the propagator, which validates what it writes, add to a head.
type carrier struct {
	propagation.MapCarrier // empty: Inject reads nothing
	head                   *head
}

func (c carrier) Set(name, value string) { c.head.addRaw(name, value) }

// appendValue percent-encodes what a header's value cannot hold. It encodes "%" too, or the ids
// "a\n" and "a%0A" would share an Idempotency-Key.
func appendValue(b []byte, value string) []byte {
	for i := range len(value) {
		c := value[i]
		innerSpace := c == ' ' && 0 < i && i < len(value)-1 // a receiver trims the outer ones
		b = appendByte(b, c, innerSpace || (visible(c) && c != '%'))
	}
	return b
}

func appendEscaped(b []byte, s string, plain func(byte) bool) []byte {
	for i := range len(s) {
		b = appendByte(b, s[i], plain(s[i]))
	}
	return b
}

func appendByte(b []byte, c byte, plain bool) []byte {
	const hex = "0123456789ABCDEF"
	if plain {
		return append(b, c)
	}
	return append(b, '%', hex[c>>4], hex[c&0xf])
}

func visible(c byte) bool { return '!' <= c && c <= '~' }

func plainInAttribute(c byte) bool { return visible(c) && c != '%' && c != '"' }

func plainInName(c byte) bool { return c != '%' && httpguts.IsTokenRune(rune(c)) }
