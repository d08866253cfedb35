// Package schema sends and reads Avro, Protobuf and JSON Schema values through a schema
// registry that has Confluent's API.
//
// A [Registry] gives senders their [Encoder], and goes in the Config of a consumer, a hub or
// durable waits. A message's Value stays as it is stored. JSON paths see it decoded, and so do
// the message's methods JSON and Decode.
//
// Import each format that the program meets, so that it links no other:
//
//	import (
//		_ "github.com/waybill-go/waybill/schema/avro"
//		_ "github.com/waybill-go/waybill/schema/jsonschema"
//		_ "github.com/waybill-go/waybill/schema/protobuf"
//	)
package schema
