package wasm_test

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/wasmtest"
	"github.com/waybill-go/waybill/wasm"
)

func loadError(t *testing.T, module []byte, cfg wasm.Config) error {
	t.Helper()
	m, err := wasm.Load(t.Context(), module, cfg)
	if err == nil {
		m.Close(t.Context())
		t.Fatal("the module was loaded")
	}
	return err
}

func TestSourcesPinAndCache(t *testing.T) {
	module, dir := badGuest{}.assemble(t), t.TempDir()
	path := filepath.Join(dir, "m.wasm")
	if err := os.WriteFile(path, module, 0o600); err != nil {
		t.Fatal(err)
	}
	pin := fmt.Sprintf("%X", sha256.Sum256(module))
	for name, open := range map[string]func(wasm.Config) (*wasm.Module, error){
		"bytes": func(cfg wasm.Config) (*wasm.Module, error) { return wasm.Load(t.Context(), module, cfg) },
		"file":  func(cfg wasm.Config) (*wasm.Module, error) { return wasm.LoadFile(t.Context(), path, cfg) },
		"fs": func(cfg wasm.Config) (*wasm.Module, error) {
			return wasm.LoadFS(t.Context(), fstest.MapFS{"m": {Data: module}}, "m", cfg)
		},
	} {
		t.Run(name, func(t *testing.T) {
			m, err := open(wasm.Config{SHA256: pin, CacheDir: filepath.Join(dir, "cache"), MaxModuleBytes: len(module)})
			if err != nil {
				t.Fatal(err)
			}
			defer m.Close(t.Context())
			wantHits(t, m, "1 match", "no", "match")
			if text, complete := m.Describe(); text != "wasm "+strings.ToLower(pin) || !complete {
				t.Errorf("Describe gave %s, %v", text, complete)
			}

			_, err = open(wasm.Config{SHA256: "00" + pin[2:] + "0"})
			wantError(t, err, strings.ToLower(pin), "not the pinned")
			_, err = open(wasm.Config{MaxModuleBytes: len(module) - 1})
			wantError(t, err, "MaxModuleBytes")
		})
	}
	if cached, _ := filepath.Glob(filepath.Join(dir, "cache", "*", "*")); len(cached) != 1 {
		t.Errorf("three loads of one module left %q in the cache", cached)
	}
	if _, err := wasm.LoadFile(t.Context(), path+"x", wasm.Config{}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
	wantError(t, loadError(t, module, wasm.Config{CacheDir: path}), "CacheDir")
	wantError(t, loadError(t, module, wasm.Config{Timeout: -1, MaxInstances: -1}), "Timeout", "MaxInstances")
}

// function returns a module of one function with the given locals and code.
func function(locals uint64, code string) []byte { return functions(1, locals, code) }

func functions(n int, locals uint64, code string) []byte {
	body := string(binary.AppendUvarint([]byte{1}, locals)) + "\x7f" + code + "\x0b"
	return []byte(preamble + "\x01" + vector(1, "\x60\x00\x00") + "\x03" + vector(n, "\x00") +
		"\x05" + vector(1, "\x00\x01") + "\x0a" + vector(n, sized(body)))
}

const preamble = "\x00asm\x01\x00\x00\x00"

func sized(s string) string { return string(binary.AppendUvarint(nil, uint64(len(s)))) + s }

// vector returns the content of a section that repeats one entry.
func vector(n int, entry string) string {
	return sized(string(binary.AppendUvarint(nil, uint64(n))) + strings.Repeat(entry, n))
}

// passesLoadChecks reports whether the default limits let a module as far as the compiler.
func passesLoadChecks(module []byte) bool {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_, err := wasm.Load(ended, module, wasm.Config{})
	return errors.Is(err, context.Canceled)
}

func TestAnOrdinaryGuestFitsTheDefaults(t *testing.T) {
	t.Parallel()
	if !passesLoadChecks(readFile(t, wasmtest.Build(t, "testdata/ordinary"))) {
		t.Error("a Go guest with JSON, XML and regular expressions is refused")
	}
}

func TestContainmentOfDeclarations(t *testing.T) {
	const localGet, ifEnd = "\x20\x00", "\x20\x00\x04\x40\x0b"
	var readAll strings.Builder
	for i := range byte(100) {
		readAll.Write([]byte{0x20, i, 0x1a})
	}
	for name, c := range map[string]struct {
		module []byte
		want   string
	}{
		"a huge table":             {badGuest{declarations: `(table 100_000_000 funcref)`}.assemble(t), "MaxTableEntries"},
		"tables that add up":       {badGuest{declarations: `(table 60_000 funcref) (table 60_000 externref)`}.assemble(t), "MaxTableEntries"},
		"a huge memory":            {[]byte(strings.Replace(string(badGuest{}.assemble(t)), "\x05\x03\x01\x00\x04", "\x05\x05\x01\x00\x80\x80\x04", 1)), "MaxMemoryBytes"},
		"a huge local count":       {function(1<<32-1, ""), "MaxLocals"},
		"a long function":          {function(1, localGet+strings.Repeat("\x28\x02\x00", 200_000)), "MaxComplexity"},
		"locals across branches":   {function(100, strings.Repeat(ifEnd, 8000)+readAll.String()), "MaxComplexity"},
		"operands across branches": {function(1, strings.Repeat(localGet, 4000)+strings.Repeat(ifEnd, 4000)), "MaxComplexity"},
		"many wide types":          {[]byte(preamble + "\x01" + vector(20_000, "\x60"+sized(strings.Repeat("\x7f", 128))+"\x00")), "MaxComplexity"},
		"deeply nested loops":      {function(1, strings.Repeat("\x03\x40", 5000)), "MaxComplexity"},
		"a runaway start function": {badGuest{declarations: `(start $attack)`, attack: forever}.assemble(t), "Timeout"},
		"a recursive start":        {badGuest{declarations: `(start $attack)`, attack: `(call $attack)`}.assemble(t), "MaxCallDepth"},
		"a greedy start":           {badGuest{declarations: `(start $attack)`, attack: `(drop (memory.grow (i32.const 2000)))`}.assemble(t), "MaxMemoryBytes"},
		"a runaway _initialize":    {badGuest{declarations: `(export "_initialize" (func $attack))`, attack: forever}.assemble(t), "Timeout"},
		"a runaway manifest":       {badGuest{describe: forever + `(unreachable)`}.assemble(t), "Timeout"},
	} {
		t.Run(name, func(t *testing.T) {
			err := loadError(t, c.module, wasm.Config{Timeout: 20 * time.Millisecond})
			if limit, ok := errors.AsType[*wasm.LimitError](err); !ok || limit.Setting != c.want {
				t.Errorf("got %v, want a LimitError for %s", err, c.want)
			}
		})
	}
}

func TestModulesThatAreRefused(t *testing.T) {
	const goBuild = "GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared"
	for name, c := range map[string]struct {
		module []byte
		want   string
	}{
		"nothing":               {nil, goBuild},
		"a native program":      {[]byte("\x7fELF\x02\x01\x01\x00"), "not a WebAssembly core module"},
		"a truncated module":    {badGuest{}.assemble(t)[:70], "unexpected EOF"},
		"a vector of billions":  {[]byte("\x00asm\x01\x00\x00\x00\x02\x05\xff\xff\xff\xff\x0f"), "too long"},
		"ill-typed code":        {function(0, "\x6a"), "compile"},
		"no matcher":            {function(0, ""), "cargo build --release --target wasm32-unknown-unknown"},
		"a browser's module":    {badGuest{imports: `(import "gojs" "debug" (func))`}.assemble(t), goBuild},
		"an import for sockets": {badGuest{imports: `(import "wasi_snapshot_preview1" "sock_open" (func))`}.assemble(t), `"sock_open"`},
		"an imported global":    {badGuest{imports: `(import "env" "g\1b" (global i32))`}.assemble(t), `"g\x1b"`},
		"the meter's import":    {badGuest{imports: `(import "waybill_meter" "refuel" (func))`}.assemble(t), "may import"},
		"a mistyped import":     {badGuest{imports: `(import "waybill_v1" "field" (func))`}.assemble(t), "(i32, i32, i32) -> (i32)"},
		"a mistyped export":     {badGuest{declarations: `(func (export "_initialize") (param i32))`}.assemble(t), "() -> ()"},
		"a later ABI":           {wasmtest.Assemble(t, `(module (func (export "waybill_v2_judge")))`), "a later Waybill"},
		"a manifest nowhere":    {badGuest{describe: `(i64.const -1)`}.assemble(t), "outside its memory"},
		"a huge manifest":       {badGuest{describe: `(i64.const 0x10000_0000_0000)`}.assemble(t), "at most 16384"},
		"a later manifest":      {withManifest("yaml=a").assemble(t), "a later Waybill"},
		"a malformed XPath":     {withManifest("xpath=/a[").assemble(t), `field 0: XPath "/a[": at character 4`},
		"an unbound prefix":     {withManifest("xmlns:a=urn:a", "xpath=/b:x").assemble(t), `field 0: XPath "/b:x": prefix b is not bound`},
		"a foreign JSON path":   {withManifest("json=$.id").assemble(t), "write id"},
		"too many fields":       {badGuest{declarations: `(data (i32.const 2048) "` + strings.Repeat(`json=a\00`, 257) + `")`, describe: `(i64.const 0x707_0000_0800)`}.assemble(t), "257 fields"},
		"a doubling JSON path":  {withManifest("json=[@this,@this].[@this,@this]").assemble(t), "a module's JSON path can't"},
	} {
		t.Run(name, func(t *testing.T) { wantError(t, loadError(t, c.module, wasm.Config{}), c.want) })
	}
}

func TestGoModulesBuiltTheWrongWay(t *testing.T) {
	t.Parallel()
	command := filepath.Join(t.TempDir(), "command.wasm")
	build := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-buildvcs=false", "-o", command, "./testdata/unregistered")
	build.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	cfg := wasm.Config{Timeout: longTimeout, Logger: quiet}
	wantError(t, loadError(t, readFile(t, command), cfg), "a command", "-buildmode=c-shared")
	wantError(t, loadError(t, readFile(t, wasmtest.Build(t, "testdata/unregistered")), cfg), "from an init function")
}

func TestLoadStopsWithItsContext(t *testing.T) {
	module := badGuest{declarations: `(start $attack)`, attack: forever}.assemble(t)
	for _, wait := range []time.Duration{0, time.Millisecond, 50 * time.Millisecond} {
		expect.KeepsDeadline(t, wait, func(ctx context.Context) {
			_, err := wasm.Load(ctx, module, wasm.Config{Timeout: longTimeout})
			expect.Is(t, err, context.DeadlineExceeded)
		})
	}
}
