// Package encoding calls a sender.Encoder, for senders and pipes.
package encoding

import (
	"bytes"
	"context"
	"errors"
)

// ErrNil is for a result that would be stored as a tombstone, which deletes its key.
var ErrNil = errors.New("the encoder returned a nil value")

// An Encoder is a sender.Encoder.
type Encoder interface {
	Encode(ctx context.Context, topic string, value []byte) ([]byte, error)
}

// Run returns a copy of the result. A batch is encoded whole before any of it is queued, and e may reuse its buffer.
func Run(ctx context.Context, e Encoder, topic string, value []byte) ([]byte, error) {
	encoded, err := e.Encode(ctx, topic, value)
	switch {
	case err != nil:
		return nil, err
	case encoded == nil:
		return nil, ErrNil
	}
	return bytes.Clone(encoded), nil
}
