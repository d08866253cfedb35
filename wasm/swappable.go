package wasm

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/waybill-go/waybill/matchers"
)

// A Swappable is a matcher whose Module can be replaced while triggers and waits are using it.
// No call fails because of a swap, and each call's verdicts are all of one module. It is safe
// for concurrent use.
type Swappable struct {
	current atomic.Pointer[Module]

	mu     sync.Mutex // held to change current or closed
	closed bool
}

var _ matchers.Matcher = (*Swappable)(nil)

// NewSwappable returns a Swappable that begins with first. It closes each module that it is given.
func NewSwappable(first *Module) *Swappable {
	s := new(Swappable)
	s.current.Store(first)
	return s
}

// Match implements [matchers.Matcher] with the current module.
func (s *Swappable) Match(ctx context.Context, req matchers.Request) ([]matchers.Hit, error) {
	for {
		m := s.current.Load()
		hits, err := m.Match(ctx, req)
		// A swap may have closed m since it was loaded. A match has no effects, so it can run again.
		if !errors.Is(err, ErrClosed) || s.current.Load() == m {
			return hits, err
		}
	}
}

// Describe implements [matchers.Describer] with the current module's description.
func (s *Swappable) Describe() (text string, complete bool) { return s.current.Load().Describe() }

// Swap sends new calls to next, and closes the old module once its calls have finished. If ctx
// ends first, those calls run again on next.
//
// With an error, nothing is swapped: next is nil or closed, or s is closed, and then closes next too.
func (s *Swappable) Swap(ctx context.Context, next *Module) error {
	if next == nil {
		return errors.New("wasm: the module to swap in is nil")
	}
	if err := next.pool.enter(); err != nil {
		return err
	}
	next.pool.leave()

	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return errors.Join(ErrClosed, next.Close(ctx))
	}
	old := s.current.Swap(next)
	s.mu.Unlock()
	if old != next {
		_ = old.Close(ctx) // it fails only if ctx has ended, and the swap is done all the same
	}
	return nil
}

// Close closes the current module, as [Module.Close] does.
func (s *Swappable) Close(ctx context.Context) error {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	return s.current.Load().Close(ctx)
}
