package jsonline

import (
	"slices"

	"github.com/waybill-go/waybill/broker"
)

// Decoded returns m as a row shows it, with a key and a value that have schemas as text. If one
// can't be decoded, it returns m without its schemas, so that the row keeps the stored bytes.
func Decoded(m *broker.Message) (*broker.Message, error) {
	if m.Schemas == nil {
		return m, nil
	}
	shown := *m
	var err error
	if shown.Key, err = m.KeyText(); err == nil && m.Schema() != nil {
		shown.Value, err = m.JSON()
	}
	if err != nil {
		shown = *m
		shown.Schemas = nil
		return &shown, err
	}
	// These headers say how the bytes are encoded, which the text isn't.
	shown.Headers = slices.DeleteFunc(slices.Clone(m.Headers), func(h broker.Header) bool {
		return h.Key == broker.ValueSchemaHeader && m.Schemas.Value != nil || h.Key == broker.KeySchemaHeader && m.Schemas.Key != nil
	})
	return &shown, nil
}

// schema writes what it takes to encode a decoded key or value again.
func (e *Encoder) schema(field string, s broker.Schema) {
	if s != nil {
		e.Nested(field, func() {
			e.Number("id", int64(s.ID()))
			e.Text("name", s.Name())
		})
	}
}
