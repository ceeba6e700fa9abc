package meter

import "encoding/binary"

// instruction reads one instruction, and returns its opcode and, for one that
// takes a single index or i32, that number.
//
// The meter and the runtime must agree on where each instruction ends, or a loop
// could hide in an operand. So what they might read differently is refused.
func (m *module) instruction(r *reader) (op opcode, index uint32) {
	switch op = r.opcode(); op {
	case opUnreachable, opNop, opElse, opEnd, opReturn, opDrop, opSelect, opRefIsNull:
	case opBlock, opLoop, opIf:
		r.blockType()
	case opBr, opBrIf, opCall, opLocalGet, opLocalSet, opLocalTee, opTableGet, opTableSet,
		opRefFunc, opDataDrop, opElemDrop, opTableGrow, opTableSize, opTableFill:
		index = r.u32()
	case opGlobalGet, opGlobalSet:
		index = r.u32()
		m.checkGlobal(r, index)
	case opBrTable:
		r.vector(func() { r.u32() })
		r.u32()
	case opCallIndirect, opTableInit, opTableCopy:
		r.u32()
		r.u32()
	case opSelectTyped:
		r.expect(1, "count of select's types")
		r.valueType()
	case opMemorySize, opMemoryGrow, opMemoryFill:
		r.memoryIndex()
	case opMemoryInit:
		r.u32()
		r.memoryIndex()
	case opMemoryCopy:
		r.memoryIndex()
		r.memoryIndex()
	case opI32Const:
		index = r.i32()
	case opI64Const:
		r.number(binary.MaxVarintLen64)
	case opF32Const:
		r.bytes(4)
	case opF64Const:
		r.bytes(8)
	case opV128Const, opI8x16Shuffle:
		r.bytes(16)
	case opRefNull:
		r.referenceType()
	default:
		r.operandsByRange(op)
	}
	return op, index
}

func (r *reader) operandsByRange(op opcode) {
	switch {
	case op.in(opI32Eqz, opI64Extend32S), op.in(opI32TruncSatF32S, opI64TruncSatF64U):
	case op.in(opI32Load, opI64Store32), op.in(opV128Load, opV128Store), op.in(opV128Load32Zero, opV128Load64Zero):
		r.alignmentAndOffset()
	case op.in(opV128Load8Lane, opV128Store64Lane):
		r.alignmentAndOffset()
		r.byte()
	case op.in(opI8x16ExtractLaneS, opF64x2ReplaceLane):
		r.byte()
	case op>>8 == prefixVector:
	default:
		r.fail(errMalformed, "instruction %#x is not in WebAssembly 2.0", uint16(op))
	}
}

func (op opcode) in(first, last opcode) bool { return first <= op && op <= last }

func (r *reader) opcode() opcode {
	switch first := r.byte(); first {
	case prefixMisc:
		return prefixMisc<<8 | opcode(min(r.u32(), 0xff))
	case prefixVector:
		// wazero takes one byte as the number, and a second one as a nop. That is
		// right only for the shortest form of a number below 256.
		number := r.byte()
		if number >= 0x80 {
			r.expect(opNop, "vector instruction with second byte")
		}
		return prefixVector<<8 | opcode(number)
	default:
		return opcode(first)
	}
}

// blockType reads a value type, or else a type's index as a signed number.
func (r *reader) blockType() {
	t := r.number(binary.MaxVarintLen32)
	if !r.ok() || t[0] == typeEmpty || isValueType(t[0]) {
		return
	}
	if negative := t[len(t)-1]&0x40 != 0; negative {
		r.fail(errUnsupported, "block type %#x", t)
	}
}

func (r *reader) memoryIndex() { r.expect(0, "memory index") }

func (r *reader) alignmentAndOffset() {
	r.u32()
	r.u32()
}

// checkGlobal refuses an index past the module's own globals. Once the meter's are appended, that
// index would be valid, and would let the guest write its own fuel.
func (m *module) checkGlobal(r *reader, index uint32) {
	if index >= m.globals {
		r.fail(errMalformed, "no global %d", index)
	}
}

// constant reads the expression that initialises a global or places a segment.
func (m *module) constant(r *reader) {
	for r.ok() {
		switch op, index := m.instruction(r); op {
		case opEnd:
			return
		case opRefFunc:
			m.declared[index] = true
		case opI32Const, opI64Const, opF32Const, opF64Const, opV128Const, opRefNull, opGlobalGet:
		default:
			r.fail(errUnsupported, "instruction %#x in a constant", uint16(op))
		}
	}
}
