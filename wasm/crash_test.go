package wasm_test

import (
	"encoding/json"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/wasmtest"
	"github.com/waybill-go/waybill/wasm"
)

// wantReport checks the whole of an error from m against a pattern.
func wantReport(t *testing.T, m *wasm.Module, err error, pattern string) {
	t.Helper()
	if err == nil || !regexp.MustCompile("^wasm "+m.SHA256()[:12]+": "+pattern+"$").MatchString(err.Error()) {
		t.Errorf("got the error %q, want %s", err, pattern)
	}
}

func (r *recorder) want(t *testing.T, lines ...string) {
	t.Helper()
	if got := r.take(); !slices.Equal(got, lines) {
		t.Errorf("logged %q, want %q", got, lines)
	}
}

func TestAGoPanicThatTheKitCannotRecover(t *testing.T) {
	t.Parallel()
	log := new(recorder)
	m := load(t, readFile(t, wasmtest.Precompile(t, wasmtest.Build(t, "testdata/panicky"), compiled)), wasm.Config{Logger: slog.New(log)})
	hits := wantHits(t, m, "1 error, 2 error, 3 match", "survive", "goroutine", "deadlock", "match")
	wantReport(t, m, hits[0].Err, `panic: strings: negative Repeat count, in main\.pad \(main\.go:\d+\)`)
	wantReport(t, m, hits[1].Err, `fatal error: all goroutines are asleep - deadlock!, in main\.judge \(main\.go:\d+\)`)
	log.want(t, "WARN panic: not really", "WARN "+strings.Repeat("x", 300))
}

func TestARustPanicIsOneReport(t *testing.T) {
	t.Parallel()
	log := new(recorder)
	m := load(t, rustSuite(t), wasm.Config{Logger: slog.New(log)})
	wantReport(t, m, wantHits(t, m, "0 error", "panic:no luck")[0].Err, `panicked at src/lib\.rs:\d+: no luck`)
	log.want(t)
}

// firstRelease is the hash of suite-rust as commit 3ebab71 built it, before there were transforms. Never rebuild it.
const firstRelease = "8b4f5d8ffdd7ee99e6970dc88450dd62957e730870c792e256a784f595d05672"

func TestAMatcherOfTheFirstReleaseRunsUnchanged(t *testing.T) {
	t.Parallel()
	log := new(recorder)
	m := load(t, readFile(t, "testdata/first-release.wasm"), wasm.Config{Logger: slog.New(log), SHA256: firstRelease})
	hits := wantHits(t, m, `1 match, 2 "x", 3 error, 4 "OK", 5 "7", 6 error, 8 match`, "no", "match", "match:x", "error:no such order",
		`status:<Order xmlns="urn:orders" Status="OK"/>`, `id:{"order":{"id":7}}`, "panic:no\nluck", "log:hello", "match")
	if got := hits[2].Err.Error(); got != "no such order" || m.Kind() != wasm.Matcher {
		t.Errorf("the %s gave the error %q", m.Kind(), got)
	}
	wantReport(t, m, hits[5].Err, `panicked at src/lib\.rs:\d+: no luck`)
	log.want(t, "WARN hello")
	if got := summary(match(t, m, matchers.Request{Messages: messagesFrom("args"), Args: json.RawMessage(`{"id":1}`)})); got != `0 "{\"id\":1}"` {
		t.Errorf("with arguments, got {%s}", got)
	}
}
