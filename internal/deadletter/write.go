package deadletter

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kzhost/kzhost/internal/broker"
)

// The headers that a dead letter gains.
const (
	headerReason     = "x-exception-message"
	headerDetail     = "x-exception-stacktrace"
	HeaderExchange   = "x-original-exchange"
	HeaderRoutingKey = "x-original-routingKey"
	headerAttempts   = "kz-attempts"
	headerFailedAt   = "kz-failed-at"
	headerDropped    = broker.HeaderDropped
)

const (
	maxReason = 1 << 10
	maxDetail = 16 << 10
)

// Failure is why and when a message died, and where it first came from.
type Failure struct {
	Reason     string    `json:"reason"`
	Detail     string    `json:"detail,omitempty"`
	Exchange   string    `json:"exchange"`
	RoutingKey string    `json:"routingKey"`
	Attempts   int       `json:"attempts,omitempty"`
	FailedAt   time.Time `json:"failedAt,omitzero"`
}

// Mark makes a copy of a message into its dead letter. Where the headers would
// not fit one frame the detail is cut short, and then the largest are dropped.
func Mark(letter *broker.Publishing, f Failure) {
	headers := letter.Headers
	// A message has these if another tool has moved it out of a DLQ.
	maps.DeleteFunc(headers, func(name string, _ any) bool { return isDLQHeader(name) })
	if letter.Priority == 0 { // with none, it would get ahead of every letter that has been read
		lower(letter)
	}
	headers[headerReason] = clip(f.Reason, maxReason)
	headers[HeaderExchange] = f.Exchange[:min(len(f.Exchange), broker.MaxName)]
	headers[HeaderRoutingKey] = f.RoutingKey[:min(len(f.RoutingKey), broker.MaxName)]
	headers[headerAttempts] = strconv.Itoa(f.Attempts)
	headers[headerFailedAt] = f.FailedAt.UTC().Format(time.RFC3339Nano)
	fit(letter, f.Detail)
}

// fit gives a letter as much of its detail as one frame has room for.
func fit(letter *broker.Publishing, detail string) {
	letter.Headers[headerDetail] = ""
	Trim(letter)
	letter.Headers[headerDetail] = clip(detail, min(maxDetail, max(letter.HeaderRoom(), 0)))
}

// Trim drops the largest headers of a message that does not fit one frame, and lists them in another.
func Trim(letter *broker.Publishing) {
	if letter.HeaderRoom() >= 0 {
		return
	}
	headers := letter.Headers
	headers[headerDropped] = strings.Repeat(" ", maxReason) // keeps room for the list
	size := func(name string) int { return broker.HeaderSize(name, headers[name]) }
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(headers)), isOurs)
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(size(b), size(a)) })
	dropped := 0
	for room := letter.HeaderRoom(); room < 0 && dropped < len(names); dropped++ {
		room += size(names[dropped])
		delete(headers, names[dropped])
	}
	headers[headerDropped] = clip(strings.Join(names[:dropped], ", "), maxReason)
}

func isOurs(header string) bool {
	return IsFailureHeader(header) || header == headerDropped || isDLQHeader(header)
}

// IsFailureHeader reports whether a message gains that header by becoming a dead letter.
func IsFailureHeader(name string) bool {
	switch name {
	case headerReason, headerDetail, HeaderExchange, HeaderRoutingKey, headerAttempts, headerFailedAt:
		return true
	}
	return false
}

// clip returns at most limit bytes of text, as valid UTF-8.
func clip(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "?")
}

// Origin returns where a message was first published, if a replay or a
// migration has put it back in its queue.
func Origin(r *broker.Received) (exchange, routingKey string, ok bool) {
	routingKey, ok = r.Headers()[HeaderRoutingKey].(string)
	exchange, _ = r.Headers()[HeaderExchange].(string)
	return exchange, routingKey, ok && putBack(r.Exchange()) && len(routingKey) <= broker.MaxName && len(exchange) <= broker.MaxName
}
