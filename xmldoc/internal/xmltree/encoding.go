package xmltree

import (
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/waybill-go/waybill/xmldoc/internal/xmlcharset"
)

// A signature is the first bytes of a document in an encoding that isn't a superset of ASCII,
// as appendix F of the XML standard lists them. Its table is good enough to read the XML
// declaration.
type signature struct {
	start, name string
	table       encoding.Encoding
}

const ebcdicStart = "\x4C\x6F\xA7\x94\x93"

var signatures = []signature{
	{"\xFF\xFE\x00\x00<\x00\x00\x00", "UTF-32", utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)},
	{"\x00\x00\xFE\xFF\x00\x00\x00<", "UTF-32", utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)},
	{"<\x00\x00\x00?\x00\x00\x00x", "UTF-32", utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)},
	{"\x00\x00\x00<\x00\x00\x00?\x00\x00\x00x", "UTF-32", utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)},
	{"<\x00?\x00x\x00", "UTF-16", utf16LE},
	{"\x00<\x00?\x00x", "UTF-16", utf16BE},
	{ebcdicStart, "EBCDIC", charmap.CodePage037},
}

var (
	utf16LE = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	utf16BE = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
)

// decode converts the source to UTF-8, and reads its declaration.
func (p *parser) decode() (_ int, err *Error) {
	if !p.has(0, "<") || p.has(1, "\x00") {
		switch i := slices.IndexFunc(signatures, func(sig signature) bool { return p.has(0, sig.start) }); {
		case i >= 0:
			return p.decodeBySignature(signatures[i])
		case p.has(0, "\xFF\xFE"):
			err = p.convert(xmlcharset.Of(utf16LE), "UTF-16")
		case p.has(0, "\xFE\xFF"):
			err = p.convert(xmlcharset.Of(utf16BE), "UTF-16")
		}
		if err != nil {
			return 0, err
		}
	}
	var marked bool
	p.src, marked = strings.CutPrefix(p.src, "\uFEFF")
	// A byte order mark overrides the declaration, which editors often fail to update.
	label, i, err := p.declaration()
	if err != nil || marked || label == "" || strings.EqualFold(label, "UTF-8") {
		return i, err
	}
	return i, p.decodeAs(label, p.src[:i], p.src[:i])
}

// decodeBySignature is decode for a declaration that isn't in ASCII.
func (p *parser) decodeBySignature(sig signature) (int, *Error) {
	raw := p.src
	if err := p.convert(xmlcharset.Of(sig.table), sig.name); err != nil {
		return 0, err
	}
	p.src = strings.TrimPrefix(p.src, "\uFEFF")
	label, i, err := p.declaration()
	if err != nil || label == "" {
		return 0, p.refused(0, "written in %s, with no declaration that names it: use UTF-8", sig.name)
	}
	if sig.start != ebcdicStart {
		return i, nil // for UTF-16 and UTF-32, the signature alone decides the encoding
	}
	declaration := p.src[:i]
	p.src = raw
	return i, p.decodeAs(label, raw[:i], declaration)
}

// decodeAs converts the source from the encoding named by its declaration, which was read from raw.
func (p *parser) decodeAs(label, raw, declaration string) *Error {
	charset, found := xmlcharset.Lookup(label)
	if !found {
		return p.refused(0, "unknown encoding %s: convert the document to UTF-8", label)
	}
	if head, _ := charset.Decode(raw); head != declaration {
		return p.malformed(0, "the declaration says %s, but is not written in it", label)
	}
	if charset.IsUTF8() {
		return nil
	}
	return p.convert(charset, label)
}

func (p *parser) convert(charset xmlcharset.Charset, label string) *Error {
	var ok bool
	p.src, ok = charset.Decode(p.src)
	switch {
	case ok:
		return p.checkSize()
	case charset.HasFullTable():
		return p.malformed(len(p.src), "invalid %s", label)
	}
	return p.refused(len(p.src), "invalid %s, or an addition to it: declare the encoding that has the character, or use UTF-8", label)
}
