package wasm

import (
	"context"
	"fmt"
	"runtime/debug"

	"github.com/tetratelabs/wazero"

	"github.com/waybill-go/waybill/wasm/internal/meter"
)

// A compiledModule is a module's machine code, in a wazero runtime of its own. Load makes one,
// and all the instances of a Module share it.
type compiledModule struct {
	runtime wazero.Runtime
	cache   wazero.CompilationCache // nil without a CacheDir
	module  wazero.CompiledModule
}

// largeComplexity is the complexity above which compiling leaves tens of megabytes of garbage.
const largeComplexity = 250_000

// compileInBackground compiles module, but returns at once if ctx ends. wazero's compiler
// can't be interrupted, so it then runs to its end and the result is dropped.
func compileInBackground(ctx context.Context, module meter.Result, cacheDir string) (*compiledModule, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	code, done := new(compiledModule), make(chan error)
	go func() {
		err := code.compile(module.Binary, cacheDir)
		if module.Complexity > largeComplexity {
			// Guest memory is outside the Go heap, so it can't reuse the space of the
			// compiler's garbage. Return that space to the system first.
			debug.FreeOSMemory()
		}
		if err != nil {
			code.close()
		}
		select {
		case done <- err:
		case <-ctx.Done():
			code.close()
		}
	}()
	select {
	case err := <-done:
		return code, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *compiledModule) compile(binary []byte, cacheDir string) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("the compiler failed: %s", printable(fmt.Sprint(r)))
		}
	}()
	ctx, config := context.Background(), wazero.NewRuntimeConfig()
	if cacheDir != "" {
		if c.cache, err = wazero.NewCompilationCacheWithDir(cacheDir); err != nil {
			return fmt.Errorf("CacheDir: %w", err)
		}
		config = config.WithCompilationCache(c.cache)
	}
	c.runtime = wazero.NewRuntimeWithConfig(ctx, config)
	if c.module, err = c.runtime.CompileModule(ctx, binary); err != nil {
		return fmt.Errorf("compile: %s", printable(err.Error()))
	}
	if err := checkExports(c.module); err != nil {
		return err
	}
	return link(ctx, c.runtime, c.module)
}

// close may be called more than once. It drops errors: only closing a file could fail, and a
// guest has none.
func (c *compiledModule) close() {
	if c.runtime != nil {
		_ = c.runtime.Close(context.Background())
	}
	if c.cache != nil {
		_ = c.cache.Close(context.Background())
	}
}
