package abi

import (
	"encoding/binary"
	"errors"
	"math"
)

// null stands in place of a value's length.
const null = math.MaxUint32

var errMalformed = errors.New("a length runs past the end of its frame")

// AppendNumber appends a number to a frame.
func AppendNumber(frame []byte, n int) []byte {
	return binary.LittleEndian.AppendUint32(frame, uint32(n))
}

// AppendString appends a string to a frame.
func AppendString[Text string | []byte](frame []byte, text Text) []byte {
	return append(AppendNumber(frame, len(text)), text...)
}

// AppendValue appends a string, or NULL for nil.
func AppendValue(frame, value []byte) []byte {
	if value == nil {
		return binary.LittleEndian.AppendUint32(frame, null)
	}
	return AppendString(frame, value)
}

// Reader takes a frame apart. What it returns shares the frame's memory. After
// a fault it has nothing more to read, and Err says so.
type Reader struct {
	rest []byte
	err  error
}

// NewReader returns a reader at the start of frame.
func NewReader(frame []byte) *Reader { return &Reader{rest: frame} }

// More reports whether any of the frame is unread.
func (r *Reader) More() bool { return len(r.rest) > 0 }

// Err reports a read past the end.
func (r *Reader) Err() error { return r.err }

// Number reads a number.
func (r *Reader) Number() uint32 {
	if b := r.take(4); r.err == nil {
		return binary.LittleEndian.Uint32(b)
	}
	return 0
}

// Bytes reads a string.
func (r *Reader) Bytes() []byte { return r.take(r.Number()) }

// Text reads a string, and copies it.
func (r *Reader) Text() string { return string(r.Bytes()) }

// Value reads a string, or NULL as nil.
func (r *Reader) Value() []byte {
	if n := r.Number(); n != null {
		return r.take(n)
	}
	return nil
}

func (r *Reader) take(n uint32) []byte {
	if uint64(n) > uint64(len(r.rest)) {
		r.rest, r.err = nil, errMalformed
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}
