package wasmtest

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// assembled has a line per module: the hash of its text, and its binary.
const assembled = "testdata/assembled.txt"

// Assemble returns the binary of a module in the WebAssembly text format.
//
// So that tests need no assembler, binaries are kept in testdata/assembled.txt under the hash
// of their text. With WAYBILL_ASSEMBLE set, wat2wasm adds those that are missing. Delete the
// file first to drop those that are no longer used.
func Assemble(t testing.TB, text string) []byte {
	t.Helper()
	key := fmt.Sprintf("%.8x ", sha256.Sum256([]byte(strings.Join(strings.Fields(text), " "))))
	kept, _ := os.ReadFile(assembled) // a missing file holds nothing
	for line := range strings.Lines(string(kept)) {
		if encoded, ok := strings.CutPrefix(line, key); ok {
			module, err := base64.StdEncoding.DecodeString(encoded)
			if err != nil {
				t.Fatal(err)
			}
			return module
		}
	}
	if os.Getenv("WAYBILL_ASSEMBLE") == "" {
		t.Fatalf("%s lacks this module: install wabt and run the test with WAYBILL_ASSEMBLE=1\n%s", assembled, text)
	}
	var problems strings.Builder
	cmd := exec.Command("wat2wasm", "--debug-names", "--no-check", "--output=-", "-")
	cmd.Stdin, cmd.Stderr = strings.NewReader(text), &problems
	module, err := cmd.Output()
	if err != nil {
		t.Fatalf("wat2wasm: %v\n%s", err, &problems)
	}
	if err := os.WriteFile(assembled, fmt.Appendln(kept, key+base64.StdEncoding.EncodeToString(module)), 0o666); err != nil {
		t.Fatal(err)
	}
	return module
}
