package broker

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"sync/atomic"
)

// The library closes the whole connection when it reads headers that are nested deeper than this,
// have more entries, or exceed a frame. The broker accepts such headers from any publisher.
const (
	maxDepth    = 32
	maxElements = 8192
)

// HeaderDropped says that a message lost headers to fit the limits, and which.
const HeaderDropped = "kz-dropped-headers"

const (
	frameHead         = 7 // type, channel and size
	frameOverhead     = frameHead + 1
	contentHeaderType = 2
	protocolHeader    = 8 // the bytes that a client sends before its first frame
)

// frames sits between the socket and the library, and edits content headers as they pass.
//
// It mends incoming headers that the library cannot read. Otherwise one such message would close
// the connection each time it was delivered, and every message prefetched with it would be
// redelivered until the broker dead-lettered them all. It also preserves a priority of 0 in both
// directions: see priority.go.
type frames struct {
	net.Conn
	in *bufio.Reader
	// limit is the largest frame, as negotiated.
	limit atomic.Int64
	// Read hands over one frame at a time. passing counts the unread bytes of a frame that comes
	// straight from in, and mended holds those of one that had to be copied.
	passing int
	mended  []byte

	// The library's writes do not end at frame boundaries, so Write keeps its place between calls.
	// They never overlap, so this needs no lock.
	sending int    // unwritten bytes of an outgoing frame that passes unchanged
	unsent  []byte // the start of a frame that must be seen whole, until the rest comes
}

func newFrames(conn net.Conn) *frames {
	f := &frames{Conn: conn, in: bufio.NewReaderSize(conn, 32<<10), sending: protocolHeader}
	f.limit.Store(frameSize)
	return f
}

func (f *frames) Read(p []byte) (int, error) {
	if f.passing == 0 && len(f.mended) == 0 {
		if err := f.nextFrame(); err != nil {
			return 0, err
		}
	}
	if len(f.mended) > 0 {
		n := copy(p, f.mended)
		f.mended = f.mended[n:]
		return n, nil
	}
	n, err := f.in.Read(p[:min(len(p), f.passing)])
	f.passing -= n
	return n, err
}

func (f *frames) nextFrame() error {
	head, err := f.in.Peek(frameHead)
	if err != nil {
		return err
	}
	size := frameLength(head)
	if head[0] != contentHeaderType || size > 1<<27 {
		f.passing = size
		return nil
	}
	// Nearly every frame fits the buffer and comes back from mend as the same slice, so it is not
	// copied.
	if frame, err := f.in.Peek(size); err == nil && &mend(frame, int(f.limit.Load()))[0] == &frame[0] {
		noteZeroPriority(frame)
		f.passing = size // as nearly all do, it fits the buffer and stays there
		return nil
	} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
		return err
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(f.in, frame); err != nil {
		return err
	}
	f.mended = mend(frame, int(f.limit.Load()))
	noteZeroPriority(f.mended)
	return nil
}

func frameLength(head []byte) int {
	return int(binary.BigEndian.Uint32(head[3:])) + frameOverhead
}

// Write sends p in one piece. It copies it only if a content header in it must be changed, or is cut short.
func (f *frames) Write(p []byte) (int, error) {
	out, at := p, f.sending
	if len(f.unsent) > 0 {
		f.unsent = append(f.unsent, p...)
		out, at = f.unsent, 0
	}
	for at+frameHead <= len(out) {
		end := at + frameLength(out[at:])
		if out[at] == contentHeaderType && end > len(out) {
			break
		}
		if out[at] == contentHeaderType && notesZeroPriority(out[at:end]) {
			changed := withZeroPriority(out[at:end])
			out, end = slices.Concat(out[:at], changed, out[end:]), at+len(changed)
		}
		at = end
	}
	whole := min(at, len(out))
	_, err := f.Conn.Write(out[:whole])
	f.sending, f.unsent = at-whole, append(f.unsent[:0], out[whole:]...)
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

// A content header frame has a class, a weight and the body's size, and then flags that say which
// properties are present. The properties follow in the order of these flags.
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

// readable reports whether the library can read a list, or a table if named, at that depth. A
// nested list or table that it could not read is retyped in place as a byte string, which the
// library passes over without looking inside.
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
