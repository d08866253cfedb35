package avro_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

// fuzzTypes has each schema of forms, as the field v of a record.
func fuzzTypes(f *testing.F) (types []codec.Type) {
	for _, c := range forms {
		types = append(types, compile(f, record("Top", "v "+c.schema)))
	}
	return append(types, compile(f, record("Top", "v "+orderSchema)))
}

func FuzzBinary(f *testing.F) {
	types := fuzzTypes(f)
	for i, c := range forms {
		f.Add(uint8(i), []byte(c.data))
	}
	f.Fuzz(func(t *testing.T, which uint8, data []byte) { checkBinary(t, types[int(which)%len(types)], data) })
}

func FuzzJSON(f *testing.F) {
	types := fuzzTypes(f)
	for i, c := range forms {
		f.Add(uint8(i), c.json)
	}
	f.Add(uint8(len(forms)), `{"shop":"a","id":1,"placed":5,"note":{"string":"b"},"lines":[{"sku":"A","price":"1"}],"tags":{"a":"1"}}`)
	f.Fuzz(func(t *testing.T, which uint8, text string) {
		_ = checkJSON(t, types[int(which)%len(types)], []byte(`{"v":`+text+`}`))
	})
}

func FuzzSchema(f *testing.F) {
	for _, c := range forms {
		f.Add(c.schema, []byte(c.data), []byte(c.json))
	}
	f.Add(doubling(2, `"int","default":1`, `,"default":{}`), []byte{0, 0, 0, 0}, []byte(`{}`))
	f.Fuzz(func(t *testing.T, schema string, data, text []byte) {
		if typ, err := tryCompile(schema); err == nil {
			checkBinary(t, typ, data)
			_ = checkJSON(t, typ, text)
		}
	})
}

// checkBinary checks that what can be printed can be pruned, and written again unless it breaks its schema's rules.
func checkBinary(t *testing.T, typ codec.Type, data []byte) {
	errs := everyWay(typ, data)
	if errs[0] != nil {
		return
	}
	if errs[1] != nil {
		t.Fatalf("%q can't be skipped: %v", data, errs[1])
	}
	text := must(typ.AppendJSON(nil, data, nil))(t)
	if !utf8.Valid(text) {
		t.Fatalf("%q isn't UTF-8", text)
	}
	checkPaths(t, typ, data, parseJSON(t, text), nil)
	if err := checkJSON(t, typ, text); err != nil {
		for _, rule := range []string{"twice", "precision", "UUID", "limit", codec.TypeMember} {
			if strings.Contains(err.Error(), rule) {
				return
			}
		}
		t.Fatalf("%s can't be written again: %v", text, err)
	}
}

// checkJSON checks that what is written can be read, and then stays the same. It returns why text is refused.
func checkJSON(t *testing.T, typ codec.Type, text []byte) error {
	data, err := typ.AppendFromJSON(nil, text)
	if err != nil || !utf8.Valid(text) || !json.Valid(text) {
		return err
	}
	printed := toJSON(t, typ, string(data))
	if again := toJSON(t, typ, fromJSON(t, typ, printed)); again != printed {
		t.Fatalf("%s became %s and then %s", text, printed, again)
	}
	return nil
}
