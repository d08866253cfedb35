package meter

// growCost is the fuel for memory.grow. It is slow even when it adds no page, because it calls
// out of compiled code.
const growCost = 256

// A funcRewriter rewrites the body of one function, an instruction at a time. codeSection uses
// it for each function in turn.
type funcRewriter struct {
	*rewriter
	r   *reader
	out []byte

	locals   int     // the original function's locals, including its parameters
	blocks   []block // the open blocks; the first is the function itself
	cost     int     // fuel for the innermost open loop so far, or else for the function
	size     int     // instructions read so far
	slots    int     // values that calls and blocks pass
	calls    bool    // whether the function calls any other
	estimate complexity
}

// Every function gains two locals: the stack depth left for its callees, and a temporary.
func (b *funcRewriter) depthLocal() uint32   { return uint32(b.locals) }
func (b *funcRewriter) scratchLocal() uint32 { return uint32(b.locals) + 1 }

func (w *rewriter) codeSection(r *reader) []byte {
	index := w.imports
	var b funcRewriter
	return vector(make([]byte, 0, len(r.rest)*5/4), r, 0, func(out []byte) []byte {
		code := r.sized()
		if index >= len(w.funcs) {
			r.fail("more bodies than functions")
			return out
		}
		b = funcRewriter{rewriter: w, r: &reader{rest: code}, out: b.out[:0], blocks: b.blocks[:0], estimate: complexity{flowGraph: newFlowGraph(b.estimate.nodes)}}
		out = b.rewrite(out, w.types[w.funcs[index]])
		if err := b.r.finish(); err != nil {
			r.fail("function %d: %w", index, err)
		}
		index++
		return out
	})
}

func (b *funcRewriter) rewrite(out []byte, sig signature) []byte {
	b.locals = sig.params
	b.out = append(vector(b.out, b.r, 1, b.localGroup), 2, typeI32)
	declarations := len(b.out)

	b.blocks = append(b.blocks, block{arity: sig.results, target: b.estimate.newNode(), ifNode: -1})
	b.estimate.addEdges(4)
	b.estimate.code += int64(b.locals+b.globals+sig.results) * costValue
	for len(b.blocks) > 0 && b.r.err == nil && b.estimate.total() <= b.complexityLeft() {
		b.instruction(b.r.byte())
	}
	b.addFunctionCost()

	// The prologue depends on the whole body, so it is written last and put first.
	end := len(b.out)
	b.prologue()
	out = appendU32(out, uint32(len(b.out)))
	return append(append(append(out, b.out[:declarations]...), b.out[end:]...), b.out[declarations:end]...)
}

func (b *funcRewriter) localGroup(out []byte) []byte {
	n := b.r.u32()
	if int64(n) > int64(b.limits.Locals-b.locals) {
		b.r.fail("%w", ErrLocals)
		return out
	}
	b.locals += int(n)
	return append(appendU32(out, n), b.r.valueType())
}

func (b *funcRewriter) instruction(op byte) {
	r := b.r
	b.cost++
	b.size++
	b.estimate.addInstruction(op)
	switch op {
	case opBlock, opIf, opLoop:
		b.openBlock(op)
	case opElse:
		b.elseBranch()
	case opEnd:
		b.closeBlock()
	case opBr:
		b.out = b.label(append(b.out, op))
		b.estimate.current = b.estimate.newNode()
	case opBrIf:
		b.out = b.label(append(b.out, op))
		b.estimate.split(0)
	case opReturn, opUnreachable:
		b.emit(op)
		b.estimate.current = b.estimate.newNode()
	case opBrTable:
		b.out = b.label(vector(append(b.out, op), r, 0, func(out []byte) []byte {
			b.estimate.addEdges(1)
			return b.label(out)
		}))
		b.estimate.current = b.estimate.newNode()
	case opCall:
		index := r.index("function", len(b.funcs))
		b.beforeCall(b.funcs[index])
		b.emit(op, index+hostFuncs)
	case opCallIndirect:
		typ := r.index("type", len(b.types))
		b.beforeCall(typ)
		b.emit(op, typ, r.u32())
	case opLocalGet, opLocalSet, opLocalTee:
		index := r.index("local", b.locals)
		b.estimate.use(int(index), op != opLocalGet)
		b.emit(op, index)
	case opGlobalGet, opGlobalSet:
		index := r.index("global", b.globals)
		b.estimate.use(b.locals+int(index), op == opGlobalSet)
		b.emit(op, index)
	case opRefFunc:
		// wazero allocates a reference each time, and keeps it as long as the instance.
		b.emit(opI32Const, 1)
		b.emit(opCall, funcAddTableEntries)
		b.out = b.function(append(b.out, op), r)
	case opMisc:
		b.misc(r.index("0xfc opcode", len(miscIndices)))
	case opI32Const:
		if !b.shortenJump() {
			b.out = copyInstruction(b.out, r, op)
		}
	case opVector:
		if peek := *r; peek.u32() == vecConst {
			b.estimate.stack++
		} else {
			b.estimate.access() // it may be a load or a store
		}
		b.size++ // a vector takes twice the space in a frame
		b.out = copyInstruction(b.out, r, op)
	case opMemoryGrow:
		b.cost += growCost
		fallthrough
	default:
		b.out = copyInstruction(b.out, r, op)
	}
}

// misc rewrites an instruction with the prefix opMisc. The bulk memory and table operations
// are among them.
func (b *funcRewriter) misc(op uint32) {
	switch op {
	case miscMemoryInit, miscMemoryCopy, miscMemoryFill, miscTableInit, miscTableCopy, miscTableFill:
		b.chargeLength()
	case miscTableGrow:
		b.emit(opLocalTee, b.scratchLocal())
		b.emit(opCall, funcAddTableEntries)
		b.emit(opLocalGet, b.scratchLocal())
	}
	b.emit(opMisc, op)
	for range miscIndices[op] {
		b.out = appendU32(b.out, b.r.u32())
	}
}
