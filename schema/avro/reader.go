package avro

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

// maxEmpties is how many values that take no bytes a message may have, and one more for each of its bytes.
const maxEmpties = 1 << 16

var (
	errShort    = errors.New("the data is cut short, or a length in it is wrong")
	errTrailing = errors.New("there are bytes after the value")
	errVarint   = errors.New("an integer is too large for its type")
	errBranch   = errors.New("the union has no such branch")
	errBlock    = errors.New("a block's size is wrong")
	errDeep     = fmt.Errorf("the value nests more than %d deep", codec.MaxDepth)
	errEmpties  = fmt.Errorf("more than %d values take no bytes", maxEmpties)
	errLarge    = fmt.Errorf("the value is over the limit of %d MiB as JSON", codec.MaxJSONBytes>>20)
)

// A reader reads Avro's binary encoding.
type reader struct {
	data    []byte
	pos     int
	empties int // how many more are allowed
}

func newReader(data []byte) reader { return reader{data: data, empties: maxEmpties + len(data)} }

func (r *reader) long() (int64, error) {
	if r.pos < len(r.data) && r.data[r.pos] < 0x80 {
		c := int64(r.data[r.pos])
		r.pos++
		return c>>1 ^ -(c & 1), nil
	}
	n, length := binary.Varint(r.data[r.pos:])
	switch {
	case length == 0:
		return 0, errShort
	case length < 0:
		return 0, errVarint
	}
	r.pos += length
	return n, nil
}

// integer reads an int or a long.
func (r *reader) integer(k kind) (int64, error) {
	n, err := r.long()
	if k == kindInt && n != int64(int32(n)) {
		return 0, errVarint
	}
	return n, err
}

// choice reads the index of a branch or a symbol.
func (r *reader) choice(count int, outside error) (int, error) {
	i, err := r.long()
	if err == nil && uint64(i) >= uint64(count) {
		return 0, outside
	}
	return int(i), err
}

func (r *reader) take(length int64) ([]byte, error) {
	if uint64(length) > uint64(len(r.data)-r.pos) {
		return nil, errShort
	}
	start := r.pos
	r.pos += int(length)
	return r.data[start:r.pos], nil
}

// sized reads bytes or a string.
func (r *reader) sized() ([]byte, error) {
	length, err := r.long()
	if err != nil {
		return nil, err
	}
	return r.take(length)
}

// block returns the number of items in the next block of an array or a map, and 0 after the last one.
// *end starts as 0, and keeps where a block that has a size must end.
func (r *reader) block(end *int) (int, error) {
	if *end != 0 && *end != r.pos {
		return 0, errBlock
	}
	*end = 0
	count, err := r.long()
	if count < 0 {
		var content []byte
		content, err = r.sized()
		count, *end = -count, r.pos
		r.pos -= len(content)
	}
	if err == nil && uint64(count) > uint64(len(r.data)-r.pos+r.empties) {
		return 0, errShort
	}
	return int(count), err
}

// spend counts values that take no bytes.
func (r *reader) spend(empties int) error {
	if empties > r.empties {
		return errEmpties
	}
	r.empties -= empties
	return nil
}

// decimal reads any kind of decimal.
func (r *reader) decimal(n *node) (unscaled []byte, scale int, err error) {
	stored := int64(n.scale)
	if n.logical == variableDecimal {
		if stored, err = r.integer(kindInt); err != nil {
			return nil, 0, err
		}
	}
	if n.kind == kindFixed {
		unscaled, err = r.take(int64(n.size))
	} else {
		unscaled, err = r.sized()
	}
	if err == nil && n.logical == bigDecimal {
		inner := reader{data: unscaled}
		if unscaled, err = inner.sized(); err == nil {
			stored, err = inner.integer(kindInt)
		}
		err = inner.finish(err)
	}
	if err == nil && max(stored, -stored) > codec.MaxDecimalDigits {
		err = codec.ErrLongDecimal
	}
	return unscaled, int(stored), err
}

// finish returns err, or else an error if there is data left.
func (r *reader) finish(err error) error {
	if err == nil && r.pos < len(r.data) {
		return errTrailing
	}
	return err
}
