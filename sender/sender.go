// Package sender sends messages to one topic, with keys taken from their XML or JSON.
//
// A send ends in one of three ways, which broker.OutcomeOf tells apart: stored,
// not stored, or unknown. Messages with one key, sent from one goroutine, are
// stored in the order of the calls. After one of them fails, none is stored that
// was queued before the caller could know: those fail with broker.ErrEarlierFailed.
package sender

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/xmldoc"
)

// A Sender is safe for concurrent use. Any number of them can share a Broker.
type Sender struct {
	broker    broker.Broker
	keyed     oneAtATime // for messages with a key
	cfg       Config
	keys      keySource
	converter *xmldoc.Converter // nil unless values become JSON
	room      room
	queue     queue
	shut      context.CancelFunc // wakes the callers that wait for room

	unresolvedKeys, refused, staged atomic.Int64
}

// New checks the settings and compiles the key's path. It doesn't contact the broker.
func New(b broker.Broker, cfg Config) (*Sender, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, fmt.Errorf("sender: %w", err)
	}
	keys, err := newKeySource(cfg)
	if err != nil {
		return nil, fmt.Errorf("sender: %w", err)
	}
	var converter *xmldoc.Converter
	if cfg.JSON != nil {
		if converter, err = xmldoc.NewConverter(*cfg.JSON); err != nil {
			return nil, fmt.Errorf("sender: %w", err)
		}
	}
	closed, shut := context.WithCancel(context.Background())
	s := &Sender{
		broker: b, cfg: cfg, keys: keys, converter: converter, shut: shut,
		keyed: oneAtATime{broker: b, waiting: map[string][]func(){}},
		room:  newRoom(closed, cfg.MaxQueuedMessages, cfg.MaxQueuedBytes),
		queue: queue{topic: cfg.Topic, expression: keys.expression, log: cfg.Logger, slabs: slabs{limit: cfg.MaxQueuedBytes + cfg.MaxQueuedBytes/4}},
	}
	s.queue.freed.most = s.room.most / 256
	return s, nil
}

// Send returns when the broker has stored m. If ctx ends after m was queued,
// the outcome is unknown: m stays queued, and may still be stored.
func (s *Sender) Send(ctx context.Context, m Message) (Receipt, error) {
	began := s.queue.failures.reports.Load()
	key, err := s.prepare(&m)
	if err == nil {
		answer := make(chan Result, 1)
		if err = s.enqueue(ctx, &m, key, began, true, func(r Receipt, err error) { answer <- Result{r, err} }); err == nil {
			if r, err := wait.For(ctx, answer); err == nil {
				return r.Receipt, r.Err
			}
			r := s.queue.failed(key, unanswered(ctx))
			return r.Receipt, r.Err
		}
	}
	r := s.refuse(key, err)
	return r.Receipt, r.Err
}

// SendAsync queues m, waiting for room if need be; ctx covers only that. If it
// returns nil, done is called exactly once, with the result. If done is nil,
// the next Flush or Close reports a failure. A message over the backend's size
// limit is an error here. So is one without done whose key has a failure that the
// caller hasn't heard of.
//
// A Sender's callbacks run one at a time, in order per key. They may send.
func (s *Sender) SendAsync(ctx context.Context, m Message, done func(Receipt, error)) error {
	began := s.queue.failures.reports.Load()
	key, err := s.prepare(&m)
	if err == nil {
		s.queue.callbacks.awaitVerdict(ctx, began)
		err = s.enqueue(ctx, &m, key, began, false, done)
	}
	s.queue.callbacks.awaitPause(ctx, began)
	if err != nil {
		return s.refuse(key, err).Err
	}
	return nil
}

// Flush waits until the messages queued so far have their results and their
// callbacks have returned. Failures that had no callback come back, once, as an
// *UndeliveredError.
func (s *Sender) Flush(ctx context.Context) error {
	if inCallback() {
		return errors.New("flush: called from a callback, which it would wait for")
	}
	if _, err := wait.For(ctx, s.queue.drained()); err != nil {
		err = fmt.Errorf("flush: %w for %d queued messages: %w", broker.ErrOutcomeUnknown, s.Stats().Queued, err)
		return errors.Join(err, s.queue.takeFailures())
	}
	return s.queue.takeFailures()
}

// callbackGrace is how long Close waits past its deadline for the last callbacks.
const callbackGrace = 100 * time.Millisecond

// Close refuses further messages and flushes. If ctx ends first, the messages
// left get the outcome "unknown", in their callbacks and in Close's
// *UndeliveredError. It is idempotent, and leaves the Broker open.
func (s *Sender) Close(ctx context.Context) error {
	s.queue.close()
	s.shut()
	// A callback that has outlasted the grace may be the caller.
	if inCallback() && s.queue.callbacks.stuck(callbackGrace) {
		if err := s.queue.answered(ctx); err != nil {
			s.queue.abandon(err)
		}
		return errors.Join(errors.New("close: flushed, but a callback can't wait for those that are left"), s.queue.takeFailures())
	}
	if _, err := wait.For(ctx, s.queue.drained()); err != nil {
		s.queue.abandon(err)
		select {
		case <-s.queue.drained():
		case <-time.After(callbackGrace):
			return errors.Join(fmt.Errorf("close: callbacks are still running: %w", err), s.queue.takeFailures())
		}
	}
	return s.queue.takeFailures()
}

// Key returns the key that m would be sent with. If it would have none, that is
// nil, or ErrNoKey under RequireKey.
func (s *Sender) Key(m Message) ([]byte, error) {
	if err := m.writeDocument(); err != nil {
		return nil, err
	}
	key, err := s.keys.of(&m, nil)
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

// enqueue hands a copy of m to the backend. After an error, report is never called.
func (s *Sender) enqueue(ctx context.Context, m *Message, key []byte, began uint64, direct bool, report func(Receipt, error)) (err error) {
	if s.cfg.Transactional {
		return ErrNoParent
	}
	endTrace := s.trace(ctx, m)
	if endTrace != nil {
		defer func() {
			if err != nil {
				endTrace(s.queue.failed(key, err).Receipt, err)
			}
		}()
	}
	size := (&broker.Message{Value: m.Value, Headers: m.Headers}).Size()
	ticket, err := s.room.take(ctx, len(key)+size)
	if err != nil {
		return err
	}
	e := &envelope{queue: &s.queue, report: report, direct: direct, ticket: ticket, endTrace: endTrace}
	e.message = broker.Message{Topic: s.cfg.Topic, Key: key, Value: m.Value, Time: m.Time}
	if m.Immutable {
		size -= len(m.Value)
	}
	route := broker.Route{Partition: s.cfg.Partition, Hash: s.cfg.Hash}
	if m.Partition != nil {
		e.partition, route.Partition = *m.Partition, &e.partition
	}
	copies, err := s.queue.admit(e, size, began)
	if err != nil {
		ticket.release()
		return err
	}
	if !m.Immutable {
		e.message.Value = copies.keep(m.Value)
	}
	e.message.Headers = copies.keepHeaders(s.cfg.Headers, m.Headers)
	if key == nil {
		return e.produce(s.broker, route)
	}
	route.Guard = e
	return e.produce(s.keyed.producerFor(key), route)
}

// refuse is the result of a message that never entered the queue.
func (s *Sender) refuse(key []byte, err error) Result {
	s.refused.Add(1)
	return s.queue.failed(key, err)
}

// trace returns nil without a Tracer.
func (s *Sender) trace(ctx context.Context, m *Message) (end func(Receipt, error)) {
	if s.cfg.Tracer != nil {
		m.Headers, end = s.cfg.Tracer.StartSend(ctx, s.cfg.Topic, m.Headers)
	}
	return end
}

func unanswered(ctx context.Context) error {
	return fmt.Errorf("%w: no answer from the broker: %w", broker.ErrOutcomeUnknown, ctx.Err())
}
