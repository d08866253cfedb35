package xmldoc_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"

	"github.com/waybill-go/waybill/xmldoc"
)

const shipment = `<Shipment Ref="0042" To="Besançon" Id="1234567890123456789012345">` +
	`<Box n="1" kg="4">small</Box>` +
	`<Box n="2" kg="25">big <![CDATA[& <heavy>]]> crate<Box n="3" kg="1"><Tag>inner</Tag></Box><Tag>outer</Tag></Box>` +
	`<?route north?><!--checked--><Note> fragile </Note><Dock code=" "/><Empty/></Shipment>`

func compile(t testing.TB, expr string, namespaces map[string]string) *xmldoc.Path {
	t.Helper()
	path, err := xmldoc.Compile(expr, namespaces)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func parse(t testing.TB, doc string) *xmldoc.Document {
	t.Helper()
	parsed, err := xmldoc.Parse([]byte(doc))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(parsed.Release)
	return parsed
}

// wantKey checks Key, where "" stands for nil.
func wantKey(t *testing.T, path *xmldoc.Path, doc, want string) {
	t.Helper()
	key, err := path.Key([]byte(doc))
	if err != nil || string(key) != want || (key == nil) != (want == "") {
		t.Errorf("%s on %.200q = %q, %v; want %q", path, doc, key, err, want)
	}
}

func wantShipmentKeys(t *testing.T, keys map[string]string) {
	t.Helper()
	for expr, want := range keys {
		wantKey(t, compile(t, expr, nil), shipment, want)
	}
}

func TestKey(t *testing.T) {
	wantShipmentKeys(t, map[string]string{
		"/Shipment/@Ref":          "0042",
		"Shipment/@Id":            "1234567890123456789012345",
		"/Shipment/Box[2]/text()": "big & <heavy> crate",
		"/Shipment/Box[2]":        "big & <heavy> crateinnerouter",
		"/Shipment/Note":          "fragile",
		"//Dock/@code":            "",
		"//Empty":                 "",
		"/Shipment/@Missing":      "",
		"//Box/@n":                "1",
		"//Box[@kg > 5]/@n":       "2",
		"//comment()":             "checked",
		"//Box[@n='3']/../@kg":    "25",
		"count(/ | //Box)":        "4",
		"//Box/@kg = 25":          "true",

		"concat(/*/@Ref, '/', count(//Box))": "0042/3",
		"substring(/*/@To, 6, 2)":            "ço",
	})
}

// Each of these is answered wrongly when antchfx/xpath is given it whole.
func TestPathsThatAntchfxGetsWrong(t *testing.T) {
	wantShipmentKeys(t, map[string]string{
		"//Box/Tag":                                          "inner",
		"//Note/preceding-sibling::Box/@n":                   "1",
		"(//Tag/ancestor::Box)[1]/@n":                        "2",
		"(//Box/Tag)[last()]":                                "outer",
		"name(/*/@To | /*/@Ref)":                             "Ref",
		"count(//Box[(Tag)[1]])":                             "2",
		"count(//Empty/descendant::*/descendant-or-self::*)": "0",
		"//processing-instruction('route')":                  "north",
		"name(/*/Box[2]/@kg/following::*)":                   "Box",
		"//*[concat(following::Note, @n) = ' fragile 1']":    "small",
	})
}

// xmllint is no reference here: it rounds to 15 digits and writes exponents.
func TestNumbersAreWrittenAsTheStandardSays(t *testing.T) {
	wantShipmentKeys(t, map[string]string{
		"number(/*/@Ref)":       "42",
		"2.50":                  "2.5",
		"1 div 3":               "0.3333333333333333",
		"1000000 * 1000000":     "1000000000000",
		"1 div 10000000":        "0.0000001",
		"number('1e3')":         "1000", // as in libxml2 and later XPath
		"-0":                    "0",
		"1 div round(-0.2)":     "-Infinity",
		"round(-2.5)":           "-2",
		"-7 mod 3":              "-1",
		"8 - (4 - 2)":           "6",
		"number(/*/@To)":        "NaN",
		"concat(0.1 + 0.2, '')": "0.30000000000000004",
	})
}

func TestKeyUnescapes(t *testing.T) {
	path := compile(t, "concat(/k/@v, /k)", nil)
	for doc, want := range map[string]string{
		"<k v='1\n\t2\r\n3'/>":                       "1  2 3",
		"<k v='1&#10;2'/>":                           "1\n2",
		`<k v="&lt;&quot;&apos;&#xA3;&#128512;'"/>`:  `<"'£😀'`,
		"<k>1\r\n2\r3&#13;4<![CDATA[\r\n&lt;]]></k>": "1\n2\n3\r4\n&lt;",
		"<k>1<!--x-->2<?y?>3</k>":                    "123",
		"<k>\u00A0</k>":                              "\u00A0",

		`<!DOCTYPE k PUBLIC "-//K//EN" "k.dtd"><k v="1"/>`:               "1",
		`<!DOCTYPE k [<!ATTLIST k v NMTOKENS #IMPLIED>]><k v="1    2"/>`: "1 2",
		`<!DOCTYPE k [<!ATTLIST k v CDATA #IMPLIED>]><k v="1  2"/>`:      "1  2",
	} {
		wantKey(t, path, doc, want)
	}
}

func TestEncodings(t *testing.T) {
	path := compile(t, "/k/@v", nil)
	for _, c := range []struct {
		label, key string
		encoding   encoding.Encoding
	}{
		{"utf-8", "Besançon", unicode.UTF8},
		{"UTF-8", "Besançon", unicode.UTF8BOM},
		{"UTF-16", "Besançon 😀\uFFFD", unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)},
		{"UTF-16", "Besançon 😀\uFFFD", unicode.UTF16(unicode.BigEndian, unicode.UseBOM)},
		{"UTF-8", "Besançon", unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)},
		{"ISO-8859-1", "Besançon", unicode.UTF8BOM},
		{"ISO-8859-1", "Besançon\u0080", charmap.ISO8859_1},
		{"windows-1252", "Besançon €", charmap.Windows1252},
		{"Shift_JIS", "注文", japanese.ShiftJIS},
	} {
		doc, err := c.encoding.NewEncoder().String(fmt.Sprintf("<?xml version='1.1' encoding='%s'?>\r\n<k v='%s'/>\r\n", c.label, c.key))
		if err != nil {
			t.Fatal(err)
		}
		wantKey(t, path, doc, c.key)
	}
}

func TestNamespaces(t *testing.T) {
	const a, b, plain = `<a:O xmlns:a="urn:o"><a:N>7</a:N></a:O>`, `<b:O xmlns:b="urn:o"><b:N>7</b:N></b:O>`, `<O xmlns="urn:o"><N>7</N></O>`
	for _, c := range []struct {
		expr       string
		namespaces map[string]string
		want       [3]string
	}{
		{"/a:O/a:N", map[string]string{"a": "urn:o"}, [3]string{"7", "7", "7"}},
		{"/x:*/x:*", map[string]string{"x": "urn:o"}, [3]string{"7", "7", "7"}},
		{"/O/N", map[string]string{"": "urn:o"}, [3]string{"7", "7", "7"}},
		{"/O/N", map[string]string{"a": "urn:o"}, [3]string{}},
		{"/a:O/a:N", map[string]string{"a": "urn:other"}, [3]string{}},
		{"/a:O/a:N", nil, [3]string{"7", "", ""}},
		{"/b:*", nil, [3]string{"", "7", ""}},
		{"/O/N", map[string]string{}, [3]string{"", "", "7"}},
		{"/*/@*", nil, [3]string{}},
	} {
		for i, doc := range []string{a, b, plain} {
			wantKey(t, compile(t, c.expr, c.namespaces), doc, c.want[i])
		}
	}
}

func TestMalformedAfterTheKey(t *testing.T) {
	dst, err := compile(t, "/k/@v", nil).AppendKey([]byte("kept"), []byte("<k v='1'>\n <é></e></k>"))
	syntax, ok := errors.AsType[*xmldoc.SyntaxError](err)
	if !ok || syntax.Line != 2 || syntax.Column != 5 || syntax.Refused || string(dst) != "kept" {
		t.Errorf("AppendKey = %q, %#v", dst, err)
	}
}

func TestResultsShareNoMemoryWithTheDocument(t *testing.T) {
	doc := []byte(shipment)
	key, _ := compile(t, "/*/@Ref", nil).Key(doc)
	parsed, _ := xmldoc.Parse(doc)
	value, _, _ := compile(t, "string(/*/@Ref)", nil).Value(t.Context(), parsed)
	parsed.Release()
	clear(doc)
	if string(key) != "0042" || value != "0042" {
		t.Errorf("key %q, value %q", key, value)
	}
}

func TestAppendKeyTrimsOnlyTheKey(t *testing.T) {
	for expr, want := range map[string]string{"//Note": " id fragile", "//Dock/@code": " id "} {
		if got, err := compile(t, expr, nil).AppendKey([]byte(" id "), []byte(shipment)); err != nil || string(got) != want {
			t.Errorf("%s: %q, %v; want %q", expr, got, err, want)
		}
	}
}

func TestValueTellsEmptyFromMissing(t *testing.T) {
	doc := parse(t, shipment)
	for expr, want := range map[string]string{
		"//Note":           `" fragile " true true`,
		"//Empty":          `"" true true`,
		"//Absent":         `"" false false`,
		"string(//Absent)": `"" true false`,
		"count(//Absent)":  `"0" true false`,
	} {
		path := compile(t, expr, nil)
		text, found, valueErr := path.Value(t.Context(), doc)
		holds, testErr := path.Test(t.Context(), doc)
		if got := fmt.Sprintf("%q %t %t", text, found, holds); got != want || valueErr != nil || testErr != nil {
			t.Errorf("%s: %s, %v, %v; want %s", expr, got, valueErr, testErr, want)
		}
	}
}

func TestReleasedDocumentIsAnError(t *testing.T) {
	doc, path := parse(t, shipment), compile(t, "/*", nil)
	doc.Release()
	_, _, valueErr := path.Value(t.Context(), doc)
	if _, testErr := path.Test(t.Context(), doc); valueErr == nil || testErr == nil {
		t.Errorf("Value: %v; Test: %v", valueErr, testErr)
	}
}

func TestConcurrentUse(t *testing.T) {
	path, shared := compile(t, "concat(//Box[@kg > 5]/preceding-sibling::*/@n, '-', /*/@Ref)", nil), parse(t, shipment)
	var group sync.WaitGroup
	for worker := range 8 {
		group.Go(func() {
			for i := range 200 {
				ref := fmt.Sprint(worker, ".", i)
				wantKey(t, path, strings.Replace(shipment, "0042", ref, 1), "1-"+ref)
				if text, _, err := path.Value(t.Context(), shared); text != "1-0042" {
					t.Errorf("Value = %q, %v", text, err)
				}
			}
		})
	}
	group.Wait()
}

// Each of these would run for minutes or more.
func TestEvaluationStopsWithItsContext(t *testing.T) {
	const n = 200_000
	wide := parse(t, "<r>"+strings.Repeat("<a>1</a>", n)+"</r>")
	for _, expr := range []string{
		"//a[count(//a) = 0]", "//a[count(preceding::a) < 0]", "//a/following-sibling::a[last()]/b",
		"//a[/ = 'x']", "//a[contains(.., 'x')]", "//a != //a", "string(/) < //a",
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		path := compile(t, expr, nil)
		_, testErr := path.Test(ctx, wide)
		_, _, valueErr := path.Value(ctx, wide)
		cancel()
		if !errors.Is(testErr, context.DeadlineExceeded) || !errors.Is(valueErr, context.DeadlineExceeded) {
			t.Errorf("%s: %v, %v", expr, testErr, valueErr)
		}
		if _, err := path.Test(t.Context(), parse(t, "<a/>")); err != nil {
			t.Errorf("%s, afterwards: %v", expr, err)
		}
	}
}
