// Package wasmtest compiles WebAssembly guests for tests and benchmarks.
package wasmtest

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"testing"

	"github.com/waybill-go/waybill/test/expect"
)

// Build compiles the Go guest in pkgDir, once per test binary, and returns the
// path of the module.
func Build(t testing.TB, pkgDir string) string {
	t.Helper()
	return once(t, pkgDir, Go)
}

// BuildRust is Build for the Rust crate in crateDir. It skips the test without a toolchain.
func BuildRust(t testing.TB, crateDir string) string {
	t.Helper()
	expect.Met(t, FindRust())
	return once(t, crateDir, Rust)
}

var builds sync.Map // by directory: func() (string, error)

func once(t testing.TB, dir string, compile func(dir string) (string, error)) string {
	t.Helper()
	dir, err := filepath.Abs(dir)
	if err != nil {
		t.Fatal(err)
	}
	build, _ := builds.LoadOrStore(dir, sync.OnceValues(func() (string, error) { return compile(dir) }))
	path, err := build.(func() (string, error))()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

var precompiled sync.Map // by module and cache folder: func() error

// Precompile compiles a module into a wasm.Config.CacheDir, and returns the module's path. It does
// so in a process without the race detector, under which a Go guest takes many times as long.
func Precompile(t testing.TB, module, cacheDir string) string {
	t.Helper()
	compile, _ := precompiled.LoadOrStore([2]string{module, cacheDir}, sync.OnceValue(func() error {
		// wazero keeps a cache for each of its versions, and a test binary doesn't record that version.
		var flags string
		if info, ok := debug.ReadBuildInfo(); ok && len(info.Deps) == 0 {
			flags = "-X github.com/tetratelabs/wazero/internal/version.version=dev"
		}
		return run(exec.Command("go", "run", "-ldflags="+flags, "github.com/waybill-go/waybill/test/wasmtest/precompile", module, cacheDir), ".")
	}))
	expect.OK(t, compile.(func() error)())
	return module
}

// Go compiles the Go guest in dir and returns the path of the module.
func Go(dir string) (string, error) {
	out, err := outputDir(dir)
	if err != nil {
		return "", err
	}
	// Test binaries that run at once may build the same guest, so each renames its own file into place.
	module := filepath.Join(out, "matcher.wasm")
	own := fmt.Sprintf("%s.%d", module, os.Getpid())
	// With -trimpath, as in a new project's Makefile, both use one build of the standard library.
	cmd := exec.Command("go", "build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-o", own, ".")
	cmd.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm", "CGO_ENABLED=0")
	if err := run(cmd, dir); err != nil {
		return "", err
	}
	return module, os.Rename(own, module)
}

const rustTarget = "wasm32-unknown-unknown"

// Rust compiles the crate in dir and returns the path of its one module.
func Rust(dir string) (string, error) {
	out, err := outputDir(dir)
	if err != nil {
		return "", err
	}
	if err := run(exec.Command("cargo", "build", "--release", "--target", rustTarget, "--target-dir", out), dir); err != nil {
		return "", err
	}
	modules, err := filepath.Glob(filepath.Join(out, rustTarget, "release", "*.wasm"))
	if err != nil || len(modules) != 1 {
		return "", fmt.Errorf("%s: want one module in %s, got %q", dir, out, modules)
	}
	return modules[0], nil
}

// FindRust reports whether cargo can build for WebAssembly.
var FindRust = sync.OnceValue(func() error {
	libraries, err := exec.Command("rustc", "--print", "target-libdir", "--target", rustTarget).Output()
	if err == nil {
		_, err = os.Stat(strings.TrimSpace(string(libraries)))
	}
	if err != nil {
		return fmt.Errorf("this needs Rust with `rustup target add %s`: %w", rustTarget, err)
	}
	return nil
})

// outputDir returns a place for what is built from dir. Later runs reuse it,
// so that nothing piles up and nothing needs a TestMain to remove it.
func outputDir(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	out := filepath.Join(cache, "waybill-wasmtest", fmt.Sprintf("%s-%.6x", filepath.Base(dir), sha256.Sum256([]byte(dir))))
	return out, os.MkdirAll(out, 0o700)
}

func run(cmd *exec.Cmd, dir string) error {
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s in %s: %w\n%s", cmd, dir, err, output)
	}
	return nil
}
