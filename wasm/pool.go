package wasm

import (
	"context"
	"sync"
)

// A pool limits how many instances of a Module run at once, and keeps idle ones for the next
// call. Once it is closed and the last call has ended, it frees them all.
type pool struct {
	slots    chan struct{} // a semaphore with a token for each running batch; waiters are served in order
	stopping chan struct{} // closed when Close gives up waiting for the calls in progress
	closed   chan struct{} // closed when everything has been freed
	teardown func()        // frees the compiled code

	mu      sync.Mutex
	idle    []*instance // a stack, so that a lone caller keeps one warm instance
	calls   int         // in progress, whether they have an instance or wait for one
	closing bool
}

func newPool(size int, teardown func()) *pool {
	return &pool{
		slots:    make(chan struct{}, size),
		stopping: make(chan struct{}),
		closed:   make(chan struct{}),
		teardown: teardown,
	}
}

// enter begins a call, which leave ends. A call gives its instance back after each batch, so
// the slots don't tell whether one is in progress.
func (p *pool) enter() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closing {
		return ErrClosed
	}
	p.calls++
	return nil
}

func (p *pool) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls--
	p.freeIfUnused()
}

// acquire waits for a free slot, which release gives back. The instance is nil if none is
// idle. The caller has entered, or is loading the module.
func (p *pool) acquire(ctx context.Context) (in *instance, err error) {
	select {
	case p.slots <- struct{}{}: // the usual case, which skips the slower select below
	default:
		select {
		case p.slots <- struct{}{}:
		case <-p.stopping:
			return nil, ErrClosed
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		in, p.idle[last] = p.idle[last], nil
		p.idle = p.idle[:last]
	}
	return in, nil
}

// release gives back a slot. It keeps in for the next call, unless in is nil or broken.
func (p *pool) release(in *instance) {
	if in != nil {
		in.clearCall()
		if in.broken {
			in.close()
			in = nil
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if in != nil {
		p.idle = append(p.idle, in)
	}
	<-p.slots
}

func (p *pool) close(ctx context.Context) error {
	p.mu.Lock()
	if !p.closing {
		p.closing = true
		p.freeIfUnused()
	}
	p.mu.Unlock()
	if isDone(p.closed) {
		return nil
	}
	select {
	case <-p.closed:
		return nil
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !isDone(p.stopping) {
		close(p.stopping)
	}
	return ctx.Err()
}

// freeIfUnused frees everything if the pool is closing and no call is running. Freeing it
// sooner would unmap the code and memory of a running guest. The caller holds p.mu.
func (p *pool) freeIfUnused() {
	if p.calls > 0 || !p.closing {
		return
	}
	for _, in := range p.idle {
		in.close()
	}
	p.idle = nil
	p.teardown()
	close(p.closed)
}

func isDone(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
