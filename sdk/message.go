package sdk

import (
	"encoding/json"
	"errors"

	"github.com/kzhost/kzhost/sdk/abi"
)

// Message is one delivery. It belongs to the plugin, which may keep or change it:
// no later call reuses its memory.
type Message struct {
	ID              string // the same on every attempt; empty if the publisher set none
	Type            string // the kz-type header, or else the routing key
	Version         int    // of the event's schema
	RoutingKey      string // the key that it was first published with
	CorrelationID   string // the kz-correlation-id header, or else the AMQP property
	Attempt         int    // from 1
	ContentType     string // as the publisher wrote it
	ContentEncoding string // likewise
	Body            []byte // as it was published

	headers    abi.Headers
	content    []byte // nil if the body needs no decoding
	unreadable string // why the body could not be decoded
	call       uint64 // that it came in; 0 for one that the plugin made
}

// Header returns the value of the named AMQP header, or "" if there is none.
// Names are case-sensitive.
func (m *Message) Header(name string) string {
	return m.headers.Get(name)
}

// Property returns an AMQP property as text, or "" if it is not set: "reply-to", "type",
// "app-id", "priority", "correlation-id" or, for a message with no envelope, "timestamp".
func (m *Message) Property(name string) string {
	return m.headers.Get(abi.PropertyPrefix + name)
}

// Content returns the body as its sender meant it: decompressed, in UTF-8 if it names
// another charset, and without a byte order mark. For most messages that is Body itself.
// If the body cannot be decoded, Content returns it unchanged, with the cause.
func (m *Message) Content() ([]byte, error) {
	switch {
	case m.unreadable != "":
		return m.Body, errors.New(m.unreadable)
	case m.content != nil:
		return m.content, nil
	}
	return m.Body, nil
}

// JSON decodes the message's [Message.Content] into v, as [json.Unmarshal] does.
func (m *Message) JSON(v any) error {
	content, err := m.Content()
	if err != nil && !json.Valid(content) { // the plugin may have decoded Body by itself
		return err
	}
	return json.Unmarshal(content, v)
}

// decodeMessage builds a Message that shares the memory of both slices.
func decodeMessage(head, body []byte) *Message {
	h := abi.DecodeHead(head)
	m := &Message{
		ID: h.ID, Type: h.Type, Version: h.Version, RoutingKey: h.RoutingKey, CorrelationID: h.CorrelationID,
		Attempt: h.Attempt, ContentType: h.ContentType, ContentEncoding: h.ContentEncoding, Body: body,
		headers: h.Headers,
	}
	if h.Encoded { // asked for now, since the plugin may keep m past this call
		if result, answer := askContent(); result == abi.OK {
			m.content = answer
		} else {
			m.unreadable = string(answer)
		}
	}
	return m
}
