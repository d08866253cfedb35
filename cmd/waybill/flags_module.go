package main

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/waybill-go/waybill/wasm"
)

// moduleFlags give a WebAssembly module of either kind its arguments and its limits.
type moduleFlags struct {
	Args    string `placeholder:"JSON" help:"The module's arguments."`
	SHA256  string `name:"sha256" placeholder:"HEX" help:"Refuse a module with another hash."`
	NoCache bool   `help:"Don't keep the compiled module in the user's cache folder."`

	ModuleTimeout  time.Duration `placeholder:"D" help:"The module's time for one message. Default: 1s."`
	MaxMemoryBytes uint32        `placeholder:"N" help:"The memory of one instance of the module. Default: 64 MiB."`
	MaxOutputBytes uint32        `placeholder:"N" help:"What the module may write for one message. Default: 1 MiB."`
}

func (f moduleFlags) args() (json.RawMessage, error) {
	if f.Args != "" && !json.Valid([]byte(f.Args)) {
		return nil, usage(`--args is not JSON; a string needs its quotes, as in --args '"Y1001"'`)
	}
	return json.RawMessage(f.Args), nil
}

// config returns the settings for loading the module, which is cached in the user's cache folder.
func (f moduleFlags) config(a *app) wasm.Config {
	cfg := wasm.Config{
		SHA256: f.SHA256, Logger: a.log,
		Timeout: f.ModuleTimeout, MaxMemoryBytes: int(f.MaxMemoryBytes), MaxOutputBytes: int(f.MaxOutputBytes),
	}
	if dir, err := os.UserCacheDir(); err == nil && !f.NoCache {
		// A read-only home only makes loading slower.
		dir = filepath.Join(dir, "waybill")
		if os.MkdirAll(dir, 0o700) == nil {
			cfg.CacheDir = dir
		}
	}
	return cfg
}

// wasmFlags name a matcher's module.
type wasmFlags struct {
	Wasm string `placeholder:"FILE" help:"The matcher's WebAssembly module."`
	moduleFlags
}

// load compiles the module. The caller closes it.
func (f wasmFlags) load(a *app) (*wasm.Module, error) {
	return wasm.LoadFile(a.ctx, f.Wasm, f.config(a))
}

// transformFlags are the moduleFlags of a transform, and say what it may send.
type transformFlags struct {
	moduleFlags
	MaxOutputs uint32   `placeholder:"N" help:"The outputs that the transform may make of one message. Default: 1000."`
	AllowTopic []string `placeholder:"T" help:"Another topic that the transform may send to. Repeatable."`
}

func (f transformFlags) config(a *app) wasm.Config {
	cfg := f.moduleFlags.config(a)
	cfg.MaxOutputs = int(f.MaxOutputs)
	return cfg
}

// limitFlags has the flag for each field of wasm.Config that limits a message.
var limitFlags = map[string]string{
	"Timeout": "--module-timeout", "MaxMemoryBytes": "--max-memory-bytes", "MaxOutputBytes": "--max-output-bytes", "MaxOutputs": "--max-outputs",
}

// limitHint returns the ending for err that names the flag of the limit which was exceeded, or "".
func limitHint(err error) string {
	if limit, ok := errors.AsType[*wasm.LimitError](err); ok && limitFlags[limit.Setting] != "" {
		return " (see " + limitFlags[limit.Setting] + ")"
	}
	return ""
}
