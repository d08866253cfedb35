package matchers_test

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/xmldoc"
)

// Two ids that are the same float64.
const id, nextID = "123456789012345678901", "123456789012345678902"

func must(m matchers.Matcher, err error) matchers.Matcher {
	if err != nil {
		panic(err)
	}
	return m
}

func TestValueMatchers(t *testing.T) {
	ns := map[string]string{"o": "urn:orders"}
	order := func(no string) string { return `<a:Order xmlns:a="urn:orders" No="` + no + `"/>` }
	for name, c := range map[string]struct {
		m       matchers.Matcher
		no, yes string
	}{
		"JSON number":    {must(matchers.JSONPath("order.id", id)), `{"order":{"id":` + nextID + `}}`, `{"order":{"id":` + id + `}}`},
		"JSON string":    {must(matchers.JSONPath("s", []byte("é"))), `{"s":"e"}`, `{"s":"\u00e9"}`},
		"JSON empty":     {must(matchers.JSONPath("s", "")), `{"s":null}`, `{"s":""}`},
		"JSON truncated": {must(matchers.JSONPath("s", "1")), `{"s":1,`, `{"s":1}`},
		"JSON argument":  {must(matchers.JSONPath("id", matchers.Arg("no"))), `{"id":"` + nextID + `"}`, `{"id":"` + id + `"}`},
		"XPath":          {must(matchers.XPath("/o:Order/@No = '"+id+"'", ns)), order(nextID), order(id)},
		"XPath negated":  {must(matchers.XPath("not(/Order)", nil)), "<Order/>", "<Invoice/>"},
		"XPath argument": {must(matchers.XPathValue("/o:Order/@No", ns, matchers.Arg("no"))), order(nextID), order(id)},
		"XPath empty":    {must(matchers.XPathValue("/a/@b", nil, "")), "<a/>", `<a b=""/>`},
		"regexp":         {matchers.Regexp(regexp.MustCompile(`^$|\x00|paid`)), "due", "is paid"},
	} {
		t.Run(name, func(t *testing.T) {
			messages := append([]broker.Message{{}}, values("", "\x00\xff\xfe", "<a><b></a>", `{"s":`, c.no, c.yes)...)
			expect(t, c.m, matchers.Request{Messages: messages, Args: json.RawMessage(`{"no":` + id + `}`)}, "6")
		})
	}
}

func TestAValueThatCannotBeReadFails(t *testing.T) {
	xml, json := must(matchers.XPath("//a", nil)), must(matchers.JSONPath("a", "1"))
	deep, huge := strings.Repeat("<a>", 300), strings.Repeat("x", xmldoc.MaxSize)
	for _, c := range []struct {
		m           matchers.Matcher
		value, says string // no match if it says nothing
	}{
		{xml, `<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>`, "declares entity"},
		{xml, `<!DOCTYPE a [<!ATTLIST a x CDATA "1">]><a/>`, "a default"},
		{xml, `<!DOCTYPE a SYSTEM "a.dtd"><a>&e;</a>`, "external DTD"},
		{xml, `<a>&e;</a>`, ""},
		{xml, `<?xml version="1.0" encoding="x-runes"?><a/>`, "unknown encoding"},
		{xml, "<\x00?\x00x\x00m\x00l\x00", "UTF-16"},
		{xml, "\xFF\xFE\x00\x00<\x00\x00\x00", "UTF-32"},
		{xml, "\x4C\x6F\xA7\x94\x93\x40", "EBCDIC"},
		{xml, "\x00\x00\x00<", ""},
		{xml, `<?xml version="1.1"?><a>&#27;</a>`, "XML 1.1"},
		{xml, `<?xml version="1.0"?><a>&#27;</a>`, ""},
		{xml, `<a xsi:type="t" type="t"/>`, "prefix xsi"},
		{xml, `<a xsi:type="t">`, ""},
		{xml, `<a x="1" x="1"/>`, ""},
		{xml, deep + strings.Repeat("</a>", 300), "deeper"},
		{xml, deep, ""},
		{xml, "<a>" + huge + "</a>", "larger"},
		{xml, "\xFE\xFF\x00<" + huge, "larger"},
		{xml, "x" + huge, ""},
		{json, `{"a":1,"b":` + strings.Repeat("[", 10_001) + strings.Repeat("]", 10_001) + "}", "deeper"},
	} {
		hits, err := c.m.Match(t.Context(), matchers.Request{Messages: values(c.value)})
		if got := show(hits); err != nil || (got == "") != (c.says == "") || !strings.Contains(got, c.says) {
			t.Errorf("%.60q gave %q, %v; want %q", c.value, got, err, c.says)
		}
	}
}

func TestKey(t *testing.T) {
	req := matchers.Request{
		Messages: []broker.Message{{}, {Key: []byte{}}, {Key: []byte("A1")}, {Key: []byte{0xff}}},
		Args:     json.RawMessage(`"A1"`),
	}
	expect(t, matchers.Key(""), req, "1")
	expect(t, matchers.Key("A1"), req, "2")
	expect(t, matchers.Key([]byte{0xff}), req, "3")
	expect(t, matchers.Key(matchers.Arg("@this")), req, "2")
}

func TestHeader(t *testing.T) {
	with := func(values ...[]byte) (m broker.Message) {
		for _, value := range values {
			m.Headers = append(m.Headers, broker.Header{Key: "type", Value: value}, broker.Header{Key: "other", Value: []byte("a")})
		}
		return m
	}
	a, b := []byte("a"), []byte("b")
	req := matchers.Request{Messages: []broker.Message{with(), with(nil), with([]byte{}), with(a, b), with(b, a)}}
	expect(t, matchers.Header("type", ""), req, "2")
	expect(t, matchers.Header("type", "a"), req, "4")
}

func TestBadPathsAreRefused(t *testing.T) {
	if _, err := matchers.JSONPath("$.id", "1"); err == nil || !strings.Contains(err.Error(), "write id") {
		t.Errorf("$.id gave %v", err)
	}
	if _, err := matchers.XPath("/a[", nil); err == nil {
		t.Error("a malformed XPath was accepted")
	}
}

func TestArgumentsThatDoNotFit(t *testing.T) {
	for _, c := range []struct{ path, args, want string }{
		{"no", ``, "there are none"},
		{"no", `{"no":null}`, `"no" is missing`},
		{"no", `{"no":1`, "malformed JSON"},
		{"$.no", `{"no":1}`, "write no"},
	} {
		// An empty request reaches every matcher, however deep.
		m := matchers.All(matchers.Key("k"), matchers.Any(matchers.Key("k"), matchers.Not(matchers.Key(matchers.Arg(c.path)))))
		_, err := m.Match(t.Context(), matchers.Request{Args: json.RawMessage(c.args), First: true})
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("Arg(%q) with %q gave %v, want %q", c.path, c.args, err, c.want)
		}
	}
}

func TestXPathStopsWithItsContext(t *testing.T) {
	const endless = "count(//*[count(//*[count(//*) > 1]) > 1])"
	req := matchers.Request{Messages: values("<a>" + strings.Repeat("<b/>", 20_000) + "</a>")}
	for _, m := range []matchers.Matcher{must(matchers.XPath(endless, nil)), must(matchers.XPathValue(endless, nil, "1"))} {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		hits, err := m.Match(ctx, req)
		cancel()
		if len(hits) > 0 || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, %v; want the context's error, and no message blamed", hits, err)
		}
	}
}
