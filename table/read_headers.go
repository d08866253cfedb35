package table

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/waybill-go/waybill/broker"
)

const maxHeaders = 100_000

var errHeaders = errors.New(`want {"name": "text"} or [{"key": "name", "value": "text"}]`)

// headers reads a row's headers in their order, with any that repeat.
func (r *jsonReader) headers(m *broker.Message) (err error) {
	defer r.in.Restore(r.in.Limit("the field", maxFieldMiB))
	add := func(key, value []byte) error {
		switch {
		case key == nil:
			return errors.New("no key")
		case len(m.Headers) == maxHeaders:
			return fmt.Errorf("a row has at most %d", maxHeaders)
		}
		m.Headers = append(m.Headers, broker.Header{Key: string(key), Value: value})
		return nil
	}
	switch r.Next() {
	case jx.Null:
		err = r.skip()
	case jx.Object:
		err = r.members(func(name []byte) error {
			if !utf8.Valid(name) {
				return errNotUTF8
			}
			key := append([]byte{}, name...)
			value, err := r.bytes()
			return cmp.Or(err, add(key, value))
		})
	case jx.Array:
		err = r.headerList(add)
	default:
		err = errHeaders
	}
	if err != nil {
		return fmt.Errorf("header: %w", err)
	}
	return nil
}

// headerList reads headers from a JSON array. That holds objects with a key and a value, or [key,
// value] pairs as from Python, or alternating keys and values as from kcat.
func (r *jsonReader) headerList(add func(key, value []byte) error) error {
	var key []byte // a key that has been read, while its value comes next
	readKeyOrValue := func() (err error) {
		if key != nil {
			value, err := r.bytes()
			err, key = cmp.Or(err, add(key, value)), nil
			return err
		}
		if r.Next() != jx.String {
			return errHeaders
		}
		key, err = r.bytes()
		return err
	}
	requireValue := func(err error) error {
		if err == nil && key != nil {
			return errHeaders
		}
		return err
	}
	return requireValue(r.elements(func() error {
		switch {
		case key == nil && r.Next() == jx.Object:
			return r.headerObject(add)
		case key == nil && r.Next() == jx.Array:
			return requireValue(r.elements(readKeyOrValue))
		}
		err := readKeyOrValue()
		if bytes.ContainsAny(key, "=:") { // ["a=1", "b=2"] is two headers, not one
			return errHeaders
		}
		return err
	}))
}

func (r *jsonReader) headerObject(add func(key, value []byte) error) error {
	var p keyValue
	err := r.fields(func(name string) error {
		if name == "name" { // as Confluent's REST API has it
			name = "key"
		}
		return p.read(r, name)
	})
	return cmp.Or(err, p.check(), add(p.key, p.value))
}
