package sdk

import (
	"encoding/json"
	"unsafe"

	"github.com/kzhost/kzhost/sdk/abi"
)

// Message is one delivery. It belongs to the plugin, which may keep or change it:
// no later call reuses its memory.
type Message struct {
	ID            string // the same on every attempt; empty if the publisher set none
	Type          string // the kz-type header, or else the routing key
	Version       int    // of the event's schema
	RoutingKey    string // the key that it was first published with
	CorrelationID string
	Attempt       int // from 1
	Body          []byte

	headers []byte // names and values in turn, decoded only when asked for
}

// Header returns the value of the named AMQP header, or "" if there is none.
// Names are case-sensitive.
func (m *Message) Header(name string) string {
	for r := abi.NewReader(m.headers); r.More(); {
		if key, value := shared(r.Bytes()), shared(r.Bytes()); key == name {
			return value
		}
	}
	return ""
}

// JSON decodes the body into v, as [json.Unmarshal] does.
func (m *Message) JSON(v any) error {
	return json.Unmarshal(m.Body, v)
}

// decodeMessage reads the head that docs/abi.md describes. It takes over both slices.
func decodeMessage(head, body []byte) *Message {
	r := abi.NewReader(head)
	return &Message{
		Attempt:       int(r.Number()),
		Version:       int(r.Number()),
		ID:            shared(r.Bytes()),
		Type:          shared(r.Bytes()),
		RoutingKey:    shared(r.Bytes()),
		CorrelationID: shared(r.Bytes()),
		headers:       r.Bytes(),
		Body:          body,
	}
}

// shared saves a copy: nothing writes to a head, so strings can share its memory.
func shared(b []byte) string {
	return unsafe.String(unsafe.SliceData(b), len(b))
}
