package jsonpath

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxDepth is the nesting that encoding/json allows.
const maxDepth = 10_000

// ErrMalformed matches the error for a value that is certainly not JSON. After any other
// error, the value may or may not be JSON.
var ErrMalformed = errors.New("malformed JSON")

// A Document is valid JSON in UTF-8.
type Document struct{ text string }

// Parse checks data, which is UTF-8 or else has a byte order mark. The caller
// must not change data while the Document is in use.
func Parse(data []byte) (Document, error) {
	if len(data) > 0 && data[0] >= utf8.RuneSelf {
		var err error
		if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil {
			return Document{}, fmt.Errorf("%w: %w", ErrMalformed, err)
		}
	}
	if !wellFormed(data) || !utf8.Valid(data) {
		return Document{}, explain(data)
	}
	return Document{unsafe.String(unsafe.SliceData(data), len(data))}, nil
}

// Bytes returns the document's text, which the caller must not change.
func (d Document) Bytes() []byte { return unsafe.Slice(unsafe.StringData(d.text), len(d.text)) }

// wellFormed checks the syntax of data. gjson's check is faster, but it recurses without a
// limit, so data that could be nested too deep goes to encoding/json.
func wellFormed(data []byte) bool {
	if len(data) > maxDepth && bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > maxDepth {
		return json.Valid(data)
	}
	return gjson.ValidBytes(data)
}

// explain returns the error for data that Parse rejected. It quotes nothing
// from data, because errors reach logs.
func explain(data []byte) error {
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage)))
	if !ok {
		valid, _, _ := transform.Bytes(encoding.UTF8Validator, data)
		return malformed(valid, "invalid UTF-8")
	}
	// Offset counts the bytes that were read, including the one at fault.
	if int(syntax.Offset) == len(data) && endsEarly(bytes.NewReader(data)) {
		return malformed(data, "unexpected end")
	}
	before, culprit := data[:syntax.Offset-1], data[syntax.Offset-1]
	// Where a value may start, only the depth limit can make a bracket an error.
	if (culprit == '[' || culprit == '{') && len(before) >= maxDepth && valueMayFollow(before) {
		return fmt.Errorf("refused JSON at %s: nested deeper than %d levels", place(before), maxDepth)
	}
	return malformed(before, "unexpected character")
}

// endsEarly reports whether text is valid JSON so far, but ends before its value does.
func endsEarly(text io.Reader) bool {
	err := json.NewDecoder(text).Decode(new(json.RawMessage))
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// valueMayFollow reports whether an array or object that is open at the end of text expects a value there.
func valueMayFollow(text []byte) bool {
	return endsEarly(io.MultiReader(bytes.NewReader(text), strings.NewReader(" 0")))
}

func malformed(before []byte, cause string) error {
	return fmt.Errorf("%w at %s: %s", ErrMalformed, place(before), cause)
}

// place returns the line and column of the character that follows before.
func place(before []byte) string {
	line := 1 + bytes.Count(before, []byte("\n"))
	column := 1 + utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])
	return fmt.Sprintf("line %d, column %d", line, column)
}
