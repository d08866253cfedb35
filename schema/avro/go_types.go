package avro

import (
	"encoding"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// A goType is what encoding and decoding need to know about a Go type.
type goType struct {
	fields []goField // of a struct, by the library's rules
	index  map[string]int
	names  [][]byte
	// ambiguous is a name that two fields have an equal claim to.
	ambiguous string
	tagged    bool // a field has an avro tag
	partial   bool // some field isn't Avro's: it is unexported, or has the tag "-"
	// marshals says that the type, or a pointer to it, is an encoding.TextMarshaler.
	marshals bool
}

type goField struct {
	name     string
	path     []int // through embedded and inline structs
	typ      reflect.Type
	named    bool // by its tag
	omitZero bool
}

var goTypes sync.Map

func goTypeOf(t reflect.Type) *goType {
	if known, ok := goTypes.Load(t); ok {
		return known.(*goType)
	}
	g := &goType{index: map[string]int{}, marshals: reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextMarshaler]())}
	if t.Kind() == reflect.Struct {
		found := g.collect(t, nil, []reflect.Type{t})
		slices.SortStableFunc(found, precedence)
		for _, f := range found {
			if i, taken := g.index[f.name]; !taken {
				g.index[f.name] = len(g.fields)
				g.fields, g.names = append(g.fields, f), append(g.names, []byte(f.name))
			} else if precedence(g.fields[i], f) == 0 {
				g.ambiguous = f.name
			}
		}
	}
	goTypes.Store(t, g)
	return g
}

// precedence puts a field that is named by its tag first, and then the least deeply embedded.
func precedence(a, b goField) int {
	switch {
	case a.named == b.named:
		return len(a.path) - len(b.path)
	case a.named:
		return -1
	}
	return 1
}

func (g *goType) collect(t reflect.Type, path []int, within []reflect.Type) (found []goField) {
	for f := range t.Fields() {
		tag, tagged := f.Tag.Lookup("avro")
		g.tagged = g.tagged || tagged
		parts := strings.Split(tag, ",")
		inner := f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		isStruct := inner.Kind() == reflect.Struct
		here := goField{parts[0], slices.Concat(path, f.Index), f.Type, parts[0] != "", slices.Contains(parts[1:], "omitzero")}
		switch {
		case tag == "-" || !f.IsExported() && (!f.Anonymous || !isStruct):
			g.partial = true
		case isStruct && (f.Anonymous && !here.named || !f.Anonymous && slices.Contains(parts[1:], "inline")):
			g.partial = g.partial || !f.IsExported() && f.Type != inner // it can't be set again
			if !slices.Contains(within, inner) {
				found = append(found, g.collect(inner, here.path, append(within, inner))...)
			}
		default:
			if !here.named {
				here.name = f.Name
			}
			if isStruct && f.Type == inner && !slices.Contains(within, inner) {
				var nested goType
				nested.collect(inner, nil, append(within, inner))
				g.partial = g.partial || nested.tagged && nested.partial
			}
			found = append(found, here)
		}
	}
	return found
}

// in returns f's value in a struct. It is invalid behind an embedded pointer that is nil.
func (f *goField) in(v reflect.Value) reflect.Value {
	if len(f.path) == 1 {
		return v.Field(f.path[0])
	}
	value, _ := v.FieldByIndexErr(f.path)
	return value
}

// maxPointers ends a cycle of pointers and interfaces.
const maxPointers = 8

// pointee returns the type behind any pointers.
func pointee(t reflect.Type) reflect.Type {
	for i := 0; t.Kind() == reflect.Pointer && i < maxPointers; i++ {
		t = t.Elem()
	}
	return t
}

// isOwnKind reports whether t is a struct with avro tags, or points to one.
func isOwnKind(t reflect.Type) bool { return t != nil && goTypeOf(pointee(t)).tagged }
