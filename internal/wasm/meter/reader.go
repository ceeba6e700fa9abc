package meter

import (
	"encoding/binary"
	"fmt"
	"math"
	"unicode/utf8"
)

// reader decodes a part of a module. All readers of one module share the first error. After it,
// every read returns zero and every loop ends, so callers check only once.
type reader struct {
	data []byte // the module, up to the end of this part
	pos  int
	err  *error
}

func (r *reader) fail(kind error, format string, args ...any) {
	if *r.err == nil {
		*r.err = fmt.Errorf("%w: %s, at byte %d", kind, fmt.Sprintf(format, args...), r.pos)
	}
}

func (r *reader) ok() bool     { return *r.err == nil }
func (r *reader) more() bool   { return r.ok() && r.pos < len(r.data) }
func (r *reader) rest() []byte { return r.data[r.pos:] }

// finish checks that the part held nothing more than was read.
func (r *reader) finish() {
	if r.more() {
		r.fail(errMalformed, "%d bytes left over", len(r.rest()))
	}
}

func (r *reader) bytes(n uint32) []byte {
	if uint64(n) > uint64(len(r.rest())) {
		r.fail(errMalformed, "cut short")
	}
	if !r.ok() {
		return nil
	}
	r.pos += int(n)
	return r.data[r.pos-int(n) : r.pos]
}

func (r *reader) byte() byte {
	if b := r.bytes(1); b != nil {
		return b[0]
	}
	return 0
}

// expect reads a byte that has one value in WebAssembly 2.0, and others in later versions.
func (r *reader) expect(want byte, what string) {
	if got := r.byte(); got != want {
		r.fail(errUnsupported, "%s %#x", what, got)
	}
}

// number reads the bytes of a LEB128 of either sign.
func (r *reader) number(maxBytes int) []byte {
	start := r.pos
	for range maxBytes {
		if r.byte() < 0x80 {
			return r.data[start:r.pos]
		}
	}
	r.fail(errMalformed, "number too long")
	return nil
}

func (r *reader) u32() uint32 {
	n, _ := binary.Uvarint(r.number(binary.MaxVarintLen32))
	if n > math.MaxUint32 {
		r.fail(errMalformed, "number too large")
		return 0
	}
	return uint32(n)
}

// i32 returns the bits of a signed number.
func (r *reader) i32() uint32 {
	digits := r.number(binary.MaxVarintLen32)
	n, _ := binary.Uvarint(digits)
	unused := 64 - 7*max(len(digits), 1)
	return uint32(int64(n<<unused) >> unused)
}

// part reads a size, and returns a reader of that many following bytes.
func (r *reader) part() reader {
	content := r.bytes(r.u32())
	return reader{data: r.data[:r.pos], pos: r.pos - len(content), err: r.err}
}

// vector reads a count, calls item that many times and returns the count. Each
// item reads at least a byte, so a false count fails at the end of the part.
func (r *reader) vector(item func()) uint32 {
	count := r.u32()
	for i := uint32(0); i < count && r.ok(); i++ {
		item()
	}
	return count
}

func (r *reader) name() string {
	name := r.bytes(r.u32())
	if !utf8.Valid(name) {
		r.fail(errMalformed, "a name is not UTF-8")
	}
	return string(name)
}

func (r *reader) valueType() {
	if t := r.byte(); !isValueType(t) {
		r.fail(errUnsupported, "value type %#x", t)
	}
}

func (r *reader) referenceType() byte {
	t := r.byte()
	if t != typeFuncref && t != typeExternref {
		r.fail(errUnsupported, "reference type %#x", t)
	}
	return t
}

// limits reads the least and greatest size of a table or a memory.
func (r *reader) limits() (least, most uint32) {
	switch flag := r.byte(); flag {
	case limitsMin:
		return r.u32(), math.MaxUint32
	case limitsMinMax:
		return r.u32(), r.u32()
	default:
		r.fail(errUnsupported, "a shared or 64-bit memory or table (flag %#x)", flag)
		return 0, 0
	}
}
