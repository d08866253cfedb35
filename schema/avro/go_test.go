package avro_test

import (
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"testing"
	"time"

	library "github.com/twmb/avro"

	"github.com/waybill-go/waybill/test/expect"
)

type Origin struct {
	Shop string `avro:"shop"`
}

type line struct {
	SKU   string   `avro:"sku"`
	Price *big.Rat `avro:"price"`
}

type order struct {
	Origin
	ID     int64             `avro:"id"`
	Placed time.Time         `avro:"placed"`
	Status string            `avro:"status,omitzero"`
	Note   *string           `avro:"note"`
	Lines  []line            `avro:"lines"`
	Tags   map[string]string `avro:"tags"`
	Seen   bool              `avro:"-"`
}

var orderSchema = record("Order", `id "long"`, `shop "string"`, `placed `+millis, `status `+status+`,"default":"PAID"`,
	`note ["null","string"]`, `rush "boolean","default":true`, `lines `+arrayOf(record("Line", `sku "string"`, `price `+money)), `tags `+mapOf(`"string"`))

func TestAStructIsEncodedAndDecoded(t *testing.T) {
	typ := compile(t, orderSchema)
	sent := order{Origin{"north"}, 1<<53 + 1, time.UnixMilli(5).UTC(), "", new("fragile"), []line{{"A", big.NewRat(25, 2)}}, map[string]string{"b": "1", "a": "2"}, true}
	data := cutPrefix(t, expect.Must(typ.AppendFromGo([]byte("before"), sent))(t))
	expect.Equal(t, toJSON(t, typ, data), `{"id":9007199254740993,"shop":"north","placed":"1970-01-01T00:00:00.005Z","status":"PAID",`+
		`"note":"fragile","rush":true,"lines":[{"sku":"A","price":12.50}],"tags":{"a":"2","b":"1"}}`)

	var got *order
	expect.OK(t, typ.Decode([]byte(data), &got))
	sent.Status, sent.Seen = "PAID", false
	expect.Equal(t, string(expect.Must(json.Marshal(got))(t)), string(expect.Must(json.Marshal(sent))(t)))
}

func TestAReusedStructKeepsNothingOfTheMessageBefore(t *testing.T) {
	typ := compile(t, orderSchema)
	got := order{Seen: true}
	expect.OK(t, typ.Decode([]byte(fromJSON(t, typ, `{"id":1,"shop":"north","placed":5,"note":"one","lines":[{"sku":"A","price":1}],"tags":{"a":"1"}}`)), &got))
	first := got
	expect.OK(t, typ.Decode([]byte(fromJSON(t, typ, `{"id":2,"shop":"south","placed":6,"note":"two","lines":[{"sku":"B","price":2}],"tags":{"b":"2"}}`)), &got))
	expect.Equal(t, got.Tags, map[string]string{"b": "2"})
	expect.Equal(t, *first.Note+first.Lines[0].SKU+first.Lines[0].Price.String(), "oneA1/1")

	older := record("Order", `id "int"`)
	expect.OK(t, compile(t, older).Decode([]byte("\x06"), &got))
	expect.Equal(t, got, order{ID: 3, Seen: true})

	nested := holder[order]{first}
	expect.OK(t, compile(t, record("Top", "v "+older)).Decode([]byte("\x06"), &nested))
	expect.Equal(t, nested.V, order{ID: 3, Seen: true})
}

func TestOtherGoValuesAreLeftToJSON(t *testing.T) {
	typ := compile(t, orderSchema)
	for _, v := range []any{nil, new(any), &map[string]any{}, new(string), &[]order{}, &struct{ ID int }{}} {
		_, err := typ.AppendFromGo(nil, v)
		expect.Equal(t, err, errors.ErrUnsupported)
		expect.Equal(t, typ.Decode(nil, v), errors.ErrUnsupported)
	}
	expect.Says(t, typ.Decode(nil, order{}), "needs a pointer")
	expect.Says(t, typ.Decode(nil, (*order)(nil)), "needs a pointer")
	_, err := typ.AppendFromGo(nil, (*order)(nil))
	refused(t, err, "", "null")
}

type Paid struct {
	ID int `avro:"id"`
}

func TestGoValuesAreEncoded(t *testing.T) {
	zone := time.FixedZone("", 3600)
	for _, c := range []struct {
		schema string
		value  any
		json   string
	}{
		{`"int"`, uint8(5), `5`},
		{`"long"`, float64(1 << 62), `4611686018427387904`},
		{`"long"`, time.Second, `1000000000`},
		{`"float"`, 0.1, `0.1`},
		{`"float"`, math.Inf(-1), `"-Infinity"`},
		{`"double"`, json.Number("1e3"), `1000`},
		{`"bytes"`, "a", `"YQ=="`},
		{`"string"`, netip.IPv6Loopback(), `"::1"`},
		{status, 1, `"PAID"`},
		{money, 0.1, `0.10`},
		{money, "12.5", `12.50`},
		{money, big.NewInt(12), `12.00`},
		{variableScale, *big.NewRat(1, 8), `0.125`},
		{logical("string", "uuid"), [16]byte{1}, `"01000000-0000-0000-0000-000000000000"`},
		{`{"type":"fixed","name":"D","size":12,"logicalType":"duration"}`, library.Duration{Months: 1}, `"AQAAAAAAAAAAAAAA"`},
		{millis, time.Date(2027, 1, 4, 15, 0, 0, 0, zone), `"2027-01-04T14:00:00.000Z"`},
		{logical("long", "local-timestamp-millis"), time.Date(2027, 1, 4, 15, 0, 0, 0, zone), `"2027-01-04T15:00:00.000"`},
		{logical("int", "date"), time.Date(2027, 1, 4, 0, 0, 0, 0, zone), `"2027-01-04"`},
		{logical("long", "time-micros"), 90 * time.Second, `"00:01:30.000000"`},
		{arrayOf(`"int"`), []int(nil), `[]`},
		{`["null",` + arrayOf(`"int"`) + `]`, []int(nil), `null`},
		{`["string","bytes"]`, []byte("a"), `"YQ=="`},
		{`["string",` + millis + `,` + record("R") + `]`, time.Unix(0, 0), `"1970-01-01T00:00:00.000Z"`},
		{events, Paid{1}, `{"@type":"shop.Paid","id":1,"sum":0}`},
		{events, map[string]any{"id": 1, "note": "x"}, `{"@type":"shop.Placed","id":1,"note":"x"}`},
		{record("R"), struct {
			Later int `avro:"later,omitzero"`
		}{}, `{}`},
	} {
		t.Run(c.json, func(t *testing.T) {
			typ := compile(t, record("Top", "v "+c.schema))
			data := expect.Must(typ.AppendFromGo(nil, holder[any]{c.value}))(t)
			expect.Equal(t, toJSON(t, typ, string(data)), `{"v":`+c.json+`}`)
		})
	}
}

type link struct {
	Next *link `avro:"next"`
}

func TestGoValuesThatWouldLoseSomethingAreRefused(t *testing.T) {
	type unnamed Paid
	for _, c := range []struct {
		schema       string
		value        any
		path, reason string
	}{
		{arrayOf(record("Line", `sku "string"`)), []line{{SKU: "A"}}, "v.0.price", "no such field"},
		{record("Line", `sku "string"`, `cost `+money), line{}, "v.price", "no such field"},
		{record("R", `id "int"`, `more "int"`), Paid{}, "v.more", "missing"},
		{record("R"), map[string]int{"a": 1}, "v.a", "no such field"},
		{record("R"), time.Now(), "v", "a Go time.Time"},
		{mapOf(millis), map[string]time.Time{"a": time.Unix(0, 777)}, "v.a", "finer"},
		{millis, time.Second, "v", "a duration"},
		{logical("long", "timestamp-nanos"), time.Time{}, "v", "range"},
		{logical("int", "date"), time.Unix(1, 0).UTC(), "v", "finer"},
		{logical("int", "time-millis"), time.Microsecond, "v", "finer"},
		{logical("int", "time-millis"), time.Unix(1e9, 0), "v", "has a date"},
		{money, big.NewRat(777, 1000), "v", "scale"},
		{money, big.NewRat(1, 3), "v", "rounded"},
		{money, 0.777, "v", "scale"},
		{money, (*big.Rat)(nil), "v", "null"},
		{`"int"`, int64(777 << 32), "v", "range"},
		{`"long"`, uint64(math.MaxUint64), "v", "range"},
		{`"double"`, int64(1<<53 + 1), "v", "rounded"},
		{`"float"`, math.Pi, "v", "rounded"},
		{`"string"`, "secret\xff", "v", "UTF-8"},
		{`"string"`, func() {}, "v", "a Go func()"},
		{status, "secret", "v", "no such symbol"},
		{status, 777, "v", "no such symbol"},
		{events, unnamed{}, "v", "ambiguous"},
	} {
		_, err := compile(t, record("Top", "v "+c.schema)).AppendFromGo(nil, holder[any]{c.value})
		refused(t, err, c.path, c.reason)
	}
	loop := new(link)
	loop.Next = loop
	_, err := compile(t, chain).AppendFromGo(nil, loop)
	expect.Says(t, err, "deep")
}

func TestDecodingRoundsNothing(t *testing.T) {
	for _, c := range []struct {
		schema, json string
		want         any
		path, reason string
	}{
		{schema: money, json: `12.10`, want: holder[float64]{12.1}},
		{schema: money, json: `12.10`, want: holder[string]{"12.10"}},
		{schema: connectDecimal("5"), json: `0.00012`, want: holder[json.Number]{"0.00012"}},
		{schema: `"double"`, json: `0.5`, want: holder[float32]{0.5}},
		{schema: `["null","double"]`, json: `null`, want: holder[*float32]{}},
		{schema: `["null",` + variableScale + `]`, json: `null`, want: holder[*big.Rat]{}},
		{arrayOf(`["null","double"]`), `[1,0.777777777777]`, holder[[]*float32]{}, "v.1", "would round"},
		{mapOf(logical("bytes", "big-decimal")), `{"a":777777777777777777.77}`, holder[map[string]float64]{}, "v.a", "would round"},
		{`"long"`, `777`, holder[int8]{}, "v", "doesn't fit in a Go int8"},
		{`"long"`, `7777777777777777777`, holder[float64]{}, "v", "doesn't fit"},
		{`"string"`, `"secret"`, holder[netip.Addr]{}, "v", "doesn't fit"},
		{money, `7.77`, holder[big.Float]{}, "v", "use a *big.Rat"},
		{variableScale, `1.5`, holder[*big.Rat]{}, "v", "can't be decoded"},
		{connectDecimal("-2"), `100`, holder[string]{}, "v", "can't be decoded"},
		{millis, `1`, holder[time.Duration]{}, "v", "can't be decoded"},
	} {
		typ, got := compile(t, record("Top", "v "+c.schema)), reflect.New(reflect.TypeOf(c.want))
		err := typ.Decode([]byte(fromJSON(t, typ, `{"v":`+c.json+`}`)), got.Interface())
		if c.reason != "" {
			refused(t, err, c.path, c.reason)
			continue
		}
		expect.OK(t, err)
		expect.Equal(t, got.Elem().Interface(), c.want)
	}
}
