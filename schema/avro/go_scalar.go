package avro

import (
	"encoding"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"strconv"
	"time"
	"unicode/utf8"

	library "github.com/twmb/avro"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

var (
	stringType       = reflect.TypeFor[string]()
	timeType         = reflect.TypeFor[time.Time]()
	durationType     = reflect.TypeFor[time.Duration]()
	ratType          = reflect.TypeFor[big.Rat]()
	numberType       = reflect.TypeFor[json.Number]()
	avroDurationType = reflect.TypeFor[library.Duration]()
)

func wrongGoType(n *node, v reflect.Value) error {
	return fmt.Errorf("the value is a Go %s, and the schema has %s", v.Type(), n)
}

func (e *encoder) goScalar(n *node, v reflect.Value) error {
	// A value of the field's own kind needs no conversion.
	switch {
	case n.kind == kindString && n.logical == plain && v.Type() == stringType && utf8.ValidString(v.String()):
		e.out = append(binary.AppendVarint(e.out, int64(v.Len())), v.String()...)
		return nil
	case v.CanInt() && (n.kind == kindLong || n.kind == kindInt && v.Int() == int64(int32(v.Int()))) && (n.logical == plain || v.Type() != durationType):
		e.out = binary.AppendVarint(e.out, v.Int())
		return nil
	case n.kind == kindDouble && v.CanFloat(), n.kind == kindFloat && v.Kind() == reflect.Float32:
		e.out = n.appendFloat(e.out, v.Float())
		return nil
	case n.kind == kindEnum && (v.CanInt() || v.CanUint()) && !goTypeOf(v.Type()).marshals:
		ordinal := v.Convert(reflect.TypeFor[int64]()).Int()
		if ordinal < 0 || ordinal >= int64(len(n.symbols)) {
			return errSymbol
		}
		e.out = binary.AppendVarint(e.out, ordinal)
		return nil
	}
	s := scalar{class: aNumber, origin: fromGo, exact: true, text: e.scratch[:0]}
	if err := s.set(n, v); err != nil {
		return err
	}
	e.scratch = s.text
	return e.scalar(n, &s)
}

// set makes s what v is, for a field of type n. It appends to s.text.
func (s *scalar) set(n *node, v reflect.Value) error {
	switch t, k := v.Type(), v.Kind(); {
	case !v.CanInterface():
		return wrongGoType(n, v)
	case t == timeType && n.has((*node).isTime):
		s.class = aTime
		s.time, _ = reflect.TypeAssert[time.Time](v)
	case t == durationType && n.has((*node).isTime):
		s.class, s.duration = aDuration, time.Duration(v.Int())
	case t == ratType:
		r := pointerTo(v).(*big.Rat)
		decimals, finite := r.FloatPrec()
		if !finite {
			return errRounded
		}
		s.text = append(s.text, r.FloatString(decimals)...)
	case t == numberType && n.kind != kindString:
		s.text = append(s.text, v.String()...)
	case t == avroDurationType:
		stored := v.Interface().(library.Duration).Bytes()
		s.class, s.text = someBytes, append(s.text, stored[:]...)
	case (k == reflect.Struct || t.PkgPath() != "") && goTypeOf(t).marshals && (k == reflect.Struct || n.has((*node).isText)):
		text, err := pointerTo(v).(encoding.TextMarshaler).MarshalText()
		if err != nil {
			return marshalError{t, err}
		}
		s.class, s.text = aString, append(s.text, text...)
	case k == reflect.String:
		s.class, s.text = aString, append(s.text, v.String()...)
	case k == reflect.Bool:
		s.class, s.text = aBoolean, strconv.AppendBool(s.text, v.Bool())
	case v.CanInt():
		s.text = strconv.AppendInt(s.text, v.Int(), 10)
	case v.CanUint():
		s.text = strconv.AppendUint(s.text, v.Uint(), 10)
	case v.CanFloat():
		s.text = appendGoFloat(s.text, v.Float(), t.Bits())
	case (k == reflect.Slice || k == reflect.Array) && t.Elem().Kind() == reflect.Uint8:
		if k == reflect.Array {
			v = reflect.ValueOf(pointerTo(v)).Elem()
		}
		s.class, s.text = someBytes, append(s.text, v.Bytes()...)
	default:
		return wrongGoType(n, v)
	}
	return nil
}

// has reports whether n, or a branch of it, is such a type.
func (n *node) has(is func(*node) bool) bool {
	for _, branch := range n.branches {
		if is(branch) {
			return true
		}
	}
	return is(n)
}

// isText reports whether n takes a value's MarshalText before its number or its bytes.
func (n *node) isText() bool { return n.kind == kindString || n.kind == kindEnum || n.isDecimal() }

func pointerTo(v reflect.Value) any {
	if v.CanAddr() {
		return v.Addr().Interface()
	}
	copied := reflect.New(v.Type())
	copied.Elem().Set(v)
	return copied.Interface()
}

// appendGoFloat appends f as codec.ParseFloat reads it, and a whole number with all of its digits.
func appendGoFloat(text []byte, f float64, size int) []byte {
	switch {
	case math.IsNaN(f) || math.IsInf(f, 0):
		quoted := codec.AppendFloat(nil, f, size)
		return append(text, quoted[1:len(quoted)-1]...)
	case f == math.Trunc(f) && math.Abs(f) <= 1<<64:
		return strconv.AppendFloat(text, f, 'f', 0, 64)
	}
	return codec.AppendFloat(text, f, size)
}

// A marshalError keeps its cause out of its text, since that may quote the value.
type marshalError struct {
	typ reflect.Type
	err error
}

func (e marshalError) Error() string { return fmt.Sprintf("%s.MarshalText failed", e.typ) }
func (e marshalError) Unwrap() error { return e.err }
