package meter

// This file holds the code that is added to a function. Each piece leaves the
// operand stack as it found it.

func (b *funcRewriter) emit(op byte, immediates ...uint32) {
	b.out = append(b.out, op)
	for _, v := range immediates {
		b.out = appendU32(b.out, v)
	}
}

func (b *funcRewriter) emitConst(v int) { b.out = appendSigned(append(b.out, opI32Const), int64(v)) }

// spendFuel emits code that subtracts from the fuel. amount emits the code that pushes how
// much.
func (b *funcRewriter) spendFuel(amount func()) {
	b.emit(opGlobalGet, b.fuelGlobal())
	amount()
	b.emit(opI32Sub)
	b.emit(opGlobalSet, b.fuelGlobal())
}

// pushOutOfFuel emits code that pushes whether the fuel has run out.
func (b *funcRewriter) pushOutOfFuel() {
	b.emit(opGlobalGet, b.fuelGlobal())
	b.emitConst(0)
	b.emit(opI32LtS)
}

func (b *funcRewriter) refuelIfOut() {
	b.pushOutOfFuel()
	b.emit(opIf, typeEmpty)
	b.emit(opCall, funcRefuel)
	b.emitConst(FullFuel)
	b.emit(opGlobalSet, b.fuelGlobal())
	b.emit(opEnd)
}

// prologue emits the start of a function. It spends the fuel for the code outside loops, and
// subtracts the frame from the stack depth that is left. A function that calls no other skips
// the depth, since it can't make the stack any deeper.
func (b *funcRewriter) prologue() {
	b.spendFuel(func() { b.emitConst(min(b.cost, FullFuel)) })
	b.refuelIfOut()
	if !b.calls {
		return
	}
	b.emit(opGlobalGet, b.depthGlobal())
	b.emitConst(1 + (b.size+b.locals+slotSize*b.slots)/FrameSize)
	b.emit(opI32Sub)
	b.emit(opLocalTee, b.depthLocal())
	b.emitConst(0)
	b.emit(opI32LtS)
	b.emit(opIf, typeEmpty)
	b.emit(opCall, funcOverflow)
	b.emit(opUnreachable)
	b.emit(opEnd)
}

// inRegisters is how many parameters take no space in the caller's frame.
const inRegisters = 4

// beforeCall emits code that passes the remaining stack depth to the callee, in a global.
// Every call sets that global, so a function needn't restore it when it returns.
func (b *funcRewriter) beforeCall(typ uint32) {
	b.calls = true
	b.cost += b.types[typ].params + b.types[typ].results
	b.slots += b.types[typ].results + max(0, b.types[typ].params-inRegisters)
	b.estimate.code += int64((b.types[typ].params + b.types[typ].results) * costPassed)
	b.estimate.scratch += int64(b.globals * costValue)
	b.estimate.sets += b.globals // the callee may set any
	b.estimate.stack += b.types[typ].results - b.types[typ].params
	b.emit(opLocalGet, b.depthLocal())
	b.emit(opGlobalSet, b.depthGlobal())
}

// chargeLength emits code that spends fuel for a bulk operation, by the length on top of the
// stack.
func (b *funcRewriter) chargeLength() {
	b.emit(opLocalTee, b.scratchLocal())
	b.spendFuel(func() {
		b.emit(opLocalGet, b.scratchLocal())
		b.emitConst(2) // also keeps the largest length from wrapping the counter
		b.emit(opI32ShrU)
	})
	b.refuelIfOut()
}

// costWidth is how many bytes are reserved for a loop's cost, which is known only at the
// loop's end.
const costWidth = 4

// openLoop starts a second loop inside the one just written. The inner loop spends the fuel
// for each iteration, and branches to the outer one when it needs to refuel. A call inside the
// hot loop, even one that isn't taken, would make the compiler keep the loop's variables on
// the stack.
func (b *funcRewriter) openLoop(loop *block, blockType []byte) {
	loop.level++
	loop.outerCost, b.cost = b.cost, 0
	if blockType[0] == typeEmpty {
		loop.jumpTable = peekJumpTable(*b.r)
	}
	b.refuelIfOut()
	b.out = append(append(b.out, opLoop), blockType...)
	b.spendFuel(func() {
		b.emit(opI32Const)
		loop.costAt = len(b.out)
		b.out = append(b.out, make([]byte, costWidth)...)
	})
	b.pushOutOfFuel()
	b.emit(opBrIf, 1)
}

func (b *funcRewriter) closeLoop(loop block) {
	b.emit(opEnd)
	cost := min(b.cost, FullFuel) // a higher cost would refuel for ever without running one iteration
	for i := range costWidth {
		b.out[loop.costAt+i] = byte(cost>>(7*i)) | 0x80
	}
	b.out[loop.costAt+costWidth-1] &^= 0x80
	b.cost = loop.outerCost
}
