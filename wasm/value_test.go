package wasm_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/wasm"
)

// jsonGuest's payload is the message as JSON. It first asks with a buffer that is too small.
func jsonGuest(t *testing.T, manifest ...string) []byte {
	return badGuest{imports: importJSON, manifest: append(manifest, "omit=value"), attack: `
		(drop (call $json (i32.const 200000) (i32.const 1)))
		(i32.store (i32.const 1040) (i32.const 200000))
		(i32.store (i32.const 1044) (call $json (i32.const 200000) (i32.const 1000)))`}.assemble(t)
}

func TestAValueAsJSON(t *testing.T) {
	t.Parallel()
	m := load(t, jsonGuest(t), wasm.Config{})
	const want = `{"id":"é"}`
	for _, text := range []string{want, "<Order>\r\n<id>é</id>\r\n</Order>\r\n"} {
		steps := []string{"bad:" + text, "bad:\ufeff" + text}
		for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
			steps = append(steps, "bad:"+expect.Must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text))(t))
		}
		wantHits(t, m, fmt.Sprintf("0 %[1]q, 1 %[1]q, 2 %[1]q, 3 %[1]q", want), steps...)
	}
	// A match without a payload is a value that has no JSON.
	wantHits(t, m, `0 "1", 1 match, 2 match, 3 match, 4 match, 5 match`, "bad:1", "bad", "bad:", "bad:<a>", "bad:{", "bad:\x00\xff")
	wantError(t, wantHits(t, m, "0 error", `bad:<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>`)[0].Err, "conversion to JSON", "declares entity")

	m = load(t, jsonGuest(t, "json-root=keep", "json-array=Order/Line"), wasm.Config{MaxMemoryBytes: 1 << 20})
	wantHits(t, m, fmt.Sprintf("0 MaxMemoryBytes, 1 %q", `{"Order":{"Line":["a"]}}`),
		"bad:<a>"+strings.Repeat("x", 200_000)+"</a>", "bad:<Order><Line>a</Line></Order>")
}

func TestFieldsShowsWhatTheModuleWouldRead(t *testing.T) {
	t.Parallel()
	withNames := func(names string, size uint32) []byte {
		guest := withManifest("xpath=/a/@id", "json=id")
		guest.declarations = fmt.Sprintf(`(data (i32.const 600) "%s")
			(func (export "waybill_v1_field_names") (result i64) (i64.const %d))`, names, span(600, size))
		return guest.assemble(t)
	}
	got := expect.Must(load(t, withNames(`a\00b\1b\00`, 5), wasm.Config{}).Fields(t.Context(), []byte(`<a id="7"/>`)))(t)
	if want := []wasm.Field{{Name: "a", Path: "/a/@id", Value: "7", Found: true}, {Name: "b\uFFFD", Path: "id"}}; !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	wantError(t, loadError(t, withNames(`a\00`, 2), wasm.Config{}), "1 names for 2 fields")

	endless := withManifest("xpath=//*[count(//*[count(//*[count(//*) > 1]) > 1]) > 1]").assemble(t)
	_, err := load(t, endless, wasm.Config{Timeout: 50 * time.Millisecond}).Fields(t.Context(), []byte("<a>"+strings.Repeat("<b/>", 5000)+"</a>"))
	wantError(t, err, "Timeout (50ms)")
}
