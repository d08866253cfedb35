package mapping

import (
	"encoding/binary"
	"slices"

	"github.com/waybill-go/waybill/broker"
)

const envelopeVersion = "1"

// encodeEnvelope returns a payload with the key, the value, and each header's name and value.
func encodeEnvelope(m *broker.Message) []byte {
	payload := appendPart(appendPart(make([]byte, 0, Size(m)), m.Key), m.Value)
	for _, h := range m.Headers {
		payload = append(binary.AppendUvarint(payload, uint64(len(h.Key))+1), h.Key...)
		payload = appendPart(payload, h.Value)
	}
	return payload
}

// appendPart writes the length plus one before the bytes, which leaves 0 for nil.
func appendPart(payload, part []byte) []byte {
	if part == nil {
		return append(payload, 0)
	}
	return append(binary.AppendUvarint(payload, uint64(len(part))+1), part...)
}

// decodeEnvelope replaces m's fields with those in its value, if that is a whole envelope.
func decodeEnvelope(m *broker.Message) bool {
	rest, whole := m.Value, true
	next := func() (part []byte) {
		length, n := binary.Uvarint(rest)
		if n <= 0 || length > uint64(len(rest)-n)+1 {
			whole = false
			return nil
		}
		rest = rest[n:]
		if length > 0 {
			part, rest = rest[:length-1:length-1], rest[length-1:]
		}
		return part
	}
	key, value := next(), next()
	var headers []broker.Header
	for whole && len(rest) > 0 {
		headers = append(headers, broker.Header{Key: string(next()), Value: next()})
	}
	if whole {
		m.Key, m.Value, m.Headers = key, value, slices.Clip(headers)
	}
	return whole
}
