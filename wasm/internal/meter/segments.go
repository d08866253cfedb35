package meter

// This file rewrites the element and data segments, which fill tables and memory.

func (w *rewriter) elementSection(r *reader) []byte {
	const inactive, explicitTable, expressions = 1, 2, 4
	return vector(nil, r, 0, func(out []byte) []byte {
		form := r.index("element form", 8)
		out = appendU32(out, form)
		if form&inactive == 0 {
			if form&explicitTable != 0 {
				out = appendU32(out, r.u32())
			}
			out = w.constant(out, r)
		}
		switch {
		case form&(inactive|explicitTable) == 0:
		case form&expressions != 0:
			out = append(out, r.refType())
		default:
			out = appendU32(out, r.index("element kind", 1))
		}
		return vector(out, r, 0, func(out []byte) []byte {
			w.addTableEntries(r, 1)
			if form&expressions != 0 {
				return w.constant(out, r)
			}
			return w.function(out, r)
		})
	})
}

func (w *rewriter) dataSection(r *reader) []byte {
	const passive, explicitMemory = 1, 2
	return vector(make([]byte, 0, len(r.rest)), r, 0, func(out []byte) []byte {
		form := r.index("data form", 3)
		out = appendU32(out, form)
		if form == explicitMemory {
			out = appendU32(out, r.u32())
		}
		if form != passive {
			out = w.constant(out, r)
		}
		return appendSized(out, r.sized())
	})
}

// constant appends a constant expression. It can't read a global: only
// imported ones are allowed there, and a guest imports none.
func (w *rewriter) constant(out []byte, r *reader) []byte {
	switch op := r.byte(); op {
	case opRefFunc:
		out = w.function(append(out, op), r)
	case opI32Const, opI64Const, opF32Const, opF64Const, opRefNull:
		out = copyInstruction(out, r, op)
	case opVector:
		if r.u32() != vecConst {
			r.fail("a vector instruction in a constant expression")
		}
		out = append(append(out, op, vecConst), r.bytes(16)...)
	default:
		r.fail("opcode %#x in a constant expression", op)
	}
	if r.byte() != opEnd {
		r.fail("a constant expression has more than one instruction")
	}
	return append(out, opEnd)
}
