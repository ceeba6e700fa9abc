package config

import (
	"encoding/base64"
	"errors"
	"net/textproto"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/kzhost/kzhost/internal/message"
)

// Webhook is an HTTP handler.
type Webhook struct {
	URL         Secret
	Secrets     []Secret // each "whsec_" and base64
	Headers     map[string]Secret
	Method      string
	Statuses    map[int]message.Kind // over the default outcomes
	CloudEvents bool
	OAuth2      *OAuth2 // at most one of OAuth2 and TokenFile is set
	TokenFile   string
	Proxy       Secret // the URL of an HTTP proxy; empty for none
	TLS         TLS
}

// OAuth2 holds client credentials.
type OAuth2 struct {
	TokenURL     Secret
	ClientID     string
	ClientSecret Secret
	Scopes       []string
	Params       map[string]Secret // more fields of the token request, such as audience
}

type webhookSection struct {
	URL       setting[httpURL]               `key:"url" required:"true" shorthand:"true" stand-in:"https://unused.invalid/"`
	Secret    list[signingSecret]            `key:"secret" stand-in:"whsec_"`
	Headers   pairs[headerName, headerValue] `key:"headers" stand-in:"unused"`
	Method    setting[method]                `key:"method" default:"POST"`
	Statuses  pairs[status, outcome]         `key:"statuses"`
	Format    setting[webhookFormat]         `key:"format" default:"plain"`
	OAuth2    setting[oauth2Section]         `key:"oauth2"`
	TokenFile setting[text]                  `key:"token-file" stand-in:"unused"`
	Proxy     setting[proxyURL]              `key:"proxy" stand-in:"https://unused.invalid/"`
	TLS       tlsSection                     `key:"tls"`
}

type oauth2Section struct {
	TokenURL     setting[httpURL]        `key:"token-url" required:"true" stand-in:"https://unused.invalid/"`
	ClientID     setting[text]           `key:"client-id" required:"true" stand-in:"unused"`
	ClientSecret setting[text]           `key:"client-secret" required:"true" stand-in:"unused"`
	Scopes       list[name]              `key:"scopes"`
	Params       pairs[tokenParam, text] `key:"params" stand-in:"unused"`
}

func (w *webhookSection) check(p *problems) {
	_, header := w.Headers.value["Authorization"]
	switch {
	case w.OAuth2.given && w.TokenFile.given:
		p.addf(w.TokenFile.at, "sets the Authorization header, as oauth2 does; keep one")
	case header && (w.OAuth2.given || w.TokenFile.given):
		p.addf(w.Headers.at, "has Authorization, which oauth2 or token-file sets; keep one")
	}
	if w.TLS.given() && w.URL.usable() && !strings.HasPrefix(strings.ToLower(string(w.URL.value)), "https:") {
		p.addf(w.URL.at, "must begin with https://, since tls is set")
	}
}

func resolveWebhook(section setting[webhookSection], dir folder) *Webhook {
	if !section.given {
		return nil
	}
	w := section.value
	webhook := &Webhook{
		URL: Secret(w.URL.value), Secrets: texts[Secret](w.Secret), Headers: secrets(w.Headers),
		Method: string(w.Method.value), CloudEvents: w.Format.value == cloudEvents,
		TokenFile: dir.optional(w.TokenFile), Proxy: Secret(w.Proxy.value), TLS: w.TLS.loaded,
	}
	if w.Statuses.given {
		webhook.Statuses = map[int]message.Kind{}
	}
	for code, kind := range w.Statuses.value {
		webhook.Statuses[int(code)] = message.Kind(kind)
	}
	if o := w.OAuth2.value; w.OAuth2.given {
		webhook.OAuth2 = &OAuth2{
			TokenURL: Secret(o.TokenURL.value), Scopes: texts[string](o.Scopes), Params: secrets(o.Params),
			ClientID: string(o.ClientID.value), ClientSecret: Secret(o.ClientSecret.value),
		}
	}
	return webhook
}

type proxyURL string

func (u *proxyURL) parse(text string) error {
	*u = proxyURL(text)
	// In http://user:12/34@proxy the host is "user", and the start of the password its port.
	if parsed, err := url.Parse(text); err == nil && strings.Contains(parsed.Path+parsed.RawQuery, "@") {
		return errors.New("has an @ after its host; " + encodingHint)
	}
	return checkURL(text, "http")
}

type signingSecret string

func (s *signingSecret) parse(text string) error {
	*s = signingSecret(text)
	encoded, prefixed := strings.CutPrefix(text, "whsec_")
	if key, err := base64.StdEncoding.DecodeString(encoded); !prefixed || err != nil || len(key) == 0 {
		return errors.New("must be whsec_ followed by base64; make one with: echo whsec_$(openssl rand -base64 32)")
	}
	return nil
}

// headerName is in canonical form, so that two spellings of a name collide.
type headerName string

// The headers that describe the message or frame the request.
var ownHeader = regexp.MustCompile(`(?i)^(kz-.*|webhook-.*|idempotency-key|x-request-id|traceparent|tracestate|` +
	`content-encoding|content-length|transfer-encoding|connection|upgrade)$`)

func (n *headerName) parse(text string) error {
	*n = headerName(textproto.CanonicalMIMEHeaderKey(text))
	if !httpguts.ValidHeaderFieldName(text) {
		return errors.New("a header's name must be letters, digits and dashes, with no space or colon")
	}
	if ownHeader.MatchString(text) {
		return errors.New("kzhost sets this header itself; remove it")
	}
	return nil
}

type headerValue string

func (v *headerValue) parse(text string) error {
	*v = headerValue(text)
	if !httpguts.ValidHeaderFieldValue(text) {
		return errors.New("a header's value must have no line break or other control character")
	}
	return nil
}

// tokenParam names a field of an OAuth2 token request.
type tokenParam string

func (p *tokenParam) parse(text string) error {
	*p = tokenParam(text)
	switch text {
	case "grant_type", "client_id", "client_secret", "scope":
		return errors.New("kzhost sets this parameter itself, from client-id, client-secret and scopes; remove it")
	}
	return nil
}

type method string

func (m *method) parse(text string) error {
	return choose(m, text, "POST", "PUT", "PATCH", "DELETE")
}

type webhookFormat string

const cloudEvents = "cloudevents"

func (f *webhookFormat) parse(text string) error { return choose(f, text, "plain", cloudEvents) }

type status int

func (s *status) parse(text string) error {
	code, err := strconv.Atoi(text)
	if *s = status(code); err != nil || code < 200 || code > 599 {
		return errors.New("each key must be one HTTP status, from 200 to 599")
	}
	return nil
}

type outcome message.Kind

func (o *outcome) parse(text string) error {
	err := choose(&text, text, "done", "permanent", "failed", "unavailable", "refused")
	for kind := range message.Refused + 1 {
		if kind.String() == text {
			*o = outcome(kind)
		}
	}
	return err
}
