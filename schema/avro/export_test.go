package avro

import "github.com/waybill-go/waybill/schema/internal/codec"

// WithLength returns s in Avro's own encoding, even if it is only "bytes".
func WithLength(s codec.Schema) codec.Schema {
	if raw, ok := s.(*rawBytes); ok {
		return raw.whole.schema
	}
	return s
}
