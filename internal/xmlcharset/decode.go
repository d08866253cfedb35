package xmlcharset

import (
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A Charset is one of the library's tables, with what Java and libxml2 read otherwise.
type Charset struct {
	table   encoding.Encoding
	correct correction // may be nil
}

// Of returns the charset of one of the library's tables.
func Of(table encoding.Encoding) Charset { return Charset{table, correctionOf(table)} }

// IsUTF8 reports whether there is nothing to decode.
func (c Charset) IsUTF8() bool { return c.table == unicode.UTF8 }

// Complete reports whether bytes that Decode can't read are certainly no text.
// The East Asian encodings have vendors' and users' additions that it lacks.
func (c Charset) Complete() bool { return !slices.Contains(eastAsian, c.table) }

var eastAsian = slices.Concat(japanese.All, korean.All, simplifiedchinese.All, traditionalchinese.All)

// Decode returns src in UTF-8. If some bytes are no character, it returns the text before them.
func (c Charset) Decode(src string) (text string, ok bool) {
	if c.correct != nil {
		return c.decodeEach([]byte(src))
	}
	// Decoders write U+FFFD for what they can't read, which would change a key.
	text, _, err := transform.String(c.table.NewDecoder(), src)
	before, _, replaced := strings.Cut(text, "\uFFFD")
	if replaced { // unless the source has that very character
		again, _ := c.table.NewEncoder().String(text)
		replaced = again != src
	}
	if err != nil || replaced {
		return before, false
	}
	return text, true
}

// decodeEach gives the library one character at a time, since a correction needs its bytes.
func (c Charset) decodeEach(src []byte) (text string, ok bool) {
	var out strings.Builder
	out.Grow(len(src) + len(src)/2)
	decoder, room := c.table.NewDecoder(), make([]byte, 32)
	page, _ := c.table.(*charmap.Charmap)
	// In ISO-2022-JP, an escape sequence changes what the bytes of ASCII mean.
	keepsASCII := c.table != japanese.ISO2022JP && (page == nil || page.DecodeByte('<') == '<')
	for len(src) > 0 {
		plain := 0
		for keepsASCII && plain < len(src) && src[plain] < utf8.RuneSelf {
			plain++
		}
		if plain > 0 {
			out.Write(src[:plain])
			src = src[plain:]
			continue
		}
		var written, size int
		if page != nil {
			written, size = utf8.EncodeRune(room, page.DecodeByte(src[0])), 1
		}
		for offered := 1; size == 0 && offered <= len(src); offered++ {
			written, size, _ = decoder.Transform(room, src[:offered], false)
		}
		if size == 0 {
			return out.String(), false
		}
		var code uint32
		for _, b := range src[:size] {
			code = code<<8 | uint32(b)
		}
		for _, r := range string(room[:written]) {
			if r = c.correct(code, r); r == unassigned {
				return out.String(), false
			}
			out.WriteRune(r)
		}
		src = src[size:]
	}
	return out.String(), true
}
