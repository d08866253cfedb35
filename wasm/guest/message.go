package guest

import (
	"encoding/json"
	"time"
)

// A Message is one entry of a partition's log. In Key, Value and header values,
// nil differs from empty. The Message and its byte slices are valid until the
// function returns; strings may be kept.
type Message struct {
	Topic   string
	Key     []byte
	Value   []byte // nil is a tombstone
	Headers []Header
	Time    time.Time

	Partition int32
	Offset    int64

	declared *declaration      // set inside a module
	fields   map[string]string // set by SetField, in a unit test
	json     []byte            // set by SetJSON, in a unit test
}

// A Header is a named value. Headers keep their order, and a name may repeat.
type Header struct {
	Key   string
	Value []byte
}

// Header returns the value of the last header called key.
func (m *Message) Header(key string) (value []byte, ok bool) {
	for i := len(m.Headers) - 1; i >= 0; i-- {
		if m.Headers[i].Key == key {
			return m.Headers[i].Value, true
		}
	}
	return nil, false
}

// Field returns a field declared with [XPath] or [JSONPath]. The host evaluates
// it now, so a message whose fields aren't asked for is never parsed. A field
// is absent if its path finds nothing or the value is malformed. If the host
// can't read a value that may be well-formed, the message fails. Field panics
// on a name that wasn't declared.
func (m *Message) Field(name string) (value string, ok bool) {
	if m.declared != nil {
		return hostField(m.declared.fieldIndex(name))
	}
	value, ok = m.fields[name]
	return value, ok
}

// SetField gives a field to a Message made by a unit test, where there is no
// host to evaluate paths.
func (m *Message) SetField(name, value string) {
	if m.fields == nil {
		m.fields = map[string]string{}
	}
	m.fields[name] = value
}

// JSON returns the message's value as JSON. The host converts XML, so a module needs no XML
// parser, and passes JSON on. There is none for a tombstone, or for a value that is neither. If the
// host can't read a value that may be well-formed, the message fails.
func (m *Message) JSON() (text []byte, ok bool) {
	switch {
	case m.declared != nil:
		return hostJSON()
	case m.json != nil:
		return m.json, true
	case json.Valid(m.Value):
		return m.Value, true
	}
	return nil, false
}

// SetJSON gives the result of [Message.JSON] to a Message made by a unit test, where there is no
// host to convert XML. A Value that is JSON already doesn't need it.
func (m *Message) SetJSON(text string) { m.json = []byte(text) }
