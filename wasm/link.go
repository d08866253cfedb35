package wasm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/waybill-go/waybill/wasm/internal/abi"
	"github.com/waybill-go/waybill/wasm/internal/meter"
)

const (
	i32 = api.ValueTypeI32
	i64 = api.ValueTypeI64
	f64 = api.ValueTypeF64
)

type types = []api.ValueType

type signature struct{ params, results types }

func (s signature) check(name string, def api.FunctionDefinition) error {
	if slices.Equal(s.params, def.ParamTypes()) && slices.Equal(s.results, def.ResultTypes()) {
		return nil
	}
	list := func(ts types) string {
		names := make([]string, len(ts))
		for i, t := range ts {
			names[i] = api.ValueTypeName(t)
		}
		return strings.Join(names, ", ")
	}
	return fmt.Errorf("%s must have the type (%s) -> (%s)", name, list(s.params), list(s.results))
}

var exports = []struct {
	name string
	signature
	optional bool
}{
	{abi.Describe, signature{nil, types{i64}}, false},
	{abi.Reserve, signature{types{i32}, types{i32}}, false},
	{abi.Judge, signature{nil, types{i32}}, false},
	{abi.Initialize, signature{}, true},
	{abi.FieldNames, signature{nil, types{i64}}, true},
}

// checkExports checks that a module has the exports of the ABI. Its errors say how to fix the
// usual mistakes in building one.
func checkExports(compiled wazero.CompiledModule) error {
	funcs := compiled.ExportedFunctions()
	if funcs[abi.Judge] == nil {
		for name := range funcs {
			if strings.HasPrefix(name, abi.AnyVersion) && !strings.HasPrefix(name, abi.Prefix) {
				return fmt.Errorf("it exports %.80q, from an ABI that needs a later Waybill", name)
			}
		}
	}
	if funcs["_start"] != nil && funcs[abi.Initialize] == nil {
		return errors.New("it is a command, not a library; " + buildHelp)
	}
	for _, export := range exports {
		switch def := funcs[export.name]; {
		case def != nil:
			if err := export.check(export.name, def); err != nil {
				return err
			}
		case !export.optional:
			return fmt.Errorf("it doesn't export %s: register the matcher or transform with a guest kit, and %s", export.name, buildHelp)
		}
	}
	if compiled.ExportedMemories()[abi.Memory] == nil {
		return fmt.Errorf("it doesn't export its memory as %q", abi.Memory)
	}
	return nil
}

// A hostFunc is a function that a guest may import. It stops the guest by
// calling in.abort.
type hostFunc struct {
	signature
	run func(in *instance, stack []uint64)
}

// hostModules has every function that a module may import, by module and name.
var hostModules = map[string]map[string]hostFunc{
	wasiModule: wasiFuncs,
	"env":      assemblyScriptFuncs,
	abi.HostModule: {
		abi.Field: {signature{types{i32, i32, i32}, types{i32}}, (*instance).field},
		abi.JSON:  {signature{types{i32, i32}, types{i32}}, (*instance).json},
		abi.Emit:  {signature{types{i32}, nil}, (*instance).emit},
	},
	meter.Module: {
		meter.Refuel:          {signature{}, func(*instance, []uint64) {}}, // hostFunc.Call does the work
		meter.Overflow:        {signature{}, (*instance).stackOverflow},
		meter.AddTableEntries: {signature{types{i32}, nil}, (*instance).addTableEntries},
	},
}

// link provides the module's imports, and refuses any that isn't allowed.
func link(ctx context.Context, runtime wazero.Runtime, compiled wazero.CompiledModule) error {
	builders := map[string]wazero.HostModuleBuilder{}
	for _, def := range compiled.ImportedFunctions() {
		module, name, _ := def.Import()
		fn, ok := hostModules[module][name]
		if !ok {
			return fmt.Errorf("it imports %.80q from %.80q, which the sandbox doesn't offer; %s", name, module, buildHelp)
		}
		if err := fn.check(name, def); err != nil {
			return err
		}
		if builders[module] == nil {
			builders[module] = runtime.NewHostModuleBuilder(module)
		}
		builders[module].NewFunctionBuilder().WithGoModuleFunction(fn, fn.params, fn.results).Export(name)
	}
	for _, builder := range builders {
		if _, err := builder.Instantiate(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Call implements api.GoModuleFunction. Compiled code can't be pre-empted, so a call of the
// host is the only time to check the deadline and the caller's context, and for Go's scheduler
// and garbage collector to get in.
func (f hostFunc) Call(ctx context.Context, caller api.Module, stack []uint64) {
	in := ctx.Value(instanceKey{}).(*instance)
	if in.memory == nil { // a start function runs before instantiation returns
		in.memory = caller.Memory()
	}
	in.abortIfStopped()
	f.run(in, stack)
}
