package main

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/waybill-go/waybill/wasm"
)

// wasmFlags name a WebAssembly module and its arguments.
type wasmFlags struct {
	Wasm    string `placeholder:"FILE" help:"The matcher's WebAssembly module."`
	Args    string `placeholder:"JSON" help:"The module's arguments."`
	SHA256  string `name:"sha256" placeholder:"HEX" help:"Refuse a module with another hash."`
	NoCache bool   `help:"Don't keep the compiled module in the user's cache folder."`
}

func (f wasmFlags) args() (json.RawMessage, error) {
	if f.Args != "" && !json.Valid([]byte(f.Args)) {
		return nil, usage(`--args is not JSON; a string needs its quotes, as in --args '"Y1001"'`)
	}
	return json.RawMessage(f.Args), nil
}

// load compiles the module, or takes it from the user's cache folder. The caller closes it.
func (f wasmFlags) load(a *app) (*wasm.Module, error) {
	cfg := wasm.Config{SHA256: f.SHA256, Logger: a.log}
	if dir, err := os.UserCacheDir(); err == nil && !f.NoCache {
		// A read-only home only makes loading slower.
		dir = filepath.Join(dir, "waybill")
		if os.MkdirAll(dir, 0o700) == nil {
			cfg.CacheDir = dir
		}
	}
	return wasm.LoadFile(a.ctx, f.Wasm, cfg)
}
