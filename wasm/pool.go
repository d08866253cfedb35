package wasm

import (
	"context"
	"sync"
)

// A pool limits how many instances of a Module run at once, and keeps idle ones for the next
// call. Once it is closed and the last call has ended, it frees them all.
type pool struct {
	slots    chan struct{} // a semaphore with a token for each running call; waiters are served in order
	closing  chan struct{} // closed when Close is called
	closed   chan struct{} // closed when everything has been freed
	teardown func()        // frees the compiled code

	mu   sync.Mutex
	idle []*instance // a stack, so that a lone caller keeps one warm instance
	busy int         // running calls
}

func newPool(size int, teardown func()) *pool {
	return &pool{
		slots:    make(chan struct{}, size),
		closing:  make(chan struct{}),
		closed:   make(chan struct{}),
		teardown: teardown,
	}
}

// acquire waits for a free slot, which release gives back. The instance is nil if none is
// idle.
func (p *pool) acquire(ctx context.Context) (in *instance, err error) {
	select {
	case p.slots <- struct{}{}: // the usual case, which skips the slower select below
	default:
		select {
		case p.slots <- struct{}{}:
		case <-p.closing:
			return nil, ErrClosed
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if isDone(p.closing) {
		<-p.slots
		return nil, ErrClosed
	}
	p.busy++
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
	p.busy--
	<-p.slots
	p.freeIfUnused()
}

func (p *pool) close(ctx context.Context) error {
	p.mu.Lock()
	if !isDone(p.closing) {
		close(p.closing)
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
		return ctx.Err()
	}
}

// freeIfUnused frees everything if the pool is closing and no call is running. Freeing it
// sooner would unmap the code and memory of a running guest. The caller holds p.mu.
func (p *pool) freeIfUnused() {
	if p.busy > 0 || !isDone(p.closing) {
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
