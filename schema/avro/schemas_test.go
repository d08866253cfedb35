package avro_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/schema/internal/codec"
	"github.com/waybill-go/waybill/test/expect"
)

func reference(name, text string, references ...codec.Reference) codec.Reference {
	return codec.Reference{Name: name, Source: &codec.Source{Text: text, References: references}}
}

func TestReferencesAreResolved(t *testing.T) {
	sum := record("shop.Sum", `value `+money, `currency "string","default":"EUR"`)
	shared := reference("shop.Sum", sum)
	line := reference("shop.Line", record("shop.Line", `price "Sum"`, `parts `+arrayOf(`"Line"`)+`,"default":[]`), shared)
	tax := reference("Tax", record("Tax", `due "shop.Sum"`), shared, reference("under another subject", sum))

	typ := compile(t, record("other.Order", `line "shop.Line"`, `tax "Tax"`), line, tax)
	expect.Equal(t, typ.Name(), "other.Order")
	expect.Equal(t, toJSON(t, typ, fromJSON(t, typ, `{"line":{"price":{"value":1}},"tax":{"due":{"value":2}}}`)),
		`{"line":{"price":{"value":1.00,"currency":"EUR"},"parts":[]},"tax":{"due":{"value":2.00,"currency":"EUR"}}}`)
	expect.Equal(t, compile(t, `"shop.Line"`, line).Name(), "shop.Line")

	_, err := tryCompile(`"shop.Sum"`, reference("shop.Sum", `{`))
	expect.Says(t, err, `reference "shop.Sum": the schema isn't JSON`)
	_, err = tryCompile(`"shop.Sum"`)
	expect.Says(t, err, "shop.Sum")
}

func TestARecordOfAUnionAtTheTopCanBeNamed(t *testing.T) {
	s := expect.Must(codec.Formats[codec.Avro].Compile(&codec.Source{Text: events}))(t)
	paid, choice, err := s.TypeNamed("shop.Paid")
	expect.OK(t, err)
	expect.Equal(t, len(choice), 0)
	expect.Equal(t, paid.Name(), "shop.Paid")
	expect.Equal(t, fromJSON(t, paid, `{"id":1}`), "\x04\x02\x00")
	expect.Equal(t, fromJSON(t, paid, `{"@type":"shop.Paid","id":1}`), "\x04\x02\x00")
	for _, name := range []string{"Paid", "null"} {
		_, _, err = s.TypeNamed(name)
		expect.Says(t, err, "no record")
	}
}

func TestSchemasThatJavaReadsAreRead(t *testing.T) {
	for _, c := range []struct{ schema, data, json string }{
		{record("my-server.db.Bestellgröße", `größe "int"`), "\x02", `{"größe":1}`},
		{record("R", `a "string","default":null`, `b ["null","int"],"default":"null"`), "\x00\x00", `{"a":"","b":null}`},
		{record("R", `a "long","logicalType":"decimal"`), "\x02", `{"a":1}`},
		{record("a.R", `x "Later"`, `y `+record("Later", `z "int"`)), "\x02\x04", `{"x":{"z":1},"y":{"z":2}}`},
		{record("a.R", `x `+record("b.R", `z "int"`), `y {"type":"b.R"}`), "\x02\x04", `{"x":{"z":1},"y":{"z":2}}`},
		{`{"type":"error","name":"E","namespace":null,"doc":null,"fields":[]}`, "", `{}`},
	} {
		expect.Equal(t, toJSON(t, compile(t, c.schema), c.data), c.json)
	}
}

// doubling makes a record of two records of two records, and so on.
func doubling(levels int, leaf, attributes string) string {
	text := record("R0", `a `+leaf)
	for i := range levels {
		text = record(fmt.Sprint("R", i+1), `a `+text+attributes, fmt.Sprintf(`b "R%d"%s`, i, attributes))
	}
	return text
}

func TestBadSchemasAreRefused(t *testing.T) {
	nested := func(depth int) string {
		return strings.Repeat(`{"type":"array","items":`, depth) + `"int"` + strings.Repeat("}", depth)
	}
	compile(t, nested(codec.MaxDepth))
	byName := []string{`f0 ` + record("R0")}
	for i := range codec.MaxDepth {
		byName = append(byName, fmt.Sprintf("f%d %s", i+1, record(fmt.Sprint("R", i+1), fmt.Sprintf(`a "R%d"`, i))))
	}
	for text, reason := range map[string]string{
		``:                                  "isn't JSON",
		`"int" "int"`:                       "isn't JSON",
		`null`:                              "is null",
		`"integer"`:                         "integer",
		record("R", `a "int"`, `a "int"`):   "duplicate",
		nested(codec.MaxDepth + 1):          "deep",
		nested(100_000):                     "depth",
		record("Top", byName...):            "deep",
		doubling(60, `"null"`, ""):          "take no bytes",
		`{"type":"fixed","name":"F"}`:       "size",
		`{"type":"record","fields":[1,[]]}`: "",
	} {
		_, err := tryCompile(text)
		expect.Says(t, err, reason)
	}
}
