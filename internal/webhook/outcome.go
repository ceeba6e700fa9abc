package webhook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"github.com/valyala/fasthttp"
	"golang.org/x/net/html"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
)

const (
	maxReason = 512
	maxDetail = 2 << 10
)

// abandoned is the outcome of a call whose context ended.
func abandoned(ctx context.Context) message.Outcome {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return message.Outcome{Summary: "timeout", Reason: "timeout: the webhook did not finish its answer in time"}
	}
	return message.Outcome{Summary: "cancelled", Reason: "cancelled before the webhook finished its answer"}
}

// tokenless is the outcome of a call that got no token.
func tokenless(ctx context.Context, g grant) message.Outcome {
	if errors.Is(ctx.Err(), context.Canceled) {
		return abandoned(ctx)
	}
	return message.Outcome{Kind: message.Refused, Offline: true, Summary: "no token: " + g.failure, Reason: "no token: " + g.failure}
}

// unconnected is the outcome of a call that got no connection. Running out of time while connecting
// counts as an unreachable server, not as a slow handler.
func unconnected(ctx context.Context, err error) message.Outcome {
	if errors.Is(ctx.Err(), context.Canceled) {
		return abandoned(ctx)
	}
	return unreachable(err)
}

func unreachable(err error) message.Outcome {
	return notConnected(cmp.Or(networkCause(err), "TLS handshake failed"), err.Error())
}

func notConnected(summary, reason string) message.Outcome {
	return message.Outcome{Kind: message.Refused, Offline: true, Summary: "cannot connect: " + summary, Reason: oneLine("cannot connect: " + reason)}
}

// networkCause says why there is no connection in words that may be logged, or returns "".
func networkCause(err error) string {
	if refusal, ok := errors.AsType[proxyError](err); ok {
		return refusal.Error()
	} else if errors.Is(err, errNoProxyAnswer) {
		return errNoProxyAnswer.Error()
	} else if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "DNS lookup failed"
	} else if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "TLS certificate not valid for this host, or not trusted"
	} else if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	} else if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return "timeout"
	}
	return alertOf(err)
}

// alertOf returns the TLS alert with which the server ended the connection, or "".
func alertOf(err error) string {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return "the server refused: " + op.Err.Error()
	}
	return ""
}

// broken is the outcome of a call that got no whole answer. It does not quote
// err, since a parser's error quotes the bytes that it was given.
func broken(err error) message.Outcome {
	kind, summary := message.Failed, "the answer is not valid HTTP/1.1"
	if errors.Is(err, errLongBody) {
		summary = fmt.Sprintf("the answer's body is over %d MiB", maxAnswerBody>>20)
	} else if _, ok := errors.AsType[*fasthttp.ErrSmallBuffer](err); ok {
		summary = fmt.Sprintf("the answer's headers are over %d KiB", maxAnswerHead>>10)
	} else if alertOf(err) != "" {
		// In TLS 1.3 a server turns a client down after the client's handshake has ended.
		return unreachable(err)
	} else if _, ok := errors.AsType[*net.OpError](err); ok || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		kind, summary = message.Unavailable, "connection closed before the answer ended"
	}
	return message.Outcome{Kind: kind, Summary: summary, Reason: summary}
}

// rejected is the outcome of an answer that does not mean done.
func rejected(a answer, kind message.Kind, secrets redactor) message.Outcome {
	cause := causeOf(a.body)
	if complaint := tlsComplaints[cause]; complaint != "" && a.status == http.StatusBadRequest {
		return notConnected(complaint, complaint)
	}
	summary := "HTTP " + strconv.Itoa(a.status)
	status := strings.TrimSpace(summary + " " + http.StatusText(a.status))
	reason := status
	if a.status/100 == 3 {
		reason += ": redirects are not followed; set webhook.url to the final address"
	} else if cause != "" && !strings.HasSuffix(status, cause) { // some only repeat the status
		reason += ": " + secrets.redact(cause)
	}
	return message.Outcome{
		Kind:       kind,
		Summary:    summary,
		Reason:     oneLine(reason),
		Detail:     clip(status+"\n"+secrets.redact(string(a.body)), maxDetail),
		RetryAfter: retryAfter(a.retryAfter, time.Now()),
		SlowDown:   kind == message.Refused && a.status == http.StatusTooManyRequests,
	}
}

// kindOf returns what a status means: as the file says, or else by default.
func kindOf(status int, statuses map[int]message.Kind) message.Kind {
	if kind, ok := statuses[status]; ok {
		return kind
	}
	if status/100 == 2 {
		return message.Done
	}
	switch status {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge,
		http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity:
		return message.Permanent
	case http.StatusBadGateway, http.StatusServiceUnavailable:
		return message.Unavailable
	case http.StatusTooManyRequests:
		return message.Refused
	}
	return message.Failed
}

// retryAfter parses a Retry-After header: seconds or a date. A huge value is capped, and a
// malformed one gives 0.
func retryAfter(value string, now time.Time) time.Duration {
	if date, err := http.ParseTime(value); err == nil {
		return min(max(date.Sub(now), 0), math.MaxInt32*time.Second)
	}
	seconds, _ := strconv.ParseUint(value, 10, 31)
	return time.Duration(seconds) * time.Second
}

func oneLine(s string) string {
	return clip(strings.Join(strings.FieldsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) }), " "), maxReason)
}

// clip returns at most limit bytes of s, as valid UTF-8.
func clip(s string, limit int) string {
	return strings.ToValidUTF8(strings.TrimSpace(s[:min(len(s), limit)]), "?")
}

// causeOf extracts an error message from the body of a failed response, or returns "". Dead letters
// are grouped and replayed by their reason, and without this every HTTP 500 would look the same.
//
// It sniffs the body and ignores Content-Type, since Express labels any string text/html.
func causeOf(body []byte) string {
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	var compact bytes.Buffer
	switch {
	case json.Compact(&compact, body) == nil:
		return causeInJSON(gjson.ParseBytes(compact.Bytes()))
	case bytes.HasPrefix(body, []byte("<")):
		return causeInPage(body)
	}
	if line := firstLine(string(body)); utf8.ValidString(line) {
		return line
	}
	return ""
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return strings.TrimSpace(line)
}

// causeInJSON understands RFC 9457 and the error formats of the common frameworks. Any other JSON
// is returned whole.
func causeInJSON(answer gjson.Result) string {
	var parts []string
	if code := answer.Get("code"); code.Type == gjson.String && code.Str != "" || code.Type == gjson.Number {
		parts = append(parts, "["+code.String()+"]")
	}
	if id := answer.Get("requestId").Str; id != "" {
		parts = append(parts, "(requestId "+id+")")
	}
	// The message goes last, as the part that may be long enough to be clipped.
	if cause := strings.TrimSpace(strings.Join(append(parts, messageIn(answer, 0)), " ")); cause != "" {
		return cause
	}
	if answer.Raw == "{}" || answer.Raw == "[]" || answer.Type == gjson.Null {
		return ""
	}
	return answer.Raw
}

// messageKeys are where frameworks put an error's text, the more exact ones first: NestJS and
// Fastify have the status's name in "error", and ASP.NET a stock sentence in "title".
var messageKeys = [...]string{"detail", "message", "Message", "msg", "error_description", "errors", "error", "reason", "title"}

// messageIn returns a string itself, and of a list or an object the first message that it holds.
func messageIn(value gjson.Result, depth int) string {
	const maxDepth = 4 // enough for {"error": {"errors": [{"message": "..."}]}}
	switch {
	case depth > maxDepth:
		return ""
	case value.IsArray():
		return messageIn(value.Get("0"), depth+1)
	case !value.IsObject():
		return value.Str
	}
	for _, key := range messageKeys {
		member := value.Get(key)
		if text := messageIn(member, depth+1); text != "" {
			return text
		}
		if key == "errors" && member.IsObject() && member.Raw != "{}" { // complaints by the names of fields
			return member.Raw
		}
	}
	return ""
}

// causeInPage returns the first line of a page's stack trace, or else its title, or else its first text.
func causeInPage(page []byte) string {
	var title, first, within string
	for tokens := html.NewTokenizer(bytes.NewReader(page)); ; {
		switch tokens.Next() {
		case html.ErrorToken:
			return cmp.Or(title, first)
		case html.StartTagToken:
			name, _ := tokens.TagName()
			within = string(name)
		case html.TextToken:
			switch line := firstLine(string(tokens.Text())); {
			case line == "" || within == "style" || within == "script":
			case within == "pre":
				return line
			case within == "title":
				title = cmp.Or(title, line)
			default:
				first = cmp.Or(first, line)
			}
		default:
			within = ""
		}
	}
}

// tlsComplaints maps the pages with which nginx and Go's server report a TLS mistake to our words
// for it. They come with status 400, which is normally permanent and would dead-letter the whole
// queue, so these are treated as a failure to connect.
var tlsComplaints = map[string]string{
	"400 No required SSL certificate was sent":          "the server wants a client certificate",
	"400 The SSL certificate error":                     "the server refused the client certificate",
	"400 The plain HTTP request was sent to HTTPS port": "the server wants https",
	"Client sent an HTTP request to an HTTPS server.":   "the server wants https",
}

// Shorter text is no secret, and would match all over an answer.
const shortestSecret = 4

// redactor hides a call's token, the URL's userinfo, path and query, the proxy's userinfo, and
// the configured headers' values. Error pages repeat them, and dead letters keep error pages.
type redactor struct {
	configured *strings.Replacer
	token      string
}

func (r redactor) with(token string) redactor {
	r.token = token
	return r
}

func (r redactor) redact(s string) string {
	if len(r.token) >= shortestSecret { // first, while it is whole
		s = strings.ReplaceAll(s, r.token, config.Secret(r.token).String())
	}
	return r.configured.Replace(s)
}

func newRedactor(u, proxy *url.URL, headers map[string]config.Secret) redactor {
	secrets := []string{pathAndQuery(u), u.Path, u.RawPath, u.EscapedPath(), u.RawQuery}
	for _, values := range u.Query() {
		secrets = append(secrets, values...)
	}
	for _, address := range []*url.URL{u, proxy} {
		if address != nil && address.User != nil {
			password, _ := address.User.Password()
			secrets = append(secrets, address.User.Username(), password, basicCredentials(address.User))
		}
	}
	for _, value := range headers {
		_, token, _ := strings.Cut(value.Reveal(), " ") // as in "Bearer token"
		secrets = append(secrets, value.Reveal(), token)
	}

	// A Replacer takes the first that matches, so the longest go first.
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, secret := range secrets {
		if len(secret) >= shortestSecret {
			pairs = append(pairs, secret, config.Secret(secret).String())
		}
	}
	return redactor{configured: strings.NewReplacer(pairs...)}
}
