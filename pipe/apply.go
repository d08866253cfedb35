package pipe

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/pipeext"
	"github.com/waybill-go/waybill/transforms"
)

// callMessages is the most that one call of the transform is given.
const callMessages = 1024

// fill adds to r until it is full, or no message is ready. With an error, r ends before the message that has caused it.
func (w *worker) fill(ctx context.Context, r *round) (err error) {
	add := w.addFresh
	if r.key != nil {
		add = w.addHeld
	}
	for more := true; more && err == nil && time.Since(r.began) < roundTime && !w.stopping(); {
		count := w.room(r)
		if count == 0 && len(r.inputs) > 0 {
			break
		}
		inputs, bytes, expected := len(r.inputs), r.bytes, count*w.inputBytes
		w.roundBytes.Add(int64(expected))
		more, err = add(ctx, r, max(count, 1)) // so no partition waits for another's memory
		w.roundBytes.Add(int64(r.bytes - bytes - expected))
		if added := len(r.inputs) - inputs; added > 0 {
			w.inputBytes = (r.bytes - bytes) / added
		}
	}
	return err
}

// room returns for how many messages' outputs there is likely to be room, in r and in the pipe's memory.
func (w *worker) room(r *round) int {
	if w.inputBytes == 0 {
		return 1
	}
	bytes := min(roundBytes-r.bytes, w.cfg.Consumer.MaxBufferedBytes/2-int(w.roundBytes.Load()))
	return min(max(bytes, 0)/w.inputBytes, callMessages)
}

// addFresh takes up to count of the first fresh messages. Each goes to r, or is held.
func (w *worker) addFresh(ctx context.Context, r *round, count int) (more bool, err error) {
	if len(w.fresh) == 0 && w.readErr == nil {
		w.readErr = w.read(ctx, 0)
	}
	for w.hasFresh() && w.held.of(&w.fresh[0]) != nil {
		w.held.hold(&w.fresh[0])
		w.fresh = w.fresh[1:]
	}
	if !w.hasFresh() {
		return false, nil
	}
	results, err := w.apply(ctx, w.beforeHeld(w.fresh[:min(len(w.fresh), count)]))
	for i := 0; i < len(results) && w.hasFresh(); i++ {
		if m := &w.fresh[0]; w.held.of(m) != nil {
			w.held.hold(m) // an earlier message of this call has failed
		} else if next, err := w.settle(ctx, r, m, &results[i], nil); err != nil || next == giveUp {
			return false, err
		}
		w.fresh = w.fresh[1:]
	}
	return true, err
}

// hasFresh reports whether there is a fresh message, and the partition can go on with it.
func (w *worker) hasFresh() bool {
	return len(w.fresh) > 0 && w.readErr == nil && w.held.admits(&w.fresh[0])
}

// beforeHeld returns the messages before the first whose key is held.
func (w *worker) beforeHeld(messages []broker.Message) []broker.Message {
	for i := range messages {
		if w.held.of(&messages[i]) != nil {
			return messages[:i]
		}
	}
	return messages
}

// addHeld takes up to count of the first messages of r.key, and stops at one that has to wait again.
func (w *worker) addHeld(ctx context.Context, r *round, count int) (more bool, err error) {
	k := r.key
	messages := k.queue[:min(len(k.queue), count)]
	if k.attempts > 0 {
		messages = messages[:1] // it is likely to fail again
	}
	results, err := w.apply(ctx, messages)
	for i := range results {
		if next, err := w.settle(ctx, r, &messages[i], &results[i], k); err != nil || next != finish {
			return false, err
		}
		w.held.pop(k)
	}
	return len(k.queue) > 0, err
}

// apply returns the results of some of the first messages, and at least one.
func (w *worker) apply(ctx context.Context, messages []broker.Message) ([]transforms.Result, error) {
	if len(w.unmatchable) > 0 {
		switch i := slices.IndexFunc(messages, func(m broker.Message) bool { return w.unmatchable[m.Offset] != nil }); {
		case i == 0:
			defer delete(w.unmatchable, messages[0].Offset)
			return []transforms.Result{{Err: w.unmatchable[messages[0].Offset]}}, nil
		case i > 0:
			messages = messages[:i]
		}
	}
	if w.cfg.Transform == nil {
		return copies(messages), nil
	}
	w.stream.SetStuck(&messages[0], time.Now(), nil)
	limited, cancel := context.WithTimeout(ctx, w.cfg.TransformTimeout)
	defer cancel()
	results, err := w.cfg.Transform.Transform(limited, transforms.Request{Messages: messages, Args: w.transformArgs, Topics: w.targets})
	switch {
	case err != nil && limited.Err() != nil && ctx.Err() == nil:
		return []transforms.Result{{Err: fmt.Errorf("no result in %v: %w", w.cfg.TransformTimeout, err), Temporary: true}}, nil
	case err != nil:
		return nil, fmt.Errorf("transform: %w", err)
	case len(results) == 0 || len(results) > len(messages):
		return nil, fmt.Errorf("the transform has returned %d results for %d messages", len(results), len(messages))
	}
	return results, nil
}

func copies(messages []broker.Message) []transforms.Result {
	results, outputs := make([]transforms.Result, len(messages)), make([]transforms.Output, len(messages))
	for i := range messages {
		outputs[i], results[i].Outputs = transforms.Output{Value: messages[i].Value, Headers: messages[i].Headers}, outputs[i:i+1]
	}
	return results
}

// An outcome is what follows an attempt.
type outcome int

const (
	finish outcome = iota // the round has the message's outputs or its dead letter
	retry                 // the message is the first of a held key
	giveUp                // the worker is ending, and the message stays unfinished
)

// settle acts on m's result. k is the held key whose first message it is, if any.
func (w *worker) settle(ctx context.Context, r *round, m *broker.Message, result *transforms.Result, k *heldKey) (outcome, error) {
	attempt := 1
	if k != nil {
		attempt += k.attempts
	}
	err := result.Err
	if err == nil {
		if err = w.addOutputs(ctx, r, m, result.Outputs, attempt); err == nil {
			return finish, nil
		}
	}
	if w.stopping() {
		return giveUp, nil // that may have caused the failure
	}
	if result.Err == nil && stopsEncoding(err) {
		return giveUp, fmt.Errorf("%s: %w", m.Place(), err)
	}
	if result.Err != nil && result.Temporary {
		if pause, again := w.host.RetryAfter(m, attempt, err); again {
			if k == nil {
				k = w.held.hold(m)
			}
			k.fail(err, pause)
			return retry, nil
		}
	}
	return finish, w.addDeadLetter(r, pipeext.Failure{Message: m, Attempts: attempt, Err: err})
}
