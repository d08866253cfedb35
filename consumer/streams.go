package consumer

import (
	"bytes"
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// Streams is the trigger for callers that store their positions themselves. It calls handle, on
// a goroutine of its own, for each partition as it is assigned. Calls for different partitions
// run at once, and one for a partition that is assigned again starts when the earlier one has
// returned. It ends, drains, commits and closes c as [Consumer.Realtime] does.
//
// handle's context ends with the cause [broker.ErrRevoked] when the partition is revoked, or
// drainTimeout (default 10 s) after the shutdown began. An error from handle stops the trigger,
// unless the stream was already stopping. After nil, the partition rests until it is assigned again.
func (c *Consumer) Streams(ctx context.Context, drainTimeout time.Duration, handle func(ctx context.Context, s *Stream) error) error {
	if handle == nil {
		return errNilHandler
	}
	return c.runTrigger(ctx, asTrigger, Trigger{DrainTimeout: drainTimeout}, c.lockReading, func(r *triggerRunner) { r.runStreams(handle) })
}

func (r *triggerRunner) runStreams(handle func(context.Context, *Stream) error) {
	var handlers sync.WaitGroup
	returned := map[broker.Partition]chan struct{}{} // of each partition's latest call
	f := newFeed(r, func(fl *flow) sink {
		s := newStream(r, fl)
		previous, done := returned[s.Partition()], make(chan struct{})
		returned[s.Partition()] = done
		handlers.Go(func() {
			defer close(done)
			<-fl.attached // or a rebalance could miss what the handler has finished
			if previous != nil {
				<-previous
			}
			s.run(handle)
		})
		return s
	})
	r.consumer.health.describeWith(func(h *broker.Health) {
		f.describe(h)
		for _, fl := range f.allFlows() {
			fl.sink.(*Stream).describe(h)
		}
	})
	r.stop(f.run())
	handlers.Wait()
}

// run calls handle, unless the stream has ended while it waited for its turn.
func (s *Stream) run(handle func(context.Context, *Stream) error) {
	if s.stopped() != nil {
		return
	}
	defer s.endCatchUp()
	err := s.runner.callRecovering(func() error { return handle(s.flow.ctx, s) })
	if err != nil && s.stopped() == nil {
		s.runner.stop(err)
	}
}

// Count adds to the counts in Health. It may be called from any goroutine, also after the
// stream has ended.
func (s *Stream) Count(handled, retried, setAside int) {
	h := &s.runner.consumer.health
	h.handled.Add(int64(handled))
	h.retried.Add(int64(retried))
	h.setAside.Add(int64(setAside))
}

// SetStuck lists m in Health.Stuck with err, or with nil once its attempt has run for 5 s. Further
// calls for m's offset keep the first since, and count the errors. A nil m clears the entry.
func (s *Stream) SetStuck(m *broker.Message, since time.Time, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case m == nil:
		s.stuck = nil
	case s.stuck != nil && s.stuck.Offset == m.Offset:
		if err != nil && s.stuck.Err != nil {
			s.stuck.Attempts++
		}
		s.stuck.Err = cmp.Or(err, s.stuck.Err)
	default:
		s.stuck = new(stuckAt(m, since))
		s.stuck.Key, s.stuck.Err = bytes.Clone(m.Key), err
	}
}

func (s *Stream) describe(h *broker.Health) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h.Stuck = append(h.Stuck, s.failing...)
	if s.stuck == nil || s.stuck.Err == nil && time.Since(s.stuck.Since) < slowHandler {
		return
	}
	stuck := *s.stuck
	for _, pieces := range [][]*piece{s.unfinished, s.earlier, s.queue} {
		for _, p := range pieces {
			stuck.Waiting += int(min(max(p.next-stuck.Offset-1, 0), int64(p.count)))
		}
	}
	h.Stuck = append(h.Stuck, stuck)
}
