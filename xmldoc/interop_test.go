package xmldoc_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/xmldoc"
)

func TestKeysAndJSONInEncodingsThatJavaAndLibxml2Read(t *testing.T) {
	path, converter := compile(t, "/Order/@No", nil), expect.Must(xmldoc.NewConverter(xmldoc.JSONOptions{}))(t)
	for _, c := range []struct {
		label, key string
		encoding   encoding.Encoding
	}{
		{"GB2312", "订单-17", simplifiedchinese.GBK},
		{"Windows-31J", "注文-17", japanese.ShiftJIS},
		{"ASCII", "Y-17", unicode.UTF8},
		{"UTF8", "é\uFFFD", unicode.UTF8},
		{"UTF-16LE", "é😀\uFFFD", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)},
		{"UTF-16", "é😀", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)},
		{"UTF-32BE", "é😀\uFFFD", utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)},
		{"UTF-32", "é😀", utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)},
		{"IBM037", "é[1]", charmap.CodePage037},
		{"IBM-1047", "é[1]", charmap.CodePage1047},
		{"IBM01140", "€", charmap.CodePage1140},
	} {
		doc := expect.Must(c.encoding.NewEncoder().String(fmt.Sprintf("<?xml version='1.0' encoding='%s'?>\n<Order No='%s'/>\n", c.label, c.key)))(t)
		wantKey(t, path, doc, c.key)
		expect.Equal(t, string(expect.Must(converter.Convert([]byte(doc)))(t)), `{"No":"`+c.key+`"}`)
	}
}

// A matcher passes over a malformed value, so one that another parser may read must not count as that.
func TestWhatAnotherParserMayReadIsNotMalformed(t *testing.T) {
	declared := func(label, text string) string {
		return "<?xml version='1.0' encoding='" + label + "'?><a>" + text + "</a>"
	}
	ebcdic := func(doc string) string { return expect.Must(charmap.CodePage037.NewEncoder().String(doc))(t) }
	for doc, malformed := range map[string]bool{
		declared("GB18030", "\xAA\xA1"): false, // a user-defined character
		declared("ISO-2022-KR", ""):     false,
		ebcdic(declared("IBM500", "")):  false,
		ebcdic(declared("UTF-8", "")):   true,
		declared("ASCII", "\xE9"):       true,
		declared("unicode", ""):         true,
		`<?xml version="1.0" standalone="yes"?><!DOCTYPE a SYSTEM "a.dtd"><a>&e;</a>`: true,
		`<!DOCTYPE a SYSTEM "a.dtd"><a>&e;</b>`:                                       true,
		`<!DOCTYPE a SYSTEM "a.dtd"><a xmlns="urn:&e;"/>`:                             false,
	} {
		if _, err := xmldoc.Parse([]byte(doc)); err == nil || errors.Is(err, xmldoc.ErrMalformed) != malformed {
			t.Errorf("%q gives %v", doc, err)
		}
	}
}

func TestAnEntityOfTheExternalDTDFailsOnlyWhatItCouldChange(t *testing.T) {
	const doc = `<!DOCTYPE Order SYSTEM "https://me:SECRET@example.com/order.dtd?token=SECRET">
<Order No="Y-17" Shop="&shop;"><Id>17</Id><Book><Title lang="fr">Caf&eacute; <b>guide</b></Title></Book><Note>&x:y;</Note><End><Z>z</Z></End></Order>`
	for expr, key := range map[string]string{
		"/Order/@No": "Y-17", "/Order/Id": "17", "/Order/Book/Title/@lang": "fr", "count(/Order/*)": "4", "count(/Order/@*)": "2",
		"/Order/End//Z": "z", "/Order/Id/following-sibling::End": "z", "name(/Order/Book/*)": "Title",
	} {
		wantKey(t, compile(t, expr, nil), doc, key)
	}
	wantEntity := func(err error, entity string) {
		t.Helper()
		fault, ok := errors.AsType[*xmldoc.SyntaxError](err)
		if !ok || !fault.Refused || !strings.Contains(err.Error(), `entity "`+entity+`" needs the external DTD "order.dtd"`) {
			t.Errorf("got %v, want the entity %s", err, entity)
		}
	}
	for expr, entity := range map[string]string{
		"/Order/@Shop": "shop", "/Order[@Shop='']/@No": "shop", "/Order/Note": "x:y", "/Order/Book/Title": "eacute", "/Order/Book": "eacute", "/": "eacute",
		"/Order/Book/Title/b": "eacute", "/Order/Book/Title/text()": "eacute", "//Z": "eacute", "string-length(/Order/Book)": "eacute",
		"/Order/Id/following::Z": "eacute", "count(/Order/End/preceding::*)": "eacute", "/Order/*[. = 'z']": "eacute",
	} {
		_, err := compile(t, expr, nil).Key([]byte(doc))
		wantEntity(err, entity)
	}
	_, err := compile(t, "/Order/Note/Cancelled", nil).Test(t.Context(), parse(t, doc))
	wantEntity(err, "x:y")
	_, err = expect.Must(xmldoc.NewConverter(xmldoc.JSONOptions{}))(t).Convert([]byte(doc))
	wantEntity(err, "shop")
}
