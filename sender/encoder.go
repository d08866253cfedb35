package sender

import (
	"context"
	"errors"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/xmldoc"
)

// An Encoder turns each value into the bytes that are stored. It runs on the
// goroutine that sends, after the key is taken and before the message is queued or
// staged, so it may be slow. It must be safe for concurrent use.
type Encoder interface {
	// Encode returns the bytes to store, or an error that refuses the message. It isn't
	// called for a tombstone, and must not return nil. It may return value or a part of
	// it, but must not change or keep value. The sender copies the result at once.
	Encode(ctx context.Context, topic string, value []byte) ([]byte, error)
}

// An ObjectEncoder is an Encoder that also takes a Message's Object.
type ObjectEncoder interface {
	Encoder
	// EncodeObject returns the bytes to store, which become the sender's, and the
	// schema that reads them, by which the sender finds the key.
	EncodeObject(ctx context.Context, topic string, object any) ([]byte, broker.Schema, error)
}

// An EncoderFunc is a function that serves as an Encoder.
type EncoderFunc func(ctx context.Context, topic string, value []byte) ([]byte, error)

// Encode calls f.
func (f EncoderFunc) Encode(ctx context.Context, topic string, value []byte) ([]byte, error) {
	return f(ctx, topic, value)
}

// XMLToJSON returns the Encoder that converts XML to JSON. Config.JSON is short for it.
func XMLToJSON(options xmldoc.JSONOptions) (Encoder, error) {
	converter, err := xmldoc.NewConverter(options)
	if err != nil {
		return nil, err
	}
	return &xmlToJSON{converter}, nil
}

type xmlToJSON struct{ converter *xmldoc.Converter }

func (x *xmlToJSON) Encode(_ context.Context, _ string, value []byte) ([]byte, error) {
	return x.converter.Convert(value)
}

// encoders are a Sender's. Each is nil if it has none.
type encoders struct {
	toJSON     *xmlToJSON // runs before value
	key, value Encoder
	object     ObjectEncoder // value, if that is one
}

func encodersOf(cfg Config) (e encoders, err error) {
	for _, encoder := range []Encoder{cfg.Encoder, cfg.KeyEncoder} {
		if function, isFunction := encoder.(EncoderFunc); isFunction && function == nil {
			return e, errors.New("the EncoderFunc is nil")
		}
	}
	e.key = cfg.KeyEncoder
	e.object, _ = cfg.Encoder.(ObjectEncoder)
	if e.toJSON, _ = cfg.Encoder.(*xmlToJSON); e.toJSON == nil {
		e.value = cfg.Encoder
	}
	switch {
	case cfg.JSON != nil && e.toJSON != nil:
		return e, errors.New("JSON output and the Encoder of XMLToJSON exclude each other")
	case (e.toJSON != nil || cfg.JSON != nil) && cfg.KeyJSONPath != "":
		return e, errors.New("JSON output takes XML, so its key needs an XPath and not a JSON path")
	case cfg.JSON != nil:
		e.toJSON = new(xmlToJSON)
		e.toJSON.converter, err = xmldoc.NewConverter(*cfg.JSON)
	}
	return e, err
}
