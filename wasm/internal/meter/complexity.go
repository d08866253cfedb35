package meter

// A complexity estimates the memory that wazero needs to compile one function, in units of 100
// bytes. Each cost below is about the highest that was measured for its kind of instruction.
type complexity struct {
	flowGraph
	code    int64 // the cost of instructions that become machine code
	scratch int64 // the cost of everything else
	edges   int   // edges of the control flow
	moves   int   // values that blocks pass along those edges
	stack   int   // an upper bound on the operand stack's height
}

func (c *complexity) total() int64 { return c.code + c.scratch }

const (
	costInteger = 10
	costFloat   = 32
	costAccess  = 50 // a load or a store, with its bounds check
	costVector  = 64
	costTrap    = 160 // an instruction that can trap in several ways
	costBulk    = 500 // a bulk operation, which compiles to a loop
	costEdge    = 30
	costValue   = 4  // a variable, or a global that is read again after a call
	costPassed  = 10 // a call's parameter or result

	// For each edge:
	costLive         = 1 // a value that is live across it
	costMerge        = 4 // a value that differs between the edges into a node
	addressesPerUnit = 2 // this many bounds-checked addresses cost one unit
)

// The compiler keeps part of its work until the whole module is done, and more so
// when it writes to a cache. This many of each thing cost one unit of that kept memory.
const (
	keptBytes = 40 // bytes of the module
	keptCode  = 26 // units of complexity.code
	keptEdges = 3
	keptMoves = 2 // moves of a merged value along an edge
)

// complexityLeft returns the highest complexity that the next function may have. The
// compiler's peak memory is what it needs for the costliest function, plus what it keeps of
// all of them.
func (w *rewriter) complexityLeft() int64 { return int64(w.limits.Complexity) - w.kept }

// addFunctionCost adds the function that was just read to the module's estimate.
func (b *funcRewriter) addFunctionCost() {
	c := &b.estimate
	live := c.liveCost(b.complexityLeft() - c.total())
	b.slots += live.merged
	b.maxFunctionCost = max(b.maxFunctionCost, c.total()+live.cost)
	b.addKept(b.r, 5+c.code/keptCode+int64(c.edges/keptEdges+(c.moves+live.moves)/keptMoves))
}

// addKept counts memory that the compiler keeps until the end, and fails r if the module is
// now over its limit.
func (w *rewriter) addKept(r *reader, cost int64) {
	w.kept += cost
	if w.maxFunctionCost > w.complexityLeft() {
		r.fail("%w", ErrComplexity)
	}
}

// addEdges counts n edges of control flow. The compiler's time is quadratic in
// them, so they cost more as they add up.
func (c *complexity) addEdges(n int) {
	c.edges += n
	c.scratch += int64(n) * int64(costEdge+c.edges/256+costLive*max(0, c.stack))
}

// addMoves counts n values that go along an edge.
func (c *complexity) addMoves(n int) {
	c.moves += n
	c.scratch += int64(n) * (costLive + costMerge)
}

// addInstruction counts an instruction, but not its immediates.
func (c *complexity) addInstruction(op byte) {
	switch {
	case op == opMisc:
		c.code += costBulk
		c.stack++
		c.addEdges(4)
		c.split(4)
	case op == opVector:
		c.code += costVector
	case op >= opFirstAccess && op <= opLastAccess:
		c.code += costAccess
		c.access()
		if op >= opFirstStore {
			c.stack -= 2
		}
	case op == opTableGet, op == opTableSet, op == opMemoryGrow:
		c.code += costAccess
	case op == opMemorySize, op == opRefFunc:
		c.code += costAccess
		c.stack++
	case op >= opFirstNumeric && op <= opLastNumeric:
		c.code += numericCost(op)
		if isBinary(op) {
			c.stack--
		}
	case op == opLocalGet:
		c.scratch++
		c.stack++
	case op == opLocalSet, op == opDrop:
		c.scratch++
		c.stack--
	case op == opGlobalGet, op >= opI32Const && op <= opF64Const, op == opRefNull:
		c.scratch += costInteger / 2
		c.stack++
	case op == opGlobalSet, op == opSelect, op == opSelectTyped, op == opRefIsNull:
		c.code += costInteger
		if op != opRefIsNull {
			c.stack--
		}
	case op == opIf, op == opBrIf:
		c.stack--
		c.addEdges(2)
	case op == opLoop:
		c.addEdges(10)
	case op == opCallIndirect:
		c.code += 4 * costAccess
	case op == opCall:
		c.code += costEdge
	case op == opBlock, op == opElse, op == opBr, op == opUnreachable, op == opReturn:
		c.addEdges(1)
	default:
		c.scratch++
	}
}

func numericCost(op byte) int64 {
	switch {
	case op >= 0x6d && op <= 0x70, op >= 0x7f && op <= 0x82, op >= 0xa8 && op <= 0xab, op >= 0xae && op <= 0xb1: // divisions and truncations
		return costTrap
	case op >= 0x5b && op <= 0x66, op >= 0x8b && op <= 0xa6, op >= 0xb2 && op <= 0xbb:
		return costFloat
	}
	return costInteger
}

// isBinary reports whether op is a numeric instruction of two operands.
func isBinary(op byte) bool {
	const i64Eqz = 0x50
	return op > opFirstNumeric && op <= 0x66 && op != i64Eqz || // comparisons
		op >= 0x6a && op <= 0x78 || op >= 0x7c && op <= 0x8a || // integers
		op >= 0x92 && op <= 0x98 || op >= 0xa0 && op <= 0xa6 // floats
}
