package guest

import "unsafe"

// The host reads and writes these between calls. They are global so that the garbage collector
// doesn't free them.
var batch, output []byte

//go:wasmexport waybill_v1_describe
func describe() uint64 {
	if registered == nil {
		panic("nothing is registered: call guest.Register or RegisterTransform from an init function, since main never runs in a module")
	}
	return span(registered.manifest)
}

//go:wasmexport waybill_v1_field_names
func fieldNames() uint64 { return span(registered.fieldNames) }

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
