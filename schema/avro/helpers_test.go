package avro_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/schema/avro"
	"github.com/waybill-go/waybill/schema/internal/codec"
	"github.com/waybill-go/waybill/test/expect"
)

func tryCompile(text string, references ...codec.Reference) (codec.Type, error) {
	s, err := codec.Formats[codec.Avro].Compile(&codec.Source{Text: text, References: references})
	if err != nil {
		return nil, err
	}
	typ, _, err := avro.WithLength(s).TypeAt(nil)
	return typ, err
}

func compile(t testing.TB, text string, references ...codec.Reference) codec.Type {
	t.Helper()
	return expect.Must(tryCompile(text, references...))(t)
}

// record makes a schema of fields such as `note ["null","string"],"default":null`.
func record(name string, fields ...string) string {
	var list []string
	for _, f := range fields {
		field, rest, _ := strings.Cut(f, " ")
		list = append(list, fmt.Sprintf(`{"name":%q,"type":%s}`, field, rest))
	}
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(list, ","))
}

func arrayOf(items string) string { return `{"type":"array","items":` + items + `}` }
func mapOf(values string) string  { return `{"type":"map","values":` + values + `}` }

func logical(stored, name string) string {
	return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, stored, name)
}

const (
	money  = `{"type":"bytes","logicalType":"decimal","precision":6,"scale":2}`
	status = `{"type":"enum","name":"Status","symbols":["NEW","PAID"]}`
	millis = `{"type":"long","logicalType":"timestamp-millis"}`
)

var (
	chain         = record("Link", `next ["null","Link"]`)
	variableScale = record("io.debezium.data.VariableScaleDecimal", `scale "int"`, `value "bytes"`)
	events        = `["null",` + record("shop.Placed", `id "int"`, `note "string","default":""`) + `,` + record("shop.Paid", `id "int"`, `sum "int","default":0`) + `]`
)

func long(n int64) string { return string(binary.AppendVarint(nil, n)) }

func toJSON(t testing.TB, typ codec.Type, data string, path ...string) string {
	t.Helper()
	return cutPrefix(t, expect.Must(typ.AppendJSON([]byte("before"), []byte(data), path))(t))
}

func fromJSON(t testing.TB, typ codec.Type, text string) string {
	t.Helper()
	return cutPrefix(t, expect.Must(typ.AppendFromJSON([]byte("before"), []byte(text)))(t))
}

func cutPrefix(t testing.TB, appended []byte) string {
	t.Helper()
	rest, kept := strings.CutPrefix(string(appended), "before")
	if !kept {
		t.Fatalf("the buffer's start was overwritten: %q", appended)
	}
	return rest
}

// refused checks an error's path and reason. Values that must stay out of it have "secret" or 777 in them.
func refused(t testing.TB, err error, path, reason string) {
	t.Helper()
	field, ok := errors.AsType[*codec.FieldError](err)
	if !ok || field.Path != path || !strings.Contains(field.Err.Error(), reason) {
		t.Errorf("got %v, want an error at %q that says %q", err, path, reason)
	} else if text := err.Error(); strings.Contains(text, "secret") || strings.Contains(text, "777") {
		t.Errorf("the error quotes a value: %v", err)
	}
}
