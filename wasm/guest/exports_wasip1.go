package guest

import "unsafe"

// The host reads and writes these between calls. They are global so that the garbage collector
// doesn't free them.
var batch, output, fieldBuffer []byte

//go:wasmexport waybill_v1_describe
func describe() uint64 {
	if registered == nil {
		panic("no matcher: call guest.Register from an init function, since main never runs in a module")
	}
	return span(registered.manifest)
}

//go:wasmexport waybill_v1_reserve
func reserve(size uint32) unsafe.Pointer {
	batch = make([]byte, size)
	return unsafe.Pointer(&batch[0])
}

//go:wasmexport waybill_v1_judge
func judge() (status uint32) {
	status, output = registered.run(batch)
	if output != nil {
		le.PutUint64(batch[16:], span(output))
	}
	return status
}

//go:wasmimport waybill_v1 field
//go:noescape
func readField(index uint32, buffer unsafe.Pointer, capacity uint32) (length uint32)

// hostField asks the host for a field, and again with a larger buffer if it didn't fit.
func hostField(index uint32) (string, bool) {
	for {
		length := readField(index, unsafe.Pointer(unsafe.SliceData(fieldBuffer)), uint32(len(fieldBuffer)))
		if length == nilLength {
			return "", false
		}
		if int(length) <= len(fieldBuffer) {
			return string(fieldBuffer[:length]), true
		}
		fieldBuffer = make([]byte, 2*length)
	}
}

func span(data []byte) uint64 {
	return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(data)))) | uint64(len(data))<<32
}
