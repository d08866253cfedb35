package codec

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"unicode/utf8"

	"github.com/go-faster/jx"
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
	w := jx.Writer{Buf: dst}
	w.ByteStr(text)
	return w.Buf, nil
}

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
