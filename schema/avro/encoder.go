package avro

import (
	"errors"
	"fmt"
	"sync"

	"github.com/go-faster/jx"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

var (
	errUnknown  = errors.New("the schema has no such field")
	errRepeated = errors.New("the member is there twice")
	errMissing  = errors.New("it is missing, and has no default")
	errDefaults = errors.New("the defaults of the missing fields are too large")
)

// An encoder writes Avro's binary encoding, from JSON or from a Go value.
type encoder struct {
	out []byte

	in             jx.Decoder
	origin         origin // of in's text
	halfSurrogates bool   // it has an escape that stands for no character

	defaults int      // the cost of those written so far
	spans    []span   // where the fields of the open records lie in out
	names    [][]byte // the members of the open maps
	scratch  []byte
}

type span struct{ start, end int }

var encoders = sync.Pool{New: func() any { return new(encoder) }}

func newEncoder(dst []byte) *encoder {
	e := encoders.Get().(*encoder)
	e.out = dst
	return e
}

func (e *encoder) release() {
	if cap(e.scratch) > 1<<16 || cap(e.spans) > 1<<12 || cap(e.names) > 1<<8 {
		return
	}
	clear(e.names[:cap(e.names)])
	*e = encoder{spans: e.spans[:0], names: e.names[:0], scratch: e.scratch}
	encoders.Put(e)
}

// fillIn writes the default of a field that is missing.
func (e *encoder) fillIn(f *field, depth int) error {
	if f.defaultJSON == nil {
		return errMissing
	}
	e.defaults += len(f.defaultJSON) + 16
	if e.origin == fromDefault { // a record's default may leave out fields that have defaults, and so double at each level
		e.defaults += 256
	}
	if e.defaults > codec.MaxJSONBytes {
		return errDefaults
	}
	in, origin := e.in, e.origin
	e.in, e.origin = jx.Decoder{}, fromDefault
	e.in.ResetBytes(f.defaultJSON)
	err := e.json(f.node, depth)
	e.in, e.origin = in, origin
	if err != nil && origin != fromDefault {
		return fmt.Errorf("it is missing, and its default can't be used: %w", err)
	}
	return err
}

// endItems finishes an array or a map whose items lie after start, as one block.
func (e *encoder) endItems(start, count int) {
	if count > 0 {
		e.out = insertLong(e.out, start, count)
	}
	e.out = append(e.out, 0)
}
