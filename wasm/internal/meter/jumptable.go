package meter

// Go's compiler compiles every jump to an iteration of one loop around a jump table:
//
//	loop  block … block  local.get $pc  br_table …  end … i32.const n  local.set $pc  br $loop
//
// Left like that, every forward jump would pay for a fuel check. So a forward jump to
// a constant destination is rewritten as a direct branch. This can't create a loop
// without a fuel check, because the new target is always the end of a plain block.

// A jumpTable is the br_table at the head of a loop.
type jumpTable struct {
	local  uint32   // the local that selects the destination
	blocks int      // how many blocks open between the loop and the br_table
	labels []uint32 // without the default
}

// peekJumpTable reads ahead from the start of a loop. It returns nil if the loop doesn't start
// with a jump table.
func peekJumpTable(r reader) *jumpTable {
	var d jumpTable
	op := r.byte()
	for ; op == opBlock && r.byte() == typeEmpty; op = r.byte() {
		d.blocks++
	}
	if op != opLocalGet {
		return nil
	}
	d.local = r.u32()
	if r.byte() != opBrTable {
		return nil
	}
	for range r.count() {
		d.labels = append(d.labels, r.u32())
	}
	return &d
}

// shortenJump is called after an i32.const opcode. If a forward jump through a jump table
// starts here, it rewrites the jump and returns true. Otherwise it consumes nothing.
func (b *funcRewriter) shortenJump() bool {
	r := *b.r
	destination := r.signed(32)
	if r.byte() != opLocalSet {
		return false
	}
	local := r.index("local", b.locals)
	if r.byte() != opBr {
		return false
	}
	loopAt := len(b.blocks) - 1 - int(r.index("label", len(b.blocks)))
	loop := b.blocks[loopAt]
	d := loop.jumpTable
	if r.err != nil || d == nil || d.local != local || uint64(destination) >= uint64(len(d.labels)) {
		return false
	}
	// The target is the nth block inside the loop. If that block has already ended,
	// the jump goes backward and must keep its fuel check.
	n := int64(d.blocks) - int64(d.labels[destination])
	if n < 1 || n >= int64(len(b.blocks)-loopAt) {
		return false
	}
	target := b.blocks[loopAt+int(n)]
	if target.startSize != loop.startSize+int(n) {
		return false
	}
	*b.r = r
	b.emitConst(int(destination))
	b.emit(opLocalSet, local)
	b.estimate.use(int(local), true)
	b.out = b.branchTo(append(b.out, opBr), target)
	b.estimate.addEdges(1)
	b.estimate.current = b.estimate.newNode()
	return true
}
