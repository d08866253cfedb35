package wasm_test

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/wasm"
)

const growTo60MiB = `(drop (memory.grow (i32.sub (i32.const 960) (memory.size))))`

// runaways never end by themselves.
var runaways = map[string]badGuest{
	"a loop":                 {attack: forever},
	"a loop with parameters": {attack: `(i32.const 0) (loop (param i32) (result i32) (br 0)) (drop)`},
	"a loop by br_table":     {attack: `(loop (block (br_table 1 1 (local.get $i))))`},
	"calls without a loop": {
		declarations: `(func $fork (param $n i32) (if (local.get $n) (then
			(call $fork (i32.sub (local.get $n) (i32.const 1))) (call $fork (i32.sub (local.get $n) (i32.const 1))))))`,
		attack: `(call $fork (i32.const 100))`,
	},
	"memory.fill": {attack: growTo60MiB + `(loop (memory.fill (i32.const 65536) (i32.const 1) (i32.const 60_000_000)) (br 0))`},
	"memory.copy": {attack: growTo60MiB + `(loop (memory.copy (i32.const 65536) (i32.const 65537) (i32.const 60_000_000)) (br 0))`},
	"table.fill": {
		declarations: `(table 90000 funcref)`,
		attack:       `(loop (table.fill 0 (i32.const 0) (ref.null func) (i32.const 90000)) (br 0))`,
	},
	"memory.grow": {attack: `(loop (drop (memory.grow (i32.const 0))) (br 0))`},
	"a huge loop body": {
		attack: `(loop (i32.const 0) (f64.load (i32.const 0))` + strings.Repeat(" f64.sqrt", 4000) + ` f64.store (br 0))`,
	},
	"random_get": {imports: importRandom, attack: growTo60MiB + `(loop (drop (call $random (i32.const 65536) (i32.const 60_000_000))) (br 0))`},
	"empty writes": {
		imports: importWrite,
		attack:  growTo60MiB + `(loop (drop (call $write (i32.const 1) (i32.const 65536) (i32.const 7_000_000) (i32.const 0))) (br 0))`,
	},
	"a sleep": {imports: importPoll, attack: sleeping(int64(time.Hour))},
	"a cursor that swings": {attack: `(loop (i32.store (i32.const 1024) (i32.and (local.get $i) (i32.const 1)))
		(local.set $i (i32.add (local.get $i) (i32.const 1))) (br 0))`},
}

func TestContainmentOfTime(t *testing.T) {
	const timeout = 50 * time.Millisecond
	for name, guest := range runaways {
		guest.asBothKinds(t, name, wasm.Config{Timeout: timeout}, func(t *testing.T, m matchers.Matcher) {
			start := time.Now()
			var hits []matchers.Hit
			expect.Sooner(t, timeout+500*time.Millisecond, func() {
				hits = wantHits(t, m, "0 match, 1 Timeout, 3 match", "match", "bad", "no", "match")
			})
			if took := time.Since(start); took < timeout {
				t.Errorf("stopped after %v, with a Timeout of %v", took, timeout)
			}
			wantError(t, hits[1].Err, "Timeout (50ms)")
		})
	}
}

func TestContainmentOfFaults(t *testing.T) {
	output := func(address, length string) badGuest {
		return badGuest{attack: `(i32.store (i32.const 1040) (i32.const ` + address + `)) (i32.store (i32.const 1044) (i32.const ` + length + `))`}
	}
	for name, c := range map[string]struct {
		guest      badGuest
		want, text string
	}{
		"grows memory": {badGuest{attack: `(loop (memory.fill (i32.shl (memory.grow (i32.const 16)) (i32.const 16))
			(i32.const 1) (i32.const 0x100000)) (br 0))`}, "MaxMemoryBytes", "67108864"},
		"grows a table": {badGuest{declarations: `(table 1 funcref)`,
			attack: `(loop (drop (table.grow 0 (ref.null func) (i32.const 1000))) (br 0))`}, "MaxTableEntries", "100000"},
		"grows a table at once": {badGuest{declarations: `(table 1 funcref)`,
			attack: `(drop (table.grow 0 (ref.null func) (i32.const -2)))`}, "MaxTableEntries", "100000"},
		"makes references": {badGuest{declarations: `(elem declare func $attack)`,
			attack: `(loop (drop (ref.func $attack)) (br 0))`}, "MaxTableEntries", "100000"},
		"recurses": {badGuest{attack: `(call $attack)`}, "MaxCallDepth", "10000"},
		"recurses through a table": {badGuest{declarations: `(table funcref (elem $attack))`,
			attack: `(call_indirect (i32.const 0))`}, "MaxCallDepth", "10000"},
		"recurses with wide frames": {badGuest{attack: strings.Repeat(`(v128.load (local.get $i))`, 500) + `(call $attack)` +
			strings.Repeat(" v128.xor", 499) + ` i32x4.extract_lane 0 local.get $i i32.store`}, "MaxCallDepth", "10000"},
		"floods its output": {badGuest{imports: importWrite, attack: `(loop ` + logOneLine + ` (br 0))`}, "MaxOutputBytes", "1048576"},

		// If these instances were kept, their later hits would have an unknown status.
		"traps":                     {badGuest{attack: `(i32.store8 (i32.const 1023) (i32.const 9)) (unreachable)`}, "error", "the module trapped: unreachable, in attack"},
		"exits":                     {badGuest{imports: importExit, attack: `(i32.store8 (i32.const 1023) (i32.const 9)) (call $exit (i32.const 0))`}, "error", "exited with code 0"},
		"returns an unknown status": {badGuest{attack: `(i32.store8 (i32.const 1023) (i32.const 9))`}, "error", "unknown status 9"},

		"is done too early":      {badGuest{attack: `(i32.store8 (i32.const 1023) (i32.const 0))`}, "error", "left its cursor at"},
		"moves its cursor away":  {badGuest{attack: `(i32.store (i32.const 1024) (i32.const -1))`}, "error", "cursor at 4294967295"},
		"points past its memory": {output("262144", "1"), "error", "outside its memory"},
		"gives a huge length":    {output("0", "-2"), "error", "outside its memory"},
		"wraps an address":       {output("-1", "2"), "error", "outside its memory"},
		"writes from nowhere": {badGuest{imports: importWrite,
			attack: `(drop (call $write (i32.const 1) (i32.const 0) (i32.const 0x20000000) (i32.const 0)))`}, "error", "outside its memory"},
		"wants a field put nowhere": {badGuest{imports: importField,
			attack: `(drop (call $field (i32.const 0) (i32.const -8) (i32.const 16)))`}, "error", "outside its memory"},
		"wants JSON put nowhere": {badGuest{imports: importJSON,
			attack: `(drop (call $json (i32.const -8) (i32.const 16)))`}, "error", "outside its memory"},
		"aborts with a string from nowhere": {badGuest{imports: importAbort,
			attack: `(call $abort (i32.const 2) (i32.const 0) (i32.const 0) (i32.const 0))`}, "error", "outside its memory"},
		"logs a huge string": {badGuest{imports: `(import "env" "console.log" (func $log (param i32)))`,
			attack: growTo60MiB + `(i32.store (i32.const 65532) (i32.const 60_000_000)) (call $log (i32.const 65536))`}, "MaxOutputBytes", "1048576"},
		"wants an undeclared field": {badGuest{imports: importField,
			attack: `(drop (call $field (i32.const -1) (i32.const 0) (i32.const 0)))`}, "error", "isn't declared"},
	} {
		c.guest.asBothKinds(t, name, wasm.Config{}, func(t *testing.T, m matchers.Matcher) {
			hits := wantHits(t, m, "0 match, 1 "+c.want+", 3 match", "match", "bad", "no", "match")
			wantError(t, hits[1].Err, c.text)
		})
	}
}

func TestContainmentOfACursorThatGoesBack(t *testing.T) {
	m := load(t, badGuest{attack: `(i32.store (i32.const 1024) (i32.const 0))`}.assemble(t), wasm.Config{})
	wantError(t, wantHits(t, m, "0 match, 1 error, 3 match", "match", "bad", "no", "match")[1].Err, "cursor at 0")
}

func TestContainmentOfABadBuffer(t *testing.T) {
	m := load(t, badGuest{reserve: `(i32.const -16)`}.assemble(t), wasm.Config{})
	wantError(t, wantHits(t, m, "0 error, 1 error", "no", "match")[1].Err, "outside its memory")
	_, err := m.Match(t.Context(), matchers.Request{})
	wantError(t, err, "outside its memory")

	m = load(t, badGuest{reserve: forever + `(unreachable)`}.assemble(t), wasm.Config{Timeout: 20 * time.Millisecond})
	wantHits(t, m, "0 Timeout", "no")
}

func TestContainmentOfPayloads(t *testing.T) {
	m := load(t, badGuest{attack: `(i64.store (i32.const 1040) (i64.const 0x40000_0000_0000))`}.assemble(t), wasm.Config{MaxMemoryBytes: 1 << 20})
	_, err := m.Match(t.Context(), matchers.Request{Messages: messagesFrom(slices.Repeat([]string{"bad"}, 100)...)})
	wantError(t, err, "payloads of one request", "MaxMemoryBytes")
}

func TestContainmentOfFields(t *testing.T) {
	text := func(size int) string { return "bad:<a>" + strings.Repeat("x", size) + "</a>" }
	elements := func(n int) string { return "bad:<a>" + strings.Repeat("<b/>", n) + "</a>" }
	numbers := func(n int) string { return "bad:[" + strings.Repeat("0,", n) + "0]" }
	small := wasm.Config{MaxMemoryBytes: 1 << 20, MaxBatchBytes: 1 << 20}
	for _, c := range []struct{ path, fits, large string }{
		{"xpath=concat(/, /, /, /, /, /, /, /, /, /)", text(1000), text(100_000)},
		{"xpath=translate('a', /, /)", text(100), text(10_000)},
		{"xpath=count(//b) + count(//b) + count(//b) + count(//b)", elements(1000), elements(30_000)},
		{"json=#(>0)#|#(>0)#", numbers(1000), numbers(100_000)},
	} {
		m := load(t, withManifest("omit=value", c.path).assemble(t), small)
		wantHits(t, m, "0 match, 1 MaxMemoryBytes, 2 MaxBatchBytes, 3 match", c.fits, c.large, text(2<<20), c.fits)
	}

	endless := withManifest("xpath=//*[count(//*[count(//*[count(//*) > 1]) > 1]) > 1]").assemble(t)
	wantHits(t, load(t, endless, wasm.Config{Timeout: 50 * time.Millisecond}), "0 Timeout, 1 match", elements(5000), "match")
	m := load(t, endless, wasm.Config{Timeout: time.Hour})
	expect.KeepsDeadline(t, 50*time.Millisecond, func(ctx context.Context) {
		_, err := m.Match(ctx, matchers.Request{Messages: messagesFrom(elements(5000))})
		expect.Is(t, err, context.DeadlineExceeded)
	})
}

func TestAFieldMayBeAnyXPath(t *testing.T) {
	guest := withManifest("xpath=//Line[@sku = //Item/@sku][../@ok]/following-sibling::*/@n")
	guest.attack = `(i32.store (i32.const 1040) (i32.const 512))
		(i32.store (i32.const 1044) (call $field (i32.const 0) (i32.const 512) (i32.const 16)))`
	wantHits(t, load(t, guest.assemble(t), wasm.Config{}), `0 "3"`,
		`bad:<o ok=""><Item sku="b"/><Line n="1" sku="a"/><Line n="2" sku="b"/><Line n="3"/></o>`)
}

// A signal is a log handler's destination that reports each record.
type signal chan struct{}

func (s signal) Write(p []byte) (int, error) {
	s <- struct{}{}
	return len(p), nil
}

// startRunaway loads a module, and returns once a call is running away in it.
func startRunaway(ctx context.Context, t *testing.T, attack string, cfg wasm.Config) (*wasm.Module, <-chan error) {
	t.Helper()
	begun, result := make(signal), make(chan error, 1)
	cfg.Logger = slog.New(slog.NewTextHandler(begun, nil))
	m := load(t, badGuest{imports: importWrite + importPoll, attack: logOneLine + attack}.assemble(t), cfg)
	go func() {
		hits, err := m.Match(ctx, matchers.Request{Messages: messagesFrom("bad")})
		if len(hits) > 0 {
			err = hits[0].Err
		}
		result <- err
	}()
	<-begun
	return m, result
}

func TestContainmentLeavesTheHostRunning(t *testing.T) {
	for name, attack := range map[string]string{"loop": forever, "sleep": sleeping(int64(time.Hour))} {
		t.Run(name+" until cancelled", func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			m, result := startRunaway(ctx, t, attack, wasm.Config{})
			for range 3 {
				runtime.GC()
				wantHits(t, m, "1 match", "no", "match")
			}
			cancel()
			if err := <-result; !errors.Is(err, context.Canceled) {
				t.Errorf("got %v", err)
			}
		})
		t.Run(name+" until closed", func(t *testing.T) {
			m, result := startRunaway(t.Context(), t, attack, wasm.Config{MaxInstances: 1})
			brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
			defer cancel()
			if _, err := m.Match(brief, matchers.Request{Messages: messagesFrom("match")}); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("a call beyond MaxInstances gave %v", err)
			}
			if err := m.Close(brief); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("Close gave %v while a call was running", err)
			}
			for range 2 {
				if err := m.Close(t.Context()); err != nil {
					t.Error(err)
				}
			}
			_, later := m.Match(t.Context(), matchers.Request{Messages: messagesFrom("match")})
			if err := <-result; !errors.Is(err, wasm.ErrClosed) || !errors.Is(later, wasm.ErrClosed) {
				t.Errorf("the running call gave %v, and a later one %v", err, later)
			}
		})
	}
}

func TestBatchingChangesNoVerdict(t *testing.T) {
	t.Run("time", func(t *testing.T) {
		module := goSuite(t)
		synctest.Test(t, func(t *testing.T) {
			m := load(t, module, wasm.Config{Timeout: time.Second})
			wantHits(t, m, "3 Timeout, 4 match", "sleep:900ms", "sleep:900ms", "sleep:900ms", "sleep:1100ms", "match")
		})
	})
	t.Run("output", func(t *testing.T) {
		m := load(t, goSuite(t), wasm.Config{MaxOutputBytes: 10})
		wantHits(t, m, `2 MaxOutputBytes, 4 "1234567890"`, "log:123456789", "log:123456789", "log:1234567890", "log:123456789", "match:1234567890")
	})
	leaky := badGuest{attack: `(drop (memory.grow (i32.const 8)))`}
	t.Run("memory that earlier messages took", func(t *testing.T) {
		m := load(t, leaky.assemble(t), wasm.Config{MaxMemoryBytes: 1 << 20})
		wantHits(t, m, "0 match, 1 match, 2 match", "bad", "bad", "bad")
	})
	t.Run("memory that a transform's earlier messages took", func(t *testing.T) {
		m := copier{t, load(t, leaky.assembleTransform(t), wasm.Config{MaxMemoryBytes: 1 << 20})}
		wantHits(t, m, "0 match, 1 match, 2 match", "bad", "bad", "bad")
	})
	t.Run("batch size", func(t *testing.T) {
		m := load(t, badGuest{}.assemble(t), wasm.Config{MaxBatchBytes: 200})
		wantHits(t, m, "2 MaxBatchBytes, 4 match", "no", "no:"+strings.Repeat("x", 100), "no:"+strings.Repeat("x", 200), "no", "match")
		_, err := m.Match(t.Context(), matchers.Request{Args: []byte(strings.Repeat("1", 200))})
		wantError(t, err, "matcher arguments", "MaxBatchBytes")
	})
}
