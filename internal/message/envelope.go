package message

import (
	"cmp"
	"strconv"
	"strings"
	"time"
)

// The envelope: five string headers that say what a body is and where it came from.
const (
	HeaderType          = "kz-type"
	HeaderVersion       = "kz-version"
	HeaderProducer      = "kz-producer"
	HeaderCorrelationID = "kz-correlation-id"
	HeaderOccurredAt    = "kz-occurred-at"
)

// Envelope returns the envelope of an event that brings none of its own. It
// depends on its arguments alone, so every copy of an event carries the same one.
func Envelope(producer, routingKey, id string, occurredAt time.Time) [5]Header {
	return [5]Header{
		{HeaderType, routingKey},
		{HeaderVersion, strconv.Itoa(VersionOf(routingKey))},
		{HeaderProducer, producer},
		{HeaderCorrelationID, id},
		{HeaderOccurredAt, occurredAt.UTC().Format(time.RFC3339Nano)},
	}
}

// VersionOf returns n for a routing key that ends in ".v<n>", and otherwise 1.
func VersionOf(routingKey string) int {
	if i := strings.LastIndex(routingKey, ".v"); i >= 0 {
		if n, err := strconv.ParseUint(routingKey[i+2:], 10, 31); err == nil && n > 0 {
			return int(n)
		}
	}
	return 1
}

// Type returns the event's type: the envelope's, or else the routing key.
func (m *Message) Type() string {
	return cmp.Or(m.Header(HeaderType), m.RoutingKey)
}

// Version returns the event's version: the envelope's, or else the routing key's.
func (m *Message) Version() int {
	if n, err := strconv.ParseUint(m.Header(HeaderVersion), 10, 31); err == nil {
		return int(n)
	}
	return VersionOf(m.RoutingKey)
}

// CorrelationID returns the envelope's correlation id, or else the AMQP property.
func (m *Message) CorrelationID() string {
	return cmp.Or(m.Header(HeaderCorrelationID), m.Properties.CorrelationID)
}
