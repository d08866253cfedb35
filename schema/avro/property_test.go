package avro_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	library "github.com/twmb/avro"
	"pgregory.net/rapid"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

// A shape is a random schema. It draws a value as the library takes it, and as its JSON should decode.
type shape struct {
	schema, branchName string
	draw               func(t *rapid.T) (native, asJSON any)
}

func leaf[T any](schema, branchName string, values *rapid.Generator[T], asJSON func(T) any) shape {
	return shape{schema, branchName, func(t *rapid.T) (any, any) {
		v := values.Draw(t, branchName)
		return v, asJSON(v)
	}}
}

func same[T any](v T) any { return v }

func times(name, stored, layout string, unit time.Duration, limit int64) shape {
	at := func(n int64) time.Time { return time.Unix(0, n*int64(unit)).UTC() }
	return leaf(logical(stored, name), stored, rapid.Map(rapid.Int64Range(-limit, limit), at), func(t time.Time) any { return t.Format(layout) })
}

// numberShapes and stringShapes look alike in JSON, so a union with two of either may change branches.
var numberShapes = []shape{
	leaf(`"int"`, "int", rapid.Int32(), same),
	leaf(`"long"`, "long", rapid.Int64(), same),
	leaf(`"float"`, "float", rapid.Float32(), same),
	leaf(`"double"`, "double", rapid.Float64(), same),
	leaf(`{"type":"bytes","logicalType":"decimal","precision":40,"scale":3}`, "bytes", rapid.Custom(func(t *rapid.T) *big.Rat {
		r, _ := new(big.Rat).SetString(rapid.StringMatching(`-?[0-9]{1,37}\.[0-9]{3}`).Draw(t, "digits"))
		return r
	}), func(r *big.Rat) any { return json.Number(r.FloatString(3)) }),
}

var stringShapes = []shape{
	leaf(`"string"`, "string", rapid.StringN(0, 100, -1), same),
	leaf(`"bytes"`, "bytes", rapid.Map(rapid.SliceOfN(rapid.Byte(), 0, 100), func(b []byte) []byte { return append([]byte{}, b...) }), same),
	times("date", "int", time.DateOnly, 24*time.Hour, 1e5),
	times("timestamp-millis", "long", "2006-01-02T15:04:05.000Z", time.Millisecond, 9e12),
	times("local-timestamp-nanos", "long", "2006-01-02T15:04:05.000000000", 1, 9e18),
}

type shapeMaker struct {
	*rapid.T
	names int
}

func (m *shapeMaker) name() string {
	m.names++
	return fmt.Sprint("space.N", m.names)
}

// classes is the number of JSON classes; the first four are scalars.
const classes = 8

func (m *shapeMaker) any(depth int) shape {
	count := classes
	if depth == 0 {
		count = 4
	}
	picked := rapid.SliceOfNDistinct(rapid.IntRange(0, count-1), 1, 4, rapid.ID).Draw(m.T, "classes")
	if rapid.Bool().Draw(m.T, "plain") {
		return m.ofClass(picked[0], depth)
	}
	var branches []shape
	var schemas []string
	objects := 0
	for _, class := range picked {
		b := m.ofClass(class, depth)
		if slices.ContainsFunc(branches, func(other shape) bool { return other.branchName == b.branchName }) {
			continue
		}
		branches, schemas = append(branches, b), append(schemas, b.schema)
		if class > 4 {
			objects++
		}
	}
	return shape{"[" + strings.Join(schemas, ",") + "]", "", func(t *rapid.T) (any, any) {
		b := branches[rapid.IntRange(0, len(branches)-1).Draw(t, "branch")]
		native, asJSON := b.draw(t)
		if members, ok := asJSON.(map[string]any); ok && objects > 1 && b.branchName != "map" {
			members[codec.TypeMember] = b.branchName
		}
		if native == nil {
			return nil, nil
		}
		return map[string]any{b.branchName: native}, asJSON
	}}
}

func (m *shapeMaker) ofClass(class, depth int) shape {
	switch class {
	case 0:
		return numberShapes[rapid.IntRange(0, len(numberShapes)-1).Draw(m.T, "number")]
	case 1:
		enum, fixed := m.name(), m.name()
		all := append(slices.Clone(stringShapes),
			leaf(`{"type":"enum","name":"`+enum+`","symbols":["A","B"]}`, enum, rapid.SampledFrom([]string{"A", "B"}), same),
			leaf(`{"type":"fixed","name":"`+fixed+`","size":3}`, fixed, rapid.SliceOfN(rapid.Byte(), 3, 3), same))
		return all[rapid.IntRange(0, len(all)-1).Draw(m.T, "string")]
	case 2:
		return leaf(`"boolean"`, "boolean", rapid.Bool(), same)
	case 3:
		return leaf(`"null"`, "null", rapid.Just[any](nil), same)
	case 4:
		item := m.any(depth - 1)
		return shape{arrayOf(item.schema), "array", func(t *rapid.T) (any, any) {
			count := rapid.IntRange(0, 3).Draw(t, "count")
			native, asJSON := make([]any, count), make([]any, count)
			for i := range count {
				native[i], asJSON[i] = item.draw(t)
			}
			return native, asJSON
		}}
	case 5:
		item := m.any(depth - 1)
		return shape{mapOf(item.schema), "map", func(t *rapid.T) (any, any) {
			return drawMembers(t, rapid.MapOfN(rapid.StringMatching(`[ab."é]{0,2}`), rapid.Just(&item), 0, 3).Draw(t, "keys"))
		}}
	}
	name, fields := m.name(), map[string]*shape{}
	var schemas []string
	for i := range rapid.IntRange(0, 4).Draw(m.T, "fields") {
		f := m.any(depth - 1)
		fields[fmt.Sprint("f", 9-i)], schemas = &f, append(schemas, fmt.Sprint("f", 9-i, " ", f.schema))
	}
	return shape{record(name, schemas...), name, func(t *rapid.T) (any, any) { return drawMembers(t, fields) }}
}

func drawMembers(t *rapid.T, members map[string]*shape) (any, any) {
	native, asJSON := map[string]any{}, map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		native[name], asJSON[name] = members[name].draw(t)
	}
	return native, asJSON
}

type fataler interface {
	Helper()
	Fatalf(string, ...any)
}

func must[T any](value T, err error) func(fataler) T {
	return func(t fataler) T {
		t.Helper()
		if err != nil {
			t.Fatalf("%v", err)
		}
		return value
	}
}

func parseJSON(t fataler, text []byte) (tree any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil || !json.Valid(text) {
		t.Fatalf("%q isn't JSON: %v", text, err)
	}
	return tree
}

func TestRandomValuesAgreeWithTheLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := shapeMaker{T: t}
		s := m.any(3)
		text := record("Top", "v "+s.schema)
		typ, reference := must(tryCompile(text))(t), must(library.Parse(text))(t)
		tagged := func(data []byte) (v any) {
			must(reference.Decode(data, &v, library.TaggedUnions()))(t)
			return v
		}
		for range 5 {
			native, asJSON := s.draw(t)
			data := must(reference.Encode(map[string]any{"v": native}))(t)
			want := must(json.Marshal(map[string]any{"v": asJSON}))(t) // its members are in another order
			got := must(typ.AppendJSON(nil, data, nil))(t)
			if !reflect.DeepEqual(parseJSON(t, got), parseJSON(t, want)) {
				t.Fatalf("%s: got %s, want %s", text, got, want)
			}
			if back := must(typ.AppendFromJSON(nil, got))(t); !bytes.Equal(back, data) {
				t.Fatalf("%s: %s became %q, want %q", text, got, back, data)
			}
			if back := must(typ.AppendFromJSON(nil, want))(t); !reflect.DeepEqual(tagged(back), tagged(data)) {
				t.Fatalf("%s: %s became %q, want %q", text, want, back, data)
			}
			checkPaths(t, typ, data, parseJSON(t, got), nil)

			var decoded holder[any]
			must(0, typ.Decode(data, &decoded))(t)
			if !bytes.Contains(got, []byte(codec.TypeMember)) { // a Go map doesn't name its record
				if back := must(typ.AppendFromGo(nil, decoded))(t); !reflect.DeepEqual(tagged(back), tagged(data)) {
					t.Fatalf("%s: %v became %q, want %q", text, decoded, back, data)
				}
			}
			if len(data) > 0 {
				short := data[:rapid.IntRange(0, len(data)-1).Draw(t, "cut")]
				if errs := everyWay(typ, short); slices.Contains(errs[:], nil) {
					t.Fatalf("%s: %q was read: %v", text, short, errs)
				}
			}
		}
	})
}

// checkPaths checks that want is at path, and so on for each path below it, when the JSON is pruned for that path.
func checkPaths(t fataler, typ codec.Type, data []byte, want any, path []string) {
	got := parseJSON(t, must(typ.AppendJSON(nil, data, path))(t))
	for _, name := range path {
		members, _ := got.(map[string]any)
		got = members[name]
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%q has %v at %q, want %v", data, got, path, want)
	}
	members, _ := want.(map[string]any)
	for name, member := range members {
		checkPaths(t, typ, data, member, append(slices.Clip(path), name))
	}
}
