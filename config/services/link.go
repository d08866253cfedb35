package services

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

const (
	dialTimeout = 30 * time.Second
	dialPause   = 250 * time.Millisecond // between two attempts
)

// A link is a Broker that connects when it is first used, and again until that
// succeeds. From then on the backend rides out outages itself.
type link struct {
	all      *links
	services []*Service // that share it; the first has its settings
	backend  atomic.Pointer[broker.Broker]

	life context.Context
	stop context.CancelFunc

	mu      sync.Mutex
	attempt *attempt // under way, or nil
	failed  time.Time
	queue   []queued // what was produced with no backend yet
	closed  bool
}

type attempt struct {
	done chan struct{}
	err  error
}

type queued struct {
	message *broker.Message
	route   broker.Route
	done    func(error)
	since   time.Time
}

var errClosed = fmt.Errorf("broker %w", broker.ErrClosed)

// outage reports whether a connection that failed may succeed later with the same settings.
func outage(err error) bool {
	return errors.Is(err, broker.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded)
}

// connect returns the backend, or the failure of the attempt that is under way or next.
func (l *link) connect(ctx context.Context) (broker.Broker, error) {
	if b := l.backend.Load(); b != nil {
		return *b, nil
	}
	l.mu.Lock()
	a := l.dial()
	l.mu.Unlock()
	if _, err := wait.For(ctx, a.done); err != nil {
		return nil, fmt.Errorf("connect: %w", err)
	}
	if a.err != nil {
		return nil, a.err
	}
	return *l.backend.Load(), nil
}

// dial returns the current attempt, and starts one if need be. The caller holds mu.
func (l *link) dial() *attempt {
	if l.attempt != nil {
		return l.attempt
	}
	a := &attempt{done: make(chan struct{})}
	switch {
	case l.backend.Load() != nil:
		close(a.done)
	case l.life.Err() != nil:
		a.err = errClosed
		close(a.done)
	default:
		l.attempt = a
		go l.try(a, dialPause-time.Since(l.failed))
	}
	return a
}

func (l *link) try(a *attempt, pause time.Duration) {
	defer close(a.done)
	var b broker.Broker
	if a.err = wait.Sleep(l.life, pause); a.err == nil {
		ctx, cancel := context.WithTimeout(l.life, dialTimeout)
		b, a.err = l.services[0].dial(ctx)
		cancel()
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if a.err != nil && l.life.Err() != nil {
		a.err = errClosed
	}
	if outage(a.err) && len(l.queue) > 0 && time.Since(l.queue[0].since) < l.services[0].deliveryTimeout && l.life.Err() == nil {
		l.attempt, l.failed = nil, time.Now()
		l.dial()
		return
	}
	// The queue goes on or fails as a whole, with what joins it meanwhile, so that it leaves no hole.
	for len(l.queue) > 0 {
		queue := l.queue
		l.queue = nil
		l.mu.Unlock()
		for _, q := range queue {
			if a.err != nil {
				q.done(a.err)
			} else {
				b.Produce(q.message, q.route, q.done)
			}
		}
		l.mu.Lock()
	}
	if l.attempt, l.failed = nil, time.Now(); a.err == nil {
		l.backend.Store(&b)
		l.all.announce()
	}
}

// Produce implements broker.Broker.
func (l *link) Produce(m *broker.Message, route broker.Route, done func(error)) {
	if l.backend.Load() == nil {
		if waits, err := l.enqueue(queued{m, route, done, time.Now()}); waits {
			return
		} else if err != nil {
			done(err)
			return
		}
	}
	(*l.backend.Load()).Produce(m, route, done)
}

// enqueue returns neither true nor an error if the backend is there by now.
func (l *link) enqueue(q queued) (waits bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch limit := l.services[0].maxBytes; {
	case l.backend.Load() != nil:
		return false, nil
	case l.closed:
		return false, errClosed
	case q.message.Size() > limit:
		return false, fmt.Errorf("%w: it takes %d bytes, and the limit is %d", broker.ErrTooLarge, q.message.Size(), limit)
	}
	l.queue = append(l.queue, q)
	l.dial()
	return true, nil
}

// Close implements broker.Broker.
func (l *link) Close(ctx context.Context) error {
	defer context.AfterFunc(ctx, l.stop)()
	l.mu.Lock()
	if l.closed = true; len(l.queue) == 0 {
		l.stop()
	}
	left := len(l.queue)
	for l.attempt != nil {
		a := l.attempt
		l.mu.Unlock()
		<-a.done
		l.mu.Lock()
	}
	l.stop()
	l.mu.Unlock()
	if b := l.backend.Load(); b != nil {
		return (*b).Close(ctx)
	}
	if left > 0 {
		return fmt.Errorf("closed with %d messages not stored: %w", left, broker.ErrUnavailable)
	}
	return nil
}
