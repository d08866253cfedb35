package jsonschema

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/waybill-go/waybill/internal/jsonpath"
	"github.com/waybill-go/waybill/schema/internal/codec"
	"github.com/waybill-go/waybill/test/expect"
)

const order = `{
	"title": "shop.Order", "type": "object", "required": ["id"], "additionalProperties": false,
	"properties": {
		"id": {"type": "integer", "maximum": 9007199254740993},
		"total": {"type": "number", "multipleOf": 0.01},
		"status": {"enum": ["NEW", "PAID"]},
		"placed": {"type": "string", "format": "date-time"},
		"name": {"type": "string", "pattern": "^[a-z\\u00e9]+$"},
		"a.b": {"type": "null"},
		"tags": {"propertyNames": {"maxLength": 3}},
		"lines": {"type": "array", "items": {"properties": {"quantity": {"minimum": 1}}}},
		"customer": {"oneOf": [{"type": "null"}, {"type": "object", "properties": {"age": {"type": "integer"}}}]},
		"payment": {"oneOf": [
			{"properties": {"kind": {"const": "card"}}, "required": ["number"]},
			{"properties": {"kind": {"const": "bank"}}, "required": ["iban"]}]}
	}}`

func typeOf(t testing.TB, text string, references ...codec.Reference) codec.Type {
	t.Helper()
	s := expect.Must(codec.Formats[codec.JSON].Compile(&codec.Source{Text: text, References: references}))(t)
	typ, _, err := s.TypeNamed("")
	expect.OK(t, err)
	return typ
}

func reference(name, text string, references ...codec.Reference) codec.Reference {
	return codec.Reference{Name: name, Source: &codec.Source{Text: text, References: references}}
}

func check(typ codec.Type, value string) error {
	_, err := typ.AppendFromJSON(nil, []byte(value))
	return err
}

func TestAValueThatFitsIsStoredAsItIs(t *testing.T) {
	typ := typeOf(t, "\ufeff"+order)
	const value = `{ "id": 9007199254740993, "total": 19.90, "name": "caf\u00e9", "customer": null }`
	var senders sync.WaitGroup
	for range 8 {
		senders.Go(func() {
			if stored, err := typ.AppendFromJSON([]byte("frame"), []byte(value)); err != nil || string(stored) != "frame"+value {
				t.Errorf("got %s, %v", stored, err)
			}
		})
	}
	senders.Wait()
	expect.Equal(t, typ.Name(), "shop.Order")
	expect.Is(t, typ.Decode([]byte(value), new(any)), errors.ErrUnsupported)
}

func TestARefusalNamesTheFieldAndQuotesNoValue(t *testing.T) {
	typ := typeOf(t, order)
	for _, c := range []struct{ members, path, says string }{
		{`"total": 1`, "id", "is missing"},
		{`"id": 9007199254740994`, "id", "is more than 9007199254740993"},
		{`"id": "SECRET"`, "id", "got string, want integer"},
		{`"id": "SECRET", "id": 1`, "id", "the member is repeated"},
		{`"id": 1, "\u0069d": 1`, "id", "the member is repeated"},
		{`"id": 1e999999999`, "id", errNumber.Error()},
		{`"id": 1` + strings.Repeat("0", maxDigits), "id", errNumber.Error()},
		{`"id": 1, "total": 0.010000000000000000001`, "total", "isn't a multiple of 0.01"},
		{`"id": 1, "status": "SECRET"`, "status", "isn't one of the enum's values"},
		{`"id": 1, "placed": "SECRET"`, "placed", "isn't a valid date-time"},
		{`"id": 1, "name": "SECRET"`, "name", `doesn't match the pattern "^[a-z\\x{00e9}]+$"`},
		{`"id": 1, "colour": "SECRET"`, "colour", "the schema has no such field"},
		{`"id": 1, "a.b": 1`, `a\.b`, "got number, want null"},
		{`"id": 1, "tags": {"long": 1}`, "", `the schema doesn't allow a member named "long"`},
		{`"id": 1, "lines": [{}, {}, {"quantity": 0}, {"quantity": -1}]`, "lines.2.quantity", "is less than 1"},
		{`"id": 1, "customer": {"age": "SECRET"}`, "customer.age", "got string, want integer"},
		{`"id": 1, "customer": "SECRET"`, "customer", "fits none of the schema's alternatives"},
		{`"id": 1, "payment": {"kind": "bank"}`, "payment.iban", "is missing"},
		{`"id": 1, "payment": {"iban": 1, "number": 1}`, "payment", "fits more than one of the schema's alternatives"},
	} {
		err := check(typ, "{"+c.members+"}")
		if field, ok := errors.AsType[*codec.FieldError](err); !ok || field.Path != c.path || field.Err.Error() != c.says {
			t.Errorf("%.80s: got %v, want %s: %s", c.members, err, c.path, c.says)
		}
	}
}

func TestTheTypeMemberIsStoredOnlyIfTheSchemaHasIt(t *testing.T) {
	stored := expect.Must(typeOf(t, order).AppendFromJSON(nil, []byte(`{"@type": "shop.Order", "id": 1, "total": 1.50}`)))(t)
	expect.Equal(t, string(stored), `{"id":1,"total":1.50}`)

	const linked = `{"@type": "Thing"}`
	stored = expect.Must(typeOf(t, `{"title": "Thing", "properties": {"@type": {}}}`).AppendFromJSON(nil, []byte(linked)))(t)
	expect.Equal(t, string(stored), linked)

	_, _, err := typeOf(t, order).(codec.Schema).TypeNamed("shop.Refund")
	expect.Says(t, err, `title is "shop.Order"`)
}

func TestAReaderChecksOnlyThatTheValueIsJSON(t *testing.T) {
	typ := typeOf(t, `{"type": "string", "pattern": "^(?!x)"}`)
	expect.Says(t, check(typ, `"a"`), "(?!")
	expect.Equal(t, string(expect.Must(typ.AppendJSON([]byte("> "), []byte("\ufeff[1.50]"), nil))(t)), "> [1.50]")
	for _, bad := range []string{"", `{"a":`, "1 2", "\"\xff\""} {
		_, err := typ.AppendJSON(nil, []byte(bad), []string{"a"})
		expect.Is(t, err, jsonpath.ErrMalformed)
	}
}

func TestDraft7IsTheDefault(t *testing.T) {
	expect.Says(t, check(typeOf(t, `{"items": [{"type": "string"}]}`), `[1]`), `field "0"`)
	expect.OK(t, check(typeOf(t, `{"prefixItems": [{"type": "string"}]}`), `[1]`))
	expect.Says(t, check(typeOf(t, `{`+draft2020+`, "prefixItems": [{"type": "string"}]}`), `[1]`), `field "0"`)
	for _, dialect := range []string{`"title": ""`, draft2020} {
		expect.Says(t, check(typeOf(t, `{`+dialect+`, "properties": {"a": {"type": "text"}}}`), `1`), "/properties/a/type")
	}
}

const draft2020 = `"$schema": "https://json-schema.org/draft/2020-12/schema"`

func TestReferences(t *testing.T) {
	money := reference("money.json", `{"$id": "https://example.com/money", "definitions": {"cents": {"type": "integer"}}}`)
	for _, c := range []struct{ id, name, ref string }{
		{"", "line.json", "line.json"},
		{"", "common/line.json", "common/line.json"},
		{"https://example.com/shop/order.json", "line.json", "line.json"},
		{"https://example.com/shop/order.json", "https://example.com/line.json", "../line.json"},
		{"urn:shop:order", "line.json", "line.json"},
		{"urn:shop:order", "urn:shop:line", "urn:shop:line"},
		{"", "line", "https://example.com/line"},
	} {
		line := reference(c.name, `{"$id": "https://example.com/line", "properties": {"price": {"$ref": "money.json#/definitions/cents"}}}`, money)
		typ := typeOf(t, fmt.Sprintf(`{"$id": %q, "items": {"$ref": %q}}`, c.id, c.ref), line, money)
		expect.OK(t, check(typ, `[{"price": 1}]`))
		expect.Says(t, check(typ, `[{"price": 1.5}]`), `field "0.price"`)
	}

	_, err := compile(&codec.Source{Text: `{}`, References: []codec.Reference{money, reference("b", `{}`, reference("money.json", `{}`))}})
	expect.Says(t, err, `reference "money.json": two different schemas`)
}

func TestNoReferenceIsReadFromAFileOrAServer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the server was asked") }))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "any.json")
	expect.OK(t, os.WriteFile(file, []byte(`{}`), 0o600))
	for _, target := range []string{server.URL, "file://" + filepath.ToSlash(file), filepath.ToSlash(file)} {
		expect.Says(t, check(typeOf(t, fmt.Sprintf(`{"$ref": %q}`, target)), `1`), "isn't among the references")
		expect.Says(t, check(typeOf(t, fmt.Sprintf(`{"$schema": %q}`, target)), `1`), "isn't among the references")
	}
}

// chain returns a schema of n definitions. Each is link, with NEXT for a reference to the next one.
func chain(n int, link string) string {
	var definitions string
	for i := range n {
		definitions += fmt.Sprintf(`"%d": %s,`, i, strings.ReplaceAll(link, "NEXT", fmt.Sprintf(`{"$ref": "#/definitions/%d"}`, i+1)))
	}
	return fmt.Sprintf(`{"definitions": {%s "%d": {}}, "$ref": "#/definitions/0"}`, definitions, n)
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestWhatWouldTakeTooLongIsRefused(t *testing.T) {
	for name, c := range map[string]struct{ schema, value, says string }{
		"a schema that doubles": {chain(60, `{"allOf": [NEXT, NEXT]}`), `1`, errTooSlow.Error()},
		"under a not":           {chain(40, `{"not": {"oneOf": [NEXT, NEXT]}}`), `1`, errTooSlow.Error()},
		"a value that doubles":  {`{"items": {"$ref": "#"}, "allOf": [{"items": {"$ref": "#"}}]}`, nested(60), errTooSlow.Error()},
		"by a dynamic anchor": {
			`{` + draft2020 + `, "$dynamicAnchor": "a", "items": {"$dynamicRef": "#a"}, "contains": {"$dynamicRef": "#a"}, "minContains": 0}`,
			nested(60), errTooSlow.Error(),
		},
		"a circle":     {`{"anyOf": [{"$ref": "#"}, {"$ref": "#"}]}`, `1`, "in a circle"},
		"a long chain": {chain(codec.MaxDepth+1, `NEXT`), `1`, "over 200 schemas"},
		"a deep value": {`{}`, nested(codec.MaxDepth + 1), errTooDeep.Error()},
	} {
		t.Run(name, func(t *testing.T) {
			expect.Says(t, check(typeOf(t, c.schema), c.value), c.says)
		})
	}
	expect.OK(t, check(typeOf(t, `{"items": {"$ref": "#"}}`), nested(codec.MaxDepth)))

	for text, says := range map[string]string{
		nested(codec.MaxDepth + 1):                                 errTooDeep.Error(),
		`{"allOf": [` + strings.Repeat(`{},`, maxSchemas) + `{}]}`: "over 10000 objects",
		`{"maximum": 1e999999999}`:                                 errNumber.Error(),
		`{"type": `:                                                "malformed JSON",
	} {
		_, err := compile(&codec.Source{Text: text})
		expect.Says(t, err, says)
	}
}

func TestALargeValueOfAWideUnionHasEnoughSteps(t *testing.T) {
	var kinds []string
	for i := range 30 {
		kinds = append(kinds, fmt.Sprintf(`{"properties": {"kind": {"const": "k%d"}, "n": {"type": "number"}}}`, i))
	}
	typ := typeOf(t, `{"items": {"oneOf": [`+strings.Join(kinds, ",")+`]}}`)
	expect.OK(t, check(typ, `[`+strings.Repeat(`{"kind":"k7","n":1},`, 1500)+`{"kind":"k7"}]`))
}

func FuzzEncode(f *testing.F) {
	f.Add(order, `{"@type": "shop.Order", "id": 1, "payment": {"kind": "card"}, "lines": [{"quantity": 1e2}]}`)
	f.Add(`{`+draft2020+`, "$dynamicAnchor": "a", "items": {"$dynamicRef": "#a"}, "unevaluatedProperties": false}`, `[[{"a": null}], true]`)
	f.Add(`{"multipleOf": 0.5, "uniqueItems": true, "dependencies": {"a": ["b"]}, "format": "regex"}`, `{"a": -0.0}`)
	f.Fuzz(func(t *testing.T, text, value string) {
		s, err := compile(&codec.Source{Text: text})
		if err != nil || !json.Valid([]byte(value)) || !utf8.ValidString(value) {
			return
		}
		if stored, err := s.(codec.Type).AppendFromJSON(nil, []byte(value)); err == nil {
			expect.Equal(t, expect.Must(s.(codec.Type).AppendJSON(nil, stored, nil))(t), stored)
		}
	})
}
