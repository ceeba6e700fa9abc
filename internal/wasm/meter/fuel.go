package meter

import (
	"encoding/binary"
	"slices"
)

// A unit of fuel is about a byte of code run, or of memory filled or copied.
const (
	// fullTank lasts from some microseconds to a few milliseconds.
	fullTank = 1 << 24
	// leastCharge pays for the jump or the call itself.
	leastCharge = 64
)

// globals holds the indices of the appended globals.
type globals struct {
	fuel, stop, knock uint32
	length            uint32 // holds a bulk instruction's operand while it is charged for
}

func newGlobals(first uint32) globals {
	return globals{fuel: first, stop: first + 1, knock: first + 2, length: first + 3}
}

func (globals) definitions() [][]byte {
	zero := []byte{typeI32, mutable, opI32Const, 0, opEnd}
	fuel := slices.Concat([]byte{typeI64, mutable}, i64Const(fullTank), []byte{opEnd})
	return [][]byte{fuel, zero, zero, zero}
}

// burn returns code that takes the i64 that amount pushes from the fuel.
func (g globals) burn(amount []byte) []byte {
	return slices.Concat(
		get(g.fuel), amount, []byte{opI64Sub}, set(g.fuel),
		get(g.fuel), []byte{opI64Const, 0, opI64LtS, opIf, typeEmpty},
		// memory.grow is a way back to Go that needs no import, and so shifts no index.
		get(g.knock), []byte{opMemoryGrow, 0, opDrop},
		i64Const(fullTank), set(g.fuel),
		get(g.stop), []byte{opIf, typeEmpty, opUnreachable, opEnd},
		[]byte{opEnd},
	)
}

// burnLength returns code that charges for the length on top of the stack, and leaves it there.
func (g globals) burnLength() []byte {
	return slices.Concat(set(g.length), g.burn(append(get(g.length), opI64ExtendI32U)), get(g.length))
}

func get(global uint32) []byte { return appendU32([]byte{opGlobalGet}, global) }
func set(global uint32) []byte { return appendU32([]byte{opGlobalSet}, global) }
func i64Const(n uint64) []byte { return appendPositive([]byte{opI64Const}, n) }

// meteredCode returns the new code section.
func (m *module) meteredCode() ([]byte, error) {
	added := newGlobals(m.globals)
	burnLength := added.burnLength()
	room := len(m.sections[sectionCode]) * 9 / 8 // with the charges
	out := binary.AppendUvarint(make([]byte, 0, room), uint64(len(m.functions)))
	var body []byte
	for _, f := range m.functions {
		// With no loop and no call, control passes over each byte of a function at most once.
		burnPass := added.burn(i64Const(leastCharge + uint64(len(f.code.rest()))))
		body = m.appendMetered(append(body[:0], f.locals...), &f.code, burnPass, burnLength)
		if !f.code.ok() {
			return nil, *f.code.err
		}
		out = appendSized(out, body)
	}
	return out, nil
}

// appendMetered copies one function's instructions, with the charges among them.
func (m *module) appendMetered(out []byte, r *reader, burnPass, burnLength []byte) []byte {
	entryPaid := false
	var flow jumps
	for r.more() {
		start := r.pos
		op, index := m.instruction(r)
		if !r.ok() {
			break
		}

		// Most functions from Go's compiler lead straight into a loop, whose charge then serves for both.
		if !entryPaid && op != opBlock && !op.in(opLocalGet, opGlobalSet) {
			entryPaid = true
			if op != opLoop {
				out = append(out, burnPass...)
			}
		}
		switch op {
		case opMemoryInit, opMemoryCopy, opMemoryFill, opTableInit, opTableCopy, opTableFill:
			out = append(out, burnLength...)
		case opRefFunc:
			// ref.func may name only a function that the module declares, and an export counts as a
			// declaration. Exporting the start function must not make an invalid module valid.
			if m.start != nil && index == *m.start && !m.declared[index] {
				r.fail(errMalformed, "function %d is not declared", index)
			}
		}
		out = flow.rewrite(out, operation{op, index}, r.data[start:r.pos])
		if op == opLoop {
			out = append(out, burnPass...)
		}
	}
	return out
}
