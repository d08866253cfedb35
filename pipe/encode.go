package pipe

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/encoding"
	"github.com/waybill-go/waybill/sender"
)

// encode gives out, which is an output of in, the key and the value to store.
func (w *worker) encode(ctx context.Context, in, out *broker.Message) (err error) {
	if w.cfg.Encoder != nil && out.Value != nil {
		if bytes.Equal(out.Value, in.Value) {
			out.Value, err = in.JSON()
		}
		if out.Value, err = w.encodePart(ctx, w.cfg.Encoder, in, out.Topic, out.Value, err); err != nil {
			return fmt.Errorf("encode: %w", err)
		}
	}
	if w.cfg.KeyEncoder != nil && out.Key != nil {
		if bytes.Equal(out.Key, in.Key) {
			out.Key, err = in.KeyText()
		}
		if out.Key, err = w.encodePart(ctx, w.cfg.KeyEncoder, in, out.Topic, out.Key, err); err != nil {
			return fmt.Errorf("encode the key: %w", err)
		}
	}
	// A header that names the input's schema must not go along with other bytes.
	if _, has := in.Header(broker.ValueSchemaHeader); has && !bytes.Equal(out.Value, in.Value) {
		out.Headers = without(out.Headers, broker.ValueSchemaHeader)
	}
	if _, has := in.Header(broker.KeySchemaHeader); has && !bytes.Equal(out.Key, in.Key) {
		out.Headers = without(out.Headers, broker.KeySchemaHeader)
	}
	return nil
}

func (w *worker) encodePart(ctx context.Context, e sender.Encoder, in *broker.Message, topic string, part []byte, undecodable error) (encoded []byte, err error) {
	if undecodable != nil {
		return nil, errors.New(undecodable.Error()) // the input's own unknown schema must not stop the pipe
	}
	try := func() (err error) {
		encoded, err = encoding.Run(ctx, e, topic, part)
		return err
	}
	if err = try(); isOutage(err) {
		err = w.throughOutages(ctx, in, try)
	}
	return encoded, err
}

// stopsEncoding reports whether an encoder's error is about the registry or its subject, which no message is to blame for.
func stopsEncoding(err error) bool {
	return isOutage(err) || isAny(err, broker.ErrAuth, broker.ErrUnknownSchema, broker.ErrClosed, errors.ErrUnsupported, context.Canceled)
}
