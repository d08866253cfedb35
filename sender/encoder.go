package sender

import (
	"context"
	"errors"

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

// encoderOf returns the Encoder that cfg asks for, or nil.
func encoderOf(cfg Config) (Encoder, error) {
	_, takesXML := cfg.Encoder.(*xmlToJSON)
	function, isFunction := cfg.Encoder.(EncoderFunc)
	switch {
	case isFunction && function == nil:
		return nil, errors.New("the EncoderFunc is nil")
	case cfg.JSON != nil && cfg.Encoder != nil:
		return nil, errors.New("JSON output and an Encoder exclude each other")
	case (takesXML || cfg.JSON != nil) && cfg.KeyJSONPath != "":
		return nil, errors.New("JSON output takes XML, so its key needs an XPath and not a JSON path")
	case cfg.JSON != nil:
		return XMLToJSON(*cfg.JSON)
	}
	return cfg.Encoder, nil
}
