package schema

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/schema/internal/codec"
)

// Resolve implements broker.Registry. Readers call it, and a program needs to only for a
// message that it has kept somewhere else.
func (r *Registry) Resolve(ctx context.Context, m *broker.Message) error {
	m.Schemas = nil
	if m.Framed() {
		header, _ := m.Header(broker.ValueSchemaHeader)
		value, err := r.decoderFor(ctx, header, m.Value, m.Time)
		if err != nil {
			return err
		}
		m.Schemas = &value.ofValue
	}
	if !r.cfg.Keys || m.Key == nil {
		return nil
	}
	if header, _ := m.Header(broker.KeySchemaHeader); len(header) > 0 || len(m.Key) >= frameSize && m.Key[0] == magicNumber {
		key, err := r.decoderFor(ctx, header, m.Key, m.Time)
		if err != nil {
			return err
		}
		m.Schemas = &broker.Schemas{Key: key, Value: m.Schema()}
	}
	return nil
}

// decoderFor returns a decoder that fails if the message is at fault, and an error if it isn't.
func (r *Registry) decoderFor(ctx context.Context, header, stored []byte, written time.Time) (*decoder, error) {
	frame := stored
	if len(header) > 0 {
		frame = header
	}
	id, rest, err := parseFrame(frame)
	if err != nil {
		return failing(id, err), nil
	}
	c, err := r.schemaOf(ctx, id, written)
	if err != nil {
		for _, ours := range []error{ctx.Err(), broker.ErrUnavailable, broker.ErrAuth, broker.ErrClosed, errors.ErrUnsupported} {
			if errors.Is(err, ours) {
				return nil, err
			}
		}
		return failing(id, err), nil
	}
	if len(header) > 0 && c.format != Protobuf { // only Protobuf's indexes move to the header
		rest = stored
	}
	return c.decoderAt(rest, len(header) > 0), nil
}

// compiled is a schema that is ready for use.
type compiled struct {
	codec.Schema
	id        schemaID
	format    Format
	writeRule *rule

	decoders [2]sync.Map // by codec.Type, for a frame in the data and in a header
}

// decoderAt returns the same decoder for all data of one type, so that resolving allocates nothing.
func (c *compiled) decoderAt(data []byte, inHeader bool) *decoder {
	t, _, err := c.TypeAt(data)
	if err != nil {
		return failing(c.id, fmt.Errorf("schema %s: %w", c.id, err))
	}
	decoders := &c.decoders[0]
	if inHeader {
		decoders = &c.decoders[1]
	}
	d, known := decoders.Load(t)
	if !known {
		d, _ = decoders.LoadOrStore(t, newDecoder(decoder{id: c.id, schema: c.Schema, typ: t, inHeader: inHeader}))
	}
	return d.(*decoder)
}

// A decoder implements broker.Schema.
type decoder struct {
	id       schemaID
	schema   codec.Schema
	typ      codec.Type
	inHeader bool
	err      error          // why there is no typ
	ofValue  broker.Schemas // for the messages whose value it decodes, and whose key has no schema
}

func newDecoder(d decoder) *decoder {
	d.ofValue.Value = &d
	return &d
}

func failing(id schemaID, err error) *decoder { return newDecoder(decoder{id: id, err: err}) }

func (d *decoder) ID() int { return int(d.id.number) }

func (d *decoder) Name() string {
	if d.err != nil {
		return ""
	}
	return d.typ.Name()
}

func (d *decoder) AppendJSON(dst, stored []byte, path ...string) ([]byte, error) {
	data, err := d.unframe(stored)
	if err != nil {
		return dst, err
	}
	text, err := d.typ.AppendJSON(dst, data, path)
	if err != nil {
		return dst, d.explain(err)
	}
	return text, nil
}

func (d *decoder) Decode(stored []byte, v any) error {
	data, err := d.unframe(stored)
	if err != nil {
		return err
	}
	if named, ok := v.(interface{ RecordName() string }); ok && d.Name() != "" && named.RecordName() != d.Name() {
		return d.explain(fmt.Errorf("the value is a %s, and a %T is for %s", d.Name(), v, named.RecordName()))
	}
	if err := d.typ.Decode(data, v); err != nil {
		return d.explain(err)
	}
	return nil
}

func (d *decoder) explain(err error) error { return fmt.Errorf("decode with schema %s: %w", d.id, err) }

// unframe checks the frame again, since a program may have given the message another value.
func (d *decoder) unframe(stored []byte) ([]byte, error) {
	if d.err != nil || d.inHeader {
		return stored, d.err
	}
	if id, rest, err := parseFrame(stored); err == nil && id == d.id {
		if t, length, err := d.schema.TypeAt(rest); err == nil && t == d.typ {
			return rest[length:], nil
		}
	}
	return nil, d.explain(errors.New("the message has been changed since it was read; set its Schemas to nil"))
}
