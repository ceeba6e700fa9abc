package broker

import (
	"encoding/binary"
	"slices"
)

// A priority of 0 is not the same as no priority. From RabbitMQ 4.3, a quorum queue ranks a message
// with none at 4, ahead of those that say 0, as all of Spring's do. A copy that lost its 0 would
// overtake them.
//
// The library cannot tell the two apart: it reads both as 0, and sends 0 as none. So between frames
// and our own code, "priority 0" travels as this otherwise unused bit of the delivery mode. frames
// sets it on the way in, and turns it back into a priority on the way out.
const zeroPriorityBit = 0x80

// HasPriority reports whether the publisher gave the message a priority, even 0.
func (r *Received) HasPriority() bool {
	return r.raw.Priority > 0 || r.raw.DeliveryMode&zeroPriorityBit != 0
}

// outranks reports whether a queue of this broker may hand a message over ahead of those with priority 0.
func (c *Conn) outranks(r *Received) bool {
	return r.raw.Priority > 0 || !r.HasPriority() && !c.olderThan(4, 3)
}

// forLibrary returns the properties to give to the library.
func (p *Publishing) forLibrary() Properties {
	properties := p.Properties
	if p.HasPriority && p.Priority == 0 {
		properties.DeliveryMode |= zeroPriorityBit
	}
	return properties
}

// noteZeroPriority moves a priority of 0 into the delivery mode of an incoming content header.
func noteZeroPriority(frame []byte) {
	if len(frame) <= flagsAt || frame[flagsAt]&hasPriority == 0 {
		return
	}
	at := deliveryModeAt(frame)
	switch hasMode := frame[flagsAt]&hasDeliveryMode != 0; {
	case at < 0:
	case hasMode && frame[at+1] == 0:
		frame[at] |= zeroPriorityBit
	case !hasMode && frame[at] == 0: // the priority's byte becomes that of the mode
		frame[flagsAt] ^= hasPriority | hasDeliveryMode
		frame[at] = zeroPriorityBit
	}
}

// withZeroPriority returns a copy of a content header that notesZeroPriority, as the broker must get it.
func withZeroPriority(frame []byte) []byte {
	at := deliveryModeAt(frame)
	fields, flags := []byte{frame[at] &^ zeroPriorityBit, 0}, frame[flagsAt]|hasPriority
	if fields[0] == 0 { // the message has no delivery mode, and 0 is not a valid one
		fields, flags = fields[1:], flags&^hasDeliveryMode
	}
	frame = slices.Concat(frame[:at], fields, frame[at+1:])
	frame[flagsAt] = flags
	binary.BigEndian.PutUint32(frame[3:], uint32(len(frame)-frameOverhead))
	return frame
}

// notesZeroPriority reports whether forLibrary has marked an outgoing content header.
func notesZeroPriority(frame []byte) bool {
	at := deliveryModeAt(frame)
	return at >= 0 && frame[flagsAt]&hasDeliveryMode != 0 && frame[at]&zeroPriorityBit != 0
}

// deliveryModeAt returns where a content header has its delivery mode, or would have it.
// The priority comes next. It returns -1 if the frame ends before that.
func deliveryModeAt(frame []byte) int {
	if len(frame) < flagsAt+2 {
		return -1
	}
	rest := fromHeaders(frame)
	if frame[flagsAt]&hasHeaders != 0 {
		size := fieldSize('F', rest)
		if size < 0 {
			return -1
		}
		rest = rest[size:]
	}
	if len(rest) < 2 {
		return -1
	}
	return len(frame) - len(rest)
}
