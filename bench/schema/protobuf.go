package main

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/waybill-go/waybill/bench/internal/ratio"
	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/bench/schema/orderpb"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/schema"
	_ "github.com/waybill-go/waybill/schema/protobuf"
)

func compareProtobuf(registryURL string) {
	t := newTopic("protobuf", registryURL, schema.Source{Format: schema.Protobuf, Text: protoSchema}, 6, 30)
	descriptor := new(orderpb.Order).ProtoReflect().Descriptor()
	generated := each("protobuf-go, generated", func(i int) error {
		var o orderpb.Order
		err := proto.Unmarshal(t.data(i), &o)
		return t.checkDecoded(i, err, o.OrderRef, len(o.Lines))
	})

	for _, field := range fields {
		work, ours := "Protobuf, match on the "+field.place+" field", t.match(field.name)
		compareWithConfluent(row(work, matchTarget, ours, t.confluent("dynamicpb", field.name)))
		ratio.Compare(work+", against generated", ratio.Target{}, ours, generated)
	}

	ratio.Compare("Protobuf, decode into a generated message", decodeTarget,
		t.eachResolved(func(i int, m *broker.Message) error {
			var o orderpb.Order
			err := m.Decode(&o)
			return t.checkDecoded(i, err, o.OrderRef, len(o.Lines))
		}), generated)

	// Like Waybill, the peer has only the schema for these two, and no generated code.
	ratio.Compare("Protobuf to JSON", ratio.Target{}, t.toJSON(), each("protojson, dynamicpb", func(i int) error {
		m := dynamicpb.NewMessage(descriptor)
		if err := proto.Unmarshal(t.data(i), m); err != nil {
			return err
		}
		text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(m)
		return t.checkJSON(i, text, err)
	}))
	ratio.Compare("Protobuf from JSON", ratio.Target{}, t.fromJSON(), each("protojson, dynamicpb", func(i int) error {
		m := dynamicpb.NewMessage(descriptor)
		if err := protojson.Unmarshal(t.texts[i], m); err != nil {
			return err
		}
		data, err := proto.Marshal(m)
		if err == nil && len(data) != len(t.data(i)) { // its fields come in any order
			return fmt.Errorf("got %q", data)
		}
		return err
	}))

	messages := make([]orderpb.Order, batch)
	for i := range messages {
		rig.OK(protojson.Unmarshal(t.texts[i], &messages[i]))
	}
	ratio.Compare("Protobuf from a generated message", ratio.Target{}, t.fromGo(func(i int) any { return &messages[i] }),
		each("protobuf-go", func(i int) error {
			data, err := proto.Marshal(&messages[i])
			return t.checkEncoded(i, data, err)
		}))
}
