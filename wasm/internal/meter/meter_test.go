package meter

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/waybill-go/waybill/test/wasmtest"
)

var limits = Limits{Depth: 100, Complexity: 1_000_000, Locals: 100, TableEntries: 1000}

var errStopped = errors.New("stopped by the meter")

// newRuntime returns a host that stops a guest after that many calls of Refuel.
func newRuntime(t testing.TB, config wazero.RuntimeConfig, refuels int) wazero.Runtime {
	t.Helper()
	runtime := wazero.NewRuntimeWithConfig(t.Context(), config.WithMemoryLimitPages(16))
	t.Cleanup(func() { runtime.Close(context.Background()) })
	stopIf := func(over bool) {
		if over {
			panic(errStopped)
		}
	}
	retained := uint64(0)
	_, err := runtime.NewHostModuleBuilder(Module).
		NewFunctionBuilder().WithFunc(func() { refuels--; stopIf(refuels <= 0) }).Export(Refuel).
		NewFunctionBuilder().WithFunc(func() { stopIf(true) }).Export(Overflow).
		NewFunctionBuilder().WithFunc(func(n uint32) { retained += uint64(n); stopIf(retained > 1000) }).Export(AddTableEntries).
		Instantiate(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return runtime
}

// observe calls every export with a few arguments, and returns what came of it.
func observe(ctx context.Context, runtime wazero.Runtime, module []byte) (string, error) {
	guest, err := runtime.InstantiateWithConfig(ctx, module, wazero.NewModuleConfig().WithName("").WithStartFunctions())
	if err != nil {
		return "", err
	}
	defer guest.Close(ctx)
	var seen strings.Builder
	exports := guest.ExportedFunctionDefinitions()
	for _, name := range slices.Sorted(maps.Keys(exports)) {
		if slices.ContainsFunc(slices.Concat(exports[name].ParamTypes(), exports[name].ResultTypes()), func(t byte) bool { return t <= typeV128 }) {
			continue // references are addresses, and vectors take two slots
		}
		for arg := range uint64(4) {
			if depth, ok := guest.ExportedGlobal(Depth).(api.MutableGlobal); ok {
				depth.Set(uint64(limits.Depth))
			}
			results, err := guest.ExportedFunction(name).Call(ctx, slices.Repeat([]uint64{arg}, len(exports[name].ParamTypes()))...)
			if errors.Is(err, errStopped) {
				return "", err
			}
			for i, typ := range exports[name].ResultTypes() {
				if err == nil && typ == typeI32 {
					results[i] = uint64(uint32(results[i]))
				}
			}
			trap, _, _ := strings.Cut(fmt.Sprint(err), "\n")
			fmt.Fprintln(&seen, name, results, trap)
		}
	}
	if memory := guest.ExportedMemory("memory"); memory != nil {
		content, _ := memory.Read(0, memory.Size())
		fmt.Fprintln(&seen, len(content), crc32.ChecksumIEEE(content))
	}
	return seen.String(), nil
}

func compare(t *testing.T, runtime wazero.Runtime, module []byte) {
	t.Helper()
	rewritten, err := Rewrite(module, limits)
	if err != nil {
		t.Fatal(err)
	}
	want, err := observe(t.Context(), runtime, module)
	if err != nil {
		t.Fatalf("the original: %v", err)
	}
	if got, err := observe(t.Context(), runtime, rewritten.Binary); err != nil || got != want {
		t.Fatalf("got %v\n%s\nwant\n%s\nfrom %x", err, got, want, module)
	}
}

func features(t testing.TB) []byte {
	text, err := os.ReadFile("testdata/features.wat")
	if err != nil {
		t.Fatal(err)
	}
	return wasmtest.Assemble(t, string(text))
}

func TestEveryFeatureSurvives(t *testing.T) {
	compare(t, newRuntime(t, wazero.NewRuntimeConfig(), 1000), features(t))
}

// withCode returns a module that has one of everything, and exports a function
// of an i32 with the given results and code.
func withCode(results, code []byte) []byte {
	module := []byte(magic)
	for _, section := range [][]byte{
		appendSized([]byte{1, 1, typeFunc, 1, typeI32}, results),
		{3, 1, 0},
		{4, 1, typeFuncRef, 0, 1},
		{5, 1, 0, 1},
		{6, 1, typeI32, 1, opI32Const, 0, opEnd},
		{7, 1, 1, 'f', kindFunc, 0},
		{9, 1, 1, 0, 1, 0},
		{12, 1},
		appendSized([]byte{10, 1}, slices.Concat([]byte{1, 2, typeI32}, code, []byte{opEnd})),
		{11, 1, 1, 0},
	} {
		module = appendSized(append(module, section[0]), section[1:])
	}
	return module
}

// Each of these would be valid after a rewrite that didn't look at it.
func TestAGuestCannotReachTheCounters(t *testing.T) {
	for want, code := range map[string][]byte{
		"global 1 does not exist":            {opI32Const, 0, opGlobalSet, 1},
		"local 3 does not exist":             {opI32Const, 0, opLocalSet, 3},
		"label 2 does not exist":             {opLoop, typeEmpty, opBr, 2, opEnd},
		"function 4294967293 does not exist": {opCall, 0xfd, 0xff, 0xff, 0xff, 0x0f},
		"bytes follow its end":               {opEnd, opLoop, typeEmpty, opBr, 0, opEnd},
		"opcode 0x12 is not":                 {0x12, 0}, // a tail call, which would take no depth
	} {
		if _, err := Rewrite(withCode(nil, code), limits); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	exportsFuel := bytes.Replace(withCode(nil, nil), []byte{'f', kindFunc, 0}, []byte{'f', kindGlobal, 1}, 1)
	if _, err := Rewrite(exportsFuel, limits); err == nil {
		t.Error("a module exported the fuel")
	}
}

// wazero reads one byte of a vector opcode. If a padded v128.const reached it,
// it would take the constant's bytes for code.
func TestPaddedIntegersAreShortened(t *testing.T) {
	constant := slices.Concat(bytes.Repeat([]byte{opNop}, 16), []byte{opDrop})
	short, err := Rewrite(withCode(nil, append([]byte{opVector, vecConst}, constant...)), limits)
	if err != nil {
		t.Fatal(err)
	}
	padded, err := Rewrite(withCode(nil, append([]byte{opVector, 0x80 | vecConst, 0}, constant...)), limits)
	if err != nil || !bytes.Equal(padded.Binary, short.Binary) {
		t.Errorf("got %x, %v; want %x", padded.Binary, err, short.Binary)
	}
}

// For every opcode, this package and wazero agree on whether it exists and where it ends.
func TestOpcodesAgreeWithTheRuntime(t *testing.T) {
	runtime := newRuntime(t, wazero.NewRuntimeConfigInterpreter(), 0)
	module := func(results, op []byte, zeros int) []byte {
		return withCode(results, slices.Concat([]byte{opUnreachable}, op, make([]byte, zeros)))
	}
	valid := func(op []byte, zeros int) bool {
		return slices.ContainsFunc([][]byte{nil, {0x7f}, {0x7e}, {0x7d}, {0x7c}, {typeV128}, {typeFuncRef}}, func(results []byte) bool {
			defer func() { _ = recover() }() // wazero's validator reads past the end of some truncated code
			_, err := runtime.CompileModule(t.Context(), module(results, op, zeros))
			return err == nil
		})
	}
	var opcodes [][]byte
	for op := range uint32(256) {
		// The ones left out need more than zeros behind them, and are in features.wat.
		if !slices.Contains([]uint32{opBlock, opLoop, opIf, opElse, opEnd, opSelectTyped, opRefNull, opMisc, opVector}, op) {
			opcodes = append(opcodes, []byte{byte(op)})
		}
		opcodes = append(opcodes, appendU32([]byte{opMisc}, op), appendU32([]byte{opVector}, op))
	}
	for _, op := range opcodes {
		first := func(accepts func(zeros int) bool) int {
			return slices.IndexFunc([]int{0, 1, 2, 3, 4, 7, 8, 15, 16}, accepts)
		}
		ours := first(func(zeros int) bool {
			_, err := Rewrite(module(nil, op, zeros), limits)
			return err == nil
		})
		if theirs := first(func(zeros int) bool { return valid(op, zeros) }); ours != theirs {
			t.Errorf("opcode %x: length class %d here, %d in wazero", op, ours, theirs)
		}
	}
}

// Whatever is accepted must end, and if it ends by itself, as the original does.
func FuzzRewrite(f *testing.F) {
	unnamed, _, _ := bytes.Cut(features(f), []byte("\x04name"))
	f.Add(unnamed[:bytes.LastIndexByte(unnamed, 0)])
	f.Add(features(f))
	f.Add(withCode(nil, []byte{opLoop, typeEmpty, opBr, 0, opEnd}))
	for seed := range uint64(8) {
		f.Add(generate(seed))
	}
	f.Fuzz(func(t *testing.T, module []byte) {
		rewritten, err := Rewrite(module, limits)
		if err != nil {
			return
		}
		runtime := newRuntime(t, wazero.NewRuntimeConfigInterpreter(), 1)
		got, err := observe(t.Context(), runtime, rewritten.Binary)
		// wazero allocates by the counts in a name section, which nothing has checked in the original.
		if errors.Is(err, errStopped) || bytes.Contains(module, []byte("name")) {
			return
		}
		if want, wantErr := observe(t.Context(), runtime, module); wantErr == nil && (err != nil || got != want) {
			t.Fatalf("got %v\n%s\nwant\n%s", err, got, want)
		}
	})
}
