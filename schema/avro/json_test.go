package avro_test

import (
	"math"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/test/expect"
)

// forms pairs stored bytes with their JSON.
var forms = []struct{ schema, data, json string }{
	{`"null"`, "", `null`},
	{`"boolean"`, "\x01", `true`},
	{`"int"`, long(math.MinInt32), `-2147483648`},
	{`"long"`, long(math.MaxInt64), `9223372036854775807`},
	{`"float"`, "\xcd\xcc\xcc\x3d", `0.1`},
	{`"float"`, "\x00\x00\xc0\x7f", `"NaN"`},
	{`"double"`, "\x00\x00\x00\x00\x00\x00\xf0\xff", `"-Infinity"`},
	{`"string"`, "\x0aé\"<\n", `"é\"<\n"`},
	{`{"type":"string","avro.java.string":"String"}`, "\x02a", `"a"`},
	{`"bytes"`, "\x04\xfb\xff", `"+/8="`},
	{`{"type":"fixed","name":"F","size":2}`, "\xfb\xff", `"+/8="`},
	{status, "\x02", `"PAID"`},
	{arrayOf(`"int"`), "\x00", `[]`},
	{arrayOf(`"null"`), long(100) + "\x00", "[" + strings.Repeat("null,", 99) + "null]"},
	{mapOf(`"int"`), "\x04\x02b\x02\x02a\x04\x00", `{"b":1,"a":2}`},
	{record("R"), "", `{}`},
	{chain, "\x02\x00", `{"next":{"next":null}}`},

	{money, "\x04\x04\xe2", `12.50`},
	{`{"type":"fixed","name":"F","size":3,"logicalType":"decimal","precision":6,"scale":3}`, "\xff\xff\xfb", `-0.005`},
	{logical("bytes", "big-decimal"), "\x08\x04\x04\xe2\x04", `12.50`},
	{variableScale, "\x04\x04\x04\xe2", `12.50`},
	{`["null",` + variableScale + `]`, "\x02\x05\x02\x0c", `12e3`},
	{`{"type":"bytes","connect.name":"org.apache.kafka.connect.data.Decimal","connect.parameters":{"scale":"2"}}`, "\x04\x04\xe2", `12.50`},
	{connectDecimal("-2"), "\x02\x0c", `12e2`},
	{connectDecimal("5"), "\x02\x0c", `0.00012`},
	{`{"type":"bytes","logicalType":"decimal","scale":2}`, "\x02\x0c", `"DA=="`},
	{`{"type":"fixed","name":"F","size":1,"logicalType":"decimal","precision":3}`, "\x0c", `"DA=="`},
	{logical("string", "date"), "\x02a", `"a"`},
	{`{"type":"fixed","name":"F","size":16,"logicalType":"uuid"}`, "0123456789abcdef", `"30313233-3435-3637-3839-616263646566"`},

	{logical("int", "date"), long(20822), `"2027-01-04"`},
	{logical("int", "date"), long(math.MaxInt32), `2147483647`},
	{logical("int", "time-millis"), long(50400123), `"14:00:00.123"`},
	{logical("long", "time-micros"), long(1), `"00:00:00.000001"`},
	{logical("long", "time-micros"), long(-1), `-1`},
	{millis, long(-1), `"1969-12-31T23:59:59.999Z"`},
	{millis, long(-62167219200000), `"0000-01-01T00:00:00.000Z"`},
	{millis, long(253402300800000), `253402300800000`},
	{logical("long", "timestamp-nanos"), long(math.MinInt64), `"1677-09-21T00:12:43.145224192Z"`},
	{logical("long", "timestamp-nanos"), long(math.MaxInt64), `"2262-04-11T23:47:16.854775807Z"`},
	{logical("long", "local-timestamp-micros"), long(10), `"1970-01-01T00:00:00.000010"`},

	{`["string","null"]`, "\x02", `null`},
	{`["float","int","long"]`, "\x04" + long(1<<40+1), `1099511627777`},
	{`["long","double"]`, "\x02\x00\x00\x00\x00\x00\x00\xf8\x3f", `1.5`},
	{`[` + logical("int", "date") + `,"float"]`, "\x02\x00\x00\x80\x4a", `4194304`},
	{`["long","string"]`, "\x02\x025", `"5"`},
	{`["bytes","string"]`, "\x02\x08abcd", `"abcd"`},
	{`["string",` + status + `]`, "\x02\x00", `"NEW"`},
	{`["double",` + money + `]`, "\x02\x04\x04\xe2", `12.50`},
	{`["string",` + millis + `]`, "\x02\x00", `"1970-01-01T00:00:00.000Z"`},
	{`["string",` + millis + `]`, "\x00\x321970-01-01T01:00:00+01:00", `"1970-01-01T01:00:00+01:00"`},
	{events, "\x04\x02\x04", `{"@type":"shop.Paid","id":1,"sum":2}`},
	{`[` + record("R", `a "int"`) + `,` + mapOf(`"int"`) + `]`, "\x00\x02", `{"@type":"R","a":1}`},
	{`[` + record("R", `a "int"`) + `,` + mapOf(`"int"`) + `]`, "\x02\x02\x02a\x02\x00", `{"a":1}`},
	{`["string",` + record("R", `string "string"`) + `]`, "\x02\x02x", `{"string":"x"}`},
	{`["string",` + mapOf(`"string"`) + `]`, "\x02\x02\x0cstring\x02x\x00", `{"string":"x"}`},
}

func connectDecimal(scale string) string {
	return `{"type":"bytes","logicalType":"decimal","precision":3,"scale":` + scale + `,"connect.version":1,
		"connect.name":"org.apache.kafka.connect.data.Decimal","connect.parameters":{"scale":"` + scale + `"}}`
}

func TestEachTypeHasOneJSONForm(t *testing.T) {
	for _, c := range forms {
		t.Run(c.json[:min(len(c.json), 40)], func(t *testing.T) {
			typ := compile(t, c.schema)
			expect.Equal(t, toJSON(t, typ, c.data), c.json)
			expect.Equal(t, fromJSON(t, typ, c.json), c.data)
		})
	}
}

func TestInputTakesOtherSpellings(t *testing.T) {
	defaults := record("R", `a "int"`, `b "bytes","default":"\u00ff"`, `c `+money+`,"default":"\u0004\u00e2"`, `d `+millis+`,"default":1`,
		`e ["float","int"],"default":1`, `f `+record("In", `x "int","default":2`, `y ["null","int"]`)+`,"default":{"y":null}`)
	for _, c := range []struct{ schema, input, json string }{
		{`"long"`, ` "9007199254740993" `, `9007199254740993`},
		{`"int"`, "\r\n 1.0e3", `1000`},
		{`"float"`, `0.10000000149011612`, `0.1`},
		{`"string"`, `"\ud83d\ude00\ufffd"`, "\"😀\ufffd\""},
		{`"bytes"`, `"-_8"`, `"+/8="`},
		{money, `"12.5"`, `12.50`},
		{money, `1250000e-5`, `12.50`},
		{millis, `"2027-01-04T15:00:00.120000+01:00"`, `"2027-01-04T14:00:00.120Z"`},
		{millis, `1000`, `"1970-01-01T00:00:01.000Z"`},
		{logical("int", "time-millis"), `"14:00:00"`, `"14:00:00.000"`},
		{`["null","string"]`, `{"string":"x"}`, `"x"`},
		{`["null",` + arrayOf(`"int"`) + `]`, `{"array":[1]}`, `[1]`},
		{`["float","double"]`, `0.1234567890123456789`, `0.12345678901234568`},
		{`["double",` + money + `]`, `0.125`, `0.125`},
		{events, `{"shop.Paid":{"id":1}}`, `{"@type":"shop.Paid","id":1,"sum":0}`},
		{events, `{"sum":2,"id":1}`, `{"@type":"shop.Paid","id":1,"sum":2}`},
		{events, `{"id":1,"@type":"shop.Placed"}`, `{"@type":"shop.Placed","id":1,"note":""}`},
		{record("R", `a "int"`, `b "string"`), `{ "b" : "x" , "@type":"R", "\u0061" : 1 }`, `{"a":1,"b":"x"}`},
		{defaults, `{"d":2,"a":1}`, `{"a":1,"b":"/w==","c":12.50,"d":"1970-01-01T00:00:00.002Z","e":1,"f":{"x":2,"y":null}}`},
	} {
		t.Run(c.input, func(t *testing.T) {
			typ := compile(t, c.schema)
			expect.Equal(t, toJSON(t, typ, fromJSON(t, typ, c.input)), c.json)
		})
	}
}

func TestInputThatDoesNotFitIsRefusedWithItsPath(t *testing.T) {
	order := record("Order", `lines `+arrayOf(record("Line", `quantity "int"`)), `note ["null","string"]`)
	for _, c := range []struct{ schema, input, path, reason string }{
		{order, `{"lines":[{"quantity":1},{"quantity":777.5}]}`, "lines.1.quantity", "isn't an integer"},
		{order, `{"lines":[{"quantity":"secret"}]}`, "lines.0.quantity", "isn't a number"},
		{order, `{"lines":[{"quantity":1e999999999}]}`, "lines.0.quantity", "range"},
		{order, `{"lines":[{"quantity":null}]}`, "lines.0.quantity", "the value is null, and the schema has int"},
		{order, `{"lines":[{"amount":1}]}`, "lines.0.amount", "no such field"},
		{order, `{"lines":[],"lines":[]}`, "lines", "twice"},
		{order, `{"lines":[]}`, "note", "missing"},
		{order, `{"lines":{}}`, "lines", "an object"},
		{order, `{"note":777}`, "note", "a number"},
		{order, `{"note":[]}`, "note", "[null, string]"},
		{order, `{"note":{"string":"secret","b":1}}`, "note.b", "no other member"},
		{order, `{"note":"secret\ud83d"}`, "note", "surrogate"},
		{order, `{"@type":"secret"}`, "@type", "no record"},
		{mapOf(`"int"`), `{"a.b":1,"c":2,"a.b":3}`, `a\.b`, "twice"},
		{events, `{"id":1}`, "", "ambiguous"},
		{events, `{"sum":1}`, "", "no record"},
		{events, `{"@type":"secret"}`, "@type", "no record"},
		{`["int","long"]`, `777.5`, "", "isn't an integer"},
		{`["int","long"]`, `true`, "", "[int, long]"},
		{`"int"`, `2147483648`, "", "range"},
		{`"float"`, `1e39`, "", "range"},
		{`"boolean"`, `"true"`, "", "a string"},
		{`"bytes"`, `"secret!"`, "", "base64"},
		{`{"type":"fixed","name":"F","size":2}`, `"AA=="`, "", "has 1 bytes"},
		{status, `"secret"`, "", "no such symbol"},
		{money, `0.777`, "", "scale"},
		{money, `77777`, "", "precision"},
		{logical("string", "uuid"), `"secret"`, "", "UUID"},
		{millis, `"2027-01-04T14:00:00.7777Z"`, "", "finer"},
		{millis, `"2027-01-04T14:00:00"`, "", "such as"},
		{logical("long", "timestamp-nanos"), `"2027-01-04T14:00:00.0000000001Z"`, "", "finer"},
		{logical("long", "timestamp-nanos"), `"2262-04-11T23:47:16.854775808Z"`, "", "range"},
		{logical("long", "local-timestamp-millis"), `"2027-01-04T14:00:00+01:00"`, "", "such as"},
		{logical("int", "date"), `"2027-02-30"`, "", "such as"},
		{record("R", `a "string","default":null`), `{}`, "a", "its default can't be used"},
	} {
		t.Run(c.input, func(t *testing.T) {
			_, err := compile(t, c.schema).AppendFromJSON(nil, []byte(c.input))
			refused(t, err, c.path, c.reason)
		})
	}
}

func TestAPathLeavesOutTheOtherMembersAndAllocatesNothing(t *testing.T) {
	typ := compile(t, record("R", `a "string"`, `b `+mapOf(events), `c `+arrayOf(record("Line", `x "int"`, `y `+money))))
	data := fromJSON(t, typ, `{"a":"x","b":{"k":{"id":1,"sum":2},"l":null},"c":[{"x":1,"y":2}]}`)
	for path, want := range map[string]string{
		"a":       `{"a":"x"}`,
		"a.b":     `{"a":"x"}`,
		"none":    `{}`,
		"b.k.sum": `{"b":{"k":{"@type":"shop.Paid","sum":2}}}`,
		"c.0.x":   `{"c":[{"x":1,"y":2.00}]}`,
	} {
		steps, stored, buffer := strings.Split(path, "."), []byte(data), make([]byte, 0, 100)
		expect.Equal(t, toJSON(t, typ, data, steps...), want)
		expect.Equal(t, testing.AllocsPerRun(20, func() { _, _ = typ.AppendJSON(buffer, stored, steps) }), 0)
	}
}

func TestBlocksMayBeSeveralAndHaveSizes(t *testing.T) {
	typ := compile(t, record("R", `a `+arrayOf(`"int"`), `b "int"`))
	const data = "\x03\x04\x02\x04" + "\x02\x06" + "\x00" + "\x08"
	expect.Equal(t, toJSON(t, typ, data), `{"a":[1,2,3],"b":4}`)
	expect.Equal(t, toJSON(t, typ, data, "b"), `{"b":4}`)
}

func TestAScalarComesBackFromAUnionWithAnyOther(t *testing.T) {
	unions := 0
	for _, a := range forms {
		for _, b := range forms {
			if strings.ContainsAny(a.json[:1]+b.json[:1], "{[") || a.schema[0] == '[' || b.schema[0] == '[' {
				continue
			}
			typ, err := tryCompile("[" + a.schema + "," + b.schema + "]")
			if err != nil { // they are stored as the same type
				continue
			}
			unions++
			expect.Equal(t, toJSON(t, typ, fromJSON(t, typ, a.json)), a.json)
			expect.Equal(t, toJSON(t, typ, fromJSON(t, typ, b.json)), b.json)
		}
	}
	if unions < 500 {
		t.Errorf("only %d unions were tried", unions)
	}
}
