package protobuf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

var (
	errIndexes = errors.New("the message indexes are cut short or malformed")
	errNoIndex = errors.New("the message indexes name no message in the schema")
)

// A schema is a file with all that it imports.
type schema struct {
	root     protoreflect.FileDescriptor
	top      []*message
	messages map[protoreflect.FullName]*message
	enums    map[protoreflect.FullName]*enum
	// entriesListed says that the source spells out its maps' entry messages, so every client counts them.
	entriesListed bool
}

func newSchema(root protoreflect.FileDescriptor, files *protoregistry.Files, entriesListed bool) *schema {
	s := &schema{root: root, entriesListed: entriesListed,
		messages: map[protoreflect.FullName]*message{}, enums: map[protoreflect.FullName]*enum{}}
	extensions := map[protoreflect.FullName][]protoreflect.FieldDescriptor{}
	for file := range files.RangeFiles {
		declared := s.declare(file, extensions)
		if file == root {
			s.top = declared
		}
	}
	for name, m := range s.messages {
		m.define(extensions[name])
	}
	return s
}

// A scope is a file or a message.
type scope interface {
	Messages() protoreflect.MessageDescriptors
	Enums() protoreflect.EnumDescriptors
	Extensions() protoreflect.ExtensionDescriptors
}

// declare adds the types in a scope, still without fields, and notes its extensions under the message that they extend.
func (s *schema) declare(in scope, extensions map[protoreflect.FullName][]protoreflect.FieldDescriptor) []*message {
	for i := range in.Enums().Len() {
		e := in.Enums().Get(i)
		s.enums[e.FullName()] = newEnum(e)
	}
	for i := range in.Extensions().Len() {
		x := in.Extensions().Get(i)
		extended := x.ContainingMessage().FullName()
		extensions[extended] = append(extensions[extended], x)
	}
	declared := make([]*message, in.Messages().Len())
	for i := range declared {
		desc := in.Messages().Get(i)
		m := &message{schema: s, desc: desc, isEntry: desc.IsMapEntry(), nested: s.declare(desc, extensions)}
		for _, n := range m.nested {
			if !n.isEntry {
				m.written = append(m.written, n)
			}
		}
		declared[i], s.messages[desc.FullName()] = m, m
	}
	return declared
}

// TypeAt reads the message indexes: a count, and a position at each level, as zigzag varints.
//
// For a map in .proto text a compiler adds a nested entry message. Confluent's Go and Python clients
// count those, and its Java client may not. Indexes are taken if they can mean only one message.
func (s *schema) TypeAt(data []byte) (codec.Type, int, error) {
	count, length := binary.Varint(data)
	if length <= 0 || count < 0 || count > codec.MaxDepth {
		return nil, 0, errIndexes
	}
	var counting, skipping *message
	if count == 0 {
		counting = at(s.top, 0)
	}
	withEntries, withoutEntries := s.top, s.top
	for range count {
		index, n := binary.Varint(data[length:])
		if n <= 0 {
			return nil, 0, errIndexes
		}
		length += n
		counting, skipping = at(withEntries, index), at(withoutEntries, index)
		withEntries, withoutEntries = nil, nil
		if counting != nil {
			withEntries = counting.nested
		}
		if skipping != nil && !s.entriesListed {
			withoutEntries = skipping.written
		}
	}
	switch {
	case counting == nil && skipping == nil:
		return nil, 0, errNoIndex
	case counting == nil:
		return skipping, length, nil
	case skipping != nil && skipping != counting:
		return nil, 0, fmt.Errorf("the message indexes mean %s to some clients and %s to others: "+
			"declare nested messages before the map fields beside them", counting.Name(), skipping.Name())
	}
	return counting, length, nil
}

func at(messages []*message, index int64) *message {
	if index < 0 || index >= int64(len(messages)) || messages[index].isEntry {
		return nil
	}
	return messages[index]
}

func (s *schema) TypeNamed(name string) (codec.Type, []byte, error) {
	m := s.messages[protoreflect.FullName(name)]
	if name == "" {
		m = at(s.top, 0)
	}
	switch {
	case m == nil && name == "":
		return nil, nil, errors.New("the schema has no message")
	case m == nil || m.isEntry:
		return nil, nil, fmt.Errorf("the schema has no message %.300q", name)
	case m.desc.ParentFile() != s.root:
		return nil, nil, fmt.Errorf("the schema only imports %s, from %s", name, m.desc.ParentFile().Path())
	case m == s.top[0]:
		return m, []byte{0}, nil
	}
	var indexes []int64
	for d := protoreflect.Descriptor(m.desc); d != s.root; d = d.Parent() {
		indexes = append(indexes, int64(d.Index()))
	}
	choice := binary.AppendVarint(nil, int64(len(indexes)))
	for _, index := range slices.Backward(indexes) {
		choice = binary.AppendVarint(choice, index)
	}
	t, _, err := s.TypeAt(choice)
	return t, slices.Clip(choice), err
}
