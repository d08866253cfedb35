package wasm

import (
	"context"

	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/wasm/internal/abi"
)

// A Module is a loaded matcher. It is safe for concurrent use: all waits share
// its instances, whatever their arguments.
type Module struct {
	cfg          Config
	sha256       string
	code         *compiledModule
	pool         *pool
	tableEntries int // how many a new instance starts with

	// From the module's manifest.
	omit   abi.Omit
	fields []field
}

var _ matchers.Matcher = (*Module)(nil)

// start makes the first instance and reads the manifest from it.
func (m *Module) start(ctx context.Context) error {
	in, err := m.acquire(ctx, false)
	if err != nil {
		return err
	}
	defer m.pool.release(in)
	manifest, err := in.describe()
	if err != nil {
		return err
	}
	m.omit = manifest.Omit
	m.fields, err = compileFields(manifest)
	return err
}

// Match implements [matchers.Matcher]. A message on which the module traps or
// exceeds a limit is a Hit with an error, a [*LimitError] in the second case.
// If ctx ends, the module is stopped within milliseconds.
//
// A request without messages checks that the module accepts its arguments.
func (m *Module) Match(ctx context.Context, req matchers.Request) ([]matchers.Hit, error) {
	if err := m.pool.enter(); err != nil {
		return nil, err
	}
	defer m.pool.leave()
	r := matchRun{module: m, req: req}
	if err := r.run(ctx); err != nil {
		return nil, err
	}
	return r.hits, nil
}

// Describe implements [matchers.Describer] with the module's hash. Config isn't part
// of it: a limit can make a message fail, and can't change whether it matches.
func (m *Module) Describe() (text string, complete bool) { return "wasm " + m.sha256, true }

// Close refuses new calls with [ErrClosed], waits for those in progress, and frees
// the module's code and memory. If ctx ends first, those calls are stopped with
// ErrClosed, and the last one frees them. Close may be called more than once.
//
// To replace a module that a trigger or a wait is using, see [Swappable].
func (m *Module) Close(ctx context.Context) error { return m.pool.close(ctx) }

// acquire waits for an instance, which the caller must give back with pool.release. If fresh
// is set, it starts a new instance even if one is idle.
func (m *Module) acquire(ctx context.Context, fresh bool) (*instance, error) {
	in, err := m.pool.acquire(ctx)
	if err != nil {
		return nil, err
	}
	if in != nil && !fresh {
		in.caller = ctx
		return in, nil
	}
	if in != nil {
		in.close()
	}
	if in, err = m.newInstance(ctx); err != nil {
		m.pool.release(nil)
	}
	return in, err
}

// interrupted returns an error if Close is stopping the calls, or ctx has ended. Such an error fails
// the whole call, and is blamed on no message.
func (m *Module) interrupted(ctx context.Context) error {
	if isDone(m.pool.stopping) {
		return ErrClosed
	}
	return ctx.Err()
}
