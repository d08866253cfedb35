package table

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/go-faster/jx"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/jsonpath"
)

// A rowSchema is the schema of a key or a value that a row has decoded already.
type rowSchema struct {
	id    int
	name  string
	isKey bool
}

func (s *rowSchema) ID() int                  { return s.id }
func (s *rowSchema) Name() string             { return s.name }
func (s *rowSchema) Decode([]byte, any) error { return errors.ErrUnsupported }

func (s *rowSchema) AppendJSON(dst, text []byte, _ ...string) ([]byte, error) {
	if !s.isKey {
		if _, err := jsonpath.Parse(text); err != nil { // a person may have edited it
			return dst, err
		}
	}
	return append(dst, text...), nil
}

// schema reads the field schema or key_schema.
func (r *jsonReader) schema(m *broker.Message, field string) error {
	if r.Next() == jx.Null {
		return r.skip()
	}
	s := &rowSchema{isKey: field == "key_schema"}
	if m.Schemas = cmp.Or(m.Schemas, new(broker.Schemas)); s.isKey {
		m.Schemas.Key = s
	} else {
		m.Schemas.Value = s
	}
	err := r.fields(func(name string) (err error) {
		text, err := r.text(name)
		switch {
		case err != nil:
		case name == "name":
			s.name = text
		case name == "id":
			var id int64
			id, err = wholeNumber(name, text, 31)
			s.id = int(id)
		default:
			err = fmt.Errorf("unknown field %q", name)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf(`%s: want {"id": 7, "name": "shop.Order"}: %w`, field, err)
	}
	return nil
}
