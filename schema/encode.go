package schema

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/jsonpath"
	"github.com/waybill-go/waybill/schema/internal/codec"
)

// A FieldError says which part of a value doesn't fit its schema. Its Path is a JSON path.
type FieldError = codec.FieldError

// An Encoder is a sender's or a pipe's Encoder or KeyEncoder. It refuses what doesn't fit the schema
// with a [*FieldError], and drops or rounds nothing. It is safe for concurrent use.
type Encoder struct {
	registry *Registry
	subject  Subject
	part     string // "key" or "value"

	mu sync.RWMutex
	// writers has the versions that have been the latest, and first the one that fitted last.
	writers map[destination][]*writer
}

type destination struct{ topic, record string }

// Encoder returns an encoder of values. It makes no request until it is used.
func (r *Registry) Encoder(s Subject) *Encoder {
	return &Encoder{registry: r, subject: s, part: "value", writers: map[destination][]*writer{}}
}

// KeyEncoder returns an encoder of keys. A key is the text of a string, or else JSON.
//
// The schema's id is part of the key, so another version would move every key to another partition.
// A subject that has several versions therefore needs its Version or ID fixed.
func (r *Registry) KeyEncoder(s Subject) *Encoder {
	e := r.Encoder(s)
	e.part = "key"
	return e
}

// Encode implements sender.Encoder, for a value in JSON.
func (e *Encoder) Encode(ctx context.Context, topic string, value []byte) ([]byte, error) {
	if e.part == "key" {
		return e.encodeKey(ctx, topic, value)
	}
	doc, err := jsonpath.Parse(value)
	if err != nil {
		if (&broker.Message{Value: value}).Framed() {
			err = errors.New("the value is encoded already, and must be given as JSON")
		}
		return nil, err
	}
	text := doc.Bytes()
	stored, _, err := e.encode(ctx, topic, recordIn(text), func(w *writer) ([]byte, error) { return w.fromJSON(text) })
	return stored, err
}

// EncodeObject implements sender.ObjectEncoder. A struct with avro tags and a generated Protobuf
// message are encoded directly, and any other value by way of encoding/json.
func (e *Encoder) EncodeObject(ctx context.Context, topic string, v any) ([]byte, broker.Schema, error) {
	toJSON := sync.OnceValues(func() ([]byte, error) { return marshal(v) })
	record := recordOf(v)
	if _, isRaw := v.(json.RawMessage); isRaw || record == "" && reflect.ValueOf(v).Kind() == reflect.Map {
		text, _ := toJSON() // the error comes again below
		record = recordIn(text)
	}
	return e.encode(ctx, topic, record, func(w *writer) ([]byte, error) {
		stored, err := w.typ.AppendFromGo(w.newFrame(512), v)
		if !errors.Is(err, errors.ErrUnsupported) {
			return stored, err
		}
		text, err := toJSON()
		if err != nil {
			return nil, err
		}
		return w.fromJSON(text)
	})
}

func (e *Encoder) encodeKey(ctx context.Context, topic string, key []byte) ([]byte, error) {
	quoted, err := codec.AppendString(nil, key) // as other clients quote it, since the bytes pick the partition
	if err != nil {
		return nil, errors.New("the key isn't text in UTF-8")
	}
	var compact bytes.Buffer // white space must not pick the partition either
	isJSON, record := json.Compact(&compact, key) == nil, ""
	if isJSON {
		record = recordIn(key)
	}
	stored, _, err := e.encode(ctx, topic, record, func(w *writer) ([]byte, error) {
		stored, err := w.fromJSON(quoted)
		if err != nil && isJSON {
			return w.fromJSON(compact.Bytes())
		}
		return stored, err
	})
	return stored, err
}

// marshal escapes no more than JSON needs, since with JSON Schema the text is what is stored.
func marshal(v any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSpace(text.Bytes()), err
}

func recordIn(text []byte) string {
	if !bytes.Contains(text, []byte(`"`+codec.TypeMember+`"`)) { // much faster than the look-up
		return ""
	}
	return gjson.GetBytes(text, gjson.Escape(codec.TypeMember)).Str
}

func recordOf(v any) (name string) {
	if named, ok := v.(interface{ RecordName() string }); ok {
		return named.RecordName()
	}
	for _, format := range codec.Formats {
		if format.NameOf != nil {
			name = cmp.Or(name, format.NameOf(v))
		}
	}
	return name
}
