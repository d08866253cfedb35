package consumer

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/waybill-go/waybill/broker"
)

// A Handler processes one message for [Consumer.Realtime]. If it returns nil, the
// message is finished. If it fails or panics, it is called again as [Trigger.Retry] says.
//
// ctx ends with the cause [broker.ErrRevoked] when the partition is revoked. Stop then, since
// its next owner starts on the same message.
//
// Each attempt gets its own copy of the Delivery and of its Headers slice, and may change
// those. It must not write to the bytes of the key, the value or a header's value.
//
// Handler is an alias, so a function type of your own can be passed without a conversion.
type Handler = func(ctx context.Context, d Delivery) error

// A BatchHandler processes one batch for [Consumer.Interval] or [Once]. If it returns
// nil, the whole batch is committed, whatever it has done to batch.Messages. Like a
// Handler, each attempt gets its own copy, and must not write to the messages' bytes.
type BatchHandler = func(ctx context.Context, batch *Batch) error

// Middleware wraps a Handler, to add logging, tracing or a time limit, say. It runs
// once for each attempt, and its result is what counts: returning nil without
// calling next finishes the message.
type Middleware func(next Handler) Handler

// BatchMiddleware is Middleware for a BatchHandler.
type BatchMiddleware func(next BatchHandler) BatchHandler

// A Delivery is a message for a Handler.
type Delivery struct {
	broker.Message
	// Payload is what the trigger's matcher returned with its verdict, or nil.
	Payload []byte
}

var errNilHandler = errors.New("consumer: the handler is nil")

// forAttempt returns a copy that a handler may edit. Retries and dead letters need the original.
func (b *Batch) forAttempt() *Batch {
	attempt := *b
	attempt.Messages, attempt.Payloads, attempt.Ends = slices.Clone(b.Messages), slices.Clone(b.Payloads), maps.Clone(b.Ends)
	for i := range attempt.Messages {
		attempt.Messages[i].Headers = slices.Clone(b.Messages[i].Headers)
	}
	return &attempt
}
