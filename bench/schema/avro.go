package main

import (
	"github.com/twmb/avro"

	"github.com/waybill-go/waybill/bench/internal/ratio"
	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/schema"
	_ "github.com/waybill-go/waybill/schema/avro"
)

func compareAvro(registryURL string) {
	t := newTopic("avro", registryURL, schema.Source{Format: schema.Avro, Text: avroSchema}, 5, 34)
	bare := avro.MustParse(avroSchema)

	for _, field := range fields {
		work, ours := "Avro, match on the "+field.place+" field", t.match(field.name)
		compareWithConfluent(
			row(work, matchTarget, ours, t.confluent("map", field.name)),
			row(work+", against a small struct", ratio.Target{}, ours, t.confluent("struct", field.name)))
	}

	ratio.Compare("Avro, decode into a struct", decodeTarget,
		t.eachResolved(func(i int, m *broker.Message) error {
			var o order
			err := m.Decode(&o)
			return t.checkDecoded(i, err, o.OrderRef, len(o.Lines))
		}),
		each("twmb/avro", func(i int) error {
			var o order
			_, err := bare.Decode(t.data(i), &o)
			return t.checkDecoded(i, err, o.OrderRef, len(o.Lines))
		}))

	// The library has Avro's own form of JSON, and goes there by way of a Go value.
	ratio.Compare("Avro to JSON", ratio.Target{}, t.toJSON(), each("twmb/avro, by way of any", func(i int) error {
		var value any
		if _, err := bare.Decode(t.data(i), &value); err != nil {
			return err
		}
		text, err := bare.EncodeJSON(value)
		return t.checkJSON(i, text, err)
	}))

	var texts [][]byte
	for i := range t.orders {
		texts = append(texts, rig.Must(bare.EncodeJSON(&t.orders[i])))
	}
	ratio.Compare("Avro from JSON", ratio.Target{}, t.fromJSON(), each("twmb/avro, by way of any", func(i int) error {
		var value any
		if err := bare.DecodeJSON(texts[i], &value); err != nil {
			return err
		}
		data, err := bare.AppendEncode(make([]byte, 0, len(texts[i])), value)
		return t.checkEncoded(i, data, err)
	}))

	ratio.Compare("Avro from a struct", ratio.Target{}, t.fromGo(func(i int) any { return &t.orders[i] }), each("twmb/avro", func(i int) error {
		data, err := bare.AppendEncode(make([]byte, 0, len(t.data(i))), &t.orders[i])
		return t.checkEncoded(i, data, err)
	}))
}
