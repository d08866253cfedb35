package wasmtest

import (
	"bytes"
	_ "embed" // for stamp
	"encoding/binary"
	"fmt"
	"strconv"

	"github.com/waybill-go/waybill/broker"
)

//go:embed testdata/stamp.wasm
var stamp []byte

// Stamp returns a version of a small transform, which adds that version to each message as its last
// header. It fails a message whose value has three bytes. Its argument, if any, is the topic to send to.
func Stamp(version int) []byte { return PickyStamp(version, -1) }

// PickyStamp is a Stamp that rejects arguments of that many bytes.
func PickyStamp(version, rejectedLength int) []byte {
	patch := binary.LittleEndian.AppendUint32(fmt.Appendf(nil, "%08d", version), uint32(rejectedLength))
	return bytes.Replace(stamp, []byte("VERSION.\xff\xff\xff\xff"), patch, 1)
}

// StampOf returns the version that a Stamp has added to headers, or -1.
func StampOf(headers []broker.Header) int {
	if len(headers) > 0 {
		if version, err := strconv.Atoi(string(headers[len(headers)-1].Value)); err == nil {
			return version
		}
	}
	return -1
}
