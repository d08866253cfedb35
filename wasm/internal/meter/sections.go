package meter

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
)

const magic = "\x00asm\x01\x00\x00\x00"

// The indices of the imports that metering adds. They come first, so every function of
// the original module moves up by hostFuncs.
const (
	funcRefuel = iota
	funcOverflow
	funcAddTableEntries
	hostFuncs
)

const (
	kindFunc   = 0
	kindGlobal = 3
)

// maxArity bounds a function type, so that no single instruction moves many values.
const maxArity = 128

// A rewriter holds what Rewrite has learned of the original module so far: its types,
// functions and globals, against which every index is checked.
type rewriter struct {
	limits       Limits
	types        []signature
	funcs        []uint32 // the type of each function, imports first
	imports      int
	globals      int
	tableEntries int

	// The estimate of the compiler's memory so far.
	maxFunctionCost int64 // what the costliest function needs while it is compiled
	kept            int64 // what the compiler keeps until the end
}

type signature struct{ params, results int }

type sectionKind struct {
	id       byte
	name     string
	extended bool // gains entries, so it is written even if the module has none
	rewrite  func(*rewriter, *reader) []byte
}

// sectionKinds is in the order that the format prescribes.
var sectionKinds = [...]sectionKind{
	{1, "type", true, (*rewriter).typeSection},
	{2, "import", true, (*rewriter).importSection},
	{3, "function", false, (*rewriter).functionSection},
	{4, "table", false, (*rewriter).tableSection},
	{5, "memory", false, (*rewriter).memorySection},
	{6, "global", true, (*rewriter).globalSection},
	{7, "export", true, (*rewriter).exportSection},
	{8, "start", false, func(w *rewriter, r *reader) []byte { return w.function(nil, r) }},
	{9, "element", false, (*rewriter).elementSection},
	{12, "data count", false, func(_ *rewriter, r *reader) []byte { return appendU32(nil, r.u32()) }},
	{10, "code", false, (*rewriter).codeSection},
	{11, "data", false, (*rewriter).dataSection},
}

// split cuts a module into sections. Of the custom ones it keeps only the
// names: debug information would point at code that has moved.
func split(module []byte) (sections [len(sectionKinds)][]byte, names []byte, err error) {
	rest, ok := bytes.CutPrefix(module, []byte(magic))
	if !ok {
		return sections, nil, errors.New("not a WebAssembly core module")
	}
	r := reader{rest: rest}
	for next := 0; len(r.rest) > 0; {
		id, content := r.byte(), r.sized()
		i := slices.IndexFunc(sectionKinds[:], func(k sectionKind) bool { return k.id == id })
		switch {
		case id == 0:
			if custom := (reader{rest: content}); string(custom.sized()) == "name" {
				names = custom.rest
			}
		case i < next:
			r.fail("section %d is unsupported or out of order", id)
		default:
			sections[i], next = content, i+1
		}
	}
	return sections, names, r.err
}

func sectionError(name string, err error) error { return fmt.Errorf("%s section: %w", name, err) }

// vector appends a vector, and calls entry to rewrite each of its entries. It adds extra to
// the length, for entries that the caller appends.
func vector(out []byte, r *reader, extra uint32, entry func(out []byte) []byte) []byte {
	n := r.count()
	out = appendU32(out, n+extra)
	for ; n > 0 && r.err == nil; n-- {
		out = entry(out)
	}
	return out
}

// verbatim appends the bytes that read consumes.
func verbatim(out []byte, r *reader, read func()) []byte {
	before := r.rest
	read()
	return append(out, before[:len(before)-len(r.rest)]...)
}

// function reads a function index and appends it renumbered.
func (w *rewriter) function(out []byte, r *reader) []byte {
	return appendU32(out, r.index("function", len(w.funcs))+hostFuncs)
}

func (w *rewriter) typeSection(r *reader) []byte {
	valueTypes := func() int {
		n := r.count()
		if n > maxArity {
			r.fail("a function type has %d values, and at most %d are supported", n, maxArity)
		}
		for range n {
			r.valueType()
		}
		return int(n)
	}
	out := vector(nil, r, 2, func(out []byte) []byte {
		return verbatim(out, r, func() {
			if form := r.byte(); form != typeFunc {
				r.fail("unsupported type form %#x", form)
			}
			sig := signature{params: valueTypes(), results: valueTypes()}
			w.types = append(w.types, sig)
			w.addKept(r, int64(8+sig.params+sig.results)) // wazero compiles an entry stub for each type
		})
	})
	return append(out, typeFunc, 0, 0, typeFunc, 1, typeI32, 0)
}

func (w *rewriter) importSection(r *reader) []byte {
	w.imports = int(r.count())
	out := appendU32(nil, uint32(w.imports+hostFuncs))
	for i, name := range [hostFuncs]string{Refuel, Overflow, AddTableEntries} {
		typ := uint32(len(w.types))
		if i == funcAddTableEntries {
			typ++
		}
		out = appendU32(append(appendSized(appendSized(out, Module), name), kindFunc), typ)
	}
	return verbatim(out, r, func() {
		for range w.imports {
			module, name := r.sized(), r.sized()
			if r.byte() != kindFunc || string(module) == Module {
				r.fail("%.80q from %.80q is not a function that a guest may import", name, module)
			}
			w.funcs = append(w.funcs, r.index("type", len(w.types)))
		}
	})
}

func (w *rewriter) functionSection(r *reader) []byte {
	return vector(nil, r, 0, func(out []byte) []byte {
		typ := r.index("type", len(w.types))
		w.funcs = append(w.funcs, typ)
		return appendU32(out, typ)
	})
}

func (w *rewriter) addTableEntries(r *reader, entries uint32) {
	if int64(entries) > int64(w.limits.TableEntries-w.tableEntries) {
		r.fail("%w", ErrTableEntries)
		return
	}
	w.tableEntries += int(entries)
}

func (w *rewriter) tableSection(r *reader) []byte {
	return vector(nil, r, 0, func(out []byte) []byte {
		return verbatim(out, r, func() {
			r.refType()
			w.addTableEntries(r, max(1, r.limits()))
		})
	})
}

func (w *rewriter) memorySection(r *reader) []byte {
	return vector(nil, r, 0, func(out []byte) []byte {
		return verbatim(out, r, func() { r.limits() })
	})
}

func (w *rewriter) globalSection(r *reader) []byte {
	out := vector(nil, r, 2, func(out []byte) []byte {
		w.globals++
		if w.globals > w.limits.Locals {
			r.fail("%w", ErrLocals)
		}
		return w.constant(append(out, r.valueType(), r.byte()), r)
	})
	for _, initial := range []int{FullFuel, w.limits.Depth} {
		out = append(appendSigned(append(out, typeI32, 1, opI32Const), int64(initial)), opEnd)
	}
	return out
}

func (w *rewriter) fuelGlobal() uint32  { return uint32(w.globals) }
func (w *rewriter) depthGlobal() uint32 { return uint32(w.globals) + 1 }

func (w *rewriter) exportSection(r *reader) []byte {
	out := vector(nil, r, 1, func(out []byte) []byte {
		out = appendSized(out, r.sized())
		switch kind := r.byte(); kind {
		case kindFunc:
			return w.function(append(out, kind), r)
		case kindGlobal:
			return appendU32(append(out, kind), r.index("global", w.globals))
		default:
			return appendU32(append(out, kind), r.u32())
		}
	})
	return appendU32(append(appendSized(out, Depth), kindGlobal), w.depthGlobal())
}
