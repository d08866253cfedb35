package wasm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/wasm/internal/abi"
	"github.com/waybill-go/waybill/wasm/internal/linear"
	"github.com/waybill-go/waybill/wasm/internal/meter"
)

const pageSize = 64 << 10

// An instance is a running copy of a module. One caller uses it at a time.
type instance struct {
	module *Module
	self   context.Context // leads a host function to this instance
	born   time.Time

	guest   api.Module
	backing *linear.Memory
	memory  api.Memory
	depth   api.MutableGlobal
	judge   api.Function
	stack   [1]uint64

	buffer, capacity uint32 // the guest's room for a batch
	tableEntries     int
	broken           bool // it trapped or broke the ABI, so its state is unknown
	full             bool // it broke on a limit that earlier messages count against

	// The call in progress.
	caller  context.Context
	batch   []broker.Message
	aborted error
	allowance
	output
	document document
}

type instanceKey struct{}

// newInstance runs the module's start function and _initialize, under its limits.
func (m *Module) newInstance(ctx context.Context) (_ *instance, err error) {
	in := &instance{module: m, born: time.Now(), caller: ctx, tableEntries: m.tableEntries}
	in.self = context.WithValue(context.Background(), instanceKey{}, in)
	if int64(m.program.compiled.ExportedMemories()[abi.Memory].Min())*pageSize > int64(m.cfg.MaxMemoryBytes) {
		return nil, exceeded("MaxMemoryBytes", m.cfg.MaxMemoryBytes)
	}
	if in.backing, err = linear.New(m.cfg.MaxMemoryBytes, in.outOfMemory); err != nil {
		return nil, fmt.Errorf("reserve the module's memory: %w", err)
	}
	if err := in.initialize(); err != nil {
		in.close()
		return nil, fmt.Errorf("start the module: %w", err)
	}
	return in, nil
}

func (in *instance) initialize() (err error) {
	allocator := experimental.MemoryAllocatorFunc(func(_, _ uint64) experimental.LinearMemory { return in.backing })
	prog, config := in.module.program, wazero.NewModuleConfig().WithName("").WithStartFunctions()
	in.guest, err = prog.runtime.InstantiateModule(experimental.WithMemoryAllocator(in.self, allocator), prog.compiled, config)
	if err != nil {
		return in.explain(err)
	}
	in.memory = in.guest.Memory()
	in.depth = in.guest.ExportedGlobal(meter.Depth).(api.MutableGlobal)
	in.judge = in.guest.ExportedFunction(abi.Judge)
	if fn := in.guest.ExportedFunction(abi.Initialize); fn != nil {
		_, err = in.call(fn, 0)
	}
	return err
}

func (in *instance) close() {
	if in.guest != nil {
		_ = in.guest.Close(context.Background()) // only files could fail to close, and it has none
	}
	in.backing.Free()
}

// call runs an export that has at most one parameter and one result.
func (in *instance) call(fn api.Function, param uint64) (uint64, error) {
	in.depth.Set(uint64(in.module.cfg.MaxCallDepth))
	in.stack[0] = param
	err := fn.CallWithStack(in.self, in.stack[:])
	in.follow()
	in.flush(stdout)
	in.flush(stderr)
	if err != nil {
		return 0, in.fail(in.explain(err))
	}
	return in.stack[0], nil
}

// fail marks the instance for replacement.
func (in *instance) fail(err error) error {
	in.broken = true
	return err
}

// explain turns the error of a call into the reason why the guest stopped.
func (in *instance) explain(err error) error {
	if in.aborted == nil {
		return fmt.Errorf("the module trapped%s: %s", in.saying(), printable(err.Error()))
	}
	return in.aborted
}

// saying quotes the start of what the guest wrote to standard error, where a panic's text is.
func (in *instance) saying() string {
	words, _, _ := bytes.Cut(bytes.TrimSpace(in.lastWords), []byte("\n\n"))
	if len(words) == 0 {
		return ""
	}
	return " (" + printable(words) + ")"
}

var errOutOfBounds = errors.New("the module passed a pointer or length outside its memory")

// read returns a part of the guest's memory, which is valid until the guest runs again.
func (in *instance) read(address, length uint32) ([]byte, error) {
	if data, ok := in.memory.Read(address, length); ok {
		return data, nil
	}
	return nil, in.fail(errOutOfBounds)
}

// view is read for a host function, whose address is an i32 on the stack.
func (in *instance) view(address, length uint64) []byte {
	data, err := in.read(uint32(address), uint32(min(length, math.MaxUint32)))
	if err != nil {
		in.abort(err)
	}
	return data
}

// rest drops what belongs to the caller.
func (in *instance) rest() {
	in.caller, in.batch = nil, nil
	in.document.release()
}
