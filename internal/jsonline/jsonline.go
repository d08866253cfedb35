// Package jsonline is Waybill's JSON output: a value a line, nil as null, and
// bytes that aren't UTF-8 in a <field>_base64 that replaces the field.
package jsonline

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"sync"
	"unicode/utf8"
)

var encoders = sync.Pool{New: func() any { return new(Encoder) }}

// Append adds the value that f writes, and a line feed, to out.
func Append(out *bytes.Buffer, f func(*Encoder)) {
	e := encoders.Get().(*Encoder)
	defer encoders.Put(e)
	e.json.Reset()
	f(e)
	appendLine(out, e.json.Bytes())
}

// AppendObject is Append for an object with the fields that f writes.
func AppendObject(out *bytes.Buffer, f func(*Encoder)) {
	Append(out, func(e *Encoder) { e.Object(func() { f(e) }) })
}

// AppendValue is Append for a value that holds only strings and numbers.
func AppendValue(out *bytes.Buffer, v any) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		panic(err)
	}
	appendLine(out, bytes.TrimSpace(line.Bytes()))
}

// needsEscape matches characters that JSON allows unescaped, but that a terminal would act on or a
// program would take for a line end.
var needsEscape = regexp.MustCompile(`[\x{80}-\x{9f}\x{2028}\x{2029}]`)

func appendLine(out *bytes.Buffer, line []byte) {
	if HasC1Control(line) || bytes.Contains(line, []byte("\u2028")) || bytes.Contains(line, []byte("\u2029")) {
		line = needsEscape.ReplaceAllFunc(line, func(c []byte) []byte {
			r, _ := utf8.DecodeRune(c)
			return fmt.Appendf(nil, `\u%04x`, r)
		})
	}
	out.Write(line)
	out.WriteByte('\n')
}

// HasC1Control reports whether UTF-8 text has a control character from U+0080 to U+009F.
func HasC1Control(text []byte) bool {
	for found := true; found; {
		_, text, found = bytes.Cut(text, []byte{0xc2})
		if len(text) > 0 && text[0] < 0xa0 {
			return true
		}
	}
	return false
}
