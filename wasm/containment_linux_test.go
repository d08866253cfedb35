package wasm_test

import (
	"encoding/binary"
	"os"
	"os/exec"
	"regexp"
	"runtime/debug"
	"sort"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/waybill-go/waybill/wasm"
)

// These run in a process of their own, where nothing else takes memory, the race detector included.
func TestTheHostStaysUnder200MB(t *testing.T) {
	const marker = "WAYBILL_TEST_PEAK"
	if os.Getenv(marker) != "" {
		costliestModules(t)
		debug.FreeOSMemory() // each is measured alone, without the closed modules of the last
		t.Run("greediest calls", greediestCalls)
		TestContainmentOfTime(t)
		TestContainmentOfFaults(t)
		TestContainmentOfOutputs(t)
		TestContainmentOfDeclarations(t)
		t.Logf("%s", readFile(t, "/proc/self/status"))
		return
	}
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), "go", "test", "-race=false", "-vet=off", "-count=1", "-v", "-run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), marker+"=1")
	output, err := cmd.CombinedOutput()
	peak := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(output)
	if err != nil || peak == nil {
		t.Fatalf("%v\n%s", err, output)
	}
	kB, _ := strconv.Atoi(string(peak[1]))
	t.Logf("peak: %d MB", kB>>10)
	if kB > 200_000 {
		t.Error("that is over 200 MB")
	}
}

// costliestModules compiles the largest module of each shape that the default admits.
func costliestModules(t *testing.T) {
	const variables = 1000
	var change, read string
	for i := range uint64(variables) {
		local := string(binary.AppendUvarint(nil, i))
		change += "\x20" + local + "\x67\x21" + local
		read += "\x20" + local + "\x28\x02\x00\x1a"
	}
	times := strings.Repeat
	const get, load, drop = "\x20\x00", "\x28\x02\x00", "\x1a"
	for name, module := range map[string]func(n int) []byte{
		"conversions":       func(n int) []byte { return function(1, get+"\xad"+times("\xba\xbd", n)+"\xa7"+load+drop) },
		"merged variables":  func(n int) []byte { return function(variables, times(get+"\x04\x40", n)+change+times("\x0b", n)+read) },
		"checked addresses": func(n int) []byte { return function(1, get+times(load, n)+times("\x02\x40\x0b", n)+drop) },
		"many functions":    func(n int) []byte { return functions(n, 1, get+times(load, 60)+drop) },
	} {
		t.Run(name, func(t *testing.T) {
			tooLarge := sort.Search(1<<16, func(n int) bool { return !passesLoadChecks(module(n)) })
			wantError(t, loadError(t, module(tooLarge), wasm.Config{}), "MaxComplexity")
			debug.FreeOSMemory() // the search's garbage is the test's, not the host's
			wantError(t, loadError(t, module(tooLarge-1), wasm.Config{}), "doesn't export")
		})
	}
}

// greediestCalls has every instance fill its memory, and then its stack.
func greediestCalls(t *testing.T) {
	vectors := strings.Repeat(" v128", 128)
	m := load(t, badGuest{
		imports: importPoll,
		declarations: `(func $make (result` + vectors + `)` + strings.Repeat(" (v128.const i64x2 1 1)", 128) + `) (func $take (param` + vectors + `))
			(func $deep (call $make) (call $deep) (call $take))`,
		attack: growTo60MiB + `(memory.fill (i32.const 65536) (i32.const 1) (i32.const 62_000_000))` + sleeping(100e6) + `(call $deep)`,
	}.assemble(t), wasm.Config{})
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() { t.Run("", func(t *testing.T) { wantHits(t, m, "0 MaxCallDepth", "bad") }) })
	}
	callers.Wait()
}
