package protobuf

import (
	"fmt"
	"strconv"
	"sync/atomic"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A mapping says how a Go message's descriptor differs from the schema's message.
type mapping struct {
	from   protoreflect.MessageDescriptor // nil for content that the Go message holds as unknown fields
	to     *message
	fields []fieldMapping // one for each of to's
}

type fieldMapping struct {
	from     protoreflect.FieldDescriptor // nil if the Go message lacks the field
	conflict error                        // why the field must not be set
	refused  map[int32]bool               // the enum values that the schema lacks, or has under another name
	nested   atomic.Pointer[mapping]      // set at first use, since messages may contain themselves
}

// mappingFrom compares desc with m, once.
func (m *message) mappingFrom(desc protoreflect.MessageDescriptor) *mapping {
	if p, ok := m.mappings.Load(desc); ok {
		return p.(*mapping)
	}
	p := &mapping{from: desc, to: m, fields: make([]fieldMapping, len(m.fields))}
	for i := 0; desc != nil && i < desc.Fields().Len(); i++ {
		from := desc.Fields().Get(i)
		if f := m.field(from.Number()); f != nil {
			p.fields[f.index].compare(from, f)
		}
	}
	stored, _ := m.mappings.LoadOrStore(desc, p)
	return stored.(*mapping)
}

func (p *fieldMapping) compare(from protoreflect.FieldDescriptor, f *field) {
	p.from = from
	switch {
	case memberName(from) != f.name:
		p.conflict = fmt.Errorf("%w: its number, %d, is that of %s", errNoField, f.number, f.name)
	case typeOf(from) != typeOf(f.desc):
		p.conflict = fmt.Errorf("the Go message has it as %s, and the schema as %s", typeOf(from), typeOf(f.desc))
	case f.enum != nil:
		p.refused = map[int32]bool{}
		values := from.Enum().Values()
		for i := range values.Len() {
			p.refused[int32(values.Get(i).Number())] = true
		}
		for i := range values.Len() { // one alias is enough
			v := values.Get(i)
			if number, ok := f.enum.numbers[string(v.Name())]; ok && number == int32(v.Number()) {
				delete(p.refused, number)
			}
		}
	}
}

// typeOf spells a field's type as a schema does.
func typeOf(f protoreflect.FieldDescriptor) string {
	name := f.Kind().String()
	switch {
	case f.IsMap():
		return "map<" + typeOf(f.MapKey()) + ", " + typeOf(f.MapValue()) + ">"
	case f.Message() != nil:
		name += " " + string(f.Message().FullName())
	case f.Enum() != nil:
		name += " " + string(f.Enum().FullName())
	}
	if f.IsList() {
		return "repeated " + name
	}
	return name
}

// inner returns the mapping for the message that f holds.
func (p *fieldMapping) inner(f *field) *mapping {
	if nested := p.nested.Load(); nested != nil {
		return nested
	}
	var desc protoreflect.MessageDescriptor
	if p.from != nil {
		desc = p.from.Message()
	}
	nested := f.message.mappingFrom(desc)
	p.nested.Store(nested)
	return nested
}

func (p *fieldMapping) allows(e *enum, number int32) bool {
	return !p.refused[number] && (!e.isClosed || e.names[number] != "")
}

// nameOf names a field as the Go message does, or else as the schema does, or else by its number.
func (p *mapping) nameOf(number protowire.Number) string {
	if p.from != nil {
		if f := p.from.Fields().ByNumber(number); f != nil {
			return memberName(f)
		}
	}
	if f := p.to.field(number); f != nil {
		return f.name
	}
	return "#" + strconv.Itoa(int(number))
}
