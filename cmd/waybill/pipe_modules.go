package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/pipe"
	"github.com/waybill-go/waybill/wasm"
)

// pipeModuleFlags name a pipe's matcher and its transform. The two have the same limits.
type pipeModuleFlags struct {
	Wasm      string `placeholder:"FILE" help:"Match only what this WebAssembly matcher picks."`
	Transform string `placeholder:"FILE" help:"The transform's WebAssembly module. Default: copy."`
	Watch     bool   `help:"Replace a module when its file changes."`
	transformFlags
	WasmArgs      string `placeholder:"JSON" help:"The matcher's arguments, in place of --args."`
	TransformArgs string `placeholder:"JSON" help:"The transform's arguments, in place of --args."`
}

func (f pipeModuleFlags) check() error {
	switch {
	case f.Wasm+f.Transform == "" && (f.Watch || f.Args+f.SHA256 != ""):
		return usage("--watch, --args and --sha256 need --transform or --wasm")
	case f.Transform == "" && (f.TransformArgs != "" || len(f.AllowTopic) > 0):
		return usage("--transform-args and --allow-topic need --transform")
	case f.Wasm == "" && f.WasmArgs != "":
		return usage("--wasm-args needs --wasm")
	// A matcher that didn't get the arguments meant for it would skip messages for good.
	case f.Args != "" && (f.Wasm != "" && f.Transform != "" || f.WasmArgs+f.TransformArgs != ""):
		return usage("--args is for a pipe with one module: give --wasm-args and --transform-args in its place")
	case f.Watch && f.SHA256 != "":
		return usage("--sha256 pins the module, and --watch would replace it: give one of them")
	}
	for flag, args := range map[string]string{"--wasm-args": f.WasmArgs, "--transform-args": f.TransformArgs} {
		if args != "" && !json.Valid([]byte(args)) {
			return usage(`%s is not JSON; a string needs its quotes, as in '"Y1001"'`, flag)
		}
	}
	_, err := f.args()
	return err
}

// withModules loads the modules into cfg, and closes them after use.
func (f pipeModuleFlags) withModules(a *app, cfg *pipe.Config, use func() error) error {
	if f.Transform != "" {
		transform, err := f.load(a, f.Transform, wasm.Transform)
		if err != nil {
			return err
		}
		defer transform.Close(a.ctx)
		cfg.Transform, cfg.TransformArgs = transform, f.argsOr(f.TransformArgs)
		f.SHA256 = "" // of two modules, it pins the transform
	}
	if f.Wasm != "" {
		matcher, err := f.load(a, f.Wasm, wasm.Matcher)
		if err != nil {
			return err
		}
		defer matcher.Close(a.ctx)
		if cfg.MatcherArgs = f.argsOr(f.WasmArgs); cfg.Matcher == nil {
			cfg.Matcher = matcher
		} else {
			cfg.Matcher = matchers.All(cfg.Matcher, matcher)
		}
	}
	return use()
}

// argsOr returns a module's own arguments or those of --args, and nil if there are none.
func (f pipeModuleFlags) argsOr(own string) any {
	if args := cmp.Or(own, f.Args); args != "" {
		return json.RawMessage(args)
	}
	return nil
}

func (f pipeModuleFlags) load(a *app, path string, kind wasm.Kind) (*wasm.Swappable, error) {
	module, err := f.open(a, path)
	if err != nil {
		return nil, err
	}
	if module.Kind() != kind {
		wrong := fmt.Errorf("%s is a %s: --wasm takes a matcher, and --transform a transform", path, module.Kind())
		return nil, errors.Join(wrong, module.Close(a.ctx))
	}
	a.log.Info("loaded the "+string(kind), "file", path, "sha256", module.SHA256())
	return module, nil
}

func (f pipeModuleFlags) open(a *app, path string) (*wasm.Swappable, error) {
	if f.Watch {
		return wasm.Watch(a.ctx, path, f.config(a))
	}
	module, err := wasm.LoadFile(a.ctx, path, f.config(a))
	if err != nil {
		return nil, err
	}
	return wasm.NewSwappable(module), nil
}
