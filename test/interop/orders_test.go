package interop

import (
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/schema"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
)

// orders has what is easily lost on the way: ids past 2^53, decimals, times, and references two deep.
var orders = []part{{
	Format: schema.Avro, Record: "SHOP.Order",
	Files: fromTestdata("SHOP.Address", "address.avsc", "SHOP.Customer", "customer.avsc", "order", "order.avsc"),
	Python: `dict(id=2**53 + 1, reference=UUID("0b9e7c52-5a51-4d0e-9c7e-3f1d2a6b8c40"), status="PAID",
		total=Decimal("1234567890123456789012.50"), rebate=Decimal("-0.0100"),
		placed=datetime(1969, 12, 31, 23, 59, 59, 999999, UTC), printed=datetime(2027, 1, 4, 14, 0, 0, 123000),
		due=date(2027, 2, 28), slot=time(9, 30, 0, 5000), customer=dict(name="Renée 📦", address=dict(city="Cork")),
		lines=[dict(sku="A\"1", quantity=-2**31, weight=0.1), dict(sku="", quantity=3, weight=float("inf"))],
		payment=dict(iban="IE29"), note=None, tags=dict(gift=True), signature=b"\x00\xff\xfe")`,
	Text: `{"id":9007199254740993,"reference":"0b9e7c52-5a51-4d0e-9c7e-3f1d2a6b8c40","status":"PAID",` +
		`"total":1234567890123456789012.50,"rebate":-0.0100,` +
		`"placed":"1969-12-31T23:59:59.999999Z","printed":"2027-01-04T14:00:00.123",` +
		`"due":"2027-02-28","slot":"09:30:00.005","customer":{"name":"Renée 📦","address":{"city":"Cork"}},` +
		`"lines":[{"sku":"A\"1","quantity":-2147483648,"weight":0.1},{"sku":"","quantity":3,"weight":"Infinity"}],` +
		`"payment":{"@type":"SHOP.Transfer","iban":"IE29"},"note":null,"tags":{"gift":true},"signature":"AP/+"}`,
}, {
	Format: schema.Protobuf, Record: "SHOP.Order",
	Files: fromTestdata("SHOP/address.proto", "address.proto", "SHOP-customer.proto", "customer.proto", "order.proto", "order.proto"),
	Python: `dict(id=2**53 + 1, serial_no=2**64 - 1, total=proto_decimal("-1234567890123456789012.50"),
		placed=dict(seconds=-1, nanos=999999999), customer=dict(name="Renée 📦", address=dict(city="Cork")),
		lines=[dict(sku="A\"1", quantity=-2**31, weight=0.1), dict()],
		iban="IE29", note="", tags=dict(gift=True), signature=b"\x00\xff\xfe", changes=[-1, 300])`,
	Text: `{"id":"9007199254740993","serial_no":"18446744073709551615","status":"NEW","total":-1234567890123456789012.50,` +
		`"placed":"1969-12-31T23:59:59.999999999Z","customer":{"name":"Renée 📦","address":{"city":"Cork"}},` +
		`"lines":[{"sku":"A\"1","quantity":-2147483648,"weight":0.1},{"sku":"","quantity":0,"weight":0}],` +
		`"iban":"IE29","note":"","tags":{"gift":true},"signature":"AP/+","changes":[-1,300]}`,
}, {
	Format: schema.JSONSchema, Record: "SHOP.Order",
	Files: fromTestdata("SHOP-address.json", "address.json", "SHOP-customer.json", "customer.json", "order", "order.json"),
	Python: `dict(id=2**53 + 1, status="PAID", total=12.5, placed="2027-01-04T14:00:00.123456789+01:00",
		customer=dict(name="Ada", address=dict(city="Cork")), lines=[dict(sku="A\"1", quantity=3)], note=None)`,
	Text: `{"id":9007199254740993,"status":"PAID","total":12.5,"placed":"2027-01-04T14:00:00.123456789+01:00",` +
		`"customer":{"name":"Ada","address":{"city":"Cork"}},"lines":[{"sku":"A\"1","quantity":3}],"note":null}`,
}}

// eachFormat runs test for each of the parts, on a topic with one partition.
func eachFormat(t *testing.T, parts []part, test func(f *fixture, p *part)) {
	t.Parallel()
	for _, p := range parts {
		t.Run(string(p.Format), func(t *testing.T) {
			f := newFixture(t, 1)
			test(f, f.own(p))
		})
	}
}

// exchange has Waybill read what Python wrote there, and then write the same for Python to read.
func (f *fixture) exchange(at place, value *part, subject schema.Subject) *broker.Message {
	f.Helper()
	theirs := f.read(at, value)
	expect.Equal(f, theirs.Schema().Name(), value.Record)
	at = f.send(f.sender(subject), sender.Message{Value: []byte(value.Text)})
	f.pythonReads(at, nil, value)
	// Python's Protobuf deserializer takes any id and any message indexes.
	expect.Equal(f, f.read(at, value).Value, theirs.Value)
	return theirs
}

func TestOrdersWithSchemasThatPythonRegisters(t *testing.T) {
	eachFormat(t, orders, func(f *fixture, order *part) {
		m := f.exchange(f.pythonWrites(nil, order), order, schema.Subject{})
		for path, value := range map[string]string{"id": "9007199254740993", "customer.address.city": "Cork", "lines.0.sku": `A"1`} {
			matcher := expect.Must(matchers.JSONPath(path, value))(f)
			hits := expect.Must(matcher.Match(f.Context(), matchers.Request{Messages: []broker.Message{*m}}))(f)
			expect.Equal(f, hits, []matchers.Hit{{Index: 0}})
		}
	})
}

func TestOrdersWithSchemasThatWaybillRegisters(t *testing.T) {
	eachFormat(t, orders, func(f *fixture, order *part) {
		expect.OK(f, f.register(f.topic+"-value", order))
		at := f.send(f.sender(schema.Subject{}), sender.Message{Value: []byte(order.Text)})
		f.pythonReads(at, nil, order)
		f.read(at, order)
		// Python takes a subject's Protobuf schema only as a descriptor, and Apicurio can't make one from text.
		f.read(askPeer(f.T, request{Do: "produce", Topic: f.topic, Value: order, UseLatest: order.Format != schema.Protobuf}), order)
	})
}

func TestSubjectStrategies(t *testing.T) {
	t.Parallel()
	for _, strategy := range []schema.Strategy{schema.TopicName, schema.RecordName, schema.TopicRecordName} {
		t.Run(string(strategy), func(t *testing.T) {
			eachFormat(t, firstVersions, func(f *fixture, value *part) {
				value.Strategy = strategy
				f.exchange(f.pythonWrites(nil, value), value, schema.Subject{Strategy: strategy, Record: value.Record})

				typed := `{"@type":"` + value.Record + `",` + value.Text[1:]
				f.pythonReads(f.send(f.sender(schema.Subject{Strategy: strategy}), sender.Message{Value: []byte(typed)}), nil, value)
			})
		})
	}
}

func TestNestedProtobufMessages(t *testing.T) {
	f := newFixture(t, 1)
	for _, p := range []part{
		{Record: "SHOP.Order", Python: `dict(order_no="A1")`, Text: `{"order_no":"A1"}`},
		{Record: "SHOP.Shipment", Python: `dict(labels=dict(a="b"))`, Text: `{"labels":{"a":"b"}}`},
		{Record: "SHOP.Shipment.Parcel", Python: `dict()`, Text: `{"grams":0}`},
		{Record: "SHOP.Shipment.Stop.Scan", Python: `dict(depot="Cork")`, Text: `{"depot":"Cork"}`},
	} {
		p.Format, p.Files = schema.Protobuf, fromTestdata("nested.proto", "nested.proto")
		value := f.own(p)
		f.exchange(f.pythonWrites(nil, value), value, schema.Subject{Record: value.Record})
	}
}

func TestAKeyHasTheSameBytesAndPartitionAsPythons(t *testing.T) {
	t.Parallel()
	keySchema := func(text string) []file { return []file{{"key", text}} }
	for name, key := range map[string]part{
		"Avro string": {Format: schema.Avro, Files: keySchema(`{"type": "string"}`), Python: `"1042"`, Text: `1042`},
		"Avro long":   {Format: schema.Avro, Files: keySchema(`{"type": "long"}`), Python: `2**53 + 1`, Text: `9007199254740993`},
		// Confluent's clients store these without Avro's length.
		"Avro bytes":  {Format: schema.Avro, Files: keySchema(`{"type": "bytes"}`), Python: `b"\x00\xff\xfe"`, Text: `AP/+`},
		"Avro record": firstVersions[0],
		"Protobuf":    firstVersions[1],
		"JSON string": {Format: schema.JSONSchema, Files: keySchema(`{"$schema": "http://json-schema.org/draft-07/schema#", "type": "string"}`), Python: `"A&1"`, Text: `A&1`},
		"JSON object": firstVersions[2],
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 5)
			key, value := f.own(key), f.own(firstVersions[0])
			theirs := f.read(f.pythonWrites(key, value), value)
			expect.Equal(t, string(expect.Must(theirs.KeyText())(t)), key.Text)

			at := f.send(f.sender(schema.Subject{}, schema.Subject{}), sender.Message{Key: []byte(key.Text), Value: []byte(value.Text)})
			expect.Equal(t, f.read(at, value).Key, theirs.Key)
			expect.Equal(t, at.Partition, theirs.Partition)
			f.pythonReads(at, key, value)
		})
	}
}
