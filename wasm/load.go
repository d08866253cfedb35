package wasm

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/waybill-go/waybill/wasm/internal/meter"
)

// Load checks and compiles a module, and starts its first instance. ctx covers
// the loading only. The caller must Close the Module.
func Load(ctx context.Context, module []byte, cfg Config) (*Module, error) {
	return load(ctx, "the module", cfg, func(int) ([]byte, error) { return module, nil })
}

// LoadFile is Load for the module in a file.
func LoadFile(ctx context.Context, path string, cfg Config) (*Module, error) {
	return load(ctx, path, cfg, readUpTo(func() (fs.File, error) { return os.Open(path) }))
}

// LoadFS is Load for a module in a file system, such as an embed.FS.
func LoadFS(ctx context.Context, fsys fs.FS, name string, cfg Config) (*Module, error) {
	return load(ctx, name, cfg, readUpTo(func() (fs.File, error) { return fsys.Open(name) }))
}

// A source reads a module's bytes. It may stop one byte past limit, which is enough to show
// that the module is too large.
type source func(limit int) ([]byte, error)

func readUpTo(open func() (fs.File, error)) source {
	return func(limit int) ([]byte, error) {
		file, err := open()
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return io.ReadAll(io.LimitReader(file, int64(limit)+1))
	}
}

func load(ctx context.Context, name string, cfg Config, read source) (_ *Module, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("wasm: load %s: %w", name, err)
		}
	}()
	if cfg, err = cfg.withDefaults(); err != nil {
		return nil, err
	}
	binary, err := read(cfg.MaxModuleBytes)
	if err != nil {
		return nil, err
	}
	hash := fmt.Sprintf("%x", sha256.Sum256(binary))
	rewritten, err := checkAndMeter(binary, hash, &cfg)
	if err != nil {
		return nil, err
	}
	code, err := compileInBackground(ctx, rewritten, cfg.CacheDir)
	if err != nil {
		return nil, err
	}
	m := &Module{cfg: cfg, sha256: hash, code: code, tableEntries: rewritten.TableEntries}
	m.pool = newPool(cfg.MaxInstances, code.close)
	if err := m.start(ctx); err != nil {
		return nil, errors.Join(err, m.Close(ctx))
	}
	return m, nil
}

// checkAndMeter checks the limits that need no compiling, and rewrites the module to count
// fuel.
func checkAndMeter(binary []byte, hash string, cfg *Config) (meter.Result, error) {
	if len(binary) > cfg.MaxModuleBytes {
		return meter.Result{}, exceeded("MaxModuleBytes", cfg.MaxModuleBytes)
	}
	if cfg.SHA256 != "" && !strings.EqualFold(hash, cfg.SHA256) {
		return meter.Result{}, fmt.Errorf("its SHA-256 is %s, not the pinned %s", hash, cfg.SHA256)
	}
	result, err := meter.Rewrite(binary, meter.Limits{
		Depth:        cfg.MaxCallDepth,
		Complexity:   cfg.MaxComplexity,
		Locals:       cfg.MaxLocals,
		TableEntries: cfg.MaxTableEntries,
	})
	switch {
	case errors.Is(err, meter.ErrComplexity):
		err = fmt.Errorf("%w: %w", err, exceeded("MaxComplexity", cfg.MaxComplexity))
	case errors.Is(err, meter.ErrLocals):
		err = fmt.Errorf("%w: %w", err, exceeded("MaxLocals", cfg.MaxLocals))
	case errors.Is(err, meter.ErrTableEntries):
		err = exceeded("MaxTableEntries", cfg.MaxTableEntries)
	case err != nil:
		err = fmt.Errorf("%w; %s", err, buildHelp)
	}
	return result, err
}
