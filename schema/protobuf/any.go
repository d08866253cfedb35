package protobuf

import (
	"bytes"
	"errors"
	"sync"

	"github.com/go-faster/jx"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

// An Any is an object with "@type" and then its content's members, or "value" if that has a special
// form. A schema needn't import what its Any holds; such content is opaqueMember, in base64.
const opaqueMember = "@value"

var (
	errNoType      = errors.New(`a google.protobuf.Any needs a member "` + codec.TypeMember + `"`)
	errUnknownType = errors.New(`the schema doesn't import the type, so its content must be "` + opaqueMember + `", in base64`)
)

// wellKnown returns the messages that an Any may hold without an import.
var wellKnown func() *schema

func init() {
	wellKnown = sync.OnceValue(func() *schema {
		text := proto3 + `import "google/protobuf/empty.proto";`
		for file := range standardForms {
			text += `import "` + file + `";`
		}
		s, err := compile(&codec.Source{Text: text})
		if err != nil {
			panic(err)
		}
		return s.(*schema)
	})
}

// byURL returns the message that an Any names, or nil.
func (s *schema) byURL(url []byte) *message {
	name := url[bytes.LastIndexByte(url, '/')+1:]
	if m := s.messages[protoreflect.FullName(name)]; m != nil && !m.isEntry {
		return m
	}
	if m := wellKnown().messages[protoreflect.FullName(name)]; m != nil && !m.isEntry {
		return m
	}
	return nil
}

func (d *decoder) any(dst []byte, s *schema, typeURL, value chain, depth int) ([]byte, error) {
	url, content := d.last(typeURL).in(d.data), chain{value.last, value.last}
	if len(url) == 0 && len(d.last(content).in(d.data)) == 0 {
		return append(dst, "{}"...), nil
	}
	dst, err := codec.AppendString(append(dst, `{"`+codec.TypeMember+`":`...), url)
	switch m := s.byURL(url); {
	case err != nil:
	case m == nil:
		dst = codec.AppendBase64(append(dst, `,"`+opaqueMember+`":`...), d.last(content).in(d.data))
	case depth >= codec.MaxDepth:
		err = errDeep
	case m.form == formPlain:
		dst, err = d.members(append(dst, ','), m, content, nil, depth+1)
	default:
		dst, err = d.message(append(dst, `,"value":`...), m, content, nil, depth+1)
	}
	return closeWith(dst, '}'), err
}

func (e *encoder) any(dst []byte, in *jx.Decoder, m *message, depth int) ([]byte, error) {
	var url []byte
	var isEmpty bool
	err := in.Capture(func(in *jx.Decoder) (err error) {
		url, isEmpty, err = findType(in)
		return err
	})
	switch {
	case err != nil:
		return dst, err
	case e.isDamaged(url):
		return dst, codec.In(codec.TypeMember, codec.ErrHalfSurrogate)
	case isEmpty:
		return dst, in.Skip()
	case len(url) > 0:
		dst = protowire.AppendBytes(appendTag(dst, 1, protowire.BytesType), url)
	}
	before := len(dst)
	dst, start := openLength(appendTag(dst, 2, protowire.BytesType))
	switch content := m.schema.byURL(url); {
	case content == nil:
		dst, err = appendMember(dst, in, opaqueMember, errUnknownType, func(dst []byte) ([]byte, error) {
			return appendText(dst, in, protoreflect.BytesKind)
		})
	case content.form == formPlain:
		dst, err = e.message(dst, in, content, nil, depth+1, true)
	default:
		dst, err = appendMember(dst, in, "value", errNoField, func(dst []byte) ([]byte, error) {
			return e.message(dst, in, content, nil, depth+1, false)
		})
	}
	if err != nil || len(dst) == start {
		return dst[:before], err
	}
	return closeLength(dst, start), nil
}

// findType reads an object up to its codec.TypeMember.
func findType(in *jx.Decoder) (url []byte, isEmpty bool, err error) {
	members, err := readObject(in)
	for isEmpty = true; err == nil && members.Next(); isEmpty = false {
		if string(members.Key()) == codec.TypeMember {
			url, err = readString(in)
			return url, false, err
		}
		err = in.Skip()
	}
	if err == nil && !isEmpty {
		err = errNoType
	}
	return nil, isEmpty, err
}

// appendMember reads an object that has a codec.TypeMember and one more, which it leaves to appendValue.
func appendMember(dst []byte, in *jx.Decoder, name string, errOther error, appendValue func([]byte) ([]byte, error)) ([]byte, error) {
	members, err := readObject(in)
	if err != nil {
		return dst, err
	}
	seen := map[string]bool{}
	for members.Next() {
		key := string(members.Key())
		switch {
		case seen[key]:
			err = errRepeated
		case key == codec.TypeMember:
			err = in.Skip()
		case key == name:
			dst, err = appendValue(dst)
		default:
			err = errOther
		}
		if err != nil {
			return dst, codec.In(key, err)
		}
		seen[key] = true
	}
	if !seen[name] {
		return dst, codec.In(name, errRequired)
	}
	return dst, members.Err()
}
