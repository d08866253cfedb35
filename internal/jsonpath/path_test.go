package jsonpath_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/waybill-go/waybill/internal/jsonpath"
)

const order = `{"id": 123456789012345678901, "price": 2.50, "code": 12E34, "to": " Besan\u00e7on\n", "paid": false,
	"note": null, "blank": " ", "$ref": "r", "a.b": "dotted", "lines": [{"sku": "Å1", "qty": 3}, {"sku": "B2", "qty": 5}]}`

func compile(t testing.TB, path string) *jsonpath.Path {
	t.Helper()
	p, err := jsonpath.Compile(path)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestValueAndKey(t *testing.T) {
	doc, err := jsonpath.Parse([]byte(order))
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"id": "123456789012345678901", "price": "2.50", "code": "12E34", "to": " Besançon\n", "paid": "false", "blank": " ",
		"$ref": "r", `a\.b`: "dotted", "lines.1.sku": "B2", "lines.#": "2", `lines.#(sku=="B2").qty`: "5", "[price,paid]": "[2.50,false]",
		"note": "", "absent": "",
	} {
		p := compile(t, path)
		if text, found := p.Value(doc); text != want || found != (want != "") {
			t.Errorf("%v: Value = %q, %t; want %q", p, text, found, want)
		}
		if key, err := p.AppendKey([]byte("k "), []byte(order)); err != nil || string(key) != "k "+strings.TrimSpace(want) {
			t.Errorf("%v: AppendKey = %q, %v", p, key, err)
		}
	}
}

func TestValueIsACopy(t *testing.T) {
	data := []byte(order)
	doc, _ := jsonpath.Parse(data)
	text, _ := compile(t, "price").Value(doc)
	clear(data)
	if text != "2.50" {
		t.Errorf("Value = %q", text)
	}
}

func TestByteOrderMarks(t *testing.T) {
	for _, e := range []encoding.Encoding{
		unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		data, _ := e.NewEncoder().Bytes([]byte(order))
		if key, err := compile(t, "lines.0.sku").AppendKey(nil, data); err != nil || string(key) != "Å1" {
			t.Errorf("%v: %q, %v", e, key, err)
		}
	}
}

func TestCompileGivesTheRightSpelling(t *testing.T) {
	for path, want := range map[string]string{
		" ": "is empty", "$": "write @this", "$.id": "write id", ".id": "write id", "$.lines[0].sku": "write lines.0.sku",
		"lines[0].sku": "write lines.0.sku", "$.lines[*].sku": "write lines.#.sku", "$['a.b']": `write a\.b`,
		"$.lines[?(@.qty>3)]": `lines.#(sku=="A1").qty`,
	} {
		if _, err := jsonpath.Compile(path); err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("Compile(%q) = %v; want %q", path, err, want)
		}
	}
}

func TestMalformed(t *testing.T) {
	for data, want := range map[string]string{
		"":                          "line 1, column 1: unexpected end",
		`{"id": 1, "é": [`:          "line 1, column 17: unexpected end",
		"{\"id\": 1,\r\n \"é\": x}": "line 2, column 7: unexpected character",
		`{"id": tru`:                "line 1, column 11: unexpected end",
		`{"id": 1]`:                 "line 1, column 9: unexpected character",
		`{"id": 1}x`:                "line 1, column 10: unexpected character",
		// At the depth limit, a bracket where no value may start is still malformed.
		strings.Repeat("[", 10_000) + "1[":  "line 1, column 10002: unexpected character",
		strings.Repeat("[", 9_999) + "{{":   "line 1, column 10001: unexpected character",
		strings.Repeat("[", 10_000) + `"\[`: "line 1, column 10003: unexpected character",
		`{"id": 1} {"id": 2}`:               "line 1, column 11: unexpected character",
		"{\"id\": \"caf\xE9\"}":             "line 1, column 12: invalid UTF-8",
	} {
		if key, err := compile(t, "id").AppendKey(nil, []byte(data)); key != nil || !errors.Is(err, jsonpath.ErrMalformed) || err.Error() != "malformed JSON at "+want {
			t.Errorf("%.40q: %q, %v; want %s", data, key, err, want)
		}
	}
}

func TestTooDeepIsNotMalformed(t *testing.T) {
	for _, data := range []string{strings.Repeat("[", 20<<20), strings.Repeat("[", 10_000) + "{"} {
		_, err := compile(t, "id").AppendKey(nil, []byte(data))
		if err == nil || errors.Is(err, jsonpath.ErrMalformed) || err.Error() != "refused JSON at line 1, column 10001: nested deeper than 10000 levels" {
			t.Errorf("%d bytes: %v", len(data), err)
		}
	}
}

func TestWideIsNotDeep(t *testing.T) {
	data := "[" + strings.Repeat("{},", 20_000) + "7]"
	if key, err := compile(t, "20000").AppendKey(nil, []byte(data)); err != nil || string(key) != "7" {
		t.Errorf("%q, %v", key, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(order))
	f.Add([]byte("\xFF\xFE[\x00]\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, err := jsonpath.Parse(data)
		if marked := len(data) > 0 && data[0] >= 0xEF; !marked && (err == nil) != (json.Valid(data) && utf8.Valid(data)) {
			t.Errorf("Parse = %v, but encoding/json disagrees", err)
		}
	})
}

func TestPasses(t *testing.T) {
	for path, want := range map[string]int{
		"order.lines.0.sku": 1, `\@type`: 1, `users.#(mail=="a@b").id`: 2, "lines.#(qty!=0)": 2, "lines.#.qty|0": 3,
	} {
		if got, bounded := compile(t, path).Passes(); got != want || !bounded {
			t.Errorf("%s: got %d, %t; want %d", path, got, bounded, want)
		}
	}
	for _, path := range []string{
		`a.#.!"text"`, "@pretty", "a|@tostring", `"|@pretty|"`, "a.[b,b]", `{"x":a,"y":a}`, "a.#( @pretty==1)", "*a*a*a*b", `lines.#(sku%"*a*a*b").qty`,
	} {
		if _, bounded := compile(t, path).Passes(); bounded {
			t.Errorf("%s has a bound", path)
		}
	}
}
