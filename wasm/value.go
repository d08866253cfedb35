package wasm

import (
	"errors"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/jsonpath"
	"github.com/waybill-go/waybill/xmldoc"
)

// A parsedValue caches the parsed value of the current message. It is parsed only when the
// guest asks, at most once as XML and once as JSON, and is converted at most once.
//
// A malformed value just has no fields and no JSON. A value that a parser refuses may have
// them, so that is an error.
type parsedValue struct {
	triedXML, triedJSON, converted bool

	xml     xmldoc.Document // a value, to save an allocation for each message
	xmlErr  error
	json    jsonpath.Document
	jsonErr error
	text    []byte // the result of asJSON
	decoded []byte // the JSON of a value with a schema
	buffer  []byte // for either, and kept for the next message
}

// maxKeptBuffer is the largest buffer that a parsedValue keeps between messages.
const maxKeptBuffer = 256 << 10

func (v *parsedValue) release() {
	if v.triedXML || v.triedJSON || v.decoded != nil {
		v.xml.Release()
		*v = parsedValue{buffer: v.buffer}
	}
}

func (v *parsedValue) decode(m *broker.Message) ([]byte, error) {
	if v.decoded == nil {
		text, err := m.Schema().AppendJSON(v.buffer[:0], m.Value)
		if err != nil {
			return nil, err
		}
		if v.decoded = text; cap(text) <= maxKeptBuffer {
			v.buffer = text
		}
	}
	return v.decoded, nil
}

func (v *parsedValue) isXML(value []byte) (bool, error) {
	if !v.triedXML {
		v.triedXML = true
		if parsed, err := xmldoc.Parse(value); err != nil {
			v.xmlErr = err
		} else {
			v.xml = *parsed
		}
	}
	return isWellFormed(v.xmlErr, xmldoc.ErrMalformed)
}

func (v *parsedValue) isJSON(value []byte) (bool, error) {
	if !v.triedJSON {
		v.triedJSON = true
		v.json, v.jsonErr = jsonpath.Parse(value)
	}
	return isWellFormed(v.jsonErr, jsonpath.ErrMalformed)
}

func isWellFormed(parseErr, malformed error) (bool, error) {
	if errors.Is(parseErr, malformed) {
		return false, nil
	}
	return parseErr == nil, parseErr
}

// lookUp evaluates f on value.
func (v *parsedValue) lookUp(f *field, value []byte, limits xmldoc.Limits) (text []byte, found bool, err error) {
	if f.xml != nil {
		if ok, err := v.isXML(value); !ok {
			return nil, false, err
		}
		return f.xml.AppendValue(nil, &v.xml, limits)
	}
	if len(value) > limits.MaxBytes/f.passes {
		return nil, false, xmldoc.ErrMemory
	}
	if ok, err := v.isJSON(value); !ok {
		return nil, false, err
	}
	s, found := f.json.Value(v.json)
	return []byte(s), found, nil
}

// asJSON returns value as JSON in UTF-8, or nil if it is neither JSON nor XML. The time that it
// takes is linear in the size of value.
func (v *parsedValue) asJSON(value []byte, converter *xmldoc.Converter, maxBytes int) (_ []byte, err error) {
	if !v.converted && len(value) > 0 {
		v.text, err = v.convert(value, converter, maxBytes)
		v.converted = err == nil
	}
	return v.text, err
}

func (v *parsedValue) convert(value []byte, converter *xmldoc.Converter, maxBytes int) (text []byte, err error) {
	if value[0] != '<' {
		switch ok, err := v.isJSON(value); {
		case err != nil:
			return nil, err
		case ok && value[0] < utf8.RuneSelf:
			return value, nil
		case ok:
			text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), value)
			return text, err
		}
	}
	// Brackets and escapes can make the JSON about twice as long.
	if len(value) > maxBytes/2 {
		return nil, xmldoc.ErrMemory
	}
	if ok, err := v.isXML(value); !ok {
		return nil, err
	}
	text, err = converter.AppendJSON(v.buffer[:0], &v.xml)
	if cap(text) <= maxKeptBuffer {
		v.buffer = text
	}
	return text, err
}
