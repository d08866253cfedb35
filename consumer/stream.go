package consumer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
	"github.com/waybill-go/waybill/internal/wait"
)

// A Stream is one partition, for as long as it is assigned; see [Consumer.Streams]. Calls of Read
// and Seek must not overlap. The other methods may be called from any goroutine.
type Stream struct {
	runner     *triggerRunner
	flow       *flow
	stopping   context.Context
	stop       context.CancelCauseFunc
	arrived    chan struct{} // signalled when there is more to read
	progressed chan struct{} // signalled by Finish
	finished   atomic.Int64  // changed under mu, or by a pipe, which never seeks
	// endCatchUp stops the stream's own reader, if it has one, and waits for that.
	endCatchUp func()
	// copiedOffset is the group's offset at the start, if an earlier stream had finished up to there.
	copiedOffset int64
	markCopied   sync.Once

	mu       sync.Mutex
	position broker.Position
	// queue has all that the group's reader has returned from the offset queueStart on.
	queue      []*piece
	queueStart int64
	earlier    []*piece // from the stream's own reader, after a Seek to before queueStart
	unfinished []*piece // read, and still counted against the memory bound
	stuck      *broker.Stuck
	failing    []broker.Stuck // a pipe's keys that wait for a retry
}

func newStream(r *triggerRunner, fl *flow) *Stream {
	start := fl.partition.deliveredTo
	s := &Stream{
		runner: r, flow: fl, arrived: make(chan struct{}, 1), progressed: make(chan struct{}, 1), endCatchUp: func() {},
		position: broker.Position{Offset: start, Log: fl.partition.lease.Log()}, queueStart: start,
	}
	if parseMetadata(fl.partition.lease.Note()).copied {
		s.copiedOffset = start
	}
	s.stopping, s.stop = context.WithCancelCause(r.runCtx)
	s.finished.Store(start)
	return s
}

// Partition returns the stream's partition.
func (s *Stream) Partition() broker.Partition { return s.flow.partition.lease.Partition }

// Position returns where the next Read begins. At first that is the group's offset, or where
// Config.Reset says. Its Log holds for every offset up to there, so store the two together.
func (s *Stream) Position() broker.Position {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.position
}

// Stopping returns a channel that is closed at shutdown, when the partition is revoked, or when
// the trigger fails. Start no new work after that.
func (s *Stream) Stopping() <-chan struct{} { return s.stopping.Done() }

// Resolve gives its schemas to a message that the caller had stored, as Config.Registry does for those that are read.
func (s *Stream) Resolve(ctx context.Context, m *broker.Message) error {
	if registry := s.runner.consumer.cfg.Registry; registry != nil {
		return registry.Resolve(ctx, m)
	}
	return nil
}

// stopped returns why the stream is stopping, or nil.
func (s *Stream) stopped() error {
	if s.flow.partition.revoked() {
		s.stop(broker.ErrRevoked)
	}
	return context.Cause(s.stopping)
}

// Read returns all the next messages that are in memory. It moves Position past them, and past
// offsets without a message, so it may return none. With nothing to return or to pass, it waits
// at most wait. The slice is the caller's.
//
// It fails when the stream is stopping, and with a [*broker.GapError] if offsets from Position on
// are gone and Config.AcceptGap isn't set.
//
// Messages count against Config.MaxBufferedBytes until Finish passes them. So a caller that
// doesn't finish gets no more at some point, while the other partitions go on.
func (s *Stream) Read(ctx context.Context, wait time.Duration) ([]broker.Message, error) {
	var timeout <-chan time.Time
	for {
		if err := cmp.Or(s.stopped(), ctx.Err()); err != nil {
			return nil, fmt.Errorf("read %s: %w", s.Partition(), err)
		}
		switch messages, moved, err := s.take(); {
		case moved:
			return messages, nil // an error comes again with the next call
		case err != nil:
			return nil, fmt.Errorf("read %s: %w", s.Partition(), err)
		case wait <= 0:
			return nil, nil
		}
		if timeout == nil {
			timeout = time.After(wait)
		}
		select {
		case <-timeout:
			return nil, nil
		case <-s.arrived:
		case <-s.stopping.Done():
		case <-ctx.Done():
		}
	}
}

// take reads pieces until there are no more, or one fails.
func (s *Stream) take() (messages []broker.Message, moved bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	start := s.position.Offset
	var parts [][]broker.Message
	for err == nil {
		source := &s.earlier
		if s.position.Offset >= s.queueStart && len(s.earlier) == 0 {
			s.dropPassed()
			source = &s.queue
		}
		if len(*source) == 0 {
			break
		}
		p := (*source)[0]
		if err = s.check(p); err != nil {
			break
		}
		(*source)[0], *source = nil, (*source)[1:]
		if source == &s.queue {
			s.queueStart = p.next
		}
		first, _ := slices.BinarySearchFunc(p.messages, s.position.Offset, func(m broker.Message, at int64) int { return cmp.Compare(m.Offset, at) })
		if first < len(p.messages) {
			parts, s.unfinished = append(parts, slices.Clip(p.messages[first:])), append(s.unfinished, p)
		} else {
			p.release()
		}
		p.messages = nil
		if p.next > s.position.Offset {
			s.position = broker.Position{Offset: p.next, Log: p.lease.Log()}
		}
	}
	if len(parts) == 1 {
		return parts[0], true, err
	}
	return slices.Concat(parts...), s.position.Offset > start, err
}

// check returns the error that keeps the stream from passing p, if any.
func (s *Stream) check(p *piece) error {
	if p.gap == nil {
		return p.err
	}
	missed, c := p.gap.Unread(s.position.Offset), s.runner.consumer
	if missed == nil {
		return nil
	}
	if p.err == nil {
		c.monitor.RecordGap(c.cfg.Logger, missed, c.cfg.AcceptGap)
	}
	if !c.cfg.AcceptGap {
		p.err = missed
	}
	return p.err
}

// dropPassed drops the pieces of the queue that lie wholly before the position.
func (s *Stream) dropPassed() {
	for len(s.queue) > 0 && s.queue[0].next <= s.position.Offset {
		s.queue[0].release()
		s.queueStart = s.queue[0].next
		s.queue[0], s.queue = nil, s.queue[1:]
	}
}

// Finish says that everything before next is done. The group's offset follows with the commit
// timer, and never passes it. After a Seek, next may be ahead of all that was read, but an offset
// past Position counts as Position.
func (s *Stream) Finish(next int64) {
	s.markCopied.Do(func() { s.flow.partition.editMetadata(func(meta *offsetMetadata) { meta.copied = true }) })
	s.mu.Lock()
	next = min(next, s.position.Offset)
	s.finished.Store(max(next, s.finished.Load()))
	s.mu.Unlock()
	s.release(next)
}

// release gives back the memory of what was read before next.
func (s *Stream) release(next int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.unfinished) > 0 && s.unfinished[0].last < next {
		s.unfinished[0].release()
		s.unfinished[0], s.unfinished = nil, s.unfinished[1:]
	}
	wait.Signal(s.progressed)
}

// Finished reports whether Finish has passed all that the partition had when its bounds were these,
// including what an open transaction held back.
func (s *Stream) Finished(bounds broker.Bounds) bool {
	written, lease := bounds.End+bounds.Held, s.flow.partition.lease
	if written == 0 || bounds.Log == (broker.Log{}) && bounds.First == written {
		return true // it is empty, and a backend without log ids reports no gap that would move us on
	}
	own := lease.Log()
	changed := lease.Revoked() || checkpoint.Remade(own, bounds.Log) || own.Epoch != 0 && own.Epoch < bounds.Log.Epoch
	return !changed && s.finished.Load() >= written
}

func (s *Stream) firstUnfinished() int64 { return s.finished.Load() }
