// Package guests builds the WebAssembly guests that benchmarks compare. The matchers pick
// confirmed orders, and the transforms stamp them, with the same logic for Waybill and for its peers.
package guests

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	extism "github.com/extism/go-sdk"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/wasmtest"
	"github.com/waybill-go/waybill/test/wasmtest/barehost"
	"github.com/waybill-go/waybill/wasm"
)

// A Language is what a guest is written in.
type Language string

// The languages. Rust needs what wasmtest.FindRust looks for.
const (
	Go   Language = "go"
	Rust Language = "rust"
)

// A Test is where a guest looks for the status "CONFIRMED".
type Test string

// The tests.
const (
	Header Test = "header" // the header "status"
	JSON   Test = "json"   // the top-level member "status", found by a scan in the guest
	XML    Test = "xml"    // /Order/@Status as a named field; in Go and for Waybill only
)

// Waybill compiles a matcher and loads it with the default limits.
func Waybill(ctx context.Context, lang Language, test Test) (*wasm.Module, error) {
	path, err := build(lang, string(test))
	if err != nil {
		return nil, err
	}
	return wasm.LoadFile(ctx, path, wasm.Config{})
}

// Stamper compiles the Rust transform that adds the member "checked" to a JSON order,
// and loads it with the default limits.
func Stamper(ctx context.Context) (*wasm.Module, error) { return Waybill(ctx, Rust, "stamp") }

// BentoStamper compiles the same for Bento's wasm processor, and returns the module's path.
func BentoStamper() (string, error) { return build(Rust, "bento") }

// Bare compiles the same matcher and loads it on plain wazero, with no fuel or limits.
func Bare(ctx context.Context, lang Language, test Test) (*barehost.Module, error) {
	path, err := build(lang, string(test))
	if err != nil {
		return nil, err
	}
	binary, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return barehost.Load(ctx, binary)
}

// A Plugin is an Extism plug-in with a time-out of one second. It serves one goroutine.
type Plugin struct {
	*extism.Plugin
	test    Test
	headers []byte
}

// Extism compiles and loads the plug-in that does what Waybill's guest does.
func Extism(ctx context.Context, lang Language, test Test) (*Plugin, error) {
	path, err := build(lang, "extism")
	if err != nil {
		return nil, err
	}
	manifest := extism.Manifest{Wasm: []extism.Wasm{extism.WasmFile{Path: path}}, Timeout: 1000}
	plugin, err := extism.NewPlugin(ctx, manifest, extism.PluginConfig{EnableWasi: lang == Go}, nil)
	if err != nil {
		return nil, err
	}
	return &Plugin{Plugin: plugin, test: test}, nil
}

// Match judges one message. The plug-in gets only the part that it reads.
func (p *Plugin) Match(ctx context.Context, m *broker.Message) (bool, error) {
	input := m.Value
	if p.test == Header {
		input = p.headers[:0]
		for _, h := range m.Headers {
			input = append(append(append(append(input, h.Key...), '='), h.Value...), '\n')
		}
		p.headers = input
	}
	_, output, err := p.CallWithContext(ctx, string(p.test), input)
	return len(output) > 0, err
}

// JSONOrder returns an order of about size bytes whose last member is its status.
func JSONOrder(size int, orderNo, status string) []byte {
	doc := fmt.Appendf(nil, `{"orderNo":%q,"customer":"Renée Okafor","lines":[`, orderNo)
	tail := fmt.Sprintf(`],"status":%q}`, status)
	for n := 1; ; n++ {
		line := fmt.Sprintf(`{"sku":"SKU-%06d","qty":%d,"price":%d.95,"status":"OPEN"},`, n*7919%1_000_000, 1+n%7, 4+n*13%90)
		if len(doc)+len(line)/2+len(tail) > size {
			return append(bytes.TrimSuffix(doc, []byte(",")), tail...)
		}
		doc = append(doc, line...)
	}
}

func build(lang Language, name string) (string, error) {
	_, here, _, _ := runtime.Caller(0)
	dir := filepath.Join(filepath.Dir(here), string(lang), name)
	if lang == Rust {
		return wasmtest.Rust(dir)
	}
	return wasmtest.Go(dir)
}
