package protobuf

import (
	"cmp"
	"slices"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A message is a codec.Type. It has what the descriptor says, in a form that is quick to ask.
type message struct {
	schema  *schema
	desc    protoreflect.MessageDescriptor
	isEntry bool       // of a map
	nested  []*message // as the descriptor has them
	written []*message // nested, without the entries of maps
	form    form

	fields   []*field // in the schema's order, then the extensions
	low      []*field // by number, for the low numbers that most fields have
	high     map[protowire.Number]*field
	byName   map[string]*field // with every spelling that input may use
	required []*field
	oneofs   int
	minJSON  int // the least that it takes as JSON

	mappings sync.Map // a Go value's protoreflect.MessageDescriptor to its *mapping
}

type field struct {
	desc    protoreflect.FieldDescriptor
	name    string
	member  string // the name in quotes, and a colon
	index   int    // in message.fields
	number  protowire.Number
	kind    protoreflect.Kind
	wire    protowire.Type // of one value
	oneof   int            // its index plus one, or 0
	message *message       // for a map, its entry
	enum    *enum
	digits  *digits // of a decimal that declares them

	isList, isMap, isPacked, hasPresence, isRequired bool
}

type enum struct {
	name     protoreflect.FullName
	names    map[int32]string
	numbers  map[string]int32
	isClosed bool
	isNull   bool // google.protobuf.NullValue
}

func newEnum(desc protoreflect.EnumDescriptor) *enum {
	e := &enum{name: desc.FullName(), names: map[int32]string{}, numbers: map[string]int32{},
		isClosed: desc.IsClosed(), isNull: desc.FullName() == "google.protobuf.NullValue"}
	for i := desc.Values().Len() - 1; i >= 0; i-- { // of aliases, the first is the name
		v := desc.Values().Get(i)
		e.names[int32(v.Number())], e.numbers[string(v.Name())] = string(v.Name()), int32(v.Number())
	}
	return e
}

func (m *message) Name() string { return string(m.desc.FullName()) }

// define gives m its fields, once all the schema's types are declared.
func (m *message) define(extensions []protoreflect.FieldDescriptor) {
	m.form, m.oneofs = formOf(m.desc), m.desc.Oneofs().Len()
	m.low = make([]*field, 2*m.desc.Fields().Len()+16)
	m.high, m.byName = map[protowire.Number]*field{}, map[string]*field{}
	for i := range m.desc.Fields().Len() {
		m.add(m.desc.Fields().Get(i))
	}
	slices.SortFunc(extensions, func(a, b protoreflect.FieldDescriptor) int { return cmp.Compare(a.Number(), b.Number()) })
	for _, x := range extensions {
		m.add(x)
	}
	for _, f := range m.fields { // last, since a field's own name comes before another's json_name
		m.byName[f.name] = f
	}
}

func (m *message) add(desc protoreflect.FieldDescriptor) {
	f := &field{
		desc: desc, name: memberName(desc), index: len(m.fields), number: desc.Number(), kind: desc.Kind(), wire: wireOf(desc.Kind()),
		isList: desc.IsList(), isMap: desc.IsMap(), isPacked: desc.IsPacked(), hasPresence: desc.HasPresence(),
		isRequired: desc.Cardinality() == protoreflect.Required,
	}
	f.member = `"` + f.name + `":`
	if oneof := desc.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
		f.oneof = oneof.Index() + 1
	}
	if e := desc.Enum(); e != nil {
		f.enum = m.schema.enums[e.FullName()]
	}
	if inner := desc.Message(); inner != nil {
		f.message = m.schema.messages[inner.FullName()]
		if inner.FullName() == decimalName {
			f.digits = declaredDigits(desc)
		}
	}
	if f.isRequired {
		m.required = append(m.required, f)
	}
	if !f.hasPresence && m.form == formPlain {
		m.minJSON += len(f.member) + len("0,")
	}
	if int(f.number) < len(m.low) {
		m.low[f.number] = f
	} else {
		m.high[f.number] = f
	}
	m.fields = append(m.fields, f)
	m.byName[desc.JSONName()], m.byName[desc.TextName()] = f, f
}

// memberName is a field's own name, or an extension's full name in brackets.
func memberName(desc protoreflect.FieldDescriptor) string {
	if desc.IsExtension() {
		return desc.TextName()
	}
	return string(desc.Name())
}

// field returns the field with that number, or nil.
func (m *message) field(number protowire.Number) *field {
	if uint(number) < uint(len(m.low)) {
		return m.low[number]
	}
	return m.high[number]
}

// accepts reports whether f may come with that wire type. A list of numbers may always be packed.
func (f *field) accepts(wire protowire.Type) bool {
	return wire == f.wire || wire == protowire.BytesType && f.isList && f.message == nil
}
