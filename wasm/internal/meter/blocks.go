package meter

// A block is an open block, loop or if of the original code, which a branch can target.
type block struct {
	level     int // its nesting depth in the rewritten code, where each loop becomes two
	startSize int // how many instructions had been read when it opened
	arity     int // its parameters and results

	// For the complexity estimate:
	stack  int // an upper bound on the operand stack's height at its else and its end
	target int // the flow graph's node that a branch to it reaches
	ifNode int // for an if, the node with its condition, until the false edge is added; otherwise -1
	sets   int // flowGraph.sets when it opened

	// For a loop:
	costAt    int // where in the output closeLoop writes the fuel for one iteration
	outerCost int // funcRewriter.cost of the enclosing code
	jumpTable *jumpTable
}

func (b *funcRewriter) openBlock(op byte) {
	// A block's type is an index into the type section or, if negative, one value type or none.
	typeIndex := b.r.signed(33)
	valueType := byte(typeIndex) & 0x7f
	isValueType := typeIndex < 0 && typeIndex >= -64 && (valueType == typeEmpty || isNumberType(valueType) || isRefType(valueType))
	if !isValueType && (typeIndex < 0 || typeIndex >= int64(len(b.types))) {
		b.r.fail("unsupported block type %d", typeIndex)
	}
	opened := block{level: b.level() + 1, startSize: b.size, stack: b.estimate.stack, target: b.estimate.newNode(), ifNode: -1, sets: b.estimate.sets}
	if !isValueType && b.r.err == nil {
		opened.stack += b.types[typeIndex].results
		opened.arity = b.types[typeIndex].params + b.types[typeIndex].results
	} else if valueType != typeEmpty {
		opened.stack++
		opened.arity = 1
	}
	blockType := appendSigned(nil, typeIndex)
	b.out = append(append(b.out, op), blockType...)
	b.slots += 2 * opened.arity
	b.estimate.addMoves(6 * opened.arity)
	switch op {
	case opLoop:
		b.estimate.current = b.estimate.link(b.estimate.current, opened.target)
		b.estimate.nodes[opened.target].extraEdges = 6
		b.openLoop(&opened, blockType)
	case opIf:
		opened.ifNode = b.estimate.current
		b.estimate.split(0)
	}
	b.blocks = append(b.blocks, opened)
}

func (b *funcRewriter) level() int { return b.blocks[len(b.blocks)-1].level }

// label reads a branch target and appends it, renumbered for the blocks that metering adds.
func (b *funcRewriter) label(out []byte) []byte {
	target := b.blocks[len(b.blocks)-1-int(b.r.index("label", len(b.blocks)))]
	return b.branchTo(out, target)
}

func (b *funcRewriter) branchTo(out []byte, target block) []byte {
	b.estimate.link(b.estimate.current, target.target)
	b.estimate.addMoves(target.arity)
	return appendU32(out, uint32(b.level()-target.level))
}

func (b *funcRewriter) elseBranch() {
	open := &b.blocks[len(b.blocks)-1]
	if open.ifNode < 0 {
		b.r.fail("an else without an if")
		return
	}
	b.estimate.link(b.estimate.current, open.target)
	b.estimate.current = b.estimate.link(open.ifNode, b.estimate.newNode())
	b.estimate.stack, open.ifNode = open.stack, -1
	b.emit(opElse)
}

func (b *funcRewriter) closeBlock() {
	closed := b.blocks[len(b.blocks)-1]
	b.blocks = b.blocks[:len(b.blocks)-1]
	b.estimate.stack = closed.stack
	b.emit(opEnd)
	b.estimate.nodes[closed.target].maxChanged = b.estimate.sets - closed.sets
	if closed.costAt > 0 { // a loop
		b.closeLoop(closed)
		return
	}
	if closed.ifNode >= 0 {
		b.estimate.link(closed.ifNode, closed.target)
	}
	b.estimate.current = b.estimate.link(b.estimate.current, closed.target)
}
