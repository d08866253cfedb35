// Package guestmem provides the linear memory of a Wasm instance, up to a limit. On Unix it
// lies outside the Go heap, so freeing it doesn't wait for the garbage collector.
package guestmem

// A Memory grows up to a limit. It implements wazero's experimental.LinearMemory.
type Memory struct {
	buf     []byte
	limit   int
	onLimit func()
}

// New returns an empty memory that calls onLimit when asked for more than limit bytes.
func New(limit int, onLimit func()) (*Memory, error) {
	buf, err := reserve(limit)
	return &Memory{buf: buf[:0], limit: limit, onLimit: onLimit}, err
}

// Reallocate grows the memory to size bytes. It returns nil if that is over the limit.
func (m *Memory) Reallocate(size uint64) []byte {
	if size > uint64(m.limit) {
		m.onLimit()
		return nil
	}
	if int(size) > cap(m.buf) {
		m.buf = append(make([]byte, 0, min(2*size, uint64(m.limit))), m.buf...)
	}
	m.buf = m.buf[:size]
	return m.buf[:size:size]
}

// Free releases the memory. Nothing may touch its bytes afterwards.
func (m *Memory) Free() {
	if m.buf != nil {
		release(m.buf[:cap(m.buf)])
		m.buf = nil
	}
}
