package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
	"github.com/waybill-go/waybill/internal/wait"
)

// Seek makes the next Read begin at a position, earlier or later, and gives up what was read and
// not finished. If the group's offset is later, it goes back there too. Seek keeps trying through
// outages, until ctx ends or the stream is stopping.
//
// Position may differ from to afterwards. It is 0 if the topic has been recreated, the first
// replaced offset if the log has been truncated, and the oldest message kept if to has no log and
// lies past the end.
func (s *Stream) Seek(ctx context.Context, to broker.Position) error {
	if to.Offset < 0 {
		return fmt.Errorf("seek %s: offset %d is negative", s.Partition(), to.Offset)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.stopping, cancel)()
	var at broker.Position
	err := s.throughOutages(ctx, func() (err error) {
		at, err = s.locate(ctx, to)
		return err
	})
	if err = cmp.Or(s.stopped(), err); err != nil {
		return fmt.Errorf("seek %s: %w", s.Partition(), err)
	}

	s.endCatchUp()
	s.flow.partition.soughtTo.Store(at.Offset)
	s.mu.Lock()
	defer s.mu.Unlock()
	release(&s.earlier, &s.unfinished)
	s.position = at
	s.finished.Store(min(at.Offset, s.finished.Load()))
	s.dropPassed()
	if at.Offset < s.queueStart {
		s.startCatchUp(at, s.queueStart)
	}
	return nil
}

// CheckNew is for a caller that has no position for the partition, and would start at the group's
// offset. If that offset came from Finish, the caller has lost its position and what it stored
// with it, as by a restore. The error is then broker.ErrGap, unless Config.AcceptGap is set.
func (s *Stream) CheckNew() error {
	if s.copiedOffset == 0 {
		return nil
	}
	c, lost := s.runner.consumer, &broker.GapError{Partition: s.Partition(), To: s.copiedOffset}
	c.monitor.RecordGap(c.cfg.Logger, lost, c.cfg.AcceptGap)
	if c.cfg.AcceptGap {
		return nil
	}
	return fmt.Errorf("group %q has handled this partition, but the position that it stored is missing; "+
		"check the database, or read again with a new group, or go on with AcceptGap: %w", c.cfg.Group, lost)
}

// locate returns where a position lies in the lease's log.
func (s *Stream) locate(ctx context.Context, to broker.Position) (broker.Position, error) {
	b, p := s.runner.consumer.broker, s.Partition()
	located, err := checkpoint.Locate(ctx, b, broker.Positions{p: to})
	if err != nil {
		return to, err
	}
	at, exists := located[p]
	if !exists || checkpoint.Remade(at.Log, s.flow.partition.lease.Log()) {
		return to, errLogGone
	}
	if to.Log.Epoch != 0 || to.Offset == 0 {
		return at, nil
	}
	// Without an epoch, only the end can show that the offset is from another log.
	all, err := b.Bounds(ctx, p.Topic)
	switch bounds, exists := all[p]; {
	case err != nil:
		return to, err
	case !exists:
		return to, errLogGone
	case to.Offset > bounds.End+bounds.Held:
		at.Offset = bounds.First
	}
	return at, nil
}

// errLogGone is transient, since the group's reader is about to revoke the lease.
var errLogGone = fmt.Errorf("%w: the topic has been deleted", broker.ErrUnavailable)

// throughOutages calls try until it succeeds, fails for good, or ctx ends.
func (s *Stream) throughOutages(ctx context.Context, try func() error) error {
	for {
		err := try()
		if !isTransient(err) && !errors.Is(err, broker.ErrUnknownTopic) {
			return err
		}
		s.runner.consumer.monitor.RecordError(err)
		if ended := wait.Sleep(ctx, recheckInterval); ended != nil {
			return fmt.Errorf("%w: %w", ended, err)
		}
	}
}
