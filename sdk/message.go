package sdk

import (
	"encoding/binary"
	"encoding/json"
	"unsafe"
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

	headers fields // names and values in turn, decoded only when asked for
}

// Header returns the value of the named AMQP header, or "" if there is none.
// Names are case-sensitive.
func (m *Message) Header(name string) string {
	for rest := m.headers; len(rest) > 0; {
		if key, value := rest.text(), rest.text(); key == name {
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
func decodeMessage(head fields, body []byte) *Message {
	return &Message{
		Attempt:       head.number(),
		Version:       head.number(),
		ID:            head.text(),
		Type:          head.text(),
		RoutingKey:    head.text(),
		CorrelationID: head.text(),
		headers:       head.bytes(),
		Body:          body,
	}
}

// fields is the unread part of a frame. Nothing writes to it, so strings can share its memory.
type fields []byte

func (f *fields) number() int {
	n := binary.LittleEndian.Uint32(*f)
	*f = (*f)[4:]
	return int(n)
}

func (f *fields) bytes() []byte {
	n := f.number()
	b := (*f)[:n]
	*f = (*f)[n:]
	return b
}

func (f *fields) text() string {
	b := f.bytes()
	return unsafe.String(unsafe.SliceData(b), len(b))
}
