package records

import (
	"encoding/binary"

	"github.com/waybill-go/waybill/broker"
)

// A fieldReader reads the fields of records. After malformed input it sets damaged and returns zero values.
type fieldReader struct {
	rest    []byte
	damaged bool
	// previous has the last record's headers. Their names mostly repeat, and reusing the strings saves
	// allocations.
	previous []broker.Header
}

func (f *fieldReader) fail() { f.rest, f.damaged = nil, true }

func (f *fieldReader) varint() int64 {
	n, size := binary.Varint(f.rest)
	if size <= 0 {
		f.fail()
		return 0
	}
	f.rest = f.rest[size:]
	return n
}

// take caps its result, so that appending to it can't overwrite the next field.
func (f *fieldReader) take(n int64) []byte {
	if n > int64(len(f.rest)) {
		f.fail()
		return nil
	}
	b := f.rest[:n:n]
	f.rest = f.rest[n:]
	return b
}

func (f *fieldReader) bytes() []byte {
	if n := f.varint(); n >= 0 {
		return f.take(n)
	}
	return nil
}

// recordStart reads up to a record's key.
func (f *fieldReader) recordStart() (timeDelta, offsetDelta int64) {
	f.varint() // length
	f.take(1)  // attributes
	return f.varint(), f.varint()
}

func (f *fieldReader) headers() []broker.Header {
	const smallestHeader = 2
	count := f.varint()
	if count == 0 {
		return nil
	}
	if count < 0 || count > int64(len(f.rest)/smallestHeader) {
		f.fail()
		return nil
	}
	headers := make([]broker.Header, count)
	for i := range headers {
		if name := f.bytes(); i < len(f.previous) && f.previous[i].Key == string(name) {
			headers[i].Key = f.previous[i].Key
		} else {
			headers[i].Key = string(name)
		}
		headers[i].Value = f.bytes()
	}
	f.previous = headers
	return headers
}
