package abi

import "unsafe"

// PropertyPrefix goes before an AMQP property's name to make the header that holds it.
const PropertyPrefix = "kz-property-"

// Head is all of a message but its body.
type Head struct {
	Attempt, Version                    int
	ID, Type, RoutingKey, CorrelationID string
	Headers                             Headers
	ContentType, ContentEncoding        string
	Encoded                             bool // the import content may give something other than the body
}

// Append appends the frame that read_message copies. New fields go at its end, where older plugins ignore them.
func (h Head) Append(frame []byte) []byte {
	frame = AppendNumber(AppendNumber(frame, h.Attempt), h.Version)
	for _, text := range [...]string{h.ID, h.Type, h.RoutingKey, h.CorrelationID} {
		frame = AppendString(frame, text)
	}
	frame = AppendString(frame, []byte(h.Headers))
	frame = AppendString(AppendString(frame, h.ContentType), h.ContentEncoding)
	if h.Encoded {
		return AppendNumber(frame, 1)
	}
	return AppendNumber(frame, 0)
}

// DecodeHead reads a frame that the host wrote. Its strings share the frame's memory,
// so nothing may write to that again.
func DecodeHead(frame []byte) Head {
	r := NewReader(frame)
	return Head{
		Attempt:         int(r.Number()),
		Version:         int(r.Number()),
		ID:              shared(r.Bytes()),
		Type:            shared(r.Bytes()),
		RoutingKey:      shared(r.Bytes()),
		CorrelationID:   shared(r.Bytes()),
		Headers:         r.Bytes(),
		ContentType:     shared(r.Bytes()),
		ContentEncoding: shared(r.Bytes()),
		Encoded:         r.Number() != 0,
	}
}

// Headers is an encoded list of alternating names and values. It is decoded only when a header is
// asked for.
type Headers []byte

// Append adds a header.
func (h Headers) Append(name, value string) Headers {
	return AppendString(AppendString(h, name), value)
}

// Get returns a value that shares h's memory, or "" if there is none.
func (h Headers) Get(name string) string {
	for r := NewReader(h); r.More(); {
		if key, value := shared(r.Bytes()), shared(r.Bytes()); key == name {
			return value
		}
	}
	return ""
}

func shared(b []byte) string {
	return unsafe.String(unsafe.SliceData(b), len(b))
}
