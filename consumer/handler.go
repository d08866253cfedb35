package consumer

import (
	"context"

	"github.com/waybill-go/waybill/broker"
)

// A Handler processes one message for [Consumer.Realtime]. If it returns nil, the
// message is finished. If it fails or panics, it is called again as [Trigger.Retry] says.
//
// Handler is an alias, so a function type of your own can be passed without a conversion.
type Handler = func(ctx context.Context, d Delivery) error

// A BatchHandler processes one batch for [Consumer.Interval] or [Once]. If it returns
// nil, the batch is committed. Like Handler, it is an alias.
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
