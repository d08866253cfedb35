package xmltree

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Space is XML's white space.
const Space = " \t\r\n"

// A class is a set of ASCII bytes that one of the scanning loops can skip without a closer
// look.
type class uint8

const (
	blank class = 1 << iota
	nameStart
	namePart
	inText  // needs no special handling in text
	inValue // needs no special handling in an attribute value
)

var classes = func() (table [256]class) {
	for c := range rune(utf8.RuneSelf) {
		for class, member := range map[class]bool{
			blank:     strings.ContainsRune(Space, c),
			nameStart: unicode.Is(nameStarts, c),
			namePart:  unicode.In(c, nameStarts, nameParts),
			inText:    isChar(c) && !strings.ContainsRune("<&]\r", c),
			inValue:   c >= ' ' && !strings.ContainsRune(`<&"'`, c),
		} {
			if member {
				table[c] |= class
			}
		}
	}
	return table
}()

// The characters of names in XML 1.0, fifth edition, less the colon.
var (
	nameStarts = &unicode.RangeTable{
		R16: ranges('A', 'Z', '_', '_', 'a', 'z', 0xC0, 0xD6, 0xD8, 0xF6, 0xF8, 0x2FF, 0x370, 0x37D, 0x37F, 0x1FFF,
			0x200C, 0x200D, 0x2070, 0x218F, 0x2C00, 0x2FEF, 0x3001, 0xD7FF, 0xF900, 0xFDCF, 0xFDF0, 0xFFFD),
		R32: []unicode.Range32{{Lo: 0x10000, Hi: 0xEFFFF, Stride: 1}},
	}
	nameParts = &unicode.RangeTable{R16: ranges('-', '.', '0', '9', 0xB7, 0xB7, 0x300, 0x36F, 0x203F, 0x2040)}
)

func ranges(bounds ...uint16) (table []unicode.Range16) {
	for i := 0; i < len(bounds); i += 2 {
		table = append(table, unicode.Range16{Lo: bounds[i], Hi: bounds[i+1], Stride: 1})
	}
	return table
}

// span returns the end of the run of bytes in c that starts at s[i].
func (c class) span(s string, i int) int {
	for uint(i) < uint(len(s)) && classes[s[i]]&c != 0 {
		i++
	}
	return i
}

func isChar(r rune) bool {
	return r >= ' ' && r < 0xD800 || r == '\t' || r == '\n' || r == '\r' ||
		r >= 0xE000 && r <= 0xFFFD || r >= 0x10000 && r <= unicode.MaxRune
}

// NameLen returns the length of the name, up to any colon, that s starts with.
func NameLen(s string) int {
	if r, _ := utf8.DecodeRuneInString(s); !unicode.Is(nameStarts, r) {
		return 0
	}
	return tokenLen(s)
}

// tokenLen is NameLen with no rule for the first character.
func tokenLen(s string) int {
	for i := 0; ; {
		i = namePart.span(s, i)
		r, size := utf8.DecodeRuneInString(s[i:])
		if size <= 1 || !unicode.In(r, nameStarts, nameParts) {
			return i
		}
		i += size
	}
}

// reference decodes the character reference or predefined entity reference that s starts with.
// r is 0 if there is none. The caller must check that XML allows r.
func reference(s string) (r rune, size int) {
	body, _, found := strings.Cut(s[1:], ";")
	switch body {
	case "amp":
		r = '&'
	case "lt":
		r = '<'
	case "gt":
		r = '>'
	case "quot":
		r = '"'
	case "apos":
		r = '\''
	default:
		var code uint64 // on failure 0 or the maximum, and neither is a character
		if digits, ok := strings.CutPrefix(body, "#x"); ok {
			code, _ = strconv.ParseUint(digits, 16, 31)
		} else if digits, ok := strings.CutPrefix(body, "#"); ok {
			code, _ = strconv.ParseUint(digits, 10, 31)
		}
		r = rune(code)
	}
	if !found {
		return 0, 0
	}
	return r, len(body) + len("&;")
}

// char reads any one character that XML allows.
func (p *parser) char(i int) (int, *Error) {
	r, size := utf8.DecodeRuneInString(p.src[i:])
	switch {
	case r == utf8.RuneError && size == 1:
		return 0, p.malformed(i, "invalid UTF-8: name any other encoding in the XML declaration")
	case r == 0:
		return 0, p.malformed(i, "a zero byte: UTF-16 needs a byte order mark")
	case !isChar(r):
		return 0, p.malformed(i, "a character that XML does not allow")
	}
	return i + size, nil
}

// reference reads a reference. holder is the element whose text it is in, or the attribute
// whose value it is in.
func (p *parser) reference(i int, holder ID) (int, *Error) {
	switch r, size := reference(p.src[i:]); {
	case isChar(r):
		return i + size, nil
	case p.xml11 && r > 0 && r < ' ':
		p.deferRefusal(i, "a control character, which only XML 1.1 allows")
		return i + size, nil
	}
	if end := p.entityNameEnd(i); end > i+1 && p.has(end, ";") {
		if !p.externalDTD || p.standalone {
			return 0, p.malformed(i, "unknown entity %q", p.src[i+1:end])
		}
		p.recordUnknown(i, holder)
		return end + 1, nil
	}
	if p.has(i, "&#") {
		return 0, p.malformed(i, "invalid character reference")
	}
	return 0, p.malformed(i, "a bare &: write &amp;")
}
