package wasm

import (
	"context"
	"errors"

	"github.com/waybill-go/waybill/wasm/internal/abi"
	"github.com/waybill-go/waybill/xmldoc"
)

// A Kind says what a module is for.
type Kind string

// The kinds of module.
const (
	Matcher   Kind = "matcher"
	Transform Kind = "transform"
)

// A Module is a loaded matcher or transform. It is safe for concurrent use: all
// calls share its instances, whatever their arguments.
type Module struct {
	cfg          Config
	sha256       string
	code         *compiledModule
	pool         *pool
	tableEntries int // how many a new instance starts with
	pace         pace

	// From the module's manifest.
	kind      Kind
	omit      abi.Omit
	fields    []field
	converter *xmldoc.Converter
}

// start makes the first instance and reads the manifest from it.
func (m *Module) start(ctx context.Context) error {
	in, err := m.acquire(ctx, false)
	if err != nil {
		return err
	}
	defer m.pool.release(in)
	text, err := in.ask(abi.Describe)
	if err != nil {
		return err
	}
	manifest, err := abi.ParseManifest(text)
	if err != nil {
		return err
	}
	m.kind, m.omit = Matcher, manifest.Omit
	if manifest.Transform {
		m.kind = Transform
	}
	if m.converter, err = xmldoc.NewConverter(manifest.JSON); err != nil {
		return errors.New(printable(err.Error()))
	}
	if text, err = in.ask(abi.FieldNames); err != nil {
		return err
	}
	m.fields, err = compileFields(manifest, text)
	return err
}

// Kind reports whether the module is a matcher or a transform.
func (m *Module) Kind() Kind { return m.kind }

// SHA256 returns the hash of the module's bytes, in hexadecimal.
func (m *Module) SHA256() string { return m.sha256 }

// Describe implements matchers.Describer with the module's hash. Config isn't part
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
