package sender

import "github.com/waybill-go/waybill/broker"

// A buffer takes the copies of one message's value and headers, one after the other.
// It is never nil, so that the copy of an empty value is empty and not a tombstone.
type buffer []byte

// copy returns a copy of b, which is nil only if b is.
func (buf *buffer) copy(b []byte) []byte {
	if b == nil {
		return nil
	}
	*buf = append((*buf)[len(*buf):], b...)
	return *buf
}

// copyHeaders returns the static headers, which it shares, and then copies of a message's own.
func (buf *buffer) copyHeaders(static, own []broker.Header) []broker.Header {
	if len(own) == 0 {
		return static
	}
	headers := append(make([]broker.Header, 0, len(static)+len(own)), static...)
	for _, h := range own {
		headers = append(headers, broker.Header{Key: h.Key, Value: buf.copy(h.Value)})
	}
	return headers
}
