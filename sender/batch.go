package sender

import (
	"context"
	"errors"
	"fmt"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

// errBatchRefused is the result of a good message in a batch with a bad one.
var errBatchRefused = errors.New("another message of the batch was refused")

// SendBatch sends the messages in order, and waits for all of them. If one has no
// valid key, or the encoder or a middleware refuses it, none is sent. None is sent
// after one that is too large, and a failure stops the later messages of its key.
//
// Beyond that it isn't atomic: there is a Result for each message, and if any
// failed, the error wraps an *UndeliveredError. Its outcome is "not stored" only
// if that is true of every message.
func (s *Sender) SendBatch(ctx context.Context, messages []Message) ([]Result, error) {
	startedAt := s.queue.failures.now()
	batch, results := make([]prepared, len(messages)), make([]Result, len(messages))
	for i := range batch {
		batch[i].Message = messages[i]
		if err := s.prepare(ctx, &batch[i]); err != nil {
			s.refuseAll(batch[:i], results, errBatchRefused)
			results[i] = s.refuse(&batch[i], fmt.Errorf("message %d: %w", i, err))
			s.refuseAll(batch[i+1:], results[i+1:], errBatchRefused)
			return results, &UndeliveredError{NotStored: len(results), causes: []error{results[i].Err}}
		}
	}

	type answer struct {
		index int
		Result
	}
	// Answers can come after we have returned, so they don't go straight into results.
	answers := make(chan answer, len(batch))
	queued := 0
	for i := range batch {
		done := func(r Receipt, err error) { answers <- answer{i, Result{r, err}} }
		if err := s.enqueue(ctx, &batch[i], startedAt, blocking, done); err != nil {
			results[i] = s.refuse(&batch[i], err)
			if errors.Is(err, broker.ErrTooLarge) {
				err = errBatchRefused
			}
			s.refuseAll(batch[i+1:], results[i+1:], err)
			break
		}
		queued++
	}
	answered := make([]bool, queued)
	for range queued {
		a, err := wait.For(ctx, answers)
		if err != nil {
			break
		}
		results[a.index], answered[a.index] = a.Result, true
	}
	for i := range queued {
		if !answered[i] {
			results[i] = s.queue.failure(batch[i].Key, errNoAnswer(ctx))
		}
	}
	return results, batchError(results)
}

func (s *Sender) refuseAll(batch []prepared, results []Result, err error) {
	for i := range batch {
		results[i] = s.refuse(&batch[i], err)
	}
}

// batchError sums up the failures among results, and is nil if there are none.
func batchError(results []Result) error {
	var failures UndeliveredError
	for i := range results {
		if err := results[i].Err; err != nil {
			failures.add(i, err)
		}
	}
	switch failures.NotStored + failures.Unknown {
	case 0:
		return nil
	case len(results):
		return &failures
	}
	return outcomeError{&failures, broker.Unknown} // some are stored, so the batch isn't safe to send again
}
