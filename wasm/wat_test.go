package wasm_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/wasmtest"
	"github.com/waybill-go/waybill/wasm"
)

func TestAGuestInTheTextFormat(t *testing.T) {
	module := readFile(t, "testdata/status.wasm")
	if !bytes.Equal(module, wasmtest.Assemble(t, string(readFile(t, "testdata/status.wat")))) {
		t.Fatal("status.wasm is not built from status.wat")
	}
	m := load(t, module, wasm.Config{})
	req := matchers.Request{
		Args:     json.RawMessage(`"PAID"`),
		Messages: messagesFrom(`A1:<Order Status="OPEN"/>`, `A2:<Order Status="PAID"/>`, `A3`, `A4:<Order Status="PAID"/>`, `A5:<Order Status="PAID"/>`),
	}
	req.Messages[3].Key = nil
	if got := summary(match(t, m, req)); got != `1 "A2", 3 match, 4 "A5"` {
		t.Errorf("got {%s}", got)
	}
	if got := summary(match(t, matchers.All(matchers.Not(matchers.Key("A2")), m), req)); got != `3 match, 4 "A5"` {
		t.Errorf("behind a built-in matcher, got {%s}", got)
	}
	_, err := m.Match(t.Context(), matchers.Request{Args: json.RawMessage(`1234`)})
	wantError(t, err, "matcher arguments: want a string")
}

// A badGuest is a small guest that matches the key "match", runs its attack on the
// key "bad", and passes over the rest. Its batch is at 1024.
type badGuest struct {
	imports, declarations, attack string
	describe, reserve             string // the bodies of these exports, if not the honest ones
	manifest                      []string
}

func (r badGuest) assemble(t testing.TB) []byte {
	t.Helper()
	return r.withHit(t, `(return (i32.load8_u (i32.const 1023)))`)
}

// assembleTransform is assemble for a transform, which copies the messages that the matcher
// matches, and fails those that it gives a payload. An attack may fill in the emit record at 512.
func (r badGuest) assembleTransform(t testing.TB) []byte {
	t.Helper()
	r.imports += importEmit
	r.manifest = append([]string{"kind=transform"}, r.manifest...)
	r.declarations += `(data (i32.const 960) "\07")`
	return r.withHit(t, `
		(if (i32.ne (i32.load8_u (i32.const 1023)) (i32.const 1)) (then (return (i32.load8_u (i32.const 1023)))))
		(if (i32.ne (i32.load (i32.const 1044)) (i32.const -1)) (then (return (i32.const 2))))
		(call $emit (i32.const 960))`)
}

// withHit assembles the guest with the code that it runs after its attack, and on the key "match".
func (r badGuest) withHit(t testing.TB, hit string) []byte {
	t.Helper()
	manifest := strings.Join(r.manifest, "\x00")
	if manifest != "" {
		r.declarations += fmt.Sprintf(`(data (i32.const 0) "%s")`, strings.NewReplacer("\x00", `\00`, `"`, `\"`, `\`, `\\`).Replace(manifest))
	}
	return wasmtest.Assemble(t, fmt.Sprintf(`(module %s (memory (export "memory") 4) %s
		(func $attack (local $i i32) %s)
		(func (export "waybill_v1_describe") (result i64) %s)
		(func (export "waybill_v1_reserve") (param $size i32) (result i32) %s)
		(func (export "waybill_v1_judge") (result i32) (local $key i32)
			(loop $next
				(if (i32.ge_u (i32.load (i32.const 1024)) (i32.load (i32.const 1028))) (then (return (i32.const 0))))
				(local.set $key (i32.load offset=1084 (i32.mul (i32.load (i32.const 1024)) (i32.const 56))))
				(if (i32.eq (local.get $key) (i32.const 3)) (then (call $attack)))
				(if (i32.ge_u (local.get $key) (i32.const 3)) (then %s))
				(i32.store (i32.const 1024) (i32.add (i32.load (i32.const 1024)) (i32.const 1)))
				(br $next))
			(unreachable))
		(data (i32.const 1023) "\01"))`, // the status of a hit
		r.imports, r.declarations, r.attack, cmp.Or(r.describe, fmt.Sprintf("(i64.const %d)", int64(len(manifest))<<32)),
		cmp.Or(r.reserve, "(i32.const 1024)"), hit))
}

// withManifest returns a badGuest with a manifest, whose attack asks for its first field.
func withManifest(entries ...string) badGuest {
	return badGuest{imports: importField, manifest: entries, attack: `(drop (call $field (i32.const 0) (i32.const 0) (i32.const 0)))`}
}

const (
	importField  = `(import "waybill_v1" "field" (func $field (param i32 i32 i32) (result i32)))`
	importJSON   = `(import "waybill_v1" "json" (func $json (param i32 i32) (result i32)))`
	importEmit   = `(import "waybill_v1" "emit" (func $emit (param i32)))`
	importAbort  = `(import "env" "abort" (func $abort (param i32 i32 i32 i32)))`
	importWrite  = `(import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))`
	importRandom = `(import "wasi_snapshot_preview1" "random_get" (func $random (param i32 i32) (result i32)))`
	importPoll   = `(import "wasi_snapshot_preview1" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))`
	importExit   = `(import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))`

	forever = `(loop (br 0))`
	// logOneLine logs a line, by which a test knows that the attack has begun.
	logOneLine = `(i64.store (i32.const 0) (i64.const 0x2_0000_0008)) (i32.store16 (i32.const 8) (i32.const 0x0a21))
		(drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 16)))`
)

func sleeping(nanoseconds int64) string {
	return fmt.Sprintf(`(i64.store (i32.const 152) (i64.const %d))
		(drop (call $poll (i32.const 128) (i32.const 256) (i32.const 1) (i32.const 300)))`, nanoseconds)
}
