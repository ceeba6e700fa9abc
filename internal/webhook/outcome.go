package webhook

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"mime"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/valyala/fasthttp"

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

// unreachable is the outcome of a call that got no connection.
func unreachable(err error) message.Outcome {
	cause := "TLS handshake failed"
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		cause = "DNS lookup failed"
	} else if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		cause = "TLS certificate not valid for this host, or not trusted"
	} else if errno, ok := errors.AsType[syscall.Errno](err); ok {
		cause = errno.Error()
	} else if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		cause = "timeout"
	}
	return message.Outcome{
		Kind:    message.Refused,
		Summary: "cannot connect: " + cause,
		Reason:  oneLine("cannot connect: " + err.Error()),
	}
}

// broken is the outcome of a call that got no whole answer. It does not quote
// err, since a parser's error quotes the bytes that it was given.
func broken(err error) message.Outcome {
	kind, summary := message.Failed, "the answer is not valid HTTP/1.1"
	if errors.Is(err, errLongBody) {
		summary = fmt.Sprintf("the answer's body is over %d MiB", maxAnswerBody>>20)
	} else if _, ok := errors.AsType[*fasthttp.ErrSmallBuffer](err); ok {
		summary = fmt.Sprintf("the answer's headers are over %d KiB", maxAnswerHead>>10)
	} else if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		// In TLS 1.3 a server turns a client down after the client's handshake has ended.
		kind, summary = message.Refused, "cannot connect: "+op.Err.Error()
	} else if ok || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		kind, summary = message.Unavailable, "connection closed before the answer ended"
	}
	return message.Outcome{Kind: kind, Summary: summary, Reason: summary}
}

// rejected is the outcome of any answer but a 2xx.
func rejected(a answer, secrets *strings.Replacer) message.Outcome {
	summary := "HTTP " + strconv.Itoa(a.status)
	status := strings.TrimSpace(summary + " " + http.StatusText(a.status))
	reason := status
	if a.status/100 == 3 {
		reason += ": redirects are not followed; set webhook.url to the final address"
	} else if problem := problemOf(a); problem != "" {
		reason += ": " + secrets.Replace(problem)
	}
	return message.Outcome{
		Kind:       kindOf(a.status),
		Summary:    summary,
		Reason:     oneLine(reason),
		Detail:     clip(status+"\n"+secrets.Replace(string(a.body)), maxDetail),
		RetryAfter: retryAfter(a.retryAfter, time.Now()),
		SlowDown:   a.status == http.StatusTooManyRequests,
	}
}

func kindOf(status int) message.Kind {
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

// problemOf returns what an RFC 9457 answer says, or "" for any other.
func problemOf(a answer) string {
	if mediaType, _, _ := mime.ParseMediaType(a.contentType); mediaType != "application/problem+json" {
		return ""
	}
	var p struct {
		Code                     json.RawMessage // a string or a number
		Title, Detail, RequestID string
	}
	_ = json.Unmarshal(a.body, &p) // the RFC has a member of the wrong type ignored
	var parts []string
	if code := strings.Trim(string(p.Code), `"`); code != "" && code != "null" {
		parts = append(parts, "["+code+"]")
	}
	if p.RequestID != "" {
		parts = append(parts, "(requestId "+p.RequestID+")")
	}
	// The detail goes last, as the part that may be long enough to be clipped.
	return strings.TrimSpace(strings.Join(append(parts, cmp.Or(p.Detail, p.Title)), " "))
}

// retryAfter reads seconds or a date. It saturates, and gives 0 for anything else.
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
