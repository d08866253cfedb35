// Package jsonschema adds JSON Schema to the formats of package schema. Import it for that effect:
//
//	import _ "github.com/waybill-go/waybill/schema/jsonschema"
//
// A sender checks each value against its schema, and stores it as it is. A reader checks only
// that the value is JSON. A schema without "$schema" is of draft 7. Its references come from
// the registry, and never from a file or the network.
package jsonschema

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/waybill-go/waybill/internal/jsonpath"
	"github.com/waybill-go/waybill/schema/internal/codec"
)

func init() { codec.Formats[codec.JSON] = codec.Format{Compile: compile} }

var errTooLarge = fmt.Errorf("the value is larger than %d MiB", codec.MaxJSONBytes>>20)

// A schema is its own only Type.
type schema struct {
	title string
	// keepsType says that codec.TypeMember is one of the schema's own properties, as in JSON-LD.
	keepsType bool
	documents documents

	// usable builds the first validator. Only senders need one, so a schema that
	// we can't validate with, such as one with a look-ahead in a pattern, stops no reader.
	usable func() error
	idle   chan *validator
}

func compile(source *codec.Source) (codec.Schema, error) {
	docs, err := readDocuments(source)
	if err != nil {
		return nil, err
	}
	s := &schema{documents: docs, idle: make(chan *validator, 2*runtime.GOMAXPROCS(0))}
	root, _ := docs[rootURL].(map[string]any)
	properties, _ := root["properties"].(map[string]any)
	s.title, _ = root["title"].(string)
	_, s.keepsType = properties[codec.TypeMember]
	s.usable = sync.OnceValue(func() error {
		v, err := newValidator(docs)
		if err == nil {
			s.idle <- v
		}
		return err
	})
	return s, nil
}

func (s *schema) TypeAt([]byte) (codec.Type, int, error) { return s, 0, nil }

func (s *schema) TypeNamed(name string) (codec.Type, []byte, error) {
	if name != "" && name != s.title {
		return nil, nil, fmt.Errorf("the schema's title is %.200q, and not %.200q", s.title, name)
	}
	return s, nil, nil
}

func (s *schema) Name() string { return s.title }

func (s *schema) AppendJSON(dst, data []byte, _ []string) ([]byte, error) {
	if len(data) > codec.MaxJSONBytes {
		return dst, errTooLarge
	}
	doc, err := jsonpath.Parse(data)
	return append(dst, doc.Bytes()...), err
}

func (s *schema) AppendFromJSON(dst, text []byte) ([]byte, error) {
	if len(text) > codec.MaxJSONBytes {
		return dst, errTooLarge
	}
	p := parser{}
	value, err := p.parse(text)
	if err != nil {
		return dst, err
	}
	if top, _ := value.(map[string]any); !s.keepsType && top[codec.TypeMember] == s.title {
		delete(top, codec.TypeMember)
		text = withoutTypeMember(text)
	}
	v, err := s.takeValidator()
	if err != nil {
		return dst, err
	}
	err = v.validate(value, len(text), p.deepest)
	select {
	case s.idle <- v:
	default:
	}
	if err != nil {
		return dst, err
	}
	return append(dst, text...), nil
}

func (s *schema) takeValidator() (*validator, error) {
	if err := s.usable(); err != nil {
		return nil, err
	}
	select {
	case v := <-s.idle:
		return v, nil
	default:
		return newValidator(s.documents)
	}
}

// withoutTypeMember copies an object's other members.
func withoutTypeMember(object []byte) []byte {
	rest := []byte("{")
	for name, value := range gjson.ParseBytes(object).ForEach {
		if name.Str != codec.TypeMember {
			rest = fmt.Appendf(rest, "%s:%s,", name.Raw, value.Raw)
		}
	}
	return append(bytes.TrimSuffix(rest, []byte(",")), '}')
}

func (*schema) Decode([]byte, any) error { return errors.ErrUnsupported }

func (*schema) AppendFromGo(dst []byte, _ any) ([]byte, error) { return dst, errors.ErrUnsupported }
