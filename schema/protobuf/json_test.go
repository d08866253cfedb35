package protobuf

import (
	"encoding/json"
	"runtime"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/waybill-go/waybill/schema/internal/codec"
	"github.com/waybill-go/waybill/test/expect"
)

func TestAMemberComesBackInItsUsualForm(t *testing.T) {
	all, old, price := first(t, allProto), first(t, oldProto), first(t, priceProto)
	for _, c := range []struct {
		m                *message
		in, member, want string
	}{
		{all, `{}`, "status", `"NEW"`},
		{all, `{}`, "lines", `[]`},
		{all, `{}`, "by_sku", `{}`},
		{all, `{}`, "maybe", ``},
		{all, `{"maybe":0}`, "maybe", `0`},
		{all, `{"maybe":null,"lines":null}`, "maybe", ``},
		{all, `{"card":null,"cash":false}`, "cash", `false`},
		{all, ` { "@type" : "shop.All" , "orderNo" : "\u00e4\n\ud83d\ude00" , "i32" : 1 } `, "order_no", `"ä\n😀"`},
		{all, `{"data":"-_8"}`, "blob", `"+/8="`},
		{all, `{"i64":9007199254740993}`, "i64", `"9007199254740993"`},
		{all, `{"u64":"18446744073709551615"}`, "u64", `"18446744073709551615"`},
		{all, `{"s32":"-1e3"}`, "s32", `-1000`},
		{all, `{"wide":-0}`, "wide", `-0`},
		{all, `{"single":0.1}`, "single", `0.1`},
		{all, `{"weights":[ "NaN" , "-Infinity" , 1.5 ]}`, "weights", `["NaN","-Infinity",1.5]`},
		{all, `{"history":["SETTLED",-1,7]}`, "history", `["PAID","LOST",7]`},
		{all, `{"by_position":{"10":"a","-1":"","9":"c"}}`, "by_position", `{"-1":"","9":"c","10":"a"}`},
		{all, `{"at":"2027-01-04T15:00:00.12+01:00"}`, "at", `"2027-01-04T14:00:00.120Z"`},
		{all, `{"took":"1.5s"}`, "took", `"1.500s"`},
		{all, `{"boxed":9007199254740993}`, "boxed", `"9007199254740993"`},
		{all, `{"note":""}`, "note", `""`},
		{all, `{"anything":null}`, "anything", `null`},
		{all, `{"none":null}`, "none", `null`},
		{all, `{"extra":{"b": [1, "<"], "a": null}}`, "extra", `{"a":null,"b":[1,"<"]}`},
		{all, `{"detail":{}}`, "detail", `{}`},
		{all, `{"detail":{"sku":"a","@type":"x/shop.Line"}}`, "detail", `{"@type":"x/shop.Line","sku":"a","quantity":0}`},
		{all, `{"detail":{"@type":"x/google.protobuf.Duration","value":"1s"}}`, "detail", `{"@type":"x/google.protobuf.Duration","value":"1s"}`},
		{all, `{"detail":{"@type":"x/other.Thing","@value":"CAE="}}`, "detail", `{"@type":"x/other.Thing","@value":"CAE="}`},
		{old, `{"id":""}`, "@this", `{"id":"","counts":[]}`},
		{old, `{"id":"a","retries":3}`, "retries", `3`},
		{old, `{"id":"a","Address":{"floor":[{"level":1},{}]}}`, "address", `{"floor":[{"level":1},{}]}`},
		{old, `{"[shop.origin]":"web","id":"a"}`, "@this", `{"id":"a","counts":[],"[shop.origin]":"web"}`},
		{price, `{"free":12.50}`, "free", `12.50`},
		{price, `{"free":"-123456789012345678901234567890.000001"}`, "free", `-123456789012345678901234567890.000001`},
		{price, `{"fixed":12.5}`, "fixed", `12.50`},
	} {
		t.Run(c.in, func(t *testing.T) {
			data := expect.Must(c.m.AppendFromJSON(nil, []byte(c.in)))(t)
			text := expect.Must(c.m.AppendJSON(nil, data, nil))(t)
			expect.Equal(t, gjson.GetBytes(text, c.member).Raw, c.want)
			expect.Equal(t, string(expect.Must(c.m.AppendFromJSON(nil, text))(t)), string(data))
		})
	}
}

func TestADecimalHasConfluentsFields(t *testing.T) {
	data := expect.Must(first(t, priceProto).AppendFromJSON(nil, []byte(`{"free":-12.50}`)))(t)
	expect.Equal(t, string(data), delimited(1, delimited(1, "\xfb\x1e")+"\x10\x04\x18\x02"))
}

func TestJSONThatDoesNotFitIsRefusedWithItsPath(t *testing.T) {
	all, old, price := first(t, allProto), first(t, oldProto), first(t, priceProto)
	for _, c := range []struct {
		m               *message
		in, path, cause string
	}{
		{all, `"secret"`, "", "JSON string, where the schema has an object"},
		{all, `{"a.b":1}`, `a\.b`, "no such field"},
		{all, `{"child":{"@type":"shop.All"}}`, "child.@type", "no such field"},
		{all, `{"order_no":"","i32":1,"orderNo":null}`, "order_no", "twice"},
		{all, `{"lines":[{"sku":"","sku":"","sku":"","sku":""}]}`, "lines.0.sku", "twice"},
		{all, `{"lines":[{},{},{"quantity":"secret"}]}`, "lines.2.quantity", "isn't a number"},
		{all, `{"lines":[null]}`, "lines.0", "JSON null"},
		{all, `{"lines":{}}`, "lines", "an array"},
		{all, `{"counts":[1,1.5]}`, "counts.1", "isn't an integer"},
		{all, `{"order_no":1}`, "order_no", "a string"},
		{all, `{"tags":["a","secret\ud83d"]}`, "tags.1", "surrogate"},
		{all, `{"by_sku":{"\udc00":{}}}`, "by_sku", "surrogate"},
		{all, `{"detail":{"@type":"\udc00","@value":""}}`, "detail.@type", "surrogate"},
		{all, `{"anything":"\udc00"}`, "anything", "Value"},
		{all, `{"flag":"true"}`, "flag", "true or false"},
		{all, `{"i32":2147483648}`, "i32", "range"},
		{all, `{"u64":-1}`, "u64", "range"},
		{all, `{"i64":1e999999999}`, "i64", "range"},
		{all, `{"single":1e39}`, "single", "range"},
		{all, `{"blob":"secret!"}`, "blob", "base64"},
		{all, `{"status":"secret"}`, "status", "shop.Status has no such value"},
		{all, `{"cash":false,"card":""}`, "cash", "card is set too"},
		{all, `{"by_sku":{"a":{},"b":{},"a":{}}}`, "by_sku.a", "twice"},
		{all, `{"by_id":{"1":0,"1.0":0}}`, "by_id.1", "twice"},
		{all, `{"by_flag":{"yes":""}}`, "by_flag.yes", "neither true nor false"},
		{all, `{"by_sku":{"a":{"sku":1}}}`, "by_sku.a.sku", "a string"},
		{all, `{"at":"secret"}`, "at", "google.protobuf.Timestamp, such as"},
		{all, `{"at":"2027-01-04T14:00:00.1234567891Z"}`, "at", "Timestamp"},
		{all, `{"at":"2027-01-04T14:00:00,1234567891Z"}`, "at", "Timestamp"},
		{all, `{"took":"0.1234567891s"}`, "took", "Duration"},
		{all, `{"extra":{"id":[9007199254740993]}}`, "extra", "rounded"},
		{all, `{"extra":{"a":1,"a":2}}`, "extra", "Struct"},
		{all, `{"detail":{"sku":"a"}}`, "detail", `needs a member "@type"`},
		{all, `{"detail":{"@type":"x/secret","sku":"a"}}`, "detail.sku", "doesn't import the type"},
		{all, `{"detail":{"@type":"x/google.protobuf.Duration"}}`, "detail.value", "missing"},
		{old, `{"id":null}`, "id", "required"},
		{old, `{"id":"a","previous":{}}`, "previous.id", "required"},
		{old, `{"id":"a","size":7}`, "size", "no such value"},
		{price, `{"fixed":1.005}`, "fixed", "scale"},
		{price, `{"fixed":1000}`, "fixed", "precision"},
		{price, `{"free":1e999999999}`, "free", "limit"},
	} {
		t.Run(c.in, func(t *testing.T) {
			out, err := c.m.AppendFromJSON([]byte("frame"), []byte(c.in))
			refusedAt(t, err, c.path, c.cause)
			expect.Equal(t, string(out), "frame")
		})
	}
}

func TestWhatOtherWritersMaySend(t *testing.T) {
	all := first(t, allProto)
	sku, quantity := delimited(1, "a"), "\x10\x02"
	for _, c := range []struct{ name, data, member, want string }{
		{"the last value wins", "\x08\x01\x08\x02", "i32", `2`},
		{"a wide number is cut to its field", "\x08\x81\x80\x80\x80\x10", "i32", `1`},
		{"messages merge", delimited(19, sku) + "\x08\x01" + delimited(19, quantity), "voucher", `{"sku":"a","quantity":2}`},
		{"a oneof keeps its last member", delimited(19, sku) + delimited(18, "x"), "voucher", ``},
		{"another member ends a merge", delimited(19, sku) + delimited(18, "x") + delimited(19, quantity), "voucher", `{"sku":"","quantity":2}`},
		{"packed and unpacked mix", "\xb8\x01\x02" + delimited(23, "") + delimited(23, "\x04\x06"), "counts", `["1","2","3"]`},
		{"an empty entry", delimited(28, ""), "by_sku", `{"":{"sku":"","quantity":0}}`},
		{"a key's last entry wins", delimited(28, sku+delimited(2, sku)) + delimited(28, delimited(2, quantity)+sku), "by_sku", `{"a":{"sku":"","quantity":2}}`},
		{"unknown fields are passed over", delimited(99, "x") + "\x9b\x06\x08\x01\x9c\x06", "i32", `0`},
	} {
		t.Run(c.name, func(t *testing.T) {
			for _, path := range [][]string{nil, {c.member}} {
				text := expect.Must(all.AppendJSON(nil, []byte(c.data), path))(t)
				expect.Equal(t, gjson.GetBytes(text, c.member).Raw, c.want)
			}
		})
	}
}

func TestBadDataIsRefused(t *testing.T) {
	all, old, price := first(t, allProto), first(t, oldProto), first(t, priceProto)
	for _, c := range []struct {
		m                 *message
		data, path, cause string
	}{
		{all, "\x12\x05ab", "", "cut short"},
		{all, "\x12\xff\xff\xff\xff\xff\xff\xff\xff\x7f", "", "cut short"},
		{all, "\x08\x01\x00", "", "cut short"},
		{all, "\x08", "", "cut short"},
		{all, "\x0c", "", "cut short"},
		{all, delimited(21, "\x12\x02a") + "\x08\x01", "child", "cut short"},
		{all, delimited(24, "1234567"), "weights", "cut short"},
		{all, delimited(1, "secret"), "i32", "another type"},
		{all, delimited(22, "") + delimited(22, delimited(1, "secret\xff")), "lines.1.sku", "UTF-8"},
		{all, delimited(40, "\x10\xff\xff\xff\xff\x07"), "at", "Timestamp"},
		{all, delimited(43, ""), "anything", "Value"},
		{old, "", "id", "required"},
		{old, delimited(1, "a") + "\x2b\x34", "", "cut short"},
		{price, delimited(1, "\x18\xff\xff\xff\xff\x07"), "free", "limit"},
	} {
		t.Run(c.path+" "+c.cause, func(t *testing.T) {
			for _, path := range [][]string{nil, strings.Split(c.path, ".")} {
				out, err := c.m.AppendJSON([]byte("before"), []byte(c.data), path)
				refusedAt(t, err, c.path, c.cause)
				expect.Equal(t, string(out), "before")
			}
		})
	}
}

func TestAPathLeavesOutTheRestAndAllocatesNothing(t *testing.T) {
	all := first(t, allProto)
	data := expect.Must(all.AppendFromJSON(nil, []byte(`{"i32":1,"child":{"by_sku":{"a":{"quantity":2},"b":{}}}}`)))(t)
	path, out := []string{"child", "by_sku", "a", "quantity"}, make([]byte, 0, 100)
	expect.Equal(t, string(expect.Must(all.AppendJSON(out, data, path))(t)), `{"child":{"by_sku":{"a":{"quantity":2}}}}`)

	// The race detector empties pools now and then, so one run without allocations is enough.
	least := 1.0
	for range 50 {
		least = min(least, testing.AllocsPerRun(1, func() {
			_, _, _ = all.schema.TypeAt([]byte{2, 2})
			_, _ = all.AppendJSON(out, data, path)
		}))
	}
	expect.Equal(t, least, 0)
}

func TestDepthHasOneLimitOnEveryPath(t *testing.T) {
	all := first(t, allProto)
	for _, depth := range []int{codec.MaxDepth, codec.MaxDepth + 1} {
		data, text := "", strings.Repeat(`{"child":`, depth-1)+"{}"+strings.Repeat("}", depth-1)
		for range depth - 1 {
			data = delimited(21, data)
		}
		_, toJSON := all.AppendJSON(nil, []byte(data), nil)
		_, fromJSON := all.AppendFromJSON(nil, []byte(text))
		_, fromGo := all.AppendFromGo(nil, goValue(t, all, strings.Repeat("child{", depth-1)+strings.Repeat("}", depth-1)))
		for i, err := range []error{toJSON, fromJSON, fromGo, all.Decode([]byte(data), goValue(t, all, ""))} {
			if (err != nil) != (depth > codec.MaxDepth) {
				t.Errorf("way %d at depth %d: %v", i, depth, err)
			}
		}
	}
}

func TestSpecialTypesKeepTheDepthLimit(t *testing.T) {
	all := first(t, allProto)
	var anys, lists string
	for range 1000 {
		anys = delimited(1, "/google.protobuf.Any") + delimited(2, anys)
		lists = delimited(6, delimited(1, lists))
	}
	_, err := all.AppendJSON(nil, []byte(delimited(47, anys)), nil)
	expect.Is(t, err, errDeep)
	_, err = all.AppendJSON(nil, []byte(delimited(43, lists)), nil)
	expect.Says(t, err, "depth")
	_, err = all.AppendFromJSON(nil, []byte(`{"anything":`+strings.Repeat("[", 150)+strings.Repeat("]", 150)+`}`))
	expect.Says(t, err, "depth")
}

func TestSmallDataThatWouldBeHugeJSONIsRefusedWithLittleMemory(t *testing.T) {
	m := first(t, proto3+`message M { repeated M list = 1; map<int32, M> by_id = 2; int32 `+strings.Repeat("x", 10_000)+` = 3; }`)
	var entries strings.Builder
	for i := range 10_000 {
		entries.WriteString(delimited(2, string(appendNumber([]byte{0x08}, 0, bits(i)))))
	}
	for _, data := range []string{strings.Repeat(delimited(1, ""), 10_000), entries.String()} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := m.AppendJSON(nil, []byte(data), nil)
		runtime.ReadMemStats(&after)
		expect.Is(t, err, errLarge)
		if used := after.TotalAlloc - before.TotalAlloc; used > 8<<20 {
			t.Errorf("the refusal took %d bytes", used)
		}
	}
}

func FuzzFromJSON(f *testing.F) {
	messages := []*message{first(f, allProto), first(f, oldProto), first(f, priceProto)}
	for _, seed := range []string{
		`{"orderNo":"a","i64":"1e3","lines":[{"sku":"b"}],"by_id":{"1":"PAID"},"weights":[1.5,"NaN"],"card":"x","data":"AA=="}`,
		`{"at":"2027-01-04T14:00:00Z","extra":{"a":[1,null]},"boxed":1,"mask":"a,b","detail":{"@type":"/shop.All","child":{}}}`,
		`{"id":"a","address":{"floor":[{"level":1}]},"[shop.origin]":"b","size":1}`, `{"free":1.50,"fixed":"-2"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if !json.Valid(text) || strings.ToValidUTF8(string(text), "") != string(text) {
			return
		}
		for _, m := range messages {
			data, err := m.AppendFromJSON(nil, text)
			if err != nil {
				continue
			}
			expect.OK(t, m.Decode(data, goValue(t, m, "")))
			again := expect.Must(m.AppendFromJSON(nil, expect.Must(m.AppendJSON(nil, data, nil))(t)))(t)
			expect.Equal(t, string(again), string(data))
		}
	})
}
