package scaffold_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/cmd/waybill/internal/scaffold"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/wasmtest"
	"github.com/waybill-go/waybill/transforms"
	"github.com/waybill-go/waybill/wasm"
)

func TestProjectsBuildOfflineAndWorkOnTheirSample(t *testing.T) {
	for kind, try := range map[wasm.Kind]func(*testing.T, project){wasm.Matcher: tryMatcher, wasm.Transform: tryTransform} {
		for _, lang := range []string{"go", "rust"} {
			t.Run(string(kind)+" in "+lang, func(t *testing.T) {
				expect.Program(t, "make")
				if lang == "rust" {
					expect.Met(t, wasmtest.FindRust())
				}
				t.Parallel()
				try(t, build(t, kind, lang))
			})
		}
	}
}

type project struct {
	dir    string
	module *wasm.Module
	sample []byte
}

// build writes a project, runs its own tests, and loads its module.
func build(t *testing.T, kind wasm.Kind, lang string) project {
	dir := filepath.Join(t.TempDir(), "new", "my project")
	expect.OK(t, scaffold.New(dir, kind, lang))
	for _, goals := range [][]string{nil, {"test"}} {
		cmd := exec.CommandContext(t.Context(), "make", goals...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOPROXY=off", "CARGO_NET_OFFLINE=true")
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, output)
		}
	}
	file, cfg := filepath.Join(dir, string(kind)+".wasm"), wasm.Config{Timeout: time.Minute, CacheDir: t.TempDir()}
	module := expect.Must(wasm.LoadFile(t.Context(), wasmtest.Precompile(t, file, cfg.CacheDir), cfg))(t)
	t.Cleanup(func() { module.Close(t.Context()) })
	return project{dir, module, expect.Must(os.ReadFile(filepath.Join(dir, "sample.xml")))(t)}
}

func tryMatcher(t *testing.T, p project) {
	hits, err := p.module.Match(t.Context(), matchers.Request{
		Messages: []broker.Message{{}, {Value: []byte(`<Confirmation OrderNo="B2"/>`)}, {Value: p.sample}},
		Args:     json.RawMessage(`{"orderNo":"A1"}`),
	})
	if err != nil || len(hits) != 1 || hits[0].Index != 2 || string(hits[0].Payload) != "CONFIRMED" {
		t.Errorf("got %+v, %v", hits, err)
	}
	hits, err = p.module.Match(t.Context(), matchers.Request{Messages: []broker.Message{{Value: p.sample}}, Args: json.RawMessage(`{"order":"A1"}`)})
	if err != nil || len(hits) != 1 || hits[0].Err == nil {
		t.Errorf("a misspelled argument gave %+v, %v; want an error", hits, err)
	}
}

func tryTransform(t *testing.T, p project) {
	transform := func(value []byte, args string) transforms.Result {
		req := transforms.Request{Messages: []broker.Message{{Value: value}}, Args: json.RawMessage(args), Topics: []string{"lines"}}
		return expect.Must(p.module.Transform(t.Context(), req))(t)[0]
	}
	type output struct{ Topic, Key, Value string }
	var got, want struct{ Outputs []output }
	expect.OK(t, json.Unmarshal(expect.Must(os.ReadFile(filepath.Join(p.dir, "expected.jsonl")))(t), &want))
	for _, o := range transform(p.sample, "").Outputs {
		got.Outputs = append(got.Outputs, output{o.Topic, string(o.Key), string(o.Value)})
	}
	expect.Equal(t, got, want)
	expect.Equal(t, transform(p.sample, `{"topic":"lines"}`).Outputs[0].Topic, "lines")
	expect.Says(t, transform(nil, "").Err, "not an order")
	for lines, says := range map[string]string{
		``:                           "order A1 has no lines",
		`<OrderLines/>`:              "order A1",
		`<OrderLines> </OrderLines>`: "order A1",
		`<OrderLines><OrderLine ItemID="nut"/></OrderLines>`: "without an ItemID or a Qty",
	} {
		expect.Says(t, transform([]byte(`<Order OrderNo="A1">`+lines+`</Order>`), "").Err, says)
	}
}

func TestRefusals(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "Makefile")
	if err := os.WriteFile(file, []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ dir, lang, want string }{
		{dir, "go", "not empty"},
		{file, "go", "Makefile"},
		{"", "go", "needs a directory"},
		{filepath.Join(dir, "new"), "zig", "choose go or rust"},
	} {
		if err := scaffold.New(c.dir, wasm.Matcher, c.lang); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("New(%q, %q) = %v, want %q", c.dir, c.lang, err, c.want)
		}
	}
	entries, _ := os.ReadDir(dir)
	if content, _ := os.ReadFile(file); string(content) != "mine" || len(entries) != 1 {
		t.Errorf("a refusal left %v, and %q in the file", entries, content)
	}
}
