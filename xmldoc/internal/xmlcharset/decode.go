package xmlcharset

import (
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A Charset decodes one encoding. It is a table of x/text, with an override for the characters
// that Java and libxml2 decode differently.
type Charset struct {
	table    encoding.Encoding
	override override // may be nil
}

// Of returns the charset of one of x/text's tables.
func Of(table encoding.Encoding) Charset { return Charset{table, overrideFor(table)} }

// IsUTF8 reports whether there is nothing to decode.
func (c Charset) IsUTF8() bool { return c.table == unicode.UTF8 }

// HasFullTable reports whether the table has every character of the encoding, so that bytes
// which Decode can't read are certainly invalid. The East Asian encodings have vendor and
// user-defined characters that their tables lack.
func (c Charset) HasFullTable() bool { return !slices.Contains(eastAsian, c.table) }

var eastAsian = slices.Concat(japanese.All, korean.All, simplifiedchinese.All, traditionalchinese.All)

// Decode returns src in UTF-8. If it meets invalid bytes, it returns the text before them and
// false.
func (c Charset) Decode(src string) (text string, ok bool) {
	if c.override != nil {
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

// decodeEach decodes one character at a time, because an override needs each character's
// bytes.
func (c Charset) decodeEach(src []byte) (text string, ok bool) {
	out := make([]byte, 0, len(src)+len(src)/2)
	decoder, decoded := c.table.NewDecoder().Transformer, make([]byte, 32)
	page, _ := c.table.(*charmap.Charmap)
	// In ISO-2022-JP, an escape sequence changes what the bytes of ASCII mean.
	keepsASCII := c.table != japanese.ISO2022JP && (page == nil || page.DecodeByte('<') == '<')
	for size := 0; len(src) > 0; src = src[size:] {
		for size = 0; keepsASCII && size < len(src) && src[size] < utf8.RuneSelf; {
			size++
		}
		if size > 0 {
			out = append(out, src[:size]...)
			continue
		}
		var written int
		if page != nil {
			written, size = utf8.EncodeRune(decoded, page.DecodeByte(src[0])), 1
		}
		// Two bytes may be two characters, but then neither has an override.
		for offered := min(2, len(src)); size == 0; offered++ {
			if offered > len(src) {
				return string(out), false
			}
			written, size, _ = decoder.Transform(decoded, src[:offered], false)
		}
		var code uint32
		for _, b := range src[:size] {
			code = code<<8 | uint32(b)
		}
		for chars := decoded[:written]; len(chars) > 0; {
			r, length := utf8.DecodeRune(chars)
			r = c.override(code, r)
			if r == unassigned {
				return string(out), false
			}
			out, chars = utf8.AppendRune(out, r), chars[length:]
		}
	}
	return unsafe.String(unsafe.SliceData(out), len(out)), true
}
