package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/kafka/embedded"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
	"github.com/waybill-go/waybill/test/wasmtest"
)

func read(t *testing.T, path string) string { return string(expect.Must(os.ReadFile(path))(t)) }

func TestTheREADMEShowsThisProgram(t *testing.T) {
	_, body, found := strings.Cut(read(t, "main.go"), "func main")
	if !found || !strings.Contains(read(t, "../../README.md"), body) {
		t.Fatal("the README's first program differs from main.go")
	}
}

func TestItPrintsTheShippingDate(t *testing.T) {
	server := expect.Must(embedded.Start(embedded.Config{Topics: map[string]int{"orders": 1, "order-status": 1}}))(t)
	t.Cleanup(server.Close)
	b, confirmation, dir := testbed.Open(t, server.URL()), read(t, "confirmation.xml"), t.TempDir()
	testbed.PutValues(t, b, "order-status", 0,
		"not XML", strings.NewReplacer("Y1001", "Y1002", "-04", "-05").Replace(confirmation),
		strings.NewReplacer("Confirmed", "Received", "-04", "-06").Replace(confirmation), confirmation)
	expect.OK(t, os.WriteFile(filepath.Join(dir, "confirmed.wasm"), []byte(read(t, wasmtest.Build(t, "../confirmed"))), 0o600))
	expect.OK(t, exec.Command("go", "build", "-o", filepath.Join(dir, "first.exe")).Run())

	program := exec.Command(filepath.Join(dir, "first.exe"))
	program.Dir, program.Env = dir, append(os.Environ(), "WAYBILL_BROKER="+server.URL())
	out, err := program.CombinedOutput()
	expect.Equal(t, []any{string(out), err}, []any{"Y1001 ships on 2027-01-04\n", nil})
	expect.Equal(t, string(testbed.ReadAll(t, b, "orders")[0].Key), "Y1001")
}
