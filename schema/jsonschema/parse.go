package jsonschema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/go-faster/jx"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

// maxDigits limits a number's length and its exponent, since numbers are compared as exact fractions.
const maxDigits = 1000

var (
	errRepeated = errors.New("the member is repeated")
	errTooDeep  = fmt.Errorf("nested deeper than %d levels", codec.MaxDepth)
	errNumber   = fmt.Errorf("the number has over %d digits, or an exponent beyond that", maxDigits)
)

// A parser reads valid JSON into the values that the validator takes. It refuses a repeated
// member, since a reader might take the one that wasn't checked.
type parser struct {
	deepest int
	// schemas counts the objects and booleans, which in a schema's text may each be a schema.
	schemas int
}

func (p *parser) parse(text []byte) (any, error) { return p.value(jx.DecodeBytes(text), 0) }

func (p *parser) value(d *jx.Decoder, depth int) (any, error) {
	kind := d.Next()
	if kind == jx.Object || kind == jx.Array {
		if depth == codec.MaxDepth {
			return nil, errTooDeep
		}
		p.deepest = max(p.deepest, depth+1)
	}
	switch kind {
	case jx.Object:
		p.schemas++
		return p.object(d, depth+1)
	case jx.Array:
		return p.array(d, depth+1)
	case jx.String:
		return d.Str()
	case jx.Number:
		return number(d)
	case jx.Bool:
		p.schemas++
		return d.Bool()
	default:
		return nil, d.Null()
	}
}

func (p *parser) object(d *jx.Decoder, depth int) (any, error) {
	members, err := d.ObjIter()
	if err != nil {
		return nil, err
	}
	object := map[string]any{}
	for members.Next() {
		name := string(members.Key())
		if _, repeated := object[name]; repeated {
			return nil, codec.In(name, errRepeated)
		}
		if object[name], err = p.value(d, depth); err != nil {
			return nil, codec.In(name, err)
		}
	}
	return object, members.Err()
}

func (p *parser) array(d *jx.Decoder, depth int) (any, error) {
	elements, err := d.ArrIter()
	if err != nil {
		return nil, err
	}
	array := []any{}
	for elements.Next() {
		element, err := p.value(d, depth)
		if err != nil {
			return nil, codec.In(strconv.Itoa(len(array)), err)
		}
		array = append(array, element)
	}
	return array, elements.Err()
}

func number(d *jx.Decoder) (any, error) {
	text, err := d.Raw()
	if err != nil {
		return nil, err
	}
	text = bytes.TrimSpace(text)
	exponent := 0
	if i := bytes.IndexAny(text, "eE"); i >= 0 {
		exponent, err = strconv.Atoi(string(text[i+1:]))
	}
	if err != nil || len(text) > maxDigits || exponent > maxDigits || exponent < -maxDigits {
		return nil, errNumber
	}
	return json.Number(text), nil
}
