package avro

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

// A class is what kind of value is offered to a field.
type class uint8

const (
	aNull class = iota
	aBoolean
	aNumber
	aString
	someBytes
	aTime
	aDuration
	anArray
	anObject
)

var classNames = [...]string{"null", "a boolean", "a number", "a string", "bytes", "a time", "a duration", "an array", "an object"}

// An origin is where a value comes from, which decides how a string spells bytes.
type origin uint8

const (
	fromJSON    origin = iota // in base64
	fromDefault               // a character for each byte; a default is of the stored type, whatever the logical one
	fromGo                    // as they are
)

// A scalar is a value to encode.
type scalar struct {
	class    class
	origin   origin
	exact    bool   // a float must not round it
	text     []byte // of a boolean, a number, a string or bytes
	time     time.Time
	duration time.Duration
}

var (
	errRounded = errors.New("the number would be rounded")
	errUUID    = errors.New("the string isn't a UUID")
)

// A wrongType is the error for a value of a class that the field never takes.
type wrongType struct {
	want *node
	got  class
}

func (e wrongType) Error() string {
	return fmt.Sprintf("the value is %s, and the schema has %s", classNames[e.got], e.want)
}

// appendScalar appends v in n's encoding. With an error, what it has appended means nothing.
func (n *node) appendScalar(out []byte, v *scalar) ([]byte, error) {
	numeric := v.class == aNumber || v.class == aString && v.origin != fromDefault
	if n.logical != plain {
		switch text := v.class == aString && v.origin != fromDefault; {
		case n.isDecimal() && numeric:
			return n.appendDecimal(out, v.text)
		case n.isTime() && (text || v.class == aTime || v.class == aDuration && n.logical == timeOfDay):
			stored, err := n.timeFrom(v)
			return binary.AppendVarint(out, stored), err
		case n.logical == uuid && text:
			id, ok := parseUUID(v.text)
			if !ok {
				return out, errUUID
			}
			if n.kind == kindFixed {
				return append(out, id[:]...), nil
			}
		case n.logical == uuid && n.kind == kindString && v.class == someBytes && len(v.text) == 16:
			return appendUUID(binary.AppendVarint(out, 36), v.text), nil
		}
	}
	switch k := n.kind; {
	case k == kindString && (v.class == aString || v.class == someBytes):
		return appendText(out, v.text)
	case (k == kindInt || k == kindLong) && numeric:
		i, err := codec.ParseInt(v.text, n.bits())
		return binary.AppendVarint(out, i), err
	case (k == kindFloat || k == kindDouble) && (numeric || v.class == aString):
		f, err := codec.ParseFloat(v.text, n.bits())
		if err == nil && v.exact && !spells(v.text, f, n.bits()) {
			err = errRounded
		}
		return n.appendFloat(out, f), err
	case k == kindEnum && v.class == aString:
		i, has := n.index[string(v.text)]
		if !has {
			return out, errSymbol
		}
		return binary.AppendVarint(out, int64(i)), nil
	case k == kindBoolean && v.class == aBoolean:
		if v.text[0] == 't' {
			return append(out, 1), nil
		}
		return append(out, 0), nil
	case (k == kindBytes || k == kindFixed) && (v.class == aString || v.class == someBytes):
		return n.appendBytes(out, v)
	case k == kindNull && v.class == aNull:
		return out, nil
	}
	return out, wrongType{n, v.class}
}

func (n *node) bits() int {
	if n.kind == kindInt || n.kind == kindFloat {
		return 32
	}
	return 64
}

func (n *node) timeFrom(v *scalar) (int64, error) {
	switch v.class {
	case aTime:
		return n.fromTime(v.time)
	case aDuration:
		return n.fromParts(int64(v.duration/time.Second), int64(v.duration%time.Second))
	}
	stored, err := codec.ParseInt(v.text, n.bits())
	if errors.Is(err, codec.ErrNotNumber) {
		return n.parseTime(v.text)
	}
	return stored, err
}

func appendText(out, text []byte) ([]byte, error) {
	if !utf8.Valid(text) {
		return out, codec.ErrUTF8
	}
	return append(binary.AppendVarint(out, int64(len(text))), text...), nil
}

func (n *node) appendFloat(out []byte, f float64) []byte {
	if n.kind == kindFloat {
		return binary.LittleEndian.AppendUint32(out, math.Float32bits(float32(f)))
	}
	return binary.LittleEndian.AppendUint64(out, math.Float64bits(f))
}

// spells reports whether a number's text is f, a float of that size: in its shortest form, as a double, or as a whole number.
func spells(text []byte, f float64, size int) bool {
	want, err := codec.ParseNumber(text)
	if err != nil {
		return math.IsNaN(f) || math.IsInf(f, 0)
	}
	var buffer [32]byte
	is := func(format byte, decimals, size int) bool {
		got, err := codec.ParseNumber(strconv.AppendFloat(buffer[:0], f, format, decimals, size))
		return err == nil && got.Equal(&want)
	}
	return is('e', -1, size) || is('e', -1, 64) || f == math.Trunc(f) && is('f', 0, 64)
}

func (n *node) appendBytes(out []byte, v *scalar) (_ []byte, err error) {
	start := len(out)
	switch v.origin {
	case fromJSON:
		out, err = codec.AppendFromBase64(out, v.text)
	case fromGo:
		out = append(out, v.text...)
	case fromDefault:
		for _, c := range string(v.text) {
			if c > 0xff {
				return out, errors.New("a character is no byte")
			}
			out = append(out, byte(c))
		}
	}
	switch size := len(out) - start; {
	case err != nil:
		return out, err
	case n.kind == kindBytes:
		return insertLong(out, start, size), nil
	case size != n.size:
		return out, fmt.Errorf("the value has %d bytes, and %s has %d", size, n, n.size)
	}
	return out, nil
}

func insertLong(out []byte, at, n int) []byte {
	var buffer [binary.MaxVarintLen64]byte
	return slices.Insert(out, at, binary.AppendVarint(buffer[:0], int64(n))...)
}

func (n *node) appendDecimal(out, text []byte) ([]byte, error) {
	number, err := codec.ParseNumber(text)
	if err != nil {
		return out, err
	}
	scale := n.scale
	if n.logical != decimal {
		scale = number.Scale()
	}
	if n.logical == variableDecimal {
		out = binary.AppendVarint(out, int64(scale))
	}
	start := len(out)
	if out, err = number.AppendUnscaled(out, n.precision, scale); err != nil {
		return out, err
	}
	if n.kind == kindFixed { // the precision has seen to it that the number fits
		sign := []byte{byte(int8(out[start]) >> 7)}
		if n.size > codec.MaxDecimalDigits {
			return out, codec.ErrLongDecimal
		}
		return slices.Insert(out, start, bytes.Repeat(sign, n.size-(len(out)-start))...), nil
	}
	out = insertLong(out, start, len(out)-start)
	if n.logical == bigDecimal {
		out = binary.AppendVarint(out, int64(scale))
		out = insertLong(out, start, len(out)-start)
	}
	return out, nil
}

func parseUUID(text []byte) (id [16]byte, ok bool) {
	if len(text) != 36 {
		return id, false
	}
	done := 0
	for hyphens, size := range uuidGroups {
		group := text[2*done+hyphens:]
		if _, err := hex.Decode(id[done:], group[:2*size]); err != nil || len(group) > 2*size && group[2*size] != '-' {
			return id, false
		}
		done += size
	}
	return id, true
}
