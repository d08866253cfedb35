package consumer

import (
	"context"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
	"github.com/waybill-go/waybill/internal/pipeext"
	"github.com/waybill-go/waybill/sender"
)

// RunPipe is Streams for package pipe, and also works with Transactional commits. Applications have no use for it.
func (c *Consumer) RunPipe(ctx context.Context, t Trigger, handle func(context.Context, *Stream, pipeext.Host) error) error {
	return c.runTrigger(ctx, runKind{"pipe", "a transform or a send"}, t, c.lockReadingForPoll, func(r *triggerRunner) {
		r.runStreams(func(ctx context.Context, s *Stream) error { return handle(ctx, s, pipeHost{s, s.flow.partition}) })
	})
}

// A pipeHost implements pipeext.Host, which documents its methods.
type pipeHost struct {
	stream    *Stream
	partition *partitionState
}

func (h pipeHost) Start() (_ pipeext.Progress, stored bool) {
	lease := h.partition.lease
	return pipeext.Progress{Offset: lease.Start, Ahead: parseMetadata(lease.Note()).ahead}, lease.Stored
}

func (h pipeHost) Release(next int64) { h.stream.release(next) }

func (h pipeHost) Finish(p pipeext.Progress) {
	h.stream.finished.Store(p.Offset)
	h.partition.editMetadata(func(meta *offsetMetadata) { meta.ahead = p.Ahead })
}

func (h pipeHost) Transact(ctx context.Context, p pipeext.Progress, commit func(broker.Consumed) error) error {
	c, ps := h.stream.runner.consumer, h.partition
	if err := c.withoutPlainCommits(ctx, func() { ps.update(func() { ps.inTransaction = true }) }); err != nil {
		return err
	}
	// The lease gets the note only afterwards. Otherwise a plain commit could store it without the messages.
	meta := parseMetadata(ps.lease.Note())
	meta.ahead = p.Ahead
	note := meta.String()
	err := commit(broker.Consumed{
		Group: c.cfg.Group, Reader: c.fetcher.Reader, Leases: []*broker.Lease{ps.lease},
		Offsets: broker.Offsets{ps.lease.Partition: p.Offset}, Notes: map[broker.Partition]string{ps.lease.Partition: note},
	})
	if broker.OutcomeOf(err) == broker.Unknown {
		switch stored, unanswered := h.isStored(p); {
		case unanswered != nil:
			return fmt.Errorf("%w, and the group can't tell it: %w", err, unanswered) // no plain commit may follow
		case stored:
			err = nil
		default:
			err = fmt.Errorf("%w: the transaction was rolled back: %s", broker.ErrUnavailable, err.Error())
		}
	}
	if err == nil {
		h.Finish(p)
		ps.markCommitted(offsetCommit{next: p.Offset, metadata: note})
	}
	ps.update(func() { ps.inTransaction = false })
	return err
}

// isStored asks the group whether a transaction has stored p. The answer waits for the transaction's end.
func (h pipeHost) isStored(p pipeext.Progress) (is bool, err error) {
	ctx, c, partition := h.stream.runner.handlerCtx, h.stream.runner.consumer, h.stream.Partition()
	err = h.stream.throughOutages(ctx, func() error {
		stored, err := checkpoint.Read(ctx, c.broker, c.cfg.Group, partition.Topic)
		at, has := stored.Positions[partition]
		is = has && p == pipeext.Progress{Offset: at.Offset, Ahead: parseMetadata(stored.Notes[partition]).ahead}
		return err
	})
	return is, err
}

func (h pipeHost) RetryAfter(m *broker.Message, attempt int, err error) (time.Duration, bool) {
	r := h.stream.runner
	if r.isLast(attempt, err) {
		return 0, false
	}
	return r.noteRetry(m, attempt, err), true
}

func (h pipeHost) SetFailing(failing []broker.Stuck) {
	h.stream.mu.Lock()
	defer h.stream.mu.Unlock()
	h.stream.failing = failing
}

func (h pipeHost) DeadLetter(f pipeext.Failure) (broker.Message, error) {
	d := h.stream.runner.deadLetters
	letter, err := d.letter(f.Message, f.Err, f.Attempts)
	return d.addressed(letter), err
}

func (h pipeHost) WriteDeadLetter(ctx context.Context, f pipeext.Failure, send func(broker.Message) error) error {
	d := h.stream.runner.deadLetters
	letter, err := d.letter(f.Message, f.Err, f.Attempts)
	if err != nil {
		return err
	}
	if err := send(d.addressed(letter)); !mayFitPacked(letter, err) {
		return err
	}
	// The parts are outside any transaction. Without their head they are orphans, which readers pass over.
	parts, err := d.newSender()
	if err != nil {
		return err
	}
	return storePacked(ctx, d.consumer.broker, parts, letter, func(head sender.Message) error { return send(d.addressed(head)) })
}
