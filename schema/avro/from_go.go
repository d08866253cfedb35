package avro

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

// AppendFromGo doesn't use the library's encoder, which cuts times short, passes over
// a struct's extra fields, fills in no defaults for it, and quotes values in errors.
func (t *valueType) AppendFromGo(dst []byte, v any) ([]byte, error) {
	if !isOwnKind(reflect.TypeOf(v)) {
		return dst, errors.ErrUnsupported
	}
	return t.encode(dst, func(e *encoder, n *node) error { return e.goValue(n, reflect.ValueOf(v), 0) })
}

func (e *encoder) goValue(n *node, v reflect.Value, depth int) error {
	for i := 0; v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface; i++ {
		if i > maxPointers {
			return errDeep
		}
		v = v.Elem()
	}
	k := v.Kind()
	if k == reflect.Invalid || (k == reflect.Slice || k == reflect.Map) && v.IsNil() && n.kind == kindUnion && n.null >= 0 {
		return e.scalar(n, &scalar{class: aNull})
	}
	if n.kind == kindUnion {
		i, err := n.branchFor(v)
		if err != nil {
			return err
		}
		if i >= 0 {
			n = e.enter(n, i)
		}
	}
	var write func(*encoder, *node, reflect.Value, int) error
	switch {
	case n.kind == kindRecord && k == reflect.Struct && (n.logical == plain || goTypeOf(v.Type()).tagged):
		write = (*encoder).goStruct
	case n.kind == kindArray && (k == reflect.Slice || k == reflect.Array):
		write = (*encoder).goSlice
	case (n.kind == kindRecord || n.kind == kindMap) && k == reflect.Map && v.Type().Key().Kind() == reflect.String:
		write = (*encoder).goMap
	default:
		return e.goScalar(n, v)
	}
	if depth >= codec.MaxDepth {
		return errDeep
	}
	return write(e, n, v, depth+1)
}

// branchFor picks a union's branch by v's Go type. It returns -1 if that takes trying the scalars.
func (n *node) branchFor(v reflect.Value) (int, error) {
	if len(n.branches) == 2 && n.null >= 0 {
		return 1 - n.null, nil
	}
	t := v.Type()
	g := goTypeOf(t)
	switch k := t.Kind(); {
	case k == reflect.Map && n.anyObject >= 0:
		return n.anyObject, nil
	case k == reflect.Map && t.Key().Kind() == reflect.String && len(n.records) > 0:
		var names [][]byte
		for _, key := range v.MapKeys() {
			names = append(names, []byte(key.String()))
		}
		return n.recordFor(names, "")
	case k == reflect.Struct && len(n.records) > 0 && t != avroDurationType && (g.tagged || !g.marshals):
		return n.recordFor(g.names, t.Name())
	case g.marshals || t == numberType || t == durationType:
		return -1, nil
	case (k == reflect.Slice || k == reflect.Array) && t.Elem().Kind() != reflect.Uint8:
		return n.array, nil
	}
	if i, has := n.index[naturalTypes[t.Kind()]]; has && n.branches[i].logical == plain {
		return i, nil
	}
	return -1, nil
}

var naturalTypes = map[reflect.Kind]string{
	reflect.Int32: "int", reflect.Int: "long", reflect.Int64: "long", reflect.Float32: "float", reflect.Float64: "double",
	reflect.String: "string", reflect.Slice: "bytes",
}

// recordFor picks the record that has the Go type's name, or else the only one that fits.
func (n *node) recordFor(members [][]byte, typeName string) (int, error) {
	named := slices.DeleteFunc(slices.Clone(n.records), func(i int) bool {
		name := n.branches[i].name
		namespace := len(name) - len(typeName)
		return len(n.records) > 1 && (namespace < 0 || name[namespace:] != typeName || namespace > 0 && name[namespace-1] != '.')
	})
	if len(named) == 1 {
		return named[0], nil
	}
	i, err := n.recordWith(members)
	if errors.Is(err, errAmbiguous) {
		err = errors.New("the union is ambiguous: several of its records have these fields, so give the struct's type the name of one")
	}
	return i, err
}

func (e *encoder) goStruct(n *node, v reflect.Value, depth int) error {
	g := goTypeOf(v.Type())
	if g.ambiguous != "" {
		return codec.In(g.ambiguous, fmt.Errorf("%s has two fields of that name", v.Type()))
	}
	if len(g.fields) == 0 && g.marshals { // such as time.Time, which would become a record of defaults
		return wrongGoType(n, v)
	}
	used := 0
	for i := range n.fields {
		f := &n.fields[i]
		j, has := used, true
		if j >= len(g.fields) || g.fields[j].name != f.name {
			j, has = g.index[f.name]
		}
		var err error
		if has {
			used++
			err = e.goField(f, &g.fields[j], v, depth)
		} else {
			err = e.fillIn(f, depth)
		}
		if err != nil {
			// A misspelled tag also leaves a field missing, but says more.
			if extra := g.extraField(n, v); extra != nil {
				return extra
			}
			return codec.In(f.name, err)
		}
	}
	if used < len(g.fields) {
		return g.extraField(n, v)
	}
	return nil
}

// extraField returns an error if v has a field that n lacks, and that isn't omitted.
func (g *goType) extraField(n *node, v reflect.Value) error {
	for i := range g.fields {
		f := &g.fields[i]
		if _, has := n.index[f.name]; !has && (!f.omitZero || !isZero(f.in(v))) {
			return codec.In(f.name, errUnknown)
		}
	}
	return nil
}

func (e *encoder) goField(to *field, from *goField, parent reflect.Value, depth int) error {
	v := from.in(parent)
	if !v.IsValid() || from.omitZero && isZero(v) {
		switch {
		case to.defaultJSON != nil:
			return e.fillIn(to, depth)
		case to.node.kind == kindUnion && to.node.null >= 0:
			v = reflect.Value{}
		}
	}
	return e.goValue(to.node, v, depth)
}

func isZero(v reflect.Value) bool {
	if !v.IsValid() || v.IsZero() {
		return true
	}
	if !v.CanInterface() {
		return false
	}
	zeroer, ok := reflect.TypeAssert[interface{ IsZero() bool }](v)
	return ok && zeroer.IsZero()
}

func (e *encoder) goSlice(n *node, v reflect.Value, depth int) error {
	if v.Len() > 0 {
		e.out = binary.AppendVarint(e.out, int64(v.Len()))
	}
	for i := range v.Len() {
		if err := e.goValue(n.items, v.Index(i), depth); err != nil {
			return codec.In(strconv.Itoa(i), err)
		}
	}
	e.out = append(e.out, 0)
	return nil
}

// goMap writes a record or a map. A map's keys are sorted, so that equal values have equal bytes.
func (e *encoder) goMap(n *node, v reflect.Value, depth int) (err error) {
	values := make(map[string]reflect.Value, v.Len())
	for key, value := range v.Seq2() {
		values[key.String()] = value
	}
	start := len(e.out)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if n.kind == kindMap {
			if e.out, err = appendText(e.out, []byte(key)); err != nil {
				return err
			}
			err = e.goValue(n.items, values[key], depth)
		} else if _, has := n.index[key]; !has {
			err = errUnknown
		}
		if err != nil {
			return inMember([]byte(key), err)
		}
	}
	if n.kind == kindMap {
		e.endItems(start, len(values))
	}
	for i := range n.fields {
		f := &n.fields[i]
		if value, has := values[f.name]; has {
			err = e.goValue(f.node, value, depth)
		} else {
			err = e.fillIn(f, depth)
		}
		if err != nil {
			return codec.In(f.name, err)
		}
	}
	return nil
}
