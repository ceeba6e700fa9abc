package config

import (
	"encoding/base64"
	"errors"
	"net/textproto"
	"regexp"
	"strings"

	"golang.org/x/net/http/httpguts"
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
