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
	"github.com/waybill-go/waybill/wasm"
)

func TestProjectsBuildOfflineAndMatchTheirSample(t *testing.T) {
	for _, lang := range []string{"go", "rust"} {
		t.Run(lang, func(t *testing.T) {
			expect.Program(t, "make")
			if lang == "rust" {
				expect.Met(t, wasmtest.FindRust())
			}
			t.Parallel()
			dir := filepath.Join(t.TempDir(), "new", "my matcher")
			if err := scaffold.New(dir, lang); err != nil {
				t.Fatal(err)
			}
			for _, goals := range [][]string{nil, {"test"}} {
				cmd := exec.CommandContext(t.Context(), "make", goals...)
				cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOPROXY=off", "CARGO_NET_OFFLINE=true")
				if output, err := cmd.CombinedOutput(); err != nil {
					t.Fatalf("%s: %v\n%s", cmd, err, output)
				}
			}

			module, err := wasm.LoadFile(t.Context(), filepath.Join(dir, "matcher.wasm"), wasm.Config{Timeout: time.Minute})
			if err != nil {
				t.Fatal(err)
			}
			defer module.Close(t.Context())
			sample, err := os.ReadFile(filepath.Join(dir, "sample.xml"))
			if err != nil {
				t.Fatal(err)
			}
			hits, err := module.Match(t.Context(), matchers.Request{
				Messages: []broker.Message{{}, {Value: []byte(`<Confirmation OrderNo="B2"/>`)}, {Value: sample}},
				Args:     json.RawMessage(`{"orderNo":"A1"}`),
			})
			if err != nil || len(hits) != 1 || hits[0].Index != 2 || string(hits[0].Payload) != "CONFIRMED" {
				t.Errorf("got %+v, %v", hits, err)
			}
			hits, err = module.Match(t.Context(), matchers.Request{Messages: []broker.Message{{Value: sample}}, Args: json.RawMessage(`{"order":"A1"}`)})
			if err != nil || len(hits) != 1 || hits[0].Err == nil {
				t.Errorf("a misspelled argument gave %+v, %v; want an error", hits, err)
			}
		})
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
		if err := scaffold.New(c.dir, c.lang); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("New(%q, %q) = %v, want %q", c.dir, c.lang, err, c.want)
		}
	}
	entries, _ := os.ReadDir(dir)
	if content, _ := os.ReadFile(file); string(content) != "mine" || len(entries) != 1 {
		t.Errorf("a refusal left %v, and %q in the file", entries, content)
	}
}
