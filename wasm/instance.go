package wasm

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/wasm/internal/abi"
	"github.com/waybill-go/waybill/wasm/internal/guestmem"
	"github.com/waybill-go/waybill/wasm/internal/meter"
)

const pageSize = 64 << 10

// An instance is a running copy of a module, with its own memory. A call borrows
// one from the pool for each batch, so one goroutine uses it at a time.
type instance struct {
	module  *Module
	hostCtx context.Context // given to wazero, so that a host function can find this instance
	started time.Time

	guest      api.Module
	allocation *guestmem.Memory // the bytes behind memory
	memory     api.Memory
	depth      api.MutableGlobal // the stack depth that the guest has left
	judge      api.Function
	stack      [1]uint64 // the parameter and result of a call

	buffer, capacity uint32 // the address and size of the guest's batch buffer
	tableEntries     int
	headerNames      internTable
	broken           bool // the guest trapped or broke the ABI, so its state is unknown
	outOfSpace       bool // it ran out of memory or table entries, which earlier messages may have used

	// The call in progress.
	caller  context.Context
	batch   []broker.Message
	out     *collector // nil in a matcher
	aborted error      // why a host function stopped the guest
	messageUsage
	guestOutput
	value parsedValue
}

type instanceKey struct{}

// newInstance runs the module's start function and _initialize, under its limits.
func (m *Module) newInstance(ctx context.Context) (_ *instance, err error) {
	in := &instance{module: m, started: time.Now(), caller: ctx, tableEntries: m.tableEntries}
	in.hostCtx = context.WithValue(context.Background(), instanceKey{}, in)
	if int64(m.code.module.ExportedMemories()[abi.Memory].Min())*pageSize > int64(m.cfg.MaxMemoryBytes) {
		return nil, exceeded("MaxMemoryBytes", m.cfg.MaxMemoryBytes)
	}
	if in.allocation, err = guestmem.New(m.cfg.MaxMemoryBytes, in.outOfMemory); err != nil {
		return nil, fmt.Errorf("reserve the module's memory: %w", err)
	}
	if err := in.initialize(); err != nil {
		in.close()
		return nil, fmt.Errorf("start the module: %w", err)
	}
	return in, nil
}

func (in *instance) initialize() (err error) {
	allocator := experimental.MemoryAllocatorFunc(func(_, _ uint64) experimental.LinearMemory { return in.allocation })
	code, config := in.module.code, wazero.NewModuleConfig().WithName("").WithStartFunctions()
	in.guest, err = code.runtime.InstantiateModule(experimental.WithMemoryAllocator(in.hostCtx, allocator), code.module, config)
	if err := in.endCall(err); err != nil {
		return err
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
	in.allocation.Free()
}

// call runs an export that has at most one parameter and one result.
func (in *instance) call(fn api.Function, param uint64) (uint64, error) {
	in.depth.Set(uint64(in.module.cfg.MaxCallDepth))
	in.stack[0] = param
	err := fn.CallWithStack(in.hostCtx, in.stack[:])
	in.followCursor()
	return in.stack[0], in.endCall(err)
}

// endCall logs the rest of what the guest printed, and explains wazero's error.
func (in *instance) endCall(err error) error {
	in.flush(stdout)
	in.flush(stderr)
	if err != nil {
		err = in.markBroken(in.callError(err))
	}
	in.logPanicText()
	return err
}

// markBroken makes the pool replace the instance, and returns err.
func (in *instance) markBroken(err error) error {
	in.broken = true
	return err
}

// read returns a part of the guest's memory, which is valid until the guest runs again.
func (in *instance) read(address, length uint32) ([]byte, error) {
	if data, ok := in.memory.Read(address, length); ok {
		return data, nil
	}
	return nil, in.markBroken(abi.ErrOutOfBounds)
}

// mustRead is read for use in a host function: it aborts the guest if the range is outside its
// memory. address is an i32 argument, so its high half is ignored.
func (in *instance) mustRead(address, length uint64) []byte {
	data, err := in.read(uint32(address), uint32(min(length, math.MaxUint32)))
	if err != nil {
		in.abort(err)
	}
	return data
}

// clearCall drops the references to the caller's context and messages, so that an idle
// instance doesn't keep them alive.
func (in *instance) clearCall() {
	in.caller, in.batch, in.out = nil, nil, nil
	in.value.release()
}
