package avro

import (
	"errors"
	"fmt"
	"reflect"

	library "github.com/twmb/avro"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

// A target is how one schema is decoded into one type of pointer.
type target struct {
	// guard, if it isn't nil, is the tree to check the data with first. Most schemas and types need
	// none, since the library's own checks are enough for them.
	guard *node
	typ   *goType
}

var skipUnknown = []library.Opt{library.SkipUnknown()}

func (s *schema) Decode(data []byte, v any) error {
	to := s.targetFor(reflect.TypeOf(v))
	if to == nil {
		return errors.ErrUnsupported
	}
	pointer := reflect.ValueOf(v)
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
		return fmt.Errorf("decoding needs a pointer that isn't nil, and got a %T", v)
	}
	if to.guard != nil {
		if err := check(to.guard, data); err != nil {
			return asFieldError(err)
		}
	}
	to.typ.reset(pointer.Elem())
	rest, err := s.library.Decode(data, v, skipUnknown...)
	switch {
	case err != nil:
		return s.explain(data, err)
	case len(rest) > 0:
		return asFieldError(errTrailing)
	}
	return nil
}

// targetFor returns nil for a type that isn't Avro's own kind.
func (s *schema) targetFor(t reflect.Type) *target {
	if known, ok := s.targets.Load(t); ok {
		return known.(*target)
	}
	var to *target
	if isOwnKind(t) {
		b := binder{bound: map[binding]*node{}, needed: s.unbounded}
		to = &target{guard: b.bind(s.root, t), typ: goTypeOf(pointee(t))}
		if !b.needed {
			to.guard = nil
		}
	}
	s.targets.Store(t, to)
	return to
}

// reset zeroes the fields that Avro fills. The library would keep a map's keys and the fields that
// this writer lacks, and write into the slices and pointers of the message before.
func (g *goType) reset(v reflect.Value) {
	if !g.partial || !g.tagged || v.Kind() != reflect.Struct {
		v.SetZero()
		return
	}
	for i := range g.fields {
		if f := g.fields[i].in(v); f.CanSet() {
			goTypeOf(f.Type()).reset(f)
		}
	}
}

// explain replaces an error of the library's, which may quote a value.
func (s *schema) explain(data []byte, err error) error {
	if _, damaged := s.AppendJSON(nil, data, nil); damaged != nil {
		return damaged
	}
	misfit, ok := errors.AsType[*library.SemanticError](err)
	switch {
	case !ok:
		return asFieldError(errors.New("the value doesn't fit the Go type"))
	case misfit.GoType == nil || misfit.AvroType == "":
		return &codec.FieldError{Path: misfit.Field, Err: errors.New("the value doesn't fit the field's Go type")}
	}
	return &codec.FieldError{Path: misfit.Field, Err: fmt.Errorf("the %s doesn't fit in a Go %s", misfit.AvroType, misfit.GoType)}
}

// A binder copies a tree for a Go type, and marks where the library would lose something in silence.
type binder struct {
	bound  map[binding]*node
	needed bool // the data must be checked before it is decoded
}

type binding struct {
	node *node
	typ  reflect.Type
}

func (b *binder) bind(n *node, t reflect.Type) *node {
	t = pointee(t)
	if known := b.bound[binding{n, t}]; known != nil {
		return known
	}
	if t.Kind() == reflect.Interface {
		// Here the schema alone says how many slices are made, each as long as its count claims.
		b.needed = b.needed || n.height > 2
		return n
	}
	copied := new(*n)
	b.bound[binding{n, t}] = copied
	if verify := lossOf(n, t); verify != nil {
		*copied = node{kind: n.kind, verify: verify, steps: []step{stepFor(n, "")}}
		b.needed = true
		return copied
	}
	copied.fields, copied.branches = nil, nil
	for _, f := range n.fields {
		if i, has := goTypeOf(t).index[f.name]; has {
			f.node = b.bind(f.node, goTypeOf(t).fields[i].typ)
		} else if t.Kind() == reflect.Map {
			f.node = b.bind(f.node, t.Elem())
		}
		copied.fields = append(copied.fields, f)
	}
	for _, branch := range n.branches {
		copied.branches = append(copied.branches, b.bind(branch, t))
	}
	if k := t.Kind(); n.items != nil && (k == reflect.Slice || k == reflect.Array || k == reflect.Map) {
		copied.items = b.bind(n.items, t.Elem())
	}
	copied.setSteps()
	return copied
}

// lossOf returns a check for n's values, if the library might change one to fit it into a t.
func lossOf(n *node, t reflect.Type) func(stored []byte) error {
	isFloat := t.Kind() == reflect.Float32 || t.Kind() == reflect.Float64
	switch {
	case n.kind == kindRecord && t.Kind() == reflect.Struct && len(goTypeOf(t).fields) == 0 && t.NumField() > 0 && len(n.fields) > 0, // such as big.Rat
		n.logical == decimal && n.precision == 0 && t.Kind() != reflect.Slice, // one that the library takes for bytes
		t == durationType && n.isTime() && n.logical != timeOfDay:
		return func([]byte) error { return fmt.Errorf("this %s can't be decoded into a Go %s", n, t) }
	case n.isDecimal() && n.kind != kindRecord && t.Kind() == reflect.Struct && t != ratType:
		return func([]byte) error {
			return fmt.Errorf("a decimal can't be decoded into a Go %s: use a *big.Rat, a string or a json.Number", t)
		}
	case isFloat && (n.isDecimal() || n.kind == kindDouble && t.Bits() == 32):
		return func(stored []byte) error {
			r := reader{data: stored}
			text, err := r.scalar(make([]byte, 0, 32), n)
			if err != nil || text[0] == '"' {
				return err
			}
			if f, err := codec.ParseFloat(text, t.Bits()); err != nil || !spells(text, f, t.Bits()) {
				return fmt.Errorf("a Go %s would round the %s", t, n)
			}
			return nil
		}
	}
	return nil
}
