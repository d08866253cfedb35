package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
	"github.com/waybill-go/waybill/internal/fetcher"
	"github.com/waybill-go/waybill/internal/wait"
)

// Reread calls f with the messages from offset from to until-1 that the log still has, in order. until
// must not be past Position. It changes nothing in the stream, may overlap with any call, and keeps
// trying through outages, until ctx ends or the stream is stopping.
func (s *Stream) Reread(ctx context.Context, from, until int64, f func([]broker.Message) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.stopping, cancel)()
	start := broker.Position{Offset: from, Log: s.flow.partition.lease.Log()}
	err := s.readRange(ctx, start, until, s.runner.consumer.cfg.MaxBufferedBytes/4, func(_ []broker.Gap, chunks []broker.Chunk) error {
		for _, chunk := range chunks {
			if err := f(slices.DeleteFunc(chunk.Messages, func(m broker.Message) bool { return m.Offset >= until })); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("reread %s: %w", s.Partition(), cmp.Or(s.stopped(), err))
	}
	return nil
}

// startCatchUp reads the offsets that the group's reader has already passed into s.earlier.
func (s *Stream) startCatchUp(from broker.Position, until int64) {
	ctx, cancel := context.WithCancel(s.stopping)
	done := make(chan struct{})
	s.endCatchUp = func() {
		cancel()
		<-done
	}
	go func() {
		defer close(done)
		defer cancel()
		if err := s.catchUp(ctx, from, until); err != nil && !errors.Is(err, errLogChanged) && ctx.Err() == nil {
			s.push(&s.earlier, &piece{err: err})
		}
	}()
}

func (s *Stream) catchUp(ctx context.Context, from broker.Position, until int64) error {
	c := s.runner.consumer
	// Even if every partition catches up at once, their readers take only an eighth of the memory.
	share := max(c.cfg.MaxBufferedBytes/8/max(len(c.committer.live()), 1), 1)
	defer s.flow.account.charge(share/2, nil).release()
	return s.readRange(ctx, from, until, share, func(gaps []broker.Gap, chunks []broker.Chunk) error {
		for _, gap := range gaps {
			s.push(&s.earlier, &piece{gap: &gap, next: gap.To, lease: gap.Lease})
		}
		for _, chunk := range chunks {
			s.push(&s.earlier, s.newPiece(chunk.Lease, chunk.Messages, chunk.Next, nil))
		}
		return s.waitForCaller(ctx, share/2)
	})
}

// errLogChanged says that the log has lost what the group's reader had, which will revoke the lease and say so.
var errLogChanged = fmt.Errorf("%w: the log has been truncated or recreated", broker.ErrUnavailable)

// readRange passes each fetch to deliver, from a reader of the stream's own. That works on any
// backend, and disturbs no group. The last fetch may reach past until.
func (s *Stream) readRange(ctx context.Context, from broker.Position, until int64, maxBytes int, deliver func([]broker.Gap, []broker.Chunk) error) error {
	c := s.runner.consumer
	sub := broker.Subscription{Partitions: []broker.Partition{s.Partition()}, MaxWait: c.cfg.PollTimeout, MaxBufferedBytes: maxBytes}
	checkpoint.StartAt(&sub, broker.Positions{s.Partition(): from})
	var own *fetcher.Fetcher
	err := s.throughOutages(ctx, func() (err error) {
		own, err = fetcher.Open(ctx, c.broker, sub, c.cfg.fetchOptions(new(fetcher.Monitor)))
		return err
	})
	if err != nil {
		return err
	}
	defer func() { _ = runWithGrace(ctx, own.Close) }() // it has nothing to commit
	for next := from.Offset; next < until && err == nil; {
		var fetched broker.Fetched
		fetched, err = own.Fetch(ctx, fetcher.Forever)
		if slices.ContainsFunc(fetched.Granted, func(l *broker.Lease) bool { return l.Start < next || checkpoint.Remade(l.Log(), from.Log) }) {
			return errLogChanged
		}
		for _, lease := range fetched.Granted {
			if lease.Start > next { // a backend without log ids reports no gap
				fetched.Gaps = append(fetched.Gaps, broker.Gap{Lease: lease, From: next, To: lease.Start})
			}
		}
		// With a revoked lease, it is the end of the log that is gone.
		gaps := slices.DeleteFunc(fetched.Gaps, func(gap broker.Gap) bool { return gap.Lease.Revoked() })
		for _, gap := range gaps {
			next = max(next, gap.To)
		}
		for i, chunk := range fetched.Chunks {
			fetched.Chunks[i].Messages, next = c.dropOthersRedrives(chunk.Messages), chunk.Next
		}
		err = cmp.Or(deliver(gaps, fetched.Chunks), err)
	}
	return err
}

// waitForCaller waits until the stream's own reader is at most bytes ahead of Finish.
func (s *Stream) waitForCaller(ctx context.Context, bytes int) error {
	for {
		s.mu.Lock()
		ahead := 0
		for _, p := range slices.Concat(s.unfinished, s.earlier) {
			ahead += p.bytes
		}
		s.mu.Unlock()
		if ahead <= bytes {
			return ctx.Err()
		}
		if _, err := wait.For(ctx, s.progressed); err != nil {
			return err
		}
	}
}
