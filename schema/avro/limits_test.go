package avro_test

import (
	"math"
	"runtime"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/schema/internal/codec"
	"github.com/waybill-go/waybill/test/expect"
)

type holder[T any] struct {
	V T `avro:"v"`
}

// everyWay reads a record with the field v: as JSON, past it, into a Go value, and into a struct that lacks it.
func everyWay(typ codec.Type, data []byte) (errs [4]error) {
	_, errs[0] = typ.AppendJSON(nil, data, nil)
	_, errs[1] = typ.AppendJSON(nil, data, []string{"other"})
	errs[2] = typ.Decode(data, new(holder[any]))
	errs[3] = typ.Decode(data, new(struct {
		Other int `avro:"other"`
	}))
	return errs
}

func TestDataThatLiesIsRefusedInEveryWayWithLittleMemory(t *testing.T) {
	nested := strings.Repeat(`{"type":"array","items":`, 100) + `"int"` + strings.Repeat("}", 100)
	for name, c := range map[string]struct{ schema, data, reason string }{
		"long string":      {`"string"`, long(1 << 40), "cut short"},
		"negative length":  {`"bytes"`, long(-1) + "abc", "cut short"},
		"large fixed":      {`{"type":"fixed","name":"F","size":2000000000}`, "abc", "cut short"},
		"long array":       {arrayOf(`"int"`), long(1<<40) + "\x00", "cut short"},
		"long map":         {mapOf(`"null"`), long(1<<40) + "\x00", "cut short"},
		"lowest count":     {arrayOf(`"int"`), long(math.MinInt64) + "\x00\x00", "cut short"},
		"large block":      {arrayOf(`"int"`), long(-3) + long(1<<40) + "\x00\x00", "cut short"},
		"nested counts":    {nested, strings.Repeat(long(50_000), 100) + strings.Repeat("\x00", 50_000), "cut short"},
		"many nulls":       {arrayOf(`"null"`), long(1<<40) + "\x00", "cut short"},
		"arrays of nulls":  {arrayOf(arrayOf(`"null"`)), long(1000) + strings.Repeat(long(4000)+"\x00", 1000) + "\x00", "no bytes|cut short"},
		"empty trees":      {arrayOf(`["null",` + doubling(13, `"null"`, "") + `]`), long(1000) + strings.Repeat("\x02", 1000) + "\x00", "no bytes"},
		"doubling":         {doubling(60, `"int"`, ""), strings.Repeat("\x00", 1000), "cut short"},
		"deep":             {chain, strings.Repeat("\x02", codec.MaxDepth-1) + "\x00", "deep"},
		"endless":          {record("Loop", `again "Loop"`), "", "deep"},
		"large scale":      {logical("bytes", "big-decimal"), "\x0a\x02\x01" + long(60_000), "limit"},
		"no such branch":   {`["null","int"]`, "\x04", "no such branch"},
		"negative branch":  {`["null","int"]`, "\x01", "no such branch"},
		"endless integer":  {`"long"`, strings.Repeat("\xff", 20), "too large"},
		"bytes at the end": {`"int"`, "\x00\x00", "bytes after"},
	} {
		t.Run(name, func(t *testing.T) {
			typ, data := compile(t, record("Top", "v "+c.schema)), []byte(c.data)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			errs := everyWay(typ, data)
			runtime.ReadMemStats(&after)
			reason, other, _ := strings.Cut(c.reason, "|")
			for _, err := range errs {
				if err == nil || other == "" || !strings.Contains(err.Error(), other) {
					expect.Says(t, err, reason)
				}
			}
			if used := after.TotalAlloc - before.TotalAlloc; used > 8<<20 {
				t.Errorf("it took %d bytes", used)
			}
		})
	}
}

func TestTheDeepestValueIsReadAndWritten(t *testing.T) {
	typ := compile(t, record("Top", "v "+chain))
	data := strings.Repeat("\x02", codec.MaxDepth-2) + "\x00"
	expect.Equal(t, everyWay(typ, []byte(data)), [4]error{})
	text := toJSON(t, typ, data)
	expect.Equal(t, fromJSON(t, typ, text), data)
	_, err := typ.AppendFromJSON(nil, []byte(strings.Replace(text, "null", `{"next":null}`, 1)))
	expect.Says(t, err, "deep")
}

func TestDamagedScalarsAreNotPrinted(t *testing.T) {
	for _, c := range []struct{ schema, data, reason string }{
		{`"string"`, "\x0esecret\xff", "UTF-8"},
		{mapOf(`"null"`), "\x02\x02\xff\x00", "UTF-8"},
		{`"boolean"`, "\x02", "boolean"},
		{`"int"`, long(1 << 31), "too large"},
		{status, "\x04", "no such symbol"},
		{money, long(1<<16) + strings.Repeat("\x01", 1<<16), "limit"},
		{variableScale, long(math.MaxInt32) + "\x02\x01", "limit"},
		{arrayOf(`"int"`), "\x01\x04\x02\x00", "block's size"},
	} {
		_, err := compile(t, record("Top", "v "+c.schema)).AppendJSON(nil, []byte(c.data), nil)
		refused(t, err, "v", c.reason)
	}
}

func TestJSONHasALimit(t *testing.T) {
	typ := compile(t, arrayOf(`{"type":"enum","name":"E","symbols":["`+strings.Repeat("A", 1<<18)+`"]}`))
	_, err := typ.AppendJSON(make([]byte, 0, codec.MaxJSONBytes+1<<19), []byte(long(1<<16)+strings.Repeat("\x00", 1<<16+1)), nil)
	expect.Says(t, err, "limit of 64 MiB")
}

func TestNothingIsWrittenThatWouldBeRefused(t *testing.T) {
	for _, c := range []struct{ schema, input, reason string }{
		{doubling(60, `"int","default":0`, `,"default":{}`), `{}`, "defaults of the missing fields are too large"},
		{record("Loop", `again "Loop","default":{}`), `{}`, "deep"},
		{arrayOf(doubling(13, `"null","default":null`, `,"default":{}`)), `[{},{},{}]`, "no bytes"},
	} {
		_, err := compile(t, c.schema).AppendFromJSON(nil, []byte(c.input))
		expect.Says(t, err, c.reason)
	}
}
