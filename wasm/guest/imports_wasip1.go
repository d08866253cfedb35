package guest

import (
	"runtime"
	"unsafe"
)

// The linker drops an import that nothing calls, so a matcher that uses neither json nor emit
// loads in a host that lacks them.

//go:wasmimport waybill_v1 field
//go:noescape
func readField(index uint32, buffer unsafe.Pointer, capacity uint32) (length uint32)

//go:wasmimport waybill_v1 json
//go:noescape
func readJSON(buffer unsafe.Pointer, capacity uint32) (length uint32)

//go:wasmimport waybill_v1 emit
//go:noescape
func emit(record unsafe.Pointer)

var (
	readBuffer  []byte
	headerSpans []uint64
)

func hostField(index uint32) (string, bool) {
	text, ok := read(func(buffer unsafe.Pointer, capacity uint32) uint32 { return readField(index, buffer, capacity) })
	return string(text), ok
}

func hostJSON() ([]byte, bool) {
	text, ok := read(func(buffer unsafe.Pointer, capacity uint32) uint32 { return readJSON(buffer, capacity) })
	return append([]byte(nil), text...), ok
}

// read asks the host for text, and again with a larger buffer if it didn't fit. The text is valid
// until the next read.
func read(ask func(buffer unsafe.Pointer, capacity uint32) (length uint32)) ([]byte, bool) {
	for {
		length := ask(unsafe.Pointer(unsafe.SliceData(readBuffer)), uint32(len(readBuffer)))
		if length == nilLength {
			return nil, false
		}
		if int(length) <= len(readBuffer) {
			return readBuffer[:length], true
		}
		readBuffer = make([]byte, length+min(length, 64<<10))
	}
}

func hostEmit(keep uint32, o Output) {
	headerSpans = headerSpans[:0]
	for _, h := range o.Headers {
		headerSpans = append(headerSpans, stringSpan(h.Key), optionalSpan(h.Value))
	}
	headers := spanAt(unsafe.Pointer(unsafe.SliceData(headerSpans)), len(o.Headers))
	record := [...]uint64{uint64(keep), stringSpan(o.Topic), optionalSpan(o.Key), optionalSpan(o.Value), headers}
	emit(unsafe.Pointer(&record))
	runtime.KeepAlive(o) // the garbage collector doesn't follow spans
}

func spanAt(start unsafe.Pointer, length int) uint64 {
	return uint64(uintptr(start)) | uint64(length)<<32
}
func span(data []byte) uint64    { return spanAt(unsafe.Pointer(unsafe.SliceData(data)), len(data)) }
func stringSpan(s string) uint64 { return spanAt(unsafe.Pointer(unsafe.StringData(s)), len(s)) }

func optionalSpan(data []byte) uint64 {
	if data == nil {
		return nilLength << 32
	}
	return span(data)
}
