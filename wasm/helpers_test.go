package wasm_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/wasmtest"
	"github.com/waybill-go/waybill/wasm"
)

// longTimeout is the Timeout of tests that aren't about time.
const longTimeout = 30 * time.Second

func goSuite(t testing.TB) []byte {
	return readFile(t, wasmtest.Precompile(t, wasmtest.Build(t, "testdata/suite-go"), compiled))
}

func rustSuite(t testing.TB) []byte { return readFile(t, wasmtest.BuildRust(t, "testdata/suite-rust")) }

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

var quiet = slog.New(slog.DiscardHandler)

// compiled is shared by the tests, so that each guest is compiled once.
var compiled string

func TestMain(m *testing.M) {
	var err error
	if compiled, err = os.MkdirTemp("", "waybill-wasm"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(compiled)
	m.Run()
}

func load(t testing.TB, module []byte, cfg wasm.Config) *wasm.Module {
	t.Helper()
	cfg.CacheDir = compiled
	if cfg.Timeout == 0 {
		cfg.Timeout = longTimeout
	}
	if cfg.Logger == nil {
		cfg.Logger = quiet
	}
	m, err := wasm.Load(t.Context(), module, cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := m.Close(t.Context()); err != nil {
			t.Error(err)
		}
	})
	return m
}

// messagesFrom makes a message of each "key" or "key:value".
func messagesFrom(steps ...string) []broker.Message {
	messages := make([]broker.Message, len(steps))
	for i, step := range steps {
		key, value, hasValue := strings.Cut(step, ":")
		messages[i] = broker.Message{Topic: "orders", Key: []byte(key)}
		if hasValue {
			messages[i].Value = []byte(value)
		}
	}
	return messages
}

func match(t testing.TB, m matchers.Matcher, req matchers.Request) []matchers.Hit {
	t.Helper()
	hits, err := m.Match(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	return hits
}

// summary shows each hit as its index with its payload, limit or "error".
func summary(hits []matchers.Hit) string {
	var parts []string
	for _, hit := range hits {
		what := fmt.Sprintf("%q", hit.Payload)
		switch limit, isLimit := errors.AsType[*wasm.LimitError](hit.Err); {
		case isLimit:
			what = limit.Setting
		case hit.Err != nil:
			what = "error"
		case hit.Payload == nil:
			what = "match"
		}
		parts = append(parts, fmt.Sprintf("%d %s", hit.Index, what))
	}
	return strings.Join(parts, ", ")
}

// wantHits matches the messages that steps describe in one request, and checks the summary of the hits.
func wantHits(t testing.TB, m matchers.Matcher, want string, steps ...string) []matchers.Hit {
	t.Helper()
	hits := match(t, m, matchers.Request{Messages: messagesFrom(steps...)})
	if got := summary(hits); got != want {
		t.Fatalf("got hits {%.300s}, want {%.300s}\n%.2000v", got, want, fmt.Sprint(hits))
	}
	return hits
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

// A recorder is a log handler that keeps the text attribute as it arrives.
type recorder struct {
	slog.Handler
	mu    sync.Mutex
	lines []string
}

func (r *recorder) Enabled(context.Context, slog.Level) bool { return true }

func (r *recorder) Handle(_ context.Context, record slog.Record) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	record.Attrs(func(a slog.Attr) bool {
		if a.Key == "text" {
			r.lines = append(r.lines, record.Level.String()+" "+a.Value.String())
		}
		return true
	})
	return nil
}

func (r *recorder) take() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	lines := slices.Clone(r.lines)
	r.lines = nil
	return lines
}
