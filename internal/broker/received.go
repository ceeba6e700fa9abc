package broker

import (
	"encoding/json"
	"math"
	"math/big"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kzhost/kzhost/internal/message"
)

// Received is a message as the broker handed it over.
type Received struct {
	raw amqp.Delivery
}

// Exchange returns the exchange that the message last passed through.
func (r *Received) Exchange() string { return r.raw.Exchange }

// Headers returns the headers, which the caller must not change.
func (r *Received) Headers() Table { return r.raw.Headers }

// Body returns the body.
func (r *Received) Body() []byte { return r.raw.Body }

// Parked returns what a message carries that has come back from a wait queue, which it does through the default exchange.
func (r *Received) Parked() (message.Parked, bool) {
	table, ok := r.raw.Headers[message.HeaderParked].(Table)
	if !ok || r.raw.Exchange != "" {
		return message.Parked{}, false
	}
	return message.DecodeParked(table), true
}

// Redeliveries returns how often a quorum queue has had to take the message back.
func (r *Received) Redeliveries() int {
	if !r.raw.Redelivered {
		return 0 // any count is then the publisher's, not the broker's
	}
	return Int(r.raw.Headers["x-delivery-count"])
}

// Message returns the message in a handler's terms, without the broker's bookkeeping.
func (r *Received) Message() message.Message {
	headers := make([]message.Header, 0, len(r.raw.Headers))
	for name, value := range r.raw.Headers {
		if !isBookkeeping(name) {
			headers = append(headers, message.Header{Name: name, Value: Text(value)})
		}
	}
	return message.Message{
		ID:              r.raw.MessageId,
		RoutingKey:      r.raw.RoutingKey,
		ContentType:     r.raw.ContentType,
		ContentEncoding: r.raw.ContentEncoding,
		Headers:         headers,
		Body:            r.raw.Body,
		Properties: message.Properties{
			CorrelationID: r.raw.CorrelationId, ReplyTo: r.raw.ReplyTo, Type: r.raw.Type,
			AppID: r.raw.AppId, Priority: r.raw.Priority, Timestamp: r.raw.Timestamp,
		},
	}
}

// Republish returns a persistent copy for another destination. It leaves out
// what would route the copy elsewhere too (CC, BCC), have it refused (user_id),
// or make it expire.
func (r *Received) Republish(exchange, key string) *Publishing {
	headers := make(Table, len(r.raw.Headers))
	for name, value := range r.raw.Headers {
		if !isBookkeeping(name) && name != "CC" && name != "BCC" {
			headers[name] = value
		}
	}
	return &Publishing{Exchange: exchange, Key: key, HasPriority: r.HasPriority(), Properties: Properties{
		Headers:         headers,
		ContentType:     r.raw.ContentType,
		ContentEncoding: r.raw.ContentEncoding,
		DeliveryMode:    Persistent,
		Priority:        r.raw.Priority,
		CorrelationId:   r.raw.CorrelationId,
		ReplyTo:         r.raw.ReplyTo,
		MessageId:       r.raw.MessageId,
		Timestamp:       r.raw.Timestamp,
		Type:            r.raw.Type,
		AppId:           r.raw.AppId,
		Body:            r.raw.Body,
	}}
}

func isBookkeeping(header string) bool {
	return IsDeathRecord(header) || header == "x-delivery-count" || header == "x-acquired-count"
}

// IsDeathRecord reports whether the broker writes that header as it dead-letters a message.
func IsDeathRecord(header string) bool {
	return header == "x-death" || strings.HasPrefix(header, "x-first-death-") || strings.HasPrefix(header, "x-last-death-")
}

// Int returns a header's value if it is a 32-bit or 64-bit integer, and otherwise 0.
func Int(value any) int {
	switch v := value.(type) {
	case int32:
		return int(v)
	case int64:
		return int(v)
	}
	return 0
}

// Route returns the routing key that the message last had, and its time to live
// in milliseconds, which is "" for none.
func (r *Received) Route() (key, expiration string) {
	return r.raw.RoutingKey, r.raw.Expiration
}

// Text renders a header's value as message.Header describes; an absent one is "".
func Text(value any) string {
	switch v := value.(type) {
	case nil:
		return ""
	case string:
		return v
	case []byte:
		return string(v)
	}
	value = forJSON(value)
	if text, ok := value.(string); ok {
		return text
	}
	text, _ := json.Marshal(value) // forJSON leaves nothing that could fail
	return string(text)
}

// forJSON replaces, at any depth, what encoding/json would refuse or would write as a Go struct.
func forJSON(value any) any {
	switch v := value.(type) {
	case time.Time:
		return v.UTC().Format(time.RFC3339)
	case amqp.Decimal:
		divisor := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(v.Scale)), nil)
		return json.Number(new(big.Rat).SetFrac(big.NewInt(int64(v.Value)), divisor).FloatString(int(v.Scale)))
	case float32:
		return finiteOrNamed(float64(v), value)
	case float64:
		return finiteOrNamed(v, value)
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = forJSON(item)
		}
		return items
	case Table:
		fields := make(Table, len(v))
		for name, field := range v {
			fields[name] = forJSON(field)
		}
		return fields
	}
	return value
}

// finiteOrNamed returns value, or the name that JavaScript and Java give a float that JSON has no number for.
func finiteOrNamed(f float64, value any) any {
	switch {
	case math.IsNaN(f):
		return "NaN"
	case math.IsInf(f, 1):
		return "Infinity"
	case math.IsInf(f, -1):
		return "-Infinity"
	}
	return value
}
