package meter

import "slices"

const (
	opUnreachable  = 0x00
	opNop          = 0x01
	opBlock        = 0x02
	opLoop         = 0x03
	opIf           = 0x04
	opElse         = 0x05
	opEnd          = 0x0b
	opBr           = 0x0c
	opBrIf         = 0x0d
	opBrTable      = 0x0e
	opReturn       = 0x0f
	opCall         = 0x10
	opCallIndirect = 0x11
	opDrop         = 0x1a
	opSelect       = 0x1b
	opSelectTyped  = 0x1c
	opLocalGet     = 0x20
	opLocalSet     = 0x21
	opLocalTee     = 0x22
	opGlobalGet    = 0x23
	opGlobalSet    = 0x24
	opTableGet     = 0x25
	opTableSet     = 0x26
	opFirstAccess  = 0x28 // i32.load
	opFirstStore   = 0x36 // i32.store
	opLastAccess   = 0x3e // i64.store32
	opMemorySize   = 0x3f
	opMemoryGrow   = 0x40
	opI32Const     = 0x41
	opI64Const     = 0x42
	opF32Const     = 0x43
	opF64Const     = 0x44
	opFirstNumeric = 0x45 // i32.eqz
	opI32LtS       = 0x48
	opI32Sub       = 0x6b
	opI32ShrU      = 0x76
	opLastNumeric  = 0xc4 // i64.extend32_s
	opRefNull      = 0xd0
	opRefIsNull    = 0xd1
	opRefFunc      = 0xd2
	opMisc         = 0xfc
	opVector       = 0xfd
)

// Opcodes behind opMisc. Those before miscMemoryInit are saturating truncations.
const (
	miscMemoryInit = 8 + iota
	miscDataDrop
	miscMemoryCopy
	miscMemoryFill
	miscTableInit
	miscElemDrop
	miscTableCopy
	miscTableGrow
	miscTableSize
	miscTableFill
)

// miscIndices is how many indices follow each opcode behind opMisc.
var miscIndices = [...]int{
	miscMemoryInit: 2, miscDataDrop: 1, miscMemoryCopy: 2, miscMemoryFill: 1,
	miscTableInit: 2, miscElemDrop: 1, miscTableCopy: 2, miscTableGrow: 1, miscTableSize: 1, miscTableFill: 1,
}

const vecConst = 12

// unassignedVector lists the gaps in the SIMD opcodes.
var unassignedVector = []uint32{154, 162, 165, 166, 175, 176, 178, 179, 180, 187, 194, 197, 198, 207, 208, 210, 211, 212, 226, 238}

// copyInstruction appends an instruction that needs no metering. It writes integers in their
// shortest form. Otherwise this package and the runtime could disagree on where a padded
// integer ends, and a module could hide unmetered code behind one.
func copyInstruction(out []byte, r *reader, op byte) []byte {
	out = append(out, op)
	switch {
	case op >= opFirstNumeric && op <= opLastNumeric:
		return out
	case op >= opFirstAccess && op <= opLastAccess:
		return memoryArgument(out, r)
	}
	switch op {
	case opUnreachable, opNop, opReturn, opDrop, opSelect, opRefIsNull:
	case opSelectTyped:
		if r.u32() != 1 {
			r.fail("select needs one type")
		}
		out = append(out, 1, r.valueType())
	case opTableGet, opTableSet, opMemorySize, opMemoryGrow:
		out = appendU32(out, r.u32())
	case opI32Const:
		out = appendSigned(out, r.signed(32))
	case opI64Const:
		out = appendSigned(out, r.signed(64))
	case opF32Const:
		out = append(out, r.bytes(4)...)
	case opF64Const:
		out = append(out, r.bytes(8)...)
	case opRefNull:
		out = append(out, r.refType())
	case opVector:
		out = vectorInstruction(out, r)
	default:
		r.fail("opcode %#x is not in WebAssembly 2.0", op)
	}
	return out
}

func vectorInstruction(out []byte, r *reader) []byte {
	op := r.u32()
	out = appendU32(out, op)
	switch {
	case op < vecConst, op == 92, op == 93: // loads and stores
		out = memoryArgument(out, r)
	case op <= 13: // v128.const, i8x16.shuffle
		out = append(out, r.bytes(16)...)
	case op >= 21 && op <= 34: // extract_lane, replace_lane
		out = append(out, r.byte())
	case op >= 84 && op <= 91: // load_lane, store_lane
		out = append(memoryArgument(out, r), r.byte())
	case op > 255 || slices.Contains(unassignedVector, op):
		r.fail("vector opcode %d is not in WebAssembly 2.0", op)
	}
	return out
}

func memoryArgument(out []byte, r *reader) []byte {
	const alignments = 5 // up to 16 bytes; higher bits would announce a memory index
	return appendU32(appendU32(out, r.index("alignment", alignments)), r.u32())
}
