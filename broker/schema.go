package broker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
)

// A Registry knows the schemas that messages name. A *schema.Registry is one.
type Registry interface {
	// Resolve sets m.Schemas, which stays nil if m names none. An error is never m's fault: the
	// registry can't be asked (ErrUnavailable), refuses the login, or ctx has ended. For a schema
	// that doesn't exist, m gets a Schema whose methods fail. A known schema is found even if ctx
	// has ended, and a request goes on after that, so that a later call has its answer.
	Resolve(ctx context.Context, m *Message) error
}

// Schemas are those of a message. Each is nil if that part isn't framed.
type Schemas struct{ Key, Value Schema }

// A Schema decodes what was written with it. It makes no requests, and is safe for concurrent use.
type Schema interface {
	// ID is the registry's number for the schema, or 0 if that is unknown.
	ID() int
	// Name is the full name of the record or message, or "" if it has none.
	Name() string
	// AppendJSON appends stored, a key or a value, as JSON. With a path of member names it
	// may leave out the members that are neither on the way there nor below it.
	AppendJSON(dst, stored []byte, path ...string) ([]byte, error)
	// Decode fills a v of the format's own kind, and returns errors.ErrUnsupported for any other.
	Decode(stored []byte, v any) error
}

// Test for these errors with errors.Is.
var (
	// ErrNoRegistry: a value is in a schema registry's frame, and was read without a Registry.
	ErrNoRegistry = errors.New("the value names a schema, and no schema registry is set")
	// ErrUnknownSchema: the registry has no such schema, subject or version.
	ErrUnknownSchema = errors.New("not registered")
)

// The headers in which a producer can name a schema, in place of a frame.
const (
	KeySchemaHeader   = "__key_schema_id"
	ValueSchemaHeader = "__value_schema_id"
)

// Framed reports whether m's value looks like a schema registry's: it starts with a zero
// byte and a 4-byte id, or a header names its schema.
func (m *Message) Framed() bool {
	if len(m.Value) >= 5 && m.Value[0] == 0 && m.Value[1] != '<' { // that would be XML in UTF-16
		return true
	}
	id, _ := m.Header(ValueSchemaHeader)
	return len(id) > 0 && m.Value != nil
}

// Schema returns the schema of m's value, or nil.
func (m *Message) Schema() Schema {
	if m.Schemas == nil || m.Value == nil {
		return nil
	}
	return m.Schemas.Value
}

// JSON returns a value that has a schema as JSON, and any other as it is. A framed
// value that was read without a Registry fails with ErrNoRegistry.
func (m *Message) JSON() ([]byte, error) {
	switch s := m.Schema(); {
	case s != nil:
		return s.AppendJSON(make([]byte, 0, 2*len(m.Value)), m.Value)
	case m.Framed():
		return nil, ErrNoRegistry
	}
	return m.Value, nil
}

// Decode fills v from m's value. Avro goes straight into a struct with avro tags, and Protobuf into
// a generated message. Any other v is filled from the JSON, with a json.Number for a number in an any.
func (m *Message) Decode(v any) error {
	if s := m.Schema(); s != nil {
		if err := s.Decode(m.Value, v); !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	text, err := m.JSON()
	if err != nil {
		return err
	}
	if text == nil {
		return errors.New("the message is a tombstone, which has no value")
	}
	if NeedsSchema(v) { // its fields would stay zero
		return fmt.Errorf("a %T is made for Avro or Protobuf, and the value has another format", v)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(v); err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("there is text after the JSON value")
	}
	return nil
}

// KeyText returns m's key. One that has a schema is decoded: a string gives its text, and anything else its JSON.
func (m *Message) KeyText() ([]byte, error) {
	if m.Schemas == nil || m.Schemas.Key == nil {
		return m.Key, nil
	}
	key, err := m.Schemas.Key.AppendJSON(nil, m.Key)
	var text string
	if err == nil && bytes.HasPrefix(key, []byte(`"`)) && json.Unmarshal(key, &text) == nil {
		return []byte(text), nil
	}
	return key, err
}

// NeedsSchema reports whether v is a Protobuf message, or a struct with avro tags and no json tags.
// encoding/json would give such a value other field names than its schema has.
func NeedsSchema(v any) bool {
	t := reflect.TypeOf(v)
	for t != nil && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t == nil || t.Kind() != reflect.Struct {
		return false
	}
	switch reflect.Zero(reflect.PointerTo(t)).Interface().(type) {
	case json.Marshaler, json.Unmarshaler:
		return false
	case interface{ ProtoMessage() }:
		return true
	}
	forAvro := false
	for f := range t.Fields() {
		if f.Tag.Get("json") != "" {
			return false
		}
		forAvro = forAvro || f.Tag.Get("avro") != ""
	}
	return forAvro
}
