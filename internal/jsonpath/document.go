package jsonpath

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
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

// ErrMalformed is in the error for a value that is certainly not JSON. After any
// other error, it is unknown what the value holds.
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

// wellFormed prefers gjson's check, which is faster but recurses without limit.
func wellFormed(data []byte) bool {
	if len(data) > maxDepth && bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > maxDepth {
		return json.Valid(data)
	}
	return gjson.ValidBytes(data)
}

// explain finds the fault in data. It quotes nothing, as errors reach logs.
func explain(data []byte) error {
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage)))
	switch {
	case !ok:
		valid, _, _ := transform.Bytes(encoding.UTF8Validator, data)
		return malformed(valid, "invalid UTF-8")
	case strings.Contains(syntax.Error(), "unexpected end"):
		return malformed(data, "unexpected end")
	case strings.Contains(syntax.Error(), "max depth"):
		return fmt.Errorf("refused JSON at %s: nested deeper than %d levels", place(data[:syntax.Offset-1]), maxDepth)
	}
	return malformed(data[:syntax.Offset-1], "unexpected character")
}

func malformed(before []byte, cause string) error {
	return fmt.Errorf("%w at %s: %s", ErrMalformed, place(before), cause)
}

func place(before []byte) string {
	line := 1 + bytes.Count(before, []byte("\n"))
	column := 1 + utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])
	return fmt.Sprintf("line %d, column %d", line, column)
}
