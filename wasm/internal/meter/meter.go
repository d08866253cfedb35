// Package meter rewrites a WebAssembly module so that the host can always stop it.
// wazero can't interrupt compiled code, so the module has to call the host by itself.
//
// The rewritten code counts down a global, the fuel, at each function entry, loop
// iteration and bulk operation. When the fuel runs out it calls the host, which checks
// the deadline. It also counts its stack depth, and asks the host before a table grows.
// The original code can't reach these counters and calls, because every index in it
// is checked and renumbered.
//
// The package accepts WebAssembly 2.0 and refuses the rest. It leaves type checking
// to the runtime, but checks every count and length before the runtime allocates by it.
//
// The files:
//
//   - sections.go and segments.go rewrite the module's sections.
//   - code.go, blocks.go and jumptable.go rewrite a function, and inject.go has the code that is added.
//   - complexity.go and flow.go estimate the compiler's memory, so that a costly module can be refused.
//   - binary.go and opcodes.go read and write the binary format.
package meter

import "errors"

// What a rewritten module imports from, and exports to, its host.
const (
	Module = "waybill_meter"
	// Refuel, () -> (), is called when the fuel is spent. If it returns, the
	// guest goes on with FullFuel.
	Refuel = "refuel"
	// Overflow, () -> (), is called when the stack is too deep. It must not return.
	Overflow = "overflow"
	// AddTableEntries, (i32) -> (), is called before the guest makes the runtime keep that many
	// more table entries or function references.
	AddTableEntries = "add_table_entries"
	// Depth is an exported i32 global: the stack depth that is left. The host
	// sets it before each call.
	Depth = "waybill_meter.depth"
)

// FullFuel is the fuel that a guest uses between two calls of Refuel. A unit is about one
// instruction, so it lasts a millisecond or less.
const FullFuel = 1 << 21

// FrameSize is how many instructions and locals make a function's frame count as one more
// level of depth. Counting large frames as deeper bounds the native stack. It also bounds the
// code that runs without a fuel check while the calls return.
const FrameSize = 256

// slotSize is how many instructions each value passed by a call or a block counts as. One
// instruction can put hundreds of such values in a frame.
const slotSize = 4

// Limits bound what a module may declare.
type Limits struct {
	Depth        int // for the start function, which runs before the host can set Depth
	Complexity   int // the compiler's memory, in units of 100 bytes
	Locals       int // per function, with its parameters; and globals per module
	TableEntries int
}

// The errors of a module that exceeds a field of Limits.
var (
	ErrComplexity   = errors.New("too costly to compile")
	ErrLocals       = errors.New("too many variables")
	ErrTableEntries = errors.New("too many table entries")
)

// A Result is a rewritten module.
type Result struct {
	Binary       []byte
	TableEntries int // how many an instance starts with, including element segments
	Complexity   int // in the units of Limits.Complexity
}

// Rewrite returns the metered form of module.
func Rewrite(module []byte, limits Limits) (Result, error) {
	sections, names, err := split(module)
	if err != nil {
		return Result{}, err
	}
	w := rewriter{limits: limits, kept: int64(len(module) / keptBytes)}
	out := append(make([]byte, 0, len(module)+len(module)/4), magic...)
	for i, kind := range sectionKinds {
		content := sections[i]
		if content == nil {
			if !kind.extended {
				continue
			}
			content = []byte{0}
		}
		r := &reader{rest: content}
		rewritten := kind.rewrite(&w, r)
		if err := r.finish(); err != nil {
			return Result{}, sectionError(kind.name, err)
		}
		out = appendSized(append(out, kind.id), rewritten)
	}
	return Result{Binary: w.appendNames(out, names), TableEntries: w.tableEntries, Complexity: int(w.maxFunctionCost + w.kept)}, nil
}
