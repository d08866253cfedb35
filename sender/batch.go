package sender

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

// errBatchRefused is the result of a good message in a batch with a bad one.
var errBatchRefused = errors.New("another message of the batch was refused")

// SendBatch sends the messages in order, and waits for all of them. If one has
// no valid key, none is sent, and none is sent after one that is too large.
// A failure stops the later messages of its key.
// Beyond that it isn't atomic: there is a Result for each message, and if any
// failed, the error wraps an *UndeliveredError. Its outcome is "not stored" only
// if that is true of every message.
func (s *Sender) SendBatch(ctx context.Context, messages []Message) ([]Result, error) {
	began := s.queue.failures.reports.Load()
	messages = slices.Clone(messages)
	results := make([]Result, len(messages))
	for i := range messages {
		key, err := s.prepare(&messages[i])
		if err != nil {
			cause := s.queue.failed(nil, fmt.Errorf("message %d: %w", i, err))
			s.failAll(results, errBatchRefused)
			results[i] = cause
			return results, &UndeliveredError{NotStored: len(results), causes: []error{cause.Err}}
		}
		results[i].Key = key
	}

	type answer struct {
		index int
		Result
	}
	// Answers can come after we have returned, so they don't go straight into results.
	answers := make(chan answer, len(messages))
	queued := 0
	for i := range messages {
		report := func(r Receipt, err error) { answers <- answer{i, Result{r, err}} }
		if err := s.enqueue(ctx, &messages[i], results[i].Key, began, true, report); err != nil {
			results[i] = s.refuse(results[i].Key, err)
			if errors.Is(err, broker.ErrTooLarge) {
				err = errBatchRefused
			}
			s.failAll(results[i+1:], err)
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

	var failures UndeliveredError
	for i := range results {
		if i < queued && !answered[i] {
			results[i] = s.queue.failed(results[i].Key, unanswered(ctx))
		}
		if err := results[i].Err; err != nil {
			failures.add(i, err)
		}
	}
	switch failures.NotStored + failures.Unknown {
	case 0:
		return results, nil
	case len(results):
		return results, &failures
	}
	return results, partlyStored{&failures}
}

// partlyStored keeps broker.OutcomeOf from calling a whole batch safe to send again.
type partlyStored struct{ error }

func (p partlyStored) Unwrap() error         { return p.error }
func (partlyStored) Outcome() broker.Outcome { return broker.Unknown }

func (s *Sender) failAll(results []Result, err error) {
	for i := range results {
		results[i] = s.refuse(results[i].Key, err)
	}
}
