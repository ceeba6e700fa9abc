// Package meter rewrites a WebAssembly module so that the host can stop it.
//
// The runtime turns a module into native code that Go can neither preempt nor
// interrupt. A metered module burns fuel at each function entry, loop and bulk
// instruction. When the fuel is gone it returns to Go for a moment, so that the
// scheduler and the collector can run, and traps if the host has asked it to stop.
//
// On the way it undoes two habits of Go's toolchain that the runtime is slow at:
// see jumps.go and data.go.
//
// Everything is appended, so no index shifts, and the guest cannot name what
// was added. The input is not trusted: each count is checked against the bytes
// that follow it, which the runtime's own decoder does not do before it allocates.
package meter

import (
	"encoding/binary"
	"errors"
)

// The exports that metering adds.
const (
	// ExportFuel is an i64 global. Setting it to 0 makes the guest check ExportStop at once.
	ExportFuel = exportPrefix + "fuel"
	// ExportStop is an i32 global. Once it is 1, the guest traps when it runs out of fuel.
	ExportStop = exportPrefix + "stop"
	// ExportKnock is an i32 global, 0 at first: the number of pages by which the guest tries to
	// grow its memory when it runs out of fuel. This is how the guest calls the host without an
	// import. The host sets it to more than it would ever grant, recognises that amount in its
	// memory allocator, and can block the guest there.
	ExportKnock = exportPrefix + "knock"
	// ExportStart is the module's start function, if it had one. The host must call it. Left in
	// place it would run during instantiation, before the host can reach ExportStop to end it.
	ExportStart = exportPrefix + "start"

	exportPrefix = "meter:"
)

// Limits on what the runtime allocates outside the guest's linear memory.
const (
	maxTables       = 8
	maxTableEntries = 1 << 20
	maxLocals       = 50_000 // of one function
)

var (
	// ErrNotWasm is returned for bytes that do not begin as a module does.
	ErrNotWasm = errors.New("not a WebAssembly module")

	errMalformed   = errors.New("malformed module")
	errUnsupported = errors.New("unsupported module")
)

// Instrument returns a metered copy of a WebAssembly 2.0 module. The copy is
// valid only if the original is. It keeps function names for stack traces and
// drops other custom sections, since DWARF's code offsets would now be wrong.
func Instrument(wasm []byte) ([]byte, error) {
	m, err := parse(wasm)
	if err != nil {
		return nil, err
	}
	return m.instrument()
}

func (m *module) instrument() ([]byte, error) {
	code, err := m.meteredCode()
	if err != nil {
		return nil, err
	}
	const spareRoom = 64 << 10 // for the other sections
	added := newGlobals(m.globals)
	exports := [][]byte{
		encodeExport(ExportFuel, kindGlobal, added.fuel),
		encodeExport(ExportStop, kindGlobal, added.stop),
		encodeExport(ExportKnock, kindGlobal, added.knock),
	}
	if m.start != nil {
		exports = append(exports, encodeExport(ExportStart, kindFunction, *m.start))
	}

	sections := m.sections
	sections[sectionTable] = m.boundedTables
	sections[sectionGlobal] = extendVector(sections[sectionGlobal], added.definitions())
	sections[sectionExport] = extendVector(sections[sectionExport], exports)
	sections[sectionStart] = nil
	sections[sectionCode] = code

	out := append(make([]byte, 0, len(code)+len(sections[sectionData])+len(m.names)+spareRoom), header...)
	for _, id := range []byte(sectionOrder) {
		if sections[id] != nil {
			out = appendSized(append(out, id), sections[id])
		}
	}
	if m.names != nil {
		out = appendSized(append(out, sectionCustom), m.names)
	}
	return out, nil
}

// extendVector adds items to an encoded vector, which may be absent.
func extendVector(vector []byte, items [][]byte) []byte {
	count, width := binary.Uvarint(vector)
	out := binary.AppendUvarint(nil, count+uint64(len(items)))
	out = append(out, vector[width:]...)
	for _, item := range items {
		out = append(out, item...)
	}
	return out
}

func encodeExport(name string, kind byte, index uint32) []byte {
	return appendU32(append(appendSized(nil, []byte(name)), kind), index)
}

func appendSized(out, content []byte) []byte {
	return append(binary.AppendUvarint(out, uint64(len(content))), content...)
}

func appendU32(out []byte, n uint32) []byte {
	return binary.AppendUvarint(out, uint64(n))
}

// appendPositive appends n as a signed LEB128, whose last byte's bit 6 is the sign.
func appendPositive(out []byte, n uint64) []byte {
	for ; n >= 0x40; n >>= 7 {
		out = append(out, byte(n)|0x80)
	}
	return append(out, byte(n))
}
