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

// A lazyBroker is the Broker of the services that share a connection. It connects when it is first
// used, and tries again on each use until that succeeds, so a cluster that is down doesn't keep an
// application from starting. Once connected, it passes every call to the backend, which handles later
// outages itself.
type lazyBroker struct {
	connection // its first service's, with its consumers' settings for reading
	set        *brokerSet
	services   []*Service                    // the senders that share it
	reads      bool                          // a consumer shares it
	backend    atomic.Pointer[broker.Broker] // nil until connected

	ctx  context.Context // ends at Close
	stop context.CancelFunc

	mu          sync.Mutex
	attempt     *dialAttempt  // the one that is running, or nil
	lastAttempt time.Time     // when the last one ended
	queue       []pendingSend // messages that wait for the connection, in order
	closed      bool
}

// A dialAttempt is one try at connecting. err is set when done is closed.
type dialAttempt struct {
	done chan struct{}
	err  error
}

// A pendingSend is a call of Produce that waits for the connection.
type pendingSend struct {
	message *broker.Message
	route   broker.Route
	done    func(error)
	since   time.Time
}

var errClosed = fmt.Errorf("broker %w", broker.ErrClosed)

// isOutage reports whether a connection that failed may succeed later with the same settings.
func isOutage(err error) bool {
	return errors.Is(err, broker.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded)
}

// connect returns the backend. If there is none yet, it waits for one attempt, and returns that
// attempt's error.
func (l *lazyBroker) connect(ctx context.Context) (broker.Broker, error) {
	if b := l.backend.Load(); b != nil {
		return *b, nil
	}
	l.mu.Lock()
	a := l.startAttempt()
	l.mu.Unlock()
	if _, err := wait.For(ctx, a.done); err != nil {
		return nil, fmt.Errorf("connect: %w", err)
	}
	if a.err != nil {
		return nil, a.err
	}
	return *l.backend.Load(), nil
}

// startAttempt starts an attempt unless one is running, and returns it. The caller holds mu.
func (l *lazyBroker) startAttempt() *dialAttempt {
	if l.attempt != nil {
		return l.attempt
	}
	a := &dialAttempt{done: make(chan struct{})}
	switch {
	case l.backend.Load() != nil:
		close(a.done)
	case l.ctx.Err() != nil:
		a.err = errClosed
		close(a.done)
	default:
		l.attempt = a
		go l.runAttempt(a, dialPause-time.Since(l.lastAttempt))
	}
	return a
}

// runAttempt connects after the pause, and then sends or fails the queued messages.
func (l *lazyBroker) runAttempt(a *dialAttempt, pause time.Duration) {
	defer close(a.done)
	var b broker.Broker
	a.err = wait.Sleep(l.ctx, pause)
	if a.err == nil {
		ctx, cancel := context.WithTimeout(l.ctx, dialTimeout)
		b, a.err = l.dial(ctx)
		cancel()
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if a.err != nil && l.ctx.Err() != nil {
		a.err = errClosed
	}
	// Queued messages wait out an outage, until the oldest reaches the delivery time-out.
	if isOutage(a.err) && len(l.queue) > 0 && time.Since(l.queue[0].since) < l.deliveryTimeout && l.ctx.Err() == nil {
		l.attempt, l.lastAttempt = nil, time.Now()
		l.startAttempt()
		return
	}
	// Send or fail the whole queue, with any messages that join it meanwhile. The backend is
	// published only afterwards, so a new message can't overtake a queued one.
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
	l.attempt, l.lastAttempt = nil, time.Now()
	if a.err == nil {
		l.backend.Store(&b)
		l.set.notifyConnected()
	}
}

// Produce implements broker.Broker.
func (l *lazyBroker) Produce(m *broker.Message, route broker.Route, done func(error)) {
	if l.backend.Load() == nil {
		queued, err := l.enqueue(pendingSend{m, route, done, time.Now()})
		if err != nil {
			done(err)
			return
		}
		if queued {
			return
		}
	}
	(*l.backend.Load()).Produce(m, route, done)
}

// enqueue queues a message until the connection is made. It returns false and no error if that has
// happened meanwhile.
func (l *lazyBroker) enqueue(q pendingSend) (queued bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch limit := l.maxBytes; {
	case l.backend.Load() != nil:
		return false, nil
	case l.closed:
		return false, errClosed
	case q.message.Size() > limit:
		return false, fmt.Errorf("%w: it takes %d bytes, and the limit is %d", broker.ErrTooLarge, q.message.Size(), limit)
	}
	l.queue = append(l.queue, q)
	l.startAttempt()
	return true, nil
}

// Close implements broker.Broker. If messages are queued, it goes on connecting until ctx ends.
func (l *lazyBroker) Close(ctx context.Context) error {
	defer context.AfterFunc(ctx, l.stop)()
	l.mu.Lock()
	l.closed = true
	if len(l.queue) == 0 {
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
