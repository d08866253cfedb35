// Package avro adds Avro to package schema. Import it for its side effect:
//
//	import _ "github.com/waybill-go/waybill/schema/avro"
//
// A struct with avro tags is encoded and decoded directly. Every other Go value goes by way of JSON.
//
//	type Order struct {
//		No     string    `avro:"order_no"`
//		Total  *big.Rat  `avro:"total"`          // a decimal; a string or a json.Number works too
//		Placed time.Time `avro:"placed"`         // a timestamp or a date
//		Note   *string   `avro:"note"`           // ["null", "string"]
//		Status string    `avro:"status,omitzero"` // when empty, the field's default
//		Seen   bool      `avro:"-"`
//	}
//
// Decoding skips the fields that the struct lacks, and zeroes those that the writer's schema lacks.
// Encoding gives the fields that the struct lacks their defaults, and refuses those that the schema
// lacks. Neither rounds a number or a time.
package avro

import (
	"encoding/binary"
	"fmt"
	"sync"

	library "github.com/twmb/avro"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

func init() { codec.Formats[codec.Avro] = codec.Format{Compile: compile} }

// A schema implements codec.Schema.
type schema struct {
	root    *node
	library *library.Schema
	whole   *valueType
	records []*valueType // by branch, of a union at the root
	// unbounded says that a few bytes could stand for a very deep or very large value.
	unbounded bool
	targets   sync.Map // a *target for each reflect.Type
}

// A valueType implements codec.Type.
type valueType struct {
	*schema
	// branch is the record, if one was picked from a union at the root. Otherwise it is -1.
	branch int
}

func compile(source *codec.Source) (codec.Schema, error) {
	parsed, err := parse(source)
	if err != nil {
		return nil, err
	}
	root, unbounded, err := buildTree(parsed.Root())
	if err != nil {
		return nil, err
	}
	s := &schema{root: root, library: parsed, unbounded: unbounded}
	s.whole = &valueType{s, -1}
	if root.kind == kindUnion {
		s.records = make([]*valueType, len(root.branches))
		for _, i := range root.records {
			s.records[i] = &valueType{s, i}
		}
	}
	if root.kind == kindBytes {
		return &rawBytes{s.whole}, nil
	}
	return s, nil
}

// TypeAt only looks at a union's index, which stays part of the data.
func (s *schema) TypeAt(data []byte) (codec.Type, int, error) {
	if i, n := binary.Varint(data); n > 0 && i >= 0 && i < int64(len(s.records)) && s.records[i] != nil {
		return s.records[i], 0, nil
	}
	return s.whole, 0, nil
}

func (s *schema) TypeNamed(name string) (codec.Type, []byte, error) {
	if name == "" || name == s.whole.Name() {
		return s.whole, nil, nil
	}
	if i, ok := s.root.recordNamed([]byte(name)); ok {
		return s.records[i], nil, nil
	}
	return nil, nil, fmt.Errorf("the schema has no record %.300q at its top", name)
}

func (t *valueType) Name() string {
	switch {
	case t.branch >= 0:
		return t.root.branches[t.branch].name
	case t.root.kind == kindRecord:
		return t.root.name
	}
	return ""
}

// encode appends what write makes of the node that t stands for.
func (t *valueType) encode(dst []byte, write func(*encoder, *node) error) ([]byte, error) {
	e := newEncoder(dst)
	defer e.release()
	n := t.root
	if t.branch >= 0 {
		n = e.enter(n, t.branch)
	}
	err := write(e, n)
	if err == nil && t.unbounded {
		err = check(t.root, e.out[len(dst):]) // write nothing that readers would refuse
	}
	if err != nil {
		return dst, asFieldError(err)
	}
	return e.out, nil
}

func asFieldError(err error) error {
	if _, ok := err.(*codec.FieldError); ok { //nolint:errorlint // nothing here wraps one
		return err
	}
	return &codec.FieldError{Err: err}
}
