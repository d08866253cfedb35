package xmltree

import (
	"strings"

	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// prolog reads up to the root element, and leaves the source in UTF-8.
func (p *parser) prolog() (int, *Error) {
	if err := p.checkSize(); err != nil {
		return 0, err
	}
	if err := p.checkStart(); err != nil {
		return 0, err
	}
	// A byte order mark outranks the declaration, which editors leave stale.
	var marked bool
	if p.src, marked = strings.CutPrefix(p.src, "\uFEFF"); p.has(0, "\xFF\xFE") || p.has(0, "\xFE\xFF") {
		marked = true
		if err := p.convert(unicode.BOMOverride(transform.Nop), "UTF-16"); err != nil {
			return 0, err
		}
	}
	label, i, err := p.declaration()
	if err == nil && !marked {
		err = p.decode(label, i)
	}
	if err == nil {
		i, err = p.misc(i)
	}
	if err != nil || !p.has(i, "<!DOCTYPE") {
		return i, err
	}
	if i, err = p.doctype(i); err != nil {
		return 0, err
	}
	return p.misc(i)
}

func (p *parser) checkSize() *Error {
	if len(p.src) <= MaxSize {
		return nil
	}
	// Byte order marks, and the other bytes of a wide character, may come first.
	const lead = "\uFEFF\uFFFD\x00" + Space // U+FFFD stands for any byte that isn't UTF-8
	if !strings.HasPrefix(strings.TrimLeft(p.src, lead), "<") {
		return p.malformed(0, "expected the root element")
	}
	return p.refused(0, "larger than %d MiB", MaxSize>>20)
}

// otherStarts are how XML begins in the encodings in which its declaration can't be read.
var otherStarts = []struct{ start, encoding string }{
	{"<\x00?\x00x\x00", "UTF-16 without a byte order mark"},
	{"\x00<\x00?\x00x", "UTF-16 without a byte order mark"},
	{"\xFF\xFE\x00\x00<\x00\x00\x00", "UTF-32"},
	{"\x00\x00\xFE\xFF\x00\x00\x00<", "UTF-32"},
	{"<\x00\x00\x00?\x00\x00\x00x", "UTF-32"},
	{"\x00\x00\x00<\x00\x00\x00?\x00\x00\x00x", "UTF-32"},
	{"\x4C\x6F\xA7\x94\x93", "EBCDIC"},
}

func (p *parser) checkStart() *Error {
	if len(p.src) < 2 || p.src[0] == '<' && p.src[1] != 0 {
		return nil
	}
	for _, other := range otherStarts {
		if p.has(0, other.start) {
			return p.refused(0, "written in %s: use UTF-8", other.encoding)
		}
	}
	return nil
}

// declaration reads the XML declaration, if there is one.
func (p *parser) declaration() (encoding string, _ int, _ *Error) {
	if !p.has(0, "<?xml") || blank.span(p.src, len("<?xml")) == len("<?xml") {
		return "", 0, nil
	}
	r := reader{p: p, i: len("<?xml")}
	version := r.setting("version", "1.0", func(v string) bool {
		minor, ok := strings.CutPrefix(v, "1.")
		return ok && minor != "" && strings.TrimLeft(minor, "0123456789") == ""
	})
	p.xml11 = version == "1.1"
	if r.sees("encoding") {
		encoding = r.setting("encoding", "a name such as UTF-8", func(v string) bool {
			return v != "" && v[0] != '_' && classes[v[0]]&nameStart != 0 && namePart.span(v, 0) == len(v)
		})
	}
	if r.sees("standalone") {
		r.setting("standalone", "yes or no", func(v string) bool { return v == "yes" || v == "no" })
	}
	r.skipSpace()
	r.expect("?>")
	return encoding, r.i, r.err
}

// setting reads one name and value of the XML declaration.
func (r *reader) setting(name, valid string, isValid func(string) bool) string {
	r.space()
	r.expect(name)
	r.skipSpace()
	r.expect("=")
	r.skipSpace()
	at := r.i
	value := r.literal()
	if r.err == nil && !isValid(value) {
		r.err = r.p.malformed(at, "the %s must be %s", name, valid)
	}
	return value
}

// decode converts the source from the encoding named by its declaration, which
// is its first size bytes.
func (p *parser) decode(label string, size int) *Error {
	if label == "" || strings.EqualFold(label, "UTF-8") || strings.EqualFold(label, "UTF8") {
		return nil
	}
	// Not the HTML index, which reads ISO-8859-1 as windows-1252.
	encoding, _ := ianaindex.IANA.Encoding(label)
	if encoding == nil {
		return p.refused(0, "unknown encoding %s: use an IANA name such as UTF-8 or windows-1252", label)
	}
	if head, _ := encoding.NewDecoder().String(p.src[:size]); head != p.src[:size] {
		return p.malformed(0, "the declaration says %s, but is not written in it", label)
	}
	return p.convert(encoding.NewDecoder(), label)
}

func (p *parser) convert(decoder transform.Transformer, label string) *Error {
	// Decoders write U+FFFD for what they can't read, which would change a key.
	genuine := strings.Count(p.src, "\xFF\xFD") + strings.Count(p.src, "\xFD\xFF")
	var err error
	if p.src, _, err = transform.String(decoder, p.src); err != nil || strings.Count(p.src, "\uFFFD") > genuine {
		return p.malformed(max(0, strings.Index(p.src, "\uFFFD")), "invalid %s", label)
	}
	return p.checkSize()
}
