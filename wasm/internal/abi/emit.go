package abi

import (
	"errors"
	"fmt"
)

// The flags of an emit record.
const (
	keepKey = 1 << iota
	keepValue
	keepHeaders
)

const emitSize = 40

// ErrOutOfBounds reports a span or an address that isn't in the guest's memory.
var ErrOutOfBounds = errors.New("the module passed a pointer or length outside its memory")

// An Emitted is the output that a guest passed to Emit. Its slices are the guest's memory.
type Emitted struct {
	KeepKey, KeepValue, KeepHeaders bool
	Topic                           []byte
	Key, Value                      []byte // nil if absent or kept

	headers, memory []byte
}

// Decode reads the record at address. It checks all but the headers' own spans, so its time
// doesn't depend on the record.
func (e *Emitted) Decode(memory []byte, address uint32) error {
	record, ok := within(memory, address, emitSize)
	if !ok {
		return ErrOutOfBounds
	}
	flags := le.Uint64(record) // with the zero that follows them
	if flags > keepKey|keepValue|keepHeaders {
		return fmt.Errorf("the module emitted the unknown flags %#x: it may need a later Waybill", flags)
	}
	*e = Emitted{KeepKey: flags&keepKey != 0, KeepValue: flags&keepValue != 0, KeepHeaders: flags&keepHeaders != 0, memory: memory}
	e.Topic, ok = nullable(memory, record[8:])
	if ok && !e.KeepKey {
		e.Key, ok = nullable(memory, record[16:])
	}
	if ok && !e.KeepValue {
		e.Value, ok = nullable(memory, record[24:])
	}
	if ok {
		e.headers, ok = within(memory, le.Uint32(record[32:]), headerSize*uint64(le.Uint32(record[36:])))
	}
	if !ok {
		return ErrOutOfBounds
	}
	return nil
}

// Headers returns how many headers the output has, besides those that it keeps.
func (e *Emitted) Headers() int { return len(e.headers) / headerSize }

// Header returns header i. Its value may be nil.
func (e *Emitted) Header(i int) (name, value []byte, err error) {
	entry := e.headers[headerSize*i:]
	name, nameOK := within(e.memory, le.Uint32(entry), uint64(le.Uint32(entry[4:])))
	value, valueOK := nullable(e.memory, entry[8:])
	if !nameOK || !valueOK {
		return nil, nil, ErrOutOfBounds
	}
	return name, value, nil
}

// nullable returns what a span points to.
func nullable(memory, span []byte) (data []byte, ok bool) {
	start, length := Unpack(le.Uint64(span))
	if length == Nil {
		return nil, true
	}
	return within(memory, start, uint64(length))
}

// within returns a part of memory. An empty part may start anywhere, as Rust's do.
func within(memory []byte, start uint32, length uint64) (data []byte, ok bool) {
	if length == 0 {
		return []byte{}, true
	}
	end := uint64(start) + length
	if end > uint64(len(memory)) {
		return nil, false
	}
	return memory[start:end], true
}
