// Package transforms reshapes, splits and routes messages.
//
// Make a transform from a function with [Func], or load one from a WebAssembly module with
// package wasm. Package pipe runs it from one topic to others.
package transforms

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/waybill-go/waybill/broker"
)

// A Transform turns each message into none, one or many. It works on batches, so that a
// sandboxed transform pays for one call and not for each message.
//
// It may be given a message again, after a failure or a restart, so it should have no other effects.
type Transform interface {
	// Transform returns a Result for each of the first messages. It may stop after any of them,
	// to bound its time or memory, and the caller then asks for the rest. It returns an error only
	// for a failure that isn't about one message: ctx ended, the arguments are wrong, or the
	// transform is closed. A request without messages checks the arguments.
	//
	// Calls may overlap. Transform doesn't change anything in req. The results may share bytes
	// with the messages, and belong to the caller.
	Transform(ctx context.Context, req Request) ([]Result, error)
}

// A Request is a batch of messages to transform.
type Request struct {
	Messages []broker.Message
	// Args is one JSON value, or empty for none.
	Args json.RawMessage
	// Topics are those that an output may name.
	Topics []string
}

// A Result is what has become of one message.
type Result struct {
	// Outputs are in the order to send them. With none, the message is dropped.
	Outputs []Output
	// Err is why the message failed. None of its outputs is sent then.
	Err error
	// Temporary says that another attempt may cure Err.
	Temporary bool
}

// An Output is a message to send.
type Output struct {
	// Topic is one of Request.Topics, or empty for the pipe's own.
	Topic string
	// Key is nil for the input's key, which keeps an order's events in order. NoKey sends none.
	Key   []byte
	NoKey bool
	// Value is nil for a tombstone.
	Value   []byte
	Headers []broker.Header
}

// Copy returns an output with m's key, value and headers, which a transform may replace or append to.
// Their bytes are still m's, so clone those before you overwrite any.
func Copy(m *broker.Message) Output {
	headers := slices.Clone(m.Headers)
	for i := range headers {
		headers[i].Value = slices.Clip(headers[i].Value)
	}
	return Output{Key: slices.Clip(m.Key), Value: slices.Clip(m.Value), Headers: headers}
}

// ErrForbiddenTopic fails a message that has an output for a topic that isn't allowed.
var ErrForbiddenTopic = errors.New("the transform may not send to this topic")
