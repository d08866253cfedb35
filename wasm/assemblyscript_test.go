package wasm_test

import (
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/transforms"
	"github.com/waybill-go/waybill/wasm"
)

func buildAssemblyScript(t *testing.T, source []byte, flags ...string) []byte {
	t.Helper()
	asc, dir := os.Getenv("WAYBILL_TEST_ASC"), t.TempDir()
	if asc == "" {
		expect.Met(t, errors.New("this needs AssemblyScript's compiler, with its absolute path in $WAYBILL_TEST_ASC"))
	}
	expect.OK(t, os.WriteFile(filepath.Join(dir, "guest.ts"), source, 0o600))
	cmd := exec.CommandContext(t.Context(), asc, append([]string{"guest.ts", "-o", "guest.wasm"}, flags...)...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return readFile(t, filepath.Join(dir, "guest.wasm"))
}

func TestTheManualsAssemblyScriptWithNoFlags(t *testing.T) {
	t.Parallel()
	_, source, _ := strings.Cut(string(readFile(t, "../docs/abi.md")), "```ts\n")
	source, _, _ = strings.Cut(source, "```")
	m := load(t, buildAssemblyScript(t, []byte(source)), wasm.Config{MaxMemoryBytes: 4 << 20})

	// There is more garbage than memory, so the guest's collector runs.
	long := strings.Repeat("x", 1000)
	steps := []string{"A1:paid é", "A2", "A3:"}
	for range 3000 {
		steps = append(steps, "A4:"+long)
	}
	results := transformEach(t, m, transforms.Request{Messages: messagesFrom(steps...)})
	wantReport(t, m, results[1].Err, `aborted at guest\.ts:\d+: an order needs a value`)
	for i, result := range results {
		key, value, hasValue := strings.Cut(steps[i], ":")
		want := showOutputs([]transforms.Output{{Key: []byte(key), Value: []byte(strings.ToUpper(value))}})
		if got := showOutputs(result.Outputs); hasValue && got != want {
			t.Fatalf("message %d gave %s and %v, want %s", i, got, result.Err, want)
		}
	}
}

func TestAssemblyScriptsStandardLibrary(t *testing.T) {
	t.Parallel()
	log := new(recorder)
	m := load(t, buildAssemblyScript(t, readFile(t, "testdata/assemblyscript/guest.ts"), "--debug"), wasm.Config{Logger: slog.New(log)})
	hits := wantHits(t, m, "1 error, 2 error, 3 match", "log", "throw", "index", "world")
	wantReport(t, m, hits[0].Err, "aborted at guest\\.ts:24: no \uFFFDluck 📦")
	wantReport(t, m, hits[1].Err, `aborted in guest/firstLine, at ~lib/array\.ts:\d+: Index out of range`)
	log.want(t, "INFO é 📦", "WARN bad", "WARN Assertion failed: seen", "INFO total 1.5 3")
}
