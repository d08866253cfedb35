package xmltree_test

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/xmldoc/internal/xmltree"
)

func parse(t *testing.T, doc string) *xmltree.Tree {
	t.Helper()
	tree, err := xmltree.Parse([]byte(doc))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(tree.Release)
	return tree
}

func wantError(t *testing.T, doc, want string) {
	t.Helper()
	if _, err := xmltree.Parse([]byte(doc)); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("Parse(%.80q) = %v; want %q", doc, err, want)
	} else if strings.Contains(err.Error(), "SECRET") {
		t.Errorf("Parse(%.80q) quotes content: %v", doc, err)
	}
}

var faults = map[string]string{
	"":                                "malformed XML at line 1, column 1: the document ends early: expected the root element",
	`{"no":"SECRET"}`:                 "line 1, column 1: expected the root element",
	"<a>\r\n\r<é>SECRET":              "line 3, column 10: the document ends inside <é>",
	"<a/><a/>":                        "column 5: content after the root element",
	"<a/>SECRET":                      "content after the root element",
	"<a><b></bc></a>":                 "column 7: <b> is closed by </bc>",
	"<a></a b>":                       "expected >",
	"<a x='1'y='2'/>":                 "expected a space",
	"<a x/>":                          "expected =",
	"<a x=SECRET/>":                   "straight quotes",
	"<a x='SECRET":                    "expected a closing quote",
	"<a x='SECRET<'/>":                "< in the value of x",
	"<a x='1' y='2' x='3'/>":          "column 16: attribute x is repeated",
	"<1a/>":                           "expected a name",
	"<a:b:c/>":                        "second colon",
	"<a>R&SECRET</a>":                 "write &amp;",
	"<a>&nbsp;</a>":                   `unknown entity "nbsp"`,
	"<a>&#0;</a>":                     "invalid character reference",
	"<a>&#xD800;</a>":                 "invalid character reference",
	"<a>&#4294967361;</a>":            "invalid character reference",
	"<a>]]></a>":                      "outside a CDATA section",
	"<a><![CDATA[SECRET</a>":          "expected ]]>",
	"<a><!-- a -- b --></a>":          "after -- in a comment",
	"<a>\x1B</a>":                     "does not allow",
	"<a x='caf\xE9'/>":                "column 10: invalid UTF-8",
	"<\x00a\x00/\x00>\x00":            "needs a byte order mark",
	"\xFF\xFE<\x00a\x00>\x00\x00\xD8": "invalid UTF-16",

	"<p:a/>":                                       "prefix p is not declared",
	"<a p:x='1'/>":                                 "prefix p is not declared",
	"<a><b xmlns:p='u'/><p:c/></a>":                "prefix p is not declared",
	"<a xmlns:p=''/>":                              "xmlns:p is empty",
	"<a xmlns:xml='SECRET'/>":                      "reserved",
	"<a xmlns:p='u' xmlns:p='v'/>":                 "xmlns:p is repeated",
	"<a xmlns:p='u' xmlns:q='u' p:x='1' q:x='2'/>": "q:x is repeated",

	"\n<?xml version='1.0'?><a/>":                            "line 2, column 1: an XML declaration must come first",
	"<?xml version='2.0'?><a/>":                              "the version must be 1.0",
	"<?xml version='1.0' encoding='UTF-16'?><a/>":            "says UTF-16, but is not written in it",
	"<?xml version='1.0' encoding='runes'?><a/>":             "refused XML at line 1, column 1: unknown encoding runes",
	"<?xml version='1.0' encoding='US-ASCII'?>\n<a>\xE9</a>": "line 2, column 4: invalid US-ASCII",

	`<!DOCTYPE a [<!ENTITY firm "SECRET">]><a>&firm;</a>`: `refused XML at line 1, column 14: the DOCTYPE declares entity "firm"`,
	`<!DOCTYPE a [<!ENTITY % more SYSTEM "b.dtd">]><a/>`:  `declares entity "more"`,
	`<!DOCTYPE a SYSTEM "a.dtd" [%more;]><a/>`:            `parameter entity "more"`,
	`<!DOCTYPE a [<!ATTLIST a x CDATA "SECRET">]><a/>`:    "gives attribute x of <a> a default",
	`<!DOCTYPE a [<!ATTLIST a x (u|v) #FIXED 'u'>]><a/>`:  "gives attribute x of <a> a default",
	`<!DOCTYPE a [<!ELEMENT a (b|c,d)>]><a/>`:             "expected )",
	`<!DOCTYPE a><!DOCTYPE a><a/>`:                        "expected a name",
}

func TestFaults(t *testing.T) {
	for doc, want := range faults {
		wantError(t, doc, want)
	}
}

const sample = `<?xml version="1.0" encoding="UTF-8" standalone='yes'?><!DOCTYPE a [<!-- <!ENTITY no ""> --><!ELEMENT a ANY>]>` +
	`<?style x?><a p:x='1&amp;2' xmlns:p="urn:p" x = "" xmlns="urn:a"><![CDATA[]]><p:é/>x<![CDATA[<]]>]y<!--c--><b xmlns=""></b ></a>`

func TestTree(t *testing.T) {
	tree := parse(t, sample)
	var got []string
	for n := range tree.End(0) {
		got = append(got, fmt.Sprintf("%d-%d in %d {%s}%s=%s", n, tree.End(n), tree.Parent(n), tree.Namespace(n), tree.Name(n), tree.Value(n)))
	}
	want := []string{
		"0-12 in 0 {}=x<]y",
		"1-2 in 0 {}style=x",
		"2-12 in 0 {urn:a}a=x<]y",
		"3-4 in 2 {urn:p}p:x=1&2",
		"4-5 in 2 {http://www.w3.org/2000/xmlns/}xmlns:p=urn:p",
		"5-6 in 2 {}x=",
		"6-7 in 2 {http://www.w3.org/2000/xmlns/}xmlns=urn:a",
		"7-8 in 2 {urn:p}p:é=",
		"8-9 in 2 {}=x<]y",
		"9-10 in 2 {}=c",
		"10-12 in 2 {}b=",
		"11-12 in 10 {http://www.w3.org/2000/xmlns/}xmlns=",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
}

func TestEveryTruncationIsAnError(t *testing.T) {
	for size := range len(sample) {
		wantError(t, sample[:size], "malformed")
	}
}

func TestLimits(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("<a>", depth) + strings.Repeat("</a>", depth) }
	parse(t, nested(xmltree.MaxDepth))
	wantError(t, nested(xmltree.MaxDepth+1), "refused XML at line 1, column 769: elements nested deeper than 256 levels")
	wantError(t, "<!DOCTYPE a [<!ELEMENT a "+strings.Repeat("(", 1<<20), "deeper than 256 levels")
	wantError(t, "<a>"+strings.Repeat("x<b/>", xmltree.MaxNodes/2)+"</a>", "more than 5000000 nodes")
	if _, err := xmltree.Parse(append([]byte("<a>"), make([]byte, xmltree.MaxSize)...)); err == nil || err.Reason != "larger than 64 MiB" {
		t.Errorf("Parse = %v", err)
	}
}

func numbered(format string, count int) string {
	var b strings.Builder
	for i := range count {
		fmt.Fprintf(&b, format, i)
	}
	return b.String()
}

// The largest size would take minutes if any look-up were a scan. The others
// straddle the sizes at which maps take over.
func TestManyAttributesAndNamespaces(t *testing.T) {
	for _, count := range []int{2, 13, 14, 16, 17, 127, 128, 129, 100_000} {
		last := count - 1
		tag := "<a" + numbered(" xmlns:p%[1]d='urn:%[1]d' p%[1]d:x=''", count)
		tree := parse(t, fmt.Sprintf("%s>%s<p0:c xmlns:p0='urn:new' xmlns:p%d='urn:new'/><p0:d/><p%[3]d:e/></a>", tag, numbered("<p%d:b/>", count), last))
		end := tree.End(0)
		got := []string{tree.Namespace(end - 5), tree.Namespace(end - 2), tree.Namespace(end - 1)}
		if want := []string{"urn:new", "urn:0", fmt.Sprint("urn:", last)}; !slices.Equal(got, want) {
			t.Errorf("%d namespaces: got %q, want %q", count, got, want)
		}
		wantError(t, fmt.Sprintf("%s xmlns:q='urn:%d' q:x=''/>", tag, last), "q:x is repeated")
		wantError(t, fmt.Sprintf("<r>%s/><p%d:b/></r>", tag, last), "is not declared")
	}
}

// FuzzParse checks that no input panics, and that encoding/xml reads the same
// elements and text from any document that both accept.
func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte(`<!DOCTYPE a SYSTEM "a.dtd"><a x="&e;"><b>&f;</b>&g;</a>`))
	for doc := range faults {
		f.Add([]byte(doc))
	}
	f.Fuzz(func(t *testing.T, doc []byte) {
		tree, fault := xmltree.Parse(doc)
		if fault != nil {
			if fault.Line < 1 || fault.Column < 1 || fault.Line+fault.Column > len(doc)+2 {
				t.Errorf("the fault is outside the document: %v", fault)
			}
			return
		}
		defer tree.Release()
		var names []string
		for n := range tree.End(0) {
			if value := tree.Value(n); value != string(tree.AppendValue(nil, n)) {
				t.Errorf("Value and AppendValue differ on node %d", n)
			}
			if strings.Contains(tree.Value(n), "\x00") && tree.Kind(n) != xmltree.Text && tree.UnknownValue(n) == nil {
				t.Errorf("node %d has an entity in it, and passes for known", n)
			}
			if tree.Kind(n) == xmltree.Element {
				names = append(names, tree.Local(n))
			}
		}
		// encoding/xml finds the end of a DOCTYPE by a rule of its own.
		wantNames, wantText, err := reference(doc)
		if err == nil && !bytes.Contains(doc, []byte("<!DOCTYPE")) && (!slices.Equal(names, wantNames) || tree.Value(0) != wantText) {
			t.Errorf("read %q %q, want %q %q", names, tree.Value(0), wantNames, wantText)
		}
	})
}

func reference(doc []byte) (names []string, text string, _ error) {
	decoder := xml.NewDecoder(bytes.NewReader(doc))
	for depth := 0; ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return names, text, nil
		} else if err != nil {
			return nil, "", err
		}
		switch token := token.(type) {
		case xml.StartElement:
			names, depth = append(names, token.Name.Local), depth+1
		case xml.EndElement:
			depth--
		case xml.CharData:
			if depth > 0 {
				text += string(token)
			}
		}
	}
}
