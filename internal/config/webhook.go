package config

import (
	"encoding/base64"
	"errors"
	"net/textproto"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/kzhost/kzhost/internal/message"
)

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

// token is a bearer token.
type token string

func (t *token) parse(text string) error {
	*t = token(text)
	if strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("must be ASCII with no space; make one with: openssl rand -hex 32")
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
