package broker

import (
	"fmt"
	"maps"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	// MaxName is the most bytes in an exchange, a routing key, an id or a header's name.
	MaxName = 255

	// All headers and properties travel in one frame, to which the broker adds its own.
	frameSize    = 128 << 10
	frameReserve = 4 << 10
)

// Table holds AMQP headers or arguments.
type Table = amqp.Table

// Properties is a message's body, headers and properties.
type Properties = amqp.Publishing

// Persistent is the DeliveryMode of a message that survives a restart of the broker.
const Persistent = amqp.Persistent

// Publishing is a message and where to send it.
type Publishing struct {
	Exchange, Key string
	// HasPriority has a Priority of 0 sent as that, and not as none.
	HasPriority bool
	Properties
}

// HeaderRoom returns how many more bytes of headers the message can carry, by
// the measure of HeaderSize. It is negative if there are too many.
func (p *Publishing) HeaderRoom() int {
	const fixed = 64 // the frame's own fields, and the lengths of the strings
	size := fixed + valueSize(p.Headers, 0) + len(p.ContentType) + len(p.ContentEncoding) +
		len(p.CorrelationId) + len(p.ReplyTo) + len(p.MessageId) + len(p.Type) + len(p.AppId)
	return frameSize - frameReserve - size
}

// check refuses what would make the library or the broker end the whole connection.
func (p *Publishing) check(negotiatedFrame int) error {
	for _, s := range [...]struct{ what, text string }{
		{"exchange", p.Exchange}, {"routing key", p.Key}, {"message id", p.MessageId}, {"correlation id", p.CorrelationId},
		{"content type", p.ContentType}, {"content encoding", p.ContentEncoding}, {"reply-to", p.ReplyTo},
		{"type", p.Type}, {"app id", p.AppId}, {"user id", p.UserId}, {"expiration", p.Expiration},
	} {
		if len(s.text) > MaxName {
			return fmt.Errorf("its %s is longer than %d bytes", s.what, MaxName)
		}
	}
	if p.HeaderRoom() < frameSize-negotiatedFrame {
		return fmt.Errorf("its headers do not fit one frame, or have a name longer than %d bytes, over %d entries in one place or over %d levels",
			MaxName, maxElements, maxDepth)
	}
	return nil
}

// checkTypes refuses a header whose value AMQP has no type for.
func (p *Publishing) checkTypes() error {
	if err := p.Headers.Validate(); err != nil {
		return fmt.Errorf("its headers cannot be sent: %w", err)
	}
	return nil
}

// unsendable is the size of what cannot be sent at all.
const unsendable = 2 * frameSize

// HeaderSize returns no less than the bytes that a header takes on the wire.
func HeaderSize(name string, value any) int {
	return entrySize(name, value, 1)
}

func entrySize(name string, value any, depth int) int {
	if len(name) > MaxName {
		return unsendable
	}
	// Counting each entry as at least this much means that headers that fit a frame also stay under
	// maxElements, so one check covers both limits.
	return max(1+len(name)+valueSize(value, depth), frameSize/maxElements)
}

func valueSize(value any, depth int) int {
	size := 5 // a type and a length
	var entries int
	switch v := value.(type) {
	case string:
		return size + len(v)
	case []byte:
		return size + len(v)
	case []any:
		entries = len(v)
		for _, item := range v {
			size += valueSize(item, depth+1)
		}
	case Table:
		entries = len(v)
		for name, item := range v {
			size += entrySize(name, item, depth+1)
		}
	default:
		return 9 // no number or time takes more than a type and 8 bytes
	}
	if depth > maxDepth || entries > maxElements && depth > 0 {
		return unsendable
	}
	return size
}

// Carrier lets OpenTelemetry read and write a trace in headers.
type Carrier Table

// Get returns a header, if it is text.
func (c Carrier) Get(name string) string {
	text, _ := c[name].(string)
	return text
}

// Set writes a header.
func (c Carrier) Set(name, value string) { c[name] = value }

// Keys returns the names of the headers.
func (c Carrier) Keys() []string {
	return slices.Collect(maps.Keys(c))
}
