package broker

import (
	"encoding/binary"
	"slices"
)

// A content header says which properties it has, in flags that follow the class, the
// weight and the body's size. The properties then come in this order.
const (
	flagsAt = frameHead + 12

	hasContentType     = 0x80
	hasContentEncoding = 0x40
	hasHeaders         = 0x20
	hasDeliveryMode    = 0x10
	hasPriority        = 0x08
)

// fromHeaders returns the rest of a content header, from where its table of headers is or would be.
func fromHeaders(frame []byte) []byte {
	rest := frame[flagsAt+2:]
	for _, flag := range [...]byte{hasContentType, hasContentEncoding} {
		if frame[flagsAt]&flag != 0 && len(rest) > 0 {
			rest = rest[min(1+int(rest[0]), len(rest)):]
		}
	}
	return rest
}

// mend makes a content header frame readable. A list or table that is too long or
// too deep becomes its raw bytes, and headers that do not fit are dropped.
func mend(frame []byte, limit int) []byte {
	if len(frame) < flagsAt+2 || frame[flagsAt]&hasHeaders == 0 {
		return frame
	}
	rest := fromHeaders(frame)
	size := fieldSize('F', rest)
	if size < 0 {
		return frame
	}
	before, table, after := frame[:len(frame)-len(rest)], rest[4:size], rest[size:]
	if readable(table, true, 0) && len(frame) <= limit {
		return frame
	}

	const note = "\x12" + HeaderDropped + "S\x00\x00\x00\x1ethose that did not fit a frame"
	kept, count, dropped := []byte{}, 0, false
	room := limit - len(before) - len(after) - 4 - len(note)
	for len(table) > 0 {
		entry, _, ok := nextEntry(table, true)
		if !ok {
			table, dropped = nil, true
			continue
		}
		if table = table[len(entry):]; len(kept)+len(entry) > room || count == maxElements-1 {
			dropped = true
			continue
		}
		kept, count = append(kept, entry...), count+1
	}
	if dropped {
		kept = append(kept, note...)
	}
	frame = slices.Concat(before, binary.BigEndian.AppendUint32(nil, uint32(len(kept))), kept, after)
	binary.BigEndian.PutUint32(frame[3:], uint32(len(frame)-frameOverhead))
	return frame
}

// readable reports whether the entries of a list or table at that depth can be
// read, after it has retyped as bytes each one among them that cannot.
func readable(entries []byte, named bool, depth int) bool {
	ok := depth <= maxDepth
	for count := 1; len(entries) > 0 && depth <= maxDepth; count++ {
		entry, value, whole := nextEntry(entries, named)
		if !whole {
			return false
		}
		if kind := value[0]; (kind == 'A' || kind == 'F') && !readable(value[5:], kind == 'F', depth+1) {
			value[0] = 'x' // which has the same length before it
		}
		entries, ok = entries[len(entry):], count <= maxElements
	}
	return ok
}

// nextEntry returns the first entry, and its value from the type on.
func nextEntry(entries []byte, named bool) (entry, value []byte, ok bool) {
	at := 0
	if named {
		at = 1 + int(entries[0])
	}
	if at >= len(entries) {
		return nil, nil, false
	}
	size := fieldSize(entries[at], entries[at+1:])
	if size < 0 {
		return nil, nil, false
	}
	entry = entries[:at+1+size]
	return entry, entry[at:], true
}

// fieldSize returns how much of data a value of that type takes, or -1.
func fieldSize(kind byte, data []byte) (size int) {
	switch kind {
	case 'V':
	case 't', 'b', 'B':
		size = 1
	case 's', 'u':
		size = 2
	case 'I', 'i', 'f':
		size = 4
	case 'D':
		size = 5
	case 'l', 'd', 'T':
		size = 8
	case 'S', 'x', 'A', 'F':
		if size = 4; len(data) >= 4 {
			size += int(binary.BigEndian.Uint32(data))
		}
	default:
		return -1
	}
	if size > len(data) {
		return -1
	}
	return size
}
