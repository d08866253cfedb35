// Package barehost runs a matcher module on plain wazero, with no fuel and no limits.
// Tests and benchmarks compare package wasm with it, to see what metering changes and costs.
//
// It follows docs/abi.md and shares no code with package wasm. It trusts the module,
// and reports every named field as absent.
package barehost

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/waybill-go/waybill/matchers"
)

// A Module is a matcher with one instance. It serves one goroutine.
type Module struct {
	runtime wazero.Runtime
	guest   api.Module
	judge   api.Function
	stack   [1]uint64

	omitKey, omitHeaders, omitValue bool
	address, capacity               uint32 // the guest's batch buffer
}

// Load compiles and starts a module exactly as it was built. The caller must Close it.
func Load(ctx context.Context, binary []byte) (*Module, error) {
	m := &Module{runtime: wazero.NewRuntime(ctx)}
	if err := m.start(ctx, binary); err != nil {
		return nil, errors.Join(err, m.Close(ctx))
	}
	return m, nil
}

func (m *Module) start(ctx context.Context, binary []byte) error {
	wasi_snapshot_preview1.MustInstantiate(ctx, m.runtime)
	absent := func(_, _, _ uint32) uint32 { return nilLength }
	_, err := m.runtime.NewHostModuleBuilder("waybill_v1").NewFunctionBuilder().WithFunc(absent).Export("field").Instantiate(ctx)
	if err != nil {
		return err
	}
	config := wazero.NewModuleConfig().WithStartFunctions("_initialize").WithSysNanotime().WithSysWalltime()
	if m.guest, err = m.runtime.InstantiateWithConfig(ctx, binary, config); err != nil {
		return err
	}
	m.judge = m.guest.ExportedFunction("waybill_v1_judge")
	if err := m.guest.ExportedFunction("waybill_v1_describe").CallWithStack(ctx, m.stack[:]); err != nil {
		return err
	}
	manifest := m.read(m.stack[0])
	omits := func(part string) bool { return bytes.Contains(manifest, []byte("omit="+part+"\x00")) }
	m.omitKey, m.omitHeaders, m.omitValue = omits("key"), omits("headers"), omits("value")
	return nil
}

// Close frees the module.
func (m *Module) Close(ctx context.Context) error { return m.runtime.Close(ctx) }

// Match implements [matchers.Matcher]. A trap fails the whole request.
func (m *Module) Match(ctx context.Context, req matchers.Request) ([]matchers.Hit, error) {
	const done, matched, failed = 0, 1, 2
	var hits []matchers.Hit
	for first := 0; first < len(req.Messages); {
		count, err := m.writeBatch(ctx, req.Args, req.Messages[first:])
		if err != nil {
			return nil, err
		}
		for cursor := 0; cursor < count; cursor++ {
			le.PutUint32(m.head()[cursorAt:], uint32(cursor))
			le.PutUint64(m.head()[outputAt:], nilSpan)
			if err := m.judge.CallWithStack(ctx, m.stack[:]); err != nil {
				return nil, err
			}
			status := uint32(m.stack[0])
			if status == done {
				break
			}
			cursor = int(le.Uint32(m.head()[cursorAt:]))
			output := bytes.Clone(m.read(le.Uint64(m.head()[outputAt:])))
			switch status {
			case matched:
				hits = append(hits, matchers.Hit{Index: first + cursor, Payload: output})
			case failed:
				hits = append(hits, matchers.Hit{Index: first + cursor, Err: errors.New(string(output))})
			default:
				return nil, fmt.Errorf("status %d: %s", status, output)
			}
			if req.First {
				return hits, nil
			}
		}
		first += count
	}
	return hits, nil
}

// head returns the head of the batch. Ask again after each call, since growing memory can move it.
func (m *Module) head() []byte { return m.read(span(int(m.address), headSize)) }

// read returns the guest's memory at a span, or nil for the nil span.
func (m *Module) read(span uint64) []byte {
	data, _ := m.guest.Memory().Read(uint32(span), uint32(span>>32))
	return data
}
