package crash

import (
	"strings"
	"testing"
)

const rustTrap = `wasm error: unreachable
wasm stack trace:
	._RNvCsfLfy6EI15iL_7___rustc12___rust_abort()
	._RNvNtCsgXGp5Oqx2Ny_4core9panicking9panic_fmt(i32,i32)
	._ZN5alloc7raw_vec20RawVecInner$LT$A$GT$7reserve21do_reserve_and_handle17h62abc672e82d5bd8E(i32)
	._ZN44_$LT$$RF$T$u20$as$u20$core..fmt..Display$GT$3fmt17hd796a2522c249fbfE(i32,i32) i32
	._RNvXs_Cs5cOc02OMXlo_6ordersNtB4_4LineNtNtCsgXGp5Oqx2Ny_4core3fmt7Display3fmt(i32,i32) i32
	._ZN6orders5total28_$u7b$$u7b$closure$u7d$$u7d$17h46caf1a4591293daE(i32)
	._ZN6orders5total17h6c33667b0f1a5983E.llvm.123(i32)
	._RNvNtCs5cOc02OMXlo_6orders5rules5split(i32)
	.$17(i32)
	._ZN13waybill_guest3abi5Guest5judge17hcdb734b2af00ad3dE(i32) i32
	.waybill_v1_judge() i32`

const goTrace = `panic: runtime error: index out of range [3] with length 0
[signal 0xb code=0x0 addr=0x0 pc=0x0]

goroutine 1 [running]:
panic({0x1, 0x2})
/usr/local/go/src/runtime/panic.go:860 +0x1
encoding/json.(*decodeState).value(0x1)
/usr/local/go/src/encoding/json/decode.go:10 +0x1
example.org/lib.Parse(...)
/go/pkg/mod/example.org/lib@v1.0.0/lib.go:20
example.org/orders/rules.(*Rule[...]).Apply(0x1, {0x2, 0x3})
/src/my orders/rules/rule.go:30 +0x1
main.init.0()
/src/my orders/main.go:40 +0x1
`

var panics = map[string]string{
	goTrace:                                  "panic: index out of range [3] with length 0, in rules.(*Rule[...]).Apply (rule.go:30)",
	"panic: no trace\n":                      "panic: no trace",
	"panicked at src/lib.rs:9: at a.rs:1: x": "panicked at src/lib.rs:9: at a.rs:1: x",
	"panicked at src/lib.rs:9:5:\na\nb\n":    "panicked at src/lib.rs:9: a b",
	"panicked at nowhere\n":                  "panicked at nowhere, in orders::total, called by orders::rules::split",

	"panicked at /rustc/1/library/alloc/src/raw_vec/mod.rs:28: capacity overflow\n":       "panicked in orders::total, at library/alloc/src/raw_vec/mod.rs:28: capacity overflow",
	"thread '<unnamed>' (1) panicked at src/lib.rs:2:5:\nx\nnote: run with `RUST_BACK`\n": "panicked at src/lib.rs:2: x",
}

func TestAPanicNamesTheGuestsOwnCode(t *testing.T) {
	cause, stack := SplitTrap(rustTrap)
	if got := cause + stack.Where(); got != "unreachable, in orders::total, called by orders::rules::split" {
		t.Errorf("the trap is %q", got)
	}
	for text, want := range panics {
		if got := Panic(text, stack); got != want || !StartsPanic([]byte(text)) {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	if got := (&Abort{Message: "no total"}).Report(stack[:1]); got != "aborted: no total, in orders::total" {
		t.Errorf("an abort without a place gave %s", got)
	}
	if got := Panic(strings.Replace(goTrace, "index", strings.Repeat("x", 5000), 1), nil); len(got) > 500 || !strings.HasSuffix(got, "(rule.go:30)") {
		t.Errorf("a long message gave %s", got)
	}
}

func FuzzPanic(f *testing.F) {
	for text := range panics {
		f.Add(text, rustTrap)
	}
	f.Fuzz(func(t *testing.T, text, trap string) {
		if _, stack := SplitTrap(trap); StartsPanic([]byte(text)) && Panic(text, stack) == "" {
			t.Error("the report is empty")
		}
	})
}
