package wasm_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/wasmtest"
	"github.com/waybill-go/waybill/transforms"
	"github.com/waybill-go/waybill/wasm"
)

// A footprint is what the process holds after a collection.
type footprint struct{ heapKB, residentKB, executableKB, mappedMB, goroutines int }

func measureFootprint(t *testing.T) (f footprint) {
	for range 3 { // wazero unmaps code in finalizers
		debug.FreeOSMemory()
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	f.heapKB, f.goroutines = int(stats.HeapAlloc>>10), runtime.NumGoroutine()
	status := readFile(t, "/proc/self/status")
	kB := func(name string) int {
		return expect.Must(strconv.Atoi(string(regexp.MustCompile(name + `:\s*(\d+)`).FindSubmatch(status)[1])))(t)
	}
	f.residentKB, f.executableKB, f.mappedMB = kB("VmRSS"), kB("VmLib"), kB("VmSize")>>10
	return f
}

// inOwnProcess runs test where no other test takes memory.
func inOwnProcess(t *testing.T, test func(*testing.T)) {
	const marker = "WAYBILL_TEST_REPLACEMENTS"
	if os.Getenv(marker) != "" {
		test(t)
		return
	}
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), expect.Must(os.Executable())(t), "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), marker+"=1", "GORACE=atexit_sleep_ms=0")
	output, err := cmd.CombinedOutput()
	t.Logf("%s", output)
	if err != nil || !bytes.Contains(output, []byte("after 1000 more")) {
		t.Fatal(err)
	}
}

// wantFlatMemory calls replace for the versions from 1 to 1050, and measures the last thousand.
func wantFlatMemory(t *testing.T, replace func(version int)) {
	var before footprint
	for version := 1; version <= 1050; version++ {
		replace(version)
		if version == 50 {
			before = measureFootprint(t)
			t.Logf("after 50: %+v", before)
		}
	}
	// A module that leaked would keep at least 4 KB of code, 64 MB of addresses or 10 KB of heap.
	expect.Eventually(t, "the memory to be as before", func() bool {
		after := measureFootprint(t)
		t.Logf("after 1000 more: %+v", after)
		return after.heapKB < before.heapKB+500 && after.executableKB < before.executableKB+500 &&
			after.mappedMB < before.mappedMB+6000 && after.goroutines <= before.goroutines
	})
}

func TestAThousandReplacementsUnderLoadLeaveMemoryFlat(t *testing.T) {
	inOwnProcess(t, func(t *testing.T) {
		ctx, cfg := t.Context(), wasm.Config{Logger: quiet, Timeout: longTimeout}
		s := wasm.NewSwappable(expect.Must(wasm.Load(ctx, wasmtest.Stamp(0), cfg))(t))
		defer s.Close(ctx)
		wantFlatMemory(t, func(version int) {
			next := expect.Must(wasm.Load(ctx, wasmtest.Stamp(version), cfg))(t)
			call := expect.Go(func() error { return callDuringSwap(ctx, s, version) })
			runtime.Gosched() // so that the call often begins first
			expect.OK(t, errors.Join(s.Swap(ctx, next), <-call))
			expect.Equal(t, runningVersion(t, s, ""), version)
		})
	})
}

func TestAThousandReplacementsOfAWatchedMatcherLeaveMemoryFlat(t *testing.T) {
	inOwnProcess(t, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			status := readFile(t, "testdata/status.wasm")
			w := watch(t, status, "")
			paid := matchers.Request{Messages: messagesFrom(`k:<Order Status="PAID"/>`), Args: []byte(`"PAID"`)}
			wantFlatMemory(t, func(version int) {
				module := bytes.Replace(status, []byte("want a string"), fmt.Appendf(nil, "%013d", version), 1)
				w.write(module)
				w.takes(module)
				expect.Equal(t, len(expect.Must(w.Match(t.Context(), paid))(t)), 1)
			})
		})
	})
}

// callDuringSwap transforms two batches, and checks that all is of the version next, or all of the one before.
func callDuringSwap(ctx context.Context, s *wasm.Swappable, next int) error {
	results, err := s.Transform(ctx, transforms.Request{Messages: twoBatches})
	if err != nil {
		return err
	}
	first := wasmtest.StampOf(results[0].Outputs[0].Headers)
	for _, result := range results {
		if version := wasmtest.StampOf(result.Outputs[0].Headers); version != first || version < next-1 {
			return fmt.Errorf("while %d was swapped in, a call has got the versions %d and %d", next, first, version)
		}
	}
	return nil
}

var twoBatches = messagesFrom(slices.Repeat([]string{"k:value"}, 260)...)
