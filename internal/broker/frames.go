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

// The library ends the whole connection on headers that pass these limits or a
// frame, though the broker accepts them from any publisher.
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

// frames is a connection on which every message can be read. Without it, one
// message would have its queue delivered again and again until the broker gave up
// on the healthy ones too. It also carries a priority of 0 past the library, both ways.
type frames struct {
	net.Conn
	in      *bufio.Reader
	limit   atomic.Int64 // the size of a frame
	passing int          // bytes of the current frame that are left, if it is fine as it is
	mended  []byte       // the same, if it was not

	// The library writes from one goroutine at a time, and cuts its frames anywhere.
	sending int    // bytes of the outgoing frame that are left, if it needs no look
	unsent  []byte // the start of one that does, until the rest is written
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
