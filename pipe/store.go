package pipe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/pipeext"
	"github.com/waybill-go/waybill/internal/wait"
)

// The first and the longest pause during an outage.
const (
	outagePause    = 20 * time.Millisecond
	maxOutagePause = 2 * time.Second
)

const slowWrite = 5 * time.Second

// store stores a range of r's inputs. It halves a range that is too much for one transaction. If the
// broker refuses a message, it does that until it has the input to blame, which becomes a dead letter.
func (w *worker) store(ctx context.Context, r *round, from, to int) error {
	l, after := r.load(from, to), w.ledgerBefore(r, to)
	var first *broker.Message
	if from < to {
		first = r.inputs[from].Message
	}
	write := func(l load) error {
		return w.throughOutages(ctx, first, func() error {
			if to-from > 1 && w.ExactlyOnce() && !w.batcher.takes(l.bytes) {
				return errTooMuch
			}
			return w.write(ctx, l, after)
		})
	}
	err := write(l)
	switch {
	case err == nil:
		w.countStored(r, from, to)
		return nil
	case !errors.Is(err, errTooMuch) && !isRefusal(err, l) || from == to:
		return fmt.Errorf("store the outputs of %s: %w", w.stream.Partition(), err)
	case to-from > 1:
		middle := (from + to) / 2
		if err := w.store(ctx, r, from, middle); err != nil {
			return err
		}
		return w.store(ctx, r, middle, to)
	}
	failed := &r.inputs[from]
	if failed.Err == nil {
		failed.Err = fmt.Errorf("an output was refused: %w", err)
	}
	if w.cfg.DeadLetterTopic == "" {
		return errorOf(failed.Failure)
	}
	err = w.throughOutages(ctx, first, func() error {
		return w.host.WriteDeadLetter(ctx, failed.Failure, func(letter broker.Message) error {
			letter.Time = time.Now()
			return write(load{letters: []broker.Message{letter}})
		})
	})
	if err != nil {
		return errors.Join(errorOf(failed.Failure), fmt.Errorf("dead letter: %w", err))
	}
	w.countStored(r, from, to)
	return nil
}

var errTooMuch = errors.New("too much for one transaction")

// ledgerBefore returns the ledger for when the inputs before one of r's are stored.
func (w *worker) ledgerBefore(r *round, index int) ledger {
	cursor, held := w.cursor(), w.held.offsets()
	switch {
	case index == len(r.inputs):
	case r.key != nil:
		held[r.key.id] = r.inputs[index].Message.Offset
	default:
		cursor.Offset = r.inputs[index].Message.Offset
	}
	return w.ledger.advance(cursor, held)
}

// write tries once to store l, and then the ledger. In an exactly-once pipe that is all or nothing.
func (w *worker) write(ctx context.Context, l load, after ledger) (err error) {
	progress := pipeext.Progress{Offset: after.offset()}
	if w.from.Caps().TxNotes {
		progress.Ahead = after.note()
	}
	switch {
	case l.isEmpty() && progress == w.progress:
	case w.ExactlyOnce() && (!l.isEmpty() || progress.Ahead != "" || w.progress.Ahead != ""):
		err = w.host.Transact(ctx, progress, func(consumed broker.Consumed) error { return w.batcher.commit(ctx, l, consumed) })
	default:
		if err = w.send(ctx, l); err == nil {
			w.host.Finish(progress)
		}
	}
	if err == nil {
		w.ledger, w.progress = after, progress
	}
	return err
}

// throughOutages calls try until it ends otherwise than by an outage, or the worker is ending. m, if any, is stuck meanwhile.
func (w *worker) throughOutages(ctx context.Context, m *broker.Message, try func() error) error {
	began := time.Now()
	w.stream.SetStuck(m, began, nil)
	defer w.stream.SetStuck(nil, began, nil)
	defer w.warnIfSlow()()
	for failures := 0; ; failures++ {
		err := try()
		// An unknown outcome is only left over from a transaction if the group couldn't be asked.
		again := broker.OutcomeOf(err) == broker.NotStored && isOutage(err) || broker.OutcomeOf(err) == broker.Unknown && !w.ExactlyOnce()
		if !again || w.stopping() || ctx.Err() != nil {
			return err
		}
		if failures == 0 && !errors.Is(err, broker.ErrRevoked) {
			w.cfg.Consumer.Logger.Warn("the pipe can't go on; trying again", "partition", w.stream.Partition(), "error", err)
		}
		w.stream.SetStuck(m, began, err)
		w.sleep(wait.Backoff(outagePause, failures, maxOutagePause))
	}
}

// warnIfSlow logs a write that lasts, once for all partitions. A client can retry for minutes before it reports an outage.
func (w *worker) warnIfSlow() (ended func()) {
	timer := time.AfterFunc(slowWrite, func() {
		if w.slowWrites.Add(1) == 1 {
			w.cfg.Consumer.Logger.Warn("the pipe is waiting for its outputs to be stored; the broker may be down", "topic", w.cfg.Topic)
		}
	})
	return func() {
		if !timer.Stop() && w.slowWrites.Add(-1) == 0 && !w.stopping() {
			w.cfg.Consumer.Logger.Info("the pipe is no longer waiting", "topic", w.cfg.Topic)
		}
	}
}

// isOutage reports whether the same write may succeed later. A revoked partition may be another one of the transaction.
func isOutage(err error) bool {
	return isAny(err, broker.ErrUnavailable, broker.ErrRevoked, broker.ErrTxTimeout, broker.ErrEarlierFailed, context.DeadlineExceeded)
}

// isRefusal reports whether a message of l is to blame for err.
func isRefusal(err error, l load) bool {
	switch {
	case broker.OutcomeOf(err) != broker.NotStored, isOutage(err),
		isAny(err, broker.ErrAuth, broker.ErrUnknownTopic, broker.ErrFenced, broker.ErrClosed, context.Canceled):
		return false
	case errors.Is(err, broker.ErrTooLarge):
		return true
	}
	// A compacted topic refuses a message without a key, with no error of its own kind.
	keyless := func(m broker.Message) bool { return m.Key == nil }
	return slices.ContainsFunc(l.outputs, keyless) || slices.ContainsFunc(l.letters, keyless)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func (w *worker) countStored(r *round, from, to int) {
	passed, _ := slices.BinarySearch(w.unmatched, w.ledger.next.Offset)
	w.unmatched = w.unmatched[passed:]
	s := Stats{Read: int64(passed + to - from), Skipped: int64(passed)}
	for i := from; i < to; i++ {
		switch in, outputs := &r.inputs[i], len(r.load(i, i+1).outputs); {
		case in.Err != nil:
			s.SetAside++
			w.cfg.Consumer.Logger.Warn("sent to the dead-letter topic", "error", errorOf(in.Failure))
		case outputs == 0:
			s.Skipped++
		default:
			s.Sent += int64(outputs)
		}
	}
	w.stats.add(s)
	w.stream.Count(int(s.Read-s.SetAside), 0, int(s.SetAside))
}
