package codec

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"unicode/utf16"
	"unicode/utf8"
)

// ErrUTF8 is the error for a string with other bytes.
var ErrUTF8 = errors.New("the string isn't valid UTF-8")

var errBase64 = errors.New("the string isn't base64")

// AppendString appends text as a JSON string, or fails with ErrUTF8.
func AppendString(dst, text []byte) ([]byte, error) {
	if isPlain(text) {
		return append(append(append(dst, '"'), text...), '"'), nil
	}
	if !utf8.Valid(text) {
		return dst, ErrUTF8
	}
	dst = append(dst, '"')
	start := 0
	for i, c := range text {
		if escape := escapes[c]; escape != "" {
			dst, start = append(append(dst, text[start:i]...), escape...), i+1
		}
	}
	return append(append(dst, text[start:]...), '"'), nil
}

// escapes stands in for jx.Writer, which would allocate for each string.
var escapes = func() [256]string {
	table := [256]string{'"': `\"`, '\\': `\\`, '\n': `\n`, '\r': `\r`, '\t': `\t`}
	for c := range byte(' ') {
		table[c] = cmp.Or(table[c], `\u00`+hex.EncodeToString([]byte{c}))
	}
	return table
}()

// isPlain reports whether text is ASCII that needs no escape. It tests eight bytes at a time.
func isPlain(text []byte) bool {
	const ones = 0x0101010101010101
	for ; len(text) >= 8; text = text[8:] {
		w := binary.LittleEndian.Uint64(text)
		// A subtraction sets a byte's top bit where the byte is below a space, a quote or a backslash.
		if (w|(w-' '*ones)|((w^'"'*ones)-ones)|((w^'\\'*ones)-ones))&(0x80*ones) != 0 {
			return false
		}
	}
	for _, c := range text {
		if c < ' ' || c == '"' || c == '\\' || c >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// AppendBase64 appends data as a JSON string in standard base64.
func AppendBase64(dst, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"')
}

var base64s = [2][2]*base64.Encoding{
	{base64.StdEncoding.Strict(), base64.RawStdEncoding.Strict()},
	{base64.URLEncoding.Strict(), base64.RawURLEncoding.Strict()},
}

// AppendFromBase64 appends the bytes that text, without its quotes, stands for. It takes
// the standard and the URL alphabet, with or without padding.
func AppendFromBase64(dst, text []byte) ([]byte, error) {
	alphabet, padding := 0, 1
	if bytes.IndexByte(text, '-') >= 0 || bytes.IndexByte(text, '_') >= 0 {
		alphabet = 1
	}
	if bytes.IndexByte(text, '=') >= 0 {
		padding = 0
	}
	out, err := base64s[alphabet][padding].AppendDecode(dst, text)
	if err != nil {
		return dst, errBase64
	}
	return out, nil
}

// ErrHalfSurrogate is the error for a JSON string that HasHalfSurrogate.
var ErrHalfSurrogate = errors.New(`the string has a \u escape that is half of a surrogate pair`)

// HasHalfSurrogate reports whether JSON text has an escape that stands for no character, and that decoders turn into U+FFFD.
func HasHalfSurrogate(text []byte) bool {
	for {
		i := bytes.IndexByte(text, '\\')
		if i < 0 || i+2 > len(text) {
			return false
		}
		first := escapedRune(text[i:])
		switch {
		case !utf16.IsSurrogate(first):
			text = text[i+2:]
		case utf16.DecodeRune(first, escapedRune(text[i+6:])) == utf8.RuneError:
			return true
		default:
			text = text[i+12:]
		}
	}
}

// escapedRune reads the \u escape that text starts with, or returns 0.
func escapedRune(text []byte) rune {
	var code [2]byte
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0
	}
	if _, err := hex.Decode(code[:], text[2:6]); err != nil {
		return 0
	}
	return rune(binary.BigEndian.Uint16(code[:]))
}
