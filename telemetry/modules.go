package telemetry

import (
	"context"
	"sync"

	"go.opentelemetry.io/otel/metric"
)

// What a wasm.Module and a wasm.Swappable have. Importing package wasm would link its runtime.
type (
	hashed    interface{ SHA256() string }
	swappable interface {
		Swaps() (replaced, refused int64)
	}
)

// modules has the Wasm module that was last wrapped under each name.
type modules struct {
	mu     sync.Mutex
	byName map[string]namedModule
}

type namedModule struct {
	module hashed
	// These are added to the module's own counts, so that a name's counts go on from those of its last module.
	replacedBefore, refusedBefore int64
}

func (m namedModule) swaps() (replaced, refused int64) {
	if s, ok := m.module.(swappable); ok {
		replaced, refused = s.Swaps()
	}
	return m.replacedBefore + replaced, m.refusedBefore + refused
}

// put makes wrapped the module of name, if it is one.
func (ms *modules) put(name string, wrapped any) {
	module, ok := wrapped.(hashed)
	if !ok {
		return
	}
	ms.mu.Lock()
	defer ms.mu.Unlock()
	next := namedModule{module: module}
	if last, ok := ms.byName[name]; ok {
		lastReplaced, lastRefused := last.swaps()
		replaced, refused := next.swaps()
		next.replacedBefore, next.refusedBefore = lastReplaced-replaced, lastRefused-refused
	}
	ms.byName[name] = next
}

// observeModules reports only the hash that runs now, so the series of an old one ends.
func (t *Telemetry) observeModules(_ context.Context, o metric.Observer) error {
	t.modules.mu.Lock()
	defer t.modules.mu.Unlock()
	for name, m := range t.modules.byName {
		named := nameKey.String(name)
		o.ObserveInt64(t.moduleInfo, 1, metric.WithAttributes(named, hashKey.String(m.module.SHA256())))
		if _, ok := m.module.(swappable); ok {
			replaced, refused := m.swaps()
			o.ObserveInt64(t.moduleSwaps, replaced, metric.WithAttributes(named, outcomeKey.String("replaced")))
			o.ObserveInt64(t.moduleSwaps, refused, metric.WithAttributes(named, outcomeKey.String("refused")))
		}
	}
	return nil
}
