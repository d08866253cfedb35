package xmldoc_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/xmldoc"
)

func convert(t testing.TB, options xmldoc.JSONOptions, doc string) string {
	t.Helper()
	converter, err := xmldoc.NewConverter(options)
	if err != nil {
		t.Fatal(err)
	}
	out, err := converter.Convert([]byte(doc))
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}

func wantJSON(t *testing.T, options xmldoc.JSONOptions, cases map[string]string) {
	t.Helper()
	for doc, want := range cases {
		if got := convert(t, options, doc); got != want {
			t.Errorf("%s\n got %s\nwant %s", doc, got, want)
		}
	}
}

func TestJSONFollowsSterlingsRules(t *testing.T) {
	wantJSON(t, xmldoc.JSONOptions{}, map[string]string{
		`<Order/>`: `{}`,
		`<Order No="1" Ref=""><Extn/><Note>hi</Note></Order>`:             `{"No":"1","Ref":"","Extn":{},"Note":"hi"}`,
		`<o><a>1</a><b/><a>2</a></o>`:                                     `{"a":["1","2"],"b":{}}`,
		`<OrderList><Order/></OrderList>`:                                 `{"Order":[{}]}`,
		`<Activities><Activity/></Activities>`:                            `{"Activity":{}}`,
		`<p:Lines xmlns:p="1" xmlns:q="2"><q:Line/></p:Lines>`:            `{"xmlns:p":"1","xmlns:q":"2","q:Line":[{}]}`,
		`<!--c--><?p i?><o><!--c--><a><?p?></a></o><!--c-->`:              `{"a":{}}`,
		`<o a="0042" b="12E34" c="2.50">1234567890123456789012345</o>`:    `{"a":"0042","b":"12E34","c":"2.50","#text":"1234567890123456789012345"}`,
		"<o><OrderLines>\r\n  </OrderLines></o>":                          `{"OrderLines":{}}`,
		`<o><OrderLines><OrderLine n="1"/></OrderLines></o>`:              `{"OrderLines":{"OrderLine":[{"n":"1"}]}}`,
		`<o><OrderLines><OrderLine n="1"/> <OrderLine/></OrderLines></o>`: `{"OrderLines":{"OrderLine":[{"n":"1"},{}]}}`,
	})
}

func TestJSONKeepsTextAndClashingNames(t *testing.T) {
	wantJSON(t, xmldoc.JSONOptions{}, map[string]string{
		`<o id="1"><id>2</id></o>`:                      `{"@id":"1","id":"2"}`,
		`<o xmlns="urn:1"><xmlns/></o>`:                 `{"@xmlns":"urn:1","xmlns":{}}`,
		`<o><a> x </a><b> </b><c>&#10;</c></o>`:         `{"a":" x ","b":" ","c":"\n"}`,
		`<o><a>1<!--c-->2<![CDATA[<3>]]></a></o>`:       `{"a":"12<3>"}`,
		`<o>call <b>Ann</b> <b>Lee</b>, now</o>`:        `{"#text":["call "," ",", now"],"b":["Ann","Lee"]}`,
		"<o xml:space='preserve'> <a>\n</a></o>":        `{"xml:space":"preserve","#text":" ","a":"\n"}`,
		"<o a='\"\\&#9;'>&quot;\t&#13;\r\n\\u0041,</o>": `{"a":"\"\\\t","#text":"\"\t\r\n\\u0041,"}`,
	})
}

func TestJSONOptions(t *testing.T) {
	wantJSON(t, xmldoc.JSONOptions{KeepRoot: true, Arrays: []string{"/o/x:a", "o/b/a"}, Objects: []string{"o/Lines/Line", "o/t"}}, map[string]string{
		`<o><a/><b><a>1</a></b><c><a/></c></o>`: `{"o":{"a":[{}],"b":{"a":["1"]},"c":{"a":{}}}}`,
		`<p:o xmlns:p="1"><p:a/></p:o>`:         `{"p:o":{"xmlns:p":"1","p:a":[{}]}}`,
		`<o><Lines><Line/></Lines><t>1</t></o>`: `{"o":{"Lines":{"Line":{}},"t":{"#text":"1"}}}`,
		`<o><Lines><Line/><Line/></Lines></o>`:  `{"o":{"Lines":{"Line":[{},{}]}}}`,
		`<z><a/></z>`:                           `{"z":{"a":{}}}`,
	})
	for _, path := range []string{"", "Order", "//Line", "Order.Lines.Line", "Order/@No", "Order/Line[1]", "Order/*", "Order/Line/", "o/both"} {
		_, err := xmldoc.NewConverter(xmldoc.JSONOptions{Arrays: []string{path}, Objects: []string{"o/both"}})
		if err == nil || !strings.Contains(err.Error(), fmt.Sprintf("%q", path)) {
			t.Errorf("path %q: got %v", path, err)
		}
	}
}

func TestJSONIsTheSameInEveryEncoding(t *testing.T) {
	for label, e := range map[string]encoding.Encoding{
		"utf-8": unicode.UTF8, "UTF-8": unicode.UTF8BOM, "ISO-8859-1": charmap.ISO8859_1,
		"UTF-16": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
	} {
		doc, _ := e.NewEncoder().String("<?xml version='1.0' encoding='" + label + "'?>\r\n<o città='Besançon'>\r\n<n>à\r\nb</n></o>")
		wantJSON(t, xmldoc.JSONOptions{}, map[string]string{doc: `{"città":"Besançon","n":"à\nb"}`})
	}
}

func TestOneParseGivesKeyAndJSON(t *testing.T) {
	converter, _ := xmldoc.NewConverter(xmldoc.JSONOptions{})
	d := parse(t, `<o a=" 1 " b=" "/>`)
	key, _ := compile(t, "/o/@a", nil).DocumentKey(d)
	blank, _ := compile(t, "/o/@b", nil).DocumentKey(d)
	out, _ := converter.AppendJSON([]byte("x,"), d)
	if string(key) != "1" || blank != nil || string(out) != `x,{"a":" 1 ","b":" "}` {
		t.Errorf("got %q, %q and %s", key, blank, out)
	}
	d.Release()
	_, keyErr := compile(t, "/o", nil).DocumentKey(d)
	if _, err := converter.AppendJSON(nil, d); err == nil || keyErr == nil {
		t.Error("a released document was read")
	}
	if _, err := converter.Convert([]byte("<o><a></o>")); !errors.As(err, new(*xmldoc.SyntaxError)) {
		t.Errorf("got %v for malformed XML", err)
	}
}

// values lists, for each path, its values in order. The index of each element is in the path.
type values map[string][]string

// invent writes a random element, and notes what it holds. Attributes and
// children share a few names, or else have more than a scan is used for.
func (v values) invent(g *generator, doc *strings.Builder, name, path string, depth int) {
	text := func() (written, meant string) {
		pair := pick(g, [2]string{"0042", "0042"}, [2]string{" é😀 ", " é😀 "}, [2]string{`&quot;\,`, `"\,`}, [2]string{"&#9;&#10;&#13;", "\t\n\r"}, [2]string{"&lt;{[", "<{["})
		return pair[0], pair[1]
	}
	names := []string{"a", "ab", "p:a", "p:ab", "größe"}
	for i := range pick(g, 0, 0, 0, 40) {
		names = append(names, fmt.Sprint("n", i))
	}
	v[path] = []string{"is there"}
	fmt.Fprintf(doc, "<%s", name)
	if depth == 0 || g.chance(10) {
		v[path+"/@xmlns:p"] = []string{fmt.Sprint("urn:", depth)}
		fmt.Fprintf(doc, ` xmlns:p="urn:%d"`, depth)
	}
	for _, i := range g.Perm(len(names))[:g.IntN(4)] {
		written, meant := text()
		v[path+"/@"+names[i]] = []string{meant}
		fmt.Fprintf(doc, ` %s="%s"`, names[i], written)
	}
	doc.WriteString(">")
	counts, mixed := map[string]int{}, g.chance(40)
	for left := g.IntN(len(names)) * max(0, 2-depth); ; left-- {
		if written, meant := text(); mixed && g.chance(70) {
			v[path+"/#text"] = append(v[path+"/#text"], meant+"<")
			doc.WriteString(written + pick(g, "&lt;", "<![CDATA[<]]>", "<!--c-->&lt;"))
		} else if !mixed {
			doc.WriteString(pick(g, "", "\r\n  "))
		}
		if left == 0 {
			break
		}
		child := pick(g, names...)
		v.invent(g, doc, child, fmt.Sprintf("%s/%s[%d]", path, child, counts[child]), depth+1)
		counts[child]++
	}
	fmt.Fprintf(doc, "</%s>", name)
}

// recover notes what an element's JSON holds. Only written tells an attribute
// from a child with nothing but text, which look alike by design.
func (v values) recover(element any, path string, written values) {
	v[path] = []string{"is there"}
	members, ok := element.(map[string]any)
	if !ok {
		members = map[string]any{"#text": element}
	}
	for name, member := range members {
		items, ok := member.([]any)
		if !ok {
			items = []any{member}
		}
		for i, item := range items {
			switch child := fmt.Sprintf("%s/%s[%d]", path, name, i); {
			case written[child] != nil:
				v.recover(item, child, written)
			case name == "#text" || name[0] == '@':
				v[path+"/"+name] = append(v[path+"/"+name], item.(string))
			default:
				v[path+"/@"+name] = append(v[path+"/@"+name], item.(string))
			}
		}
	}
}

func TestJSONLosesNoValue(t *testing.T) {
	for seed := range uint64(400) {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 2))}
		var doc strings.Builder
		written, recovered := values{}, values{}
		written.invent(g, &doc, "ab", "", 0)
		out := convert(t, pick(g, xmldoc.JSONOptions{}, xmldoc.JSONOptions{Arrays: []string{"ab/größe"}, Objects: []string{"ab/a", "ab/ab/a"}}), doc.String())
		var root any
		if err := json.Unmarshal([]byte(out), &root); err != nil {
			t.Fatalf("seed %d: %v in %s", seed, err, out)
		}
		recovered.recover(root, "", written)
		if !reflect.DeepEqual(recovered, written) {
			t.Fatalf("seed %d: %s\nbecame %s", seed, &doc, out)
		}
	}
}

// With a linear search for each name, this would take minutes.
func TestJSONOfManyDistinctNames(t *testing.T) {
	const n = 200_000
	var attributes, children strings.Builder
	for i := range n {
		fmt.Fprintf(&attributes, ` n%06d=""`, i)
		fmt.Fprintf(&children, "<n%06d/>", i)
	}
	var out string
	expect.Sooner(t, 30*time.Second, func() {
		out = convert(t, xmldoc.JSONOptions{}, "<o"+attributes.String()+">"+children.String()+"</o>")
	})
	if strings.Count(out, `"@n`) != n || strings.Count(out, "{}") != n {
		t.Error("members are missing")
	}
}

func FuzzConvert(f *testing.F) {
	f.Add([]byte(`<ab xmlns:p="1" a="\" xml:space="preserve">x<a>"</a><!--c--> <p:a/><a><![CDATA[,]]></a>&#10;</ab>`), true)
	f.Fuzz(func(t *testing.T, doc []byte, keepRoot bool) {
		converter, _ := xmldoc.NewConverter(xmldoc.JSONOptions{KeepRoot: keepRoot, Objects: []string{"ab/a"}})
		out, err := converter.Convert(doc)
		if err != nil {
			return
		}
		var decoded map[string]any
		if err := json.Unmarshal(out, &decoded); err != nil {
			t.Fatalf("%v in %s", err, out)
		}
		// A repeated member would be gone after decoding.
		if again, _ := json.Marshal(decoded); strings.Count(string(again), ":") != strings.Count(string(out), ":") {
			t.Fatalf("a member is repeated in %s", out)
		}
	})
}
