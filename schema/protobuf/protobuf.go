// Package protobuf adds Protobuf to package schema. Import it for that effect:
//
//	import _ "github.com/waybill-go/waybill/schema/protobuf"
//
// A schema is .proto text or a FileDescriptorProto in base64. It may import the files in google/protobuf,
// google/type and confluent without a reference. A generated or dynamic proto.Message is encoded and
// decoded directly, and any other Go value by way of JSON.
package protobuf

import (
	"google.golang.org/protobuf/proto"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

func init() {
	codec.Formats[codec.Protobuf] = codec.Format{Compile: compile, NameOf: nameOf}
}

func nameOf(v any) string {
	if m, ok := v.(proto.Message); ok {
		return string(proto.MessageName(m))
	}
	return ""
}
