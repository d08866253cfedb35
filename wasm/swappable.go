package wasm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/transforms"
)

// A Swappable is a matcher or a transform whose Module can be replaced while triggers, waits and
// pipes are using it. No call fails because of a swap, and each call's results are all of one
// module. It is safe for concurrent use.
type Swappable struct {
	current           atomic.Pointer[Module]
	description       string
	args              recentArgs
	replaced, refused atomic.Int64
	watcher           *watcher // nil unless Watch made it

	checking sync.Mutex // held from a module's check until it is current or refused
	mu       sync.Mutex // held to change current or closed
	closed   bool
}

var (
	_ matchers.Matcher     = (*Swappable)(nil)
	_ transforms.Transform = (*Swappable)(nil)
)

// NewSwappable returns a Swappable that begins with first. It closes each module that it is given.
func NewSwappable(first *Module) *Swappable {
	s := new(Swappable)
	s.current.Store(first)
	s.description, _ = first.Describe()
	return s
}

// Match implements [matchers.Matcher] with the current module.
func (s *Swappable) Match(ctx context.Context, req matchers.Request) ([]matchers.Hit, error) {
	return callCurrent(s, req.Args, func(m *Module) ([]matchers.Hit, error) { return m.Match(ctx, req) })
}

// Transform implements [transforms.Transform] with the current module.
func (s *Swappable) Transform(ctx context.Context, req transforms.Request) ([]transforms.Result, error) {
	return callCurrent(s, req.Args, func(m *Module) ([]transforms.Result, error) { return m.Transform(ctx, req) })
}

func callCurrent[T any](s *Swappable, args []byte, call func(*Module) (T, error)) (T, error) {
	for {
		m := s.current.Load()
		results, err := call(m)
		if err == nil {
			s.args.remember(args)
		}
		// A swap may have closed m since it was loaded. A call has no effects, so it can run again.
		if !errors.Is(err, ErrClosed) || s.current.Load() == m {
			return results, err
		}
	}
}

// Describe implements [matchers.Describer] with the first module's description, or a watched file's path.
// If a swap changed it, a consumer would take its next Await for another wait, and refuse it.
func (s *Swappable) Describe() (text string, complete bool) { return s.description, true }

// Kind returns the kind of all its modules.
func (s *Swappable) Kind() Kind { return s.current.Load().Kind() }

// SHA256 returns the current module's hash, in hexadecimal.
func (s *Swappable) SHA256() string { return s.current.Load().SHA256() }

// Swaps returns how many times the module has been replaced, and how many modules or versions of
// a watched file have been refused.
func (s *Swappable) Swaps() (replaced, refused int64) { return s.replaced.Load(), s.refused.Load() }

// Swap checks next, sends new calls to it, and closes the old module once its calls have finished.
// If ctx ends first, those calls run again on next. The check is bounded by next's Timeout for each
// set of arguments, and not by ctx.
//
// With an error, nothing is swapped, and next is closed. That is so if next is of another kind, if
// it rejects the arguments of a recent call that the current module accepts, or if either is closed.
func (s *Swappable) Swap(ctx context.Context, next *Module) error {
	if next == nil {
		return errors.New("wasm: the module to swap in is nil")
	}
	old, err := s.replace(context.WithoutCancel(ctx), next)
	if err != nil {
		if !errors.Is(err, ErrClosed) {
			s.reportRefusal(next.SHA256(), err)
		}
		return errors.Join(err, next.Close(ctx))
	}
	if old != next {
		_ = old.Close(ctx) // it fails only if ctx has ended, and the swap is done all the same
	}
	return nil
}

// replace makes next the current module, if it passes the check. The caller closes old, or after an error next.
func (s *Swappable) replace(ctx context.Context, next *Module) (old *Module, err error) {
	s.checking.Lock()
	defer s.checking.Unlock()
	old = s.current.Load()
	if err := cmp.Or(old.checkOpen(), next.checkOpen()); err != nil || next == old {
		return old, err
	}
	if next.Kind() != old.Kind() {
		return nil, fmt.Errorf("wasm: a %v can't replace a %v", next.Kind(), old.Kind())
	}
	if err := s.args.check(ctx, old, next); err != nil {
		return nil, err
	}

	s.mu.Lock()
	closed := s.closed
	if !closed {
		s.current.Store(next)
	}
	s.mu.Unlock()
	if closed {
		return nil, ErrClosed
	}
	s.replaced.Add(1)
	next.cfg.Logger.Info("replaced the Wasm module", s.logAttrs(old.SHA256(), next.SHA256())...)
	return old, nil
}

// reportRefusal counts and logs a module that isn't taken. hash is empty for a file that can't be read.
func (s *Swappable) reportRefusal(hash string, cause error) {
	m := s.current.Load()
	s.refused.Add(1)
	m.cfg.Logger.Warn("refused a Wasm module, and the old one runs on", append(s.logAttrs(m.SHA256(), hash), "error", cause)...)
}

func (s *Swappable) logAttrs(oldHash, newHash string) []any {
	attrs := []any{"old_sha256", oldHash, "new_sha256", newHash}
	if s.watcher != nil {
		attrs = append(attrs, "file", s.watcher.path)
	}
	return attrs
}

// Close stops watching the file, if there is one, and closes the current module as [Module.Close] does.
func (s *Swappable) Close(ctx context.Context) error {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	if s.watcher == nil {
		return s.current.Load().Close(ctx)
	}
	s.watcher.stop()
	return cmp.Or(s.current.Load().Close(ctx), s.watcher.wait(ctx))
}

func (m *Module) checkOpen() error {
	err := m.pool.enter()
	if err == nil {
		m.pool.leave()
	}
	return err
}
