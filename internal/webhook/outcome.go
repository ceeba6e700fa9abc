package webhook

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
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

// tokenless is the outcome of a call that got no token.
func tokenless(ctx context.Context, g grant) message.Outcome {
	if errors.Is(ctx.Err(), context.Canceled) {
		return abandoned(ctx)
	}
	return message.Outcome{Kind: message.Refused, Offline: true, Summary: "no token: " + g.failure, Reason: "no token: " + g.failure}
}

// unconnected is the outcome of a call that got no connection, its deadline's passing included.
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
