package transport

import (
	"context"
	"sync"

	"github.com/waybill-go/waybill/internal/wait"
)

// poolSize bounds the connections, as over TCP each costs the server a password hash.
const poolSize = 8

// A pooled is a Conn that can lie idle.
type pooled interface {
	Conn
	// rest starts an idle time, unless the connection is of no more use.
	rest() bool
	// wake ends it, unless the server has hung up meanwhile: a send would then end as "unknown".
	wake() bool
	// cut ends the connection, and may overlap with a request.
	cut()
}

// A Pool dials connections as they are needed, and keeps them. It is safe for concurrent use.
type Pool struct {
	dial   func(context.Context) (pooled, error)
	logOut func(context.Context) // nil if hanging up does that
	slots  chan struct{}
	life   context.Context
	stop   context.CancelFunc

	mu   sync.Mutex
	idle []pooled
}

// NewTCP returns a Pool of TCP connections.
func NewTCP(s *Server) *Pool {
	return newPool(func(ctx context.Context) (pooled, error) { return DialTCP(ctx, s) })
}

// NewHTTP returns a Pool of HTTP connections, which share one login.
func NewHTTP(s *Server) *Pool {
	shared := &logins{turn: wait.NewMutex()}
	p := newPool(func(ctx context.Context) (pooled, error) { return dialHTTP(ctx, s, shared) })
	p.logOut = func(ctx context.Context) { shared.end(ctx, s) }
	return p
}

func newPool(dial func(context.Context) (pooled, error)) *Pool {
	p := &Pool{dial: dial, slots: make(chan struct{}, poolSize)}
	p.life, p.stop = context.WithCancel(context.Background())
	return p
}

// Do runs f with a connection that is logged in, and is f's alone.
func (p *Pool) Do(ctx context.Context, f func(Conn) error) error {
	select {
	case p.slots <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-p.slots }()
	c, err := p.take(ctx)
	if err == nil {
		release := context.AfterFunc(p.life, c.cut)
		err = f(c)
		release()
		p.put(c)
	}
	if err != nil && p.life.Err() != nil {
		return errClosed
	}
	return err
}

func (p *Pool) take(ctx context.Context) (pooled, error) {
	for c := p.pop(); c != nil; c = p.pop() {
		if c.wake() {
			return c, nil
		}
		c.cut()
	}
	if p.life.Err() != nil {
		return nil, errClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.life, cancel)()
	return p.dial(ctx)
}

func (p *Pool) pop() (c pooled) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		c, p.idle = p.idle[last], p.idle[:last]
	}
	return c
}

func (p *Pool) put(c pooled) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life.Err() == nil && c.rest() {
		p.idle = append(p.idle, c)
	} else {
		c.cut()
	}
}

// Close cuts the running requests short, and makes later ones fail with ErrClosed.
// ctx bounds the logout.
func (p *Pool) Close(ctx context.Context) {
	p.stop()
	for c := p.pop(); c != nil; c = p.pop() {
		c.cut()
		c.wake()
	}
	if p.logOut != nil {
		p.logOut(ctx)
	}
}
