package sender

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

// A Sender sends messages to one topic. It is safe for concurrent use, and any
// number of them can share a Broker.
type Sender struct {
	broker      broker.Broker
	cfg         Config
	keys        keySource
	encoders    encoders
	middleware  SendFunc // the whole chain, or nil if there is none
	queue       queue
	stopWaiting context.CancelFunc // wakes the calls that wait for space in the queue

	lastDestination                 atomic.Pointer[broker.Destination]
	unresolvedKeys, refused, staged atomic.Int64
}

// New checks the settings and compiles the key's path. It doesn't contact the broker.
func New(b broker.Broker, cfg Config) (*Sender, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, fmt.Errorf("sender: %w", err)
	}
	s := &Sender{broker: b, cfg: cfg}
	if s.keys, err = newKeySource(cfg); err != nil {
		return nil, fmt.Errorf("sender: %w", err)
	}
	if s.encoders, err = encodersOf(cfg); err != nil {
		return nil, fmt.Errorf("sender: %w", err)
	}
	if s.middleware, err = s.chainMiddleware(); err != nil {
		return nil, fmt.Errorf("sender: %w", err)
	}
	closed, stopWaiting := context.WithCancel(context.Background())
	s.stopWaiting = stopWaiting
	s.queue.init(closed, b, cfg, s.keys.expression)
	return s, nil
}

// Send returns when the broker has stored m. If ctx ends after m was queued,
// the outcome is unknown: m stays queued, and may still be stored.
func (s *Sender) Send(ctx context.Context, m Message) (Receipt, error) {
	return s.SendIf(ctx, m, nil)
}

// SendIf is Send that first calls approve with the key that m will be stored under, as
// middleware has left it. An error refuses the message. It lets a caller get ready for
// the reply to a key before the request can be answered. approve may be nil.
func (s *Sender) SendIf(ctx context.Context, m Message, approve func(key []byte) error) (Receipt, error) {
	startedAt := s.queue.failures.now()
	p := prepared{Message: m}
	err := s.prepare(ctx, &p)
	if err == nil && approve != nil {
		err = asRefusal(approve(p.Key))
	}
	if err != nil {
		return s.refuse(&p, err).split()
	}
	result := make(chan Result, 1)
	if err := s.enqueue(ctx, &p, startedAt, blocking, func(r Receipt, err error) { result <- Result{r, err} }); err != nil {
		return s.refuse(&p, err).split()
	}
	r, err := wait.For(ctx, result)
	if err != nil {
		r = s.queue.failure(p.Key, errNoAnswer(ctx))
	}
	return r.split()
}

// SendAsync queues m, and waits while the queue is full; ctx covers only that. If
// it returns nil, done is called exactly once, with the result. If done is nil,
// the next Flush or Close reports a failure. A message over the backend's size
// limit is an error here. So is one without done whose key has a failure that the
// caller hasn't heard of.
//
// A Sender's callbacks run one at a time, in order per key. They may send, but
// must not call Flush or Close on their own Sender, which would wait for them.
//
// To stop a loop at its first failure, cancel its context in the callback, before any
// slow work. A call for the failed key waits up to 100 ms for that callback, and so
// nothing of the key is stored after the failed message.
func (s *Sender) SendAsync(ctx context.Context, m Message, done func(Receipt, error)) error {
	startedAt := s.queue.failures.now()
	p := prepared{Message: m}
	err := s.prepare(ctx, &p)
	if err == nil && done != nil {
		err = s.queue.callbacks.throttle(ctx)
	}
	if err == nil {
		err = s.enqueue(ctx, &p, startedAt, async, done)
	}
	s.queue.waitBeforeReturning(ctx, startedAt)
	if err != nil {
		return s.refuse(&p, err).Err
	}
	return nil
}

// Flush waits until the messages queued so far have their results and their
// callbacks have returned. Failures that had no callback come back, once, as an
// *UndeliveredError.
func (s *Sender) Flush(ctx context.Context) error {
	if _, err := wait.For(ctx, s.queue.drained()); err != nil {
		err = fmt.Errorf("flush: %w for %d queued messages: %w", broker.ErrOutcomeUnknown, s.Stats().Queued, err)
		return errors.Join(err, s.queue.takeFailures())
	}
	return s.queue.takeFailures()
}

// closeGrace is how long a Close waits past its deadline for the last callbacks or commits.
const closeGrace = 100 * time.Millisecond

// Close refuses further messages and flushes. If ctx ends first, the messages
// left get the outcome "unknown", in their callbacks and in Close's
// *UndeliveredError. It is idempotent, and leaves the Broker open.
func (s *Sender) Close(ctx context.Context) error {
	s.queue.close()
	s.stopWaiting()
	if _, err := wait.For(ctx, s.queue.drained()); err != nil {
		s.queue.abandon(err)
		select {
		case <-s.queue.drained():
		case <-time.After(closeGrace):
			return errors.Join(fmt.Errorf("close: callbacks are still running: %w", err), s.queue.takeFailures())
		}
	}
	return s.queue.takeFailures()
}

// Key returns the key that m would be sent with. If it would have none, that is
// nil, or ErrNoKey under RequireKey. It runs neither middleware nor the KeyEncoder.
func (s *Sender) Key(m Message) ([]byte, error) {
	if err := s.marshal(&m); err != nil {
		return nil, err
	}
	if m.Object != nil {
		if _, err := s.encodeObject(context.Background(), &m); err != nil {
			return nil, err
		}
	}
	key, err := s.findKey(context.Background(), &m, nil)
	if key == nil && err == nil && s.cfg.RequireKey {
		err = ErrNoKey
	}
	return key, err
}

// Topic returns where the Sender sends.
func (s *Sender) Topic() string { return s.cfg.Topic }

// Stats returns the current counts.
func (s *Sender) Stats() Stats {
	s.queue.mu.Lock()
	defer s.queue.mu.Unlock()
	stats := s.queue.stats
	stats.UnresolvedKeys, stats.Staged = s.unresolvedKeys.Load(), s.staged.Load()
	stats.NotStored += s.refused.Load()
	return stats
}

// enqueue hands a copy of p to the backend. After an error, done is never called.
// startedAt is what the failures' clock showed when the user's call began.
func (s *Sender) enqueue(ctx context.Context, p *prepared, startedAt uint64, mode sendMode, done func(Receipt, error)) error {
	if s.cfg.Transactional {
		return ErrNoParent
	}
	q := &s.queue
	q.waitBeforeQueueing(ctx, &p.Message, startedAt)
	copySize := (&broker.Message{Value: p.Value, Headers: p.Headers}).Size()
	permit, err := q.limiter.acquire(ctx, len(p.Key)+copySize)
	if err != nil {
		return err
	}
	e := &entry{queue: q, mode: mode, done: done, onResult: p.onResult, permit: permit}
	e.message = broker.Message{Topic: s.cfg.Topic, Key: p.Key, Value: p.Value, Time: p.Time}
	if p.Immutable {
		copySize -= len(p.Value)
	}
	route := broker.Route{Partition: s.cfg.Partition, Hash: s.cfg.Hash}
	if p.Partition != nil {
		e.partition = *p.Partition
		route.Partition = &e.partition
	}
	buf, err := q.add(e, copySize, startedAt)
	if err != nil {
		q.limiter.release(permit)
		return err
	}
	if !p.Immutable {
		e.message.Value = buf.copy(p.Value)
	}
	e.message.Headers = buf.copyHeaders(s.cfg.Headers, p.Headers)
	return e.produce(route)
}

// refuse counts a message that wasn't queued or staged, tells the middleware, and returns its result.
func (s *Sender) refuse(p *prepared, err error) Result {
	s.refused.Add(1)
	r := s.queue.failure(p.Key, err)
	if p.onResult != nil {
		p.onResult(r.split())
	}
	return r
}

func errNoAnswer(ctx context.Context) error {
	return fmt.Errorf("%w: no answer from the broker: %w", broker.ErrOutcomeUnknown, ctx.Err())
}
