package transport

import (
	"context"
	"sync"

	"github.com/waybill-go/waybill/internal/wait"
)

// poolSize limits the connections, because over TCP each one costs the server a password hash.
const poolSize = 8

// A pooledConn is a Conn that can wait in a Pool.
type pooledConn interface {
	Conn
	// startIdle is called when the connection goes back to the pool. It reports whether the connection
	// can be used again.
	startIdle() bool
	// endIdle is called when the connection is taken out. It reports false if the server has closed it
	// meanwhile, because a send on it would have an unknown outcome.
	endIdle() bool
	// abort closes the connection. It may be called while a request is running.
	abort()
}

// A Pool dials connections as they are needed, and keeps them. It is safe for concurrent use.
type Pool struct {
	dial   func(context.Context) (pooledConn, error)
	logOut func(context.Context) // nil if closing a connection logs it out
	slots  chan struct{}
	ctx    context.Context
	cancel context.CancelFunc

	mu   sync.Mutex
	idle []pooledConn
}

// NewTCP returns a Pool of TCP connections.
func NewTCP(s *Server) *Pool {
	return newPool(func(ctx context.Context) (pooledConn, error) { return DialTCP(ctx, s) })
}

// NewHTTP returns a Pool of HTTP connections, which share one login.
func NewHTTP(s *Server) *Pool {
	shared := &sharedLogin{mu: wait.NewMutex()}
	p := newPool(func(ctx context.Context) (pooledConn, error) { return dialHTTP(ctx, s, shared) })
	p.logOut = func(ctx context.Context) { shared.close(ctx, s) }
	return p
}

func newPool(dial func(context.Context) (pooledConn, error)) *Pool {
	p := &Pool{dial: dial, slots: make(chan struct{}, poolSize)}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p
}

// Do runs f with a connection that is logged in, and that nobody else uses meanwhile.
func (p *Pool) Do(ctx context.Context, f func(Conn) error) error {
	select {
	case p.slots <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-p.slots }()
	c, err := p.take(ctx)
	if err == nil {
		release := context.AfterFunc(p.ctx, c.abort)
		err = f(c)
		release()
		p.put(c)
	}
	if err != nil && p.ctx.Err() != nil {
		return errClosed
	}
	return err
}

func (p *Pool) take(ctx context.Context) (pooledConn, error) {
	for c := p.pop(); c != nil; c = p.pop() {
		if c.endIdle() {
			return c, nil
		}
		c.abort()
	}
	if p.ctx.Err() != nil {
		return nil, errClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.ctx, cancel)()
	return p.dial(ctx)
}

func (p *Pool) pop() (c pooledConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		c, p.idle = p.idle[last], p.idle[:last]
	}
	return c
}

func (p *Pool) put(c pooledConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() == nil && c.startIdle() {
		p.idle = append(p.idle, c)
	} else {
		c.abort()
	}
}

// Close interrupts the running requests, and makes later ones fail with ErrClosed. ctx limits the time
// for logging out.
func (p *Pool) Close(ctx context.Context) {
	p.cancel()
	for c := p.pop(); c != nil; c = p.pop() {
		c.abort()
		c.endIdle()
	}
	if p.logOut != nil {
		p.logOut(ctx)
	}
}
