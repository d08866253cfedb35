package avro

import (
	"fmt"
	"slices"
	"strings"

	library "github.com/twmb/avro"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

var errDeepSchema = fmt.Errorf("the schema nests more than %d deep", codec.MaxDepth)

// A builder makes nodes of the library's description of a valid schema.
type builder struct {
	definitions map[string]*library.SchemaNode
	named       map[string]*node
	unfinished  map[*node]bool
	unbounded   bool
}

// buildTree also reports whether a few bytes could stand for a huge value, as in a recursive schema.
func buildTree(root *library.SchemaNode) (n *node, unbounded bool, err error) {
	b := builder{definitions: map[string]*library.SchemaNode{}, named: map[string]*node{}, unfinished: map[*node]bool{}}
	b.define(root)
	n, err = b.build(root, "", 0)
	return n, b.unbounded, err
}

// define finds the named types, since a name may be used before its definition.
func (b *builder) define(s *library.SchemaNode) {
	if s == nil {
		return
	}
	if s.Name != "" {
		b.definitions[fullName(s.Name, s.Namespace)] = s
	}
	b.define(s.Items)
	b.define(s.Values)
	for i := range s.Fields {
		b.define(&s.Fields[i].Type)
	}
	for i := range s.Branches {
		b.define(&s.Branches[i])
	}
}

func fullName(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}

// kindOf returns false for a reference to a named type, which may be called "record" or "map".
func kindOf(s *library.SchemaNode) (kind, bool) {
	i := slices.Index(kindNames[:], s.Type)
	if s.Type == "error" {
		i = int(kindRecord)
	}
	switch k := kind(i); k {
	case kindRecord, kindEnum, kindFixed:
		return k, s.Name != ""
	case kindArray, kindMap, kindUnion:
		return k, s.Items != nil || s.Values != nil || s.Branches != nil
	default:
		return k, i >= 0
	}
}

func (b *builder) build(s *library.SchemaNode, namespace string, depth int) (*node, error) {
	k, defines := kindOf(s)
	if !defines {
		for _, name := range []string{fullName(s.Type, namespace), s.Type} {
			if definition := b.definitions[name]; definition != nil {
				return b.build(definition, "", depth)
			}
		}
		return nil, fmt.Errorf("the type %.300q is unknown", s.Type)
	}
	n := &node{kind: k, name: kindNames[k], size: s.Size}
	if s.Name != "" {
		n.name = fullName(s.Name, s.Namespace)
		if known := b.named[n.name]; known != nil {
			b.unbounded = b.unbounded || b.unfinished[known]
			return known, nil
		}
		b.named[n.name] = n
		namespace = n.name[:max(strings.LastIndexByte(n.name, '.'), 0)]
	}
	b.unfinished[n] = true
	defer delete(b.unfinished, n)
	if err := b.addParts(n, s, namespace, depth); err != nil {
		return nil, err
	}
	n.setLogical(s)
	b.unbounded = b.unbounded || n.logical == bigDecimal // the library raises ten to each value's scale
	n.setSteps()
	if n.kind == kindUnion {
		n.setChoices()
	}
	return n, b.measure(n)
}

func (b *builder) addParts(n *node, s *library.SchemaNode, namespace string, depth int) (err error) {
	if n.kind >= kindArray && n.kind != kindUnion {
		depth++
	}
	if depth > codec.MaxDepth {
		return errDeepSchema
	}
	if count := len(s.Symbols) + len(s.Fields) + len(s.Branches); count > 0 {
		n.index = make(map[string]int, count)
	}
	switch n.kind {
	case kindArray:
		n.items, err = b.build(s.Items, namespace, depth)
	case kindMap:
		n.items, err = b.build(s.Values, namespace, depth)
	}
	for i, symbol := range s.Symbols {
		n.symbols, n.index[symbol] = append(n.symbols, quote(symbol)), i
	}
	for i := range s.Fields {
		from := &s.Fields[i]
		f := field{name: from.Name, member: "," + quote(from.Name) + ":"}
		if f.node, err = b.build(&from.Type, namespace, depth); err != nil {
			return err
		}
		if text, has := from.Props[defaultProperty].(string); has {
			f.defaultJSON = []byte(text)
		}
		n.fields, n.index[f.name] = append(n.fields, f), i
	}
	for i := range s.Branches {
		branch, err := b.build(&s.Branches[i], namespace, depth)
		if err != nil {
			return err
		}
		n.branches, n.index[branch.name] = append(n.branches, branch), i
	}
	return err
}

func quote(name string) string {
	text, _ := codec.AppendString(nil, []byte(name)) // names have been through encoding/json, so they are UTF-8
	return string(text)
}

func (n *node) setLogical(s *library.SchemaNode) {
	if t, known := logicalTypes[s.LogicalType]; known && s.OkLogicalType() {
		n.logical, n.logicalName, n.precision, n.scale = t.logical, s.LogicalType, s.Precision, t.scale+s.Scale
	}
	if scale, has := s.Props[scaleProperty].(int64); has {
		n.logical, n.logicalName, n.scale = decimal, "decimal", int(scale)
	}
	if f := n.fields; n.name == "io.debezium.data.VariableScaleDecimal" && len(f) == 2 &&
		f[0].name == "scale" && f[0].node.kind == kindInt && f[1].name == "value" && f[1].node.kind == kindBytes {
		n.logical, n.logicalName = variableDecimal, "VariableScaleDecimal"
	}
}

// measure sets n's height and empties from those of its parts.
func (b *builder) measure(n *node) error {
	empty := n.kind == kindNull || n.kind == kindRecord || n.kind == kindFixed && n.size == 0
	empties := 1
	for _, part := range n.steps {
		n.height = max(n.height, part.node.height)
		empty = empty && part.node.empties > 0
		empties = min(empties+part.node.empties, maxEmpties+1)
		b.unbounded = b.unbounded || part.op == opEmpty
	}
	if n.kind >= kindArray && n.kind != kindUnion && n.logical == plain {
		n.height++
	}
	if empty {
		n.empties = empties
	}
	switch {
	case n.height > codec.MaxDepth:
		return errDeepSchema
	case n.empties > maxEmpties:
		return fmt.Errorf("%s has more than %d values that take no bytes", n, maxEmpties)
	}
	return nil
}
