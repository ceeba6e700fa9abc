package meter

// The codes of the binary format that the meter reads or writes:
// https://webassembly.github.io/spec/core/binary/

const header = "\x00asm\x01\x00\x00\x00"

const (
	sectionCustom = iota
	sectionType
	sectionImport
	sectionFunction
	sectionTable
	sectionMemory
	sectionGlobal
	sectionExport
	sectionStart
	sectionElement
	sectionCode
	sectionData
	sectionDataCount

	// sectionOrder lists the ids in the order of a module: the data count precedes the code.
	sectionOrder = "\x01\x02\x03\x04\x05\x06\x07\x08\x09\x0c\x0a\x0b"
)

const (
	kindFunction = 0x00
	kindGlobal   = 0x03

	limitsMin    = 0x00
	limitsMinMax = 0x01

	mutable = 0x01
)

const (
	typeI32       = 0x7f
	typeI64       = 0x7e
	typeV128      = 0x7b
	typeFuncref   = 0x70
	typeExternref = 0x6f
	typeFunction  = 0x60
	typeEmpty     = 0x40
)

func isValueType(t byte) bool {
	return typeV128 <= t && t <= typeI32 || t == typeFuncref || t == typeExternref
}

// An opcode is an instruction's first byte, or its prefix and the number after it.
type opcode uint16

const (
	opUnreachable   = 0x00
	opNop           = 0x01
	opBlock         = 0x02
	opLoop          = 0x03
	opIf            = 0x04
	opElse          = 0x05
	opEnd           = 0x0b
	opBr            = 0x0c
	opBrIf          = 0x0d
	opBrTable       = 0x0e
	opReturn        = 0x0f
	opCall          = 0x10
	opCallIndirect  = 0x11
	opDrop          = 0x1a
	opSelect        = 0x1b
	opSelectTyped   = 0x1c
	opLocalGet      = 0x20
	opLocalSet      = 0x21
	opLocalTee      = 0x22
	opGlobalGet     = 0x23
	opGlobalSet     = 0x24
	opTableGet      = 0x25
	opTableSet      = 0x26
	opI32Load       = 0x28
	opI64Store32    = 0x3e
	opMemorySize    = 0x3f
	opMemoryGrow    = 0x40
	opI32Const      = 0x41
	opI64Const      = 0x42
	opF32Const      = 0x43
	opF64Const      = 0x44
	opI32Eqz        = 0x45
	opI64LtS        = 0x53
	opI64Sub        = 0x7d
	opI64ExtendI32U = 0xad
	opI64Extend32S  = 0xc4
	opRefNull       = 0xd0
	opRefIsNull     = 0xd1
	opRefFunc       = 0xd2

	prefixMisc        = 0xfc
	opI32TruncSatF32S = 0xfc00
	opI64TruncSatF64U = 0xfc07
	opMemoryInit      = 0xfc08
	opDataDrop        = 0xfc09
	opMemoryCopy      = 0xfc0a
	opMemoryFill      = 0xfc0b
	opTableInit       = 0xfc0c
	opElemDrop        = 0xfc0d
	opTableCopy       = 0xfc0e
	opTableGrow       = 0xfc0f
	opTableSize       = 0xfc10
	opTableFill       = 0xfc11

	prefixVector        = 0xfd
	opV128Load          = 0xfd00
	opV128Store         = 0xfd0b
	opV128Const         = 0xfd0c
	opI8x16Shuffle      = 0xfd0d
	opI8x16ExtractLaneS = 0xfd15
	opF64x2ReplaceLane  = 0xfd22
	opV128Load8Lane     = 0xfd54
	opV128Store64Lane   = 0xfd5b
	opV128Load32Zero    = 0xfd5c
	opV128Load64Zero    = 0xfd5d
)
