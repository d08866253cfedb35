package wasm_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/transforms"
	"github.com/waybill-go/waybill/wasm"
)

// emitCopy is code that emits the input as it is.
const emitCopy = `(call $emit (i32.const 960))`

// asBothKinds runs a test on the guest as a matcher, and as a transform that emits before its attack.
func (r badGuest) asBothKinds(t *testing.T, name string, cfg wasm.Config, test func(*testing.T, matchers.Matcher)) {
	t.Run(name+"/matcher", func(t *testing.T) { test(t, load(t, r.assemble(t), cfg)) })
	t.Run(name+"/transform", func(t *testing.T) {
		r.attack, cfg.MaxOutputs = emitCopy+r.attack, 100_000 // an attack that recurses emits each time
		test(t, copier{t, load(t, r.assembleTransform(t), cfg)})
	})
}

// A copier lets a matcher's tests check a transform. One copy of a message is a match, and any
// other output fails the test.
type copier struct {
	t *testing.T
	m *wasm.Module
}

func (c copier) Match(_ context.Context, req matchers.Request) (hits []matchers.Hit, _ error) {
	for i, result := range transformEach(c.t, c.m, transforms.Request{Messages: req.Messages, Topics: []string{"other"}}) {
		var want []transforms.Output
		if result.Err == nil && len(result.Outputs) > 0 {
			want = append(want, transforms.Copy(&req.Messages[i]))
		}
		if got := showOutputs(result.Outputs); got != showOutputs(want) {
			c.t.Errorf("message %d has the error %v and the outputs\n%.500s", i, result.Err, got)
		}
		if limit, isLimit := errors.AsType[*wasm.LimitError](result.Err); result.Temporary != (isLimit && limit.Setting == "Timeout") {
			c.t.Errorf("Temporary is %t for %v", result.Temporary, result.Err)
		}
		if result.Err != nil || len(result.Outputs) > 0 {
			hits = append(hits, matchers.Hit{Index: i, Err: result.Err})
		}
	}
	return hits, nil
}

func TestContainmentOfOutputs(t *testing.T) {
	const outside, zeros = "outside its memory", 65536
	flood := func(r emitRecord) string { return `(loop ` + r.emit() + ` (br 0))` }
	header := func(name, value int64) string {
		return fmt.Sprintf(`(i64.store (i32.const 700) (i64.const %d)) (i64.store (i32.const 708) (i64.const %d))`, name, value) +
			emitRecord{headers: span(700, 1)}.emit()
	}
	for name, c := range map[string]struct{ attack, want, text string }{
		"endless empty outputs":  {flood(emitRecord{}), "MaxOutputs", "(1000)"},
		"endless large outputs":  {flood(emitRecord{value: span(0, 100_000)}), "MaxOutputBytes", "(1048576)"},
		"endless kept values":    {flood(emitRecord{flags: keepValue}), "MaxOutputBytes", "(1048576)"},
		"endless headers":        {flood(emitRecord{headers: span(zeros, 1000)}), "MaxOutputBytes", "(1048576)"},
		"endless forbidden ones": {flood(emitRecord{topic: span(600, 4)}), "MaxOutputs", "(1000)"},
		"a huge value":           {growTo60MiB + emitRecord{value: span(0, 60e6)}.emit(), "MaxOutputBytes", "(1048576)"},
		"a huge key":             {growTo60MiB + emitRecord{key: span(0, 60e6)}.emit(), "MaxOutputBytes", "(1048576)"},
		"a huge topic":           {growTo60MiB + emitRecord{topic: span(0, 60e6)}.emit(), "MaxOutputBytes", "(1048576)"},
		"millions of headers":    {growTo60MiB + emitRecord{headers: span(zeros, 3e6)}.emit(), "MaxOutputBytes", "(1048576)"},
		"a huge header name":     {growTo60MiB + header(span(0, 60e6), 0), "MaxOutputBytes", "(1048576)"},
		"a huge header value":    {growTo60MiB + header(0, span(0, 60e6)), "MaxOutputBytes", "(1048576)"},

		"a forbidden topic":              {emitRecord{topic: span(600, 4)}.emit(), "error", `may not send to this topic: "abcd"`},
		"the start of an allowed topic":  {emitRecord{topic: span(604, 4)}.emit(), "error", `"othe"`},
		"a topic with a terminal's code": {emitRecord{topic: span(604, 9)}.emit(), "error", `"other\x1b[2J"`},

		"a record nowhere":         {`(call $emit (i32.const -8))`, "error", outside},
		"a record over the end":    {`(call $emit (i32.const 262105))`, "error", outside},
		"a topic nowhere":          {emitRecord{topic: span(262144, 1)}.emit(), "error", outside},
		"a key that wraps":         {emitRecord{key: span(1<<32-1, 2)}.emit(), "error", outside},
		"a value of 4 GiB":         {emitRecord{value: span(0, 1<<32-2)}.emit(), "error", outside},
		"headers whose size wraps": {emitRecord{headers: span(0, 1<<28)}.emit(), "error", outside},
		"a nil header name":        {header(nilSpan, 0), "error", outside},
		"a header value nowhere":   {header(0, span(262144, 1)), "error", outside},
		"unknown flags":            {emitRecord{flags: 8}.emit(), "error", "a later Waybill"},
		"an error without text":    {`(i64.store (i32.const 1040) (i64.const 0))`, "error", "gave no reason"},
		"an error after outputs":   {fmt.Sprintf(`(i64.store (i32.const 1040) (i64.const %d))`, span(600, 4)), "error", ": abcd"},
	} {
		t.Run(name, func(t *testing.T) {
			m := copier{t, load(t, badGuest{declarations: words, attack: emitCopy + c.attack}.assembleTransform(t), wasm.Config{})}
			err := wantHits(t, m, "0 match, 1 "+c.want+", 3 match", "match:1", "bad:"+strings.Repeat("x", 2000), "no", "match:2")[1].Err
			wantError(t, err, c.text)
			if errors.Is(err, transforms.ErrForbiddenTopic) != strings.Contains(err.Error(), "may not send") {
				t.Errorf("%v doesn't wrap ErrForbiddenTopic", err)
			}
		})
	}
}

func TestEachKindKeepsToItsOwnAnswers(t *testing.T) {
	m := load(t, badGuest{imports: importEmit, attack: emitCopy}.assemble(t), wasm.Config{})
	wantError(t, wantHits(t, m, "0 error, 1 match", "bad", "match")[0].Err, "lacks kind=transform")
	m = load(t, badGuest{manifest: []string{"kind=transform"}}.assemble(t), wasm.Config{})
	wantError(t, wantHits(t, copier{t, m}, "1 error", "no", "match", "no")[0].Err, "only a matcher may")
	early := badGuest{declarations: `(start $attack)`, attack: emitCopy}.assembleTransform(t)
	wantError(t, loadError(t, early, wasm.Config{}), "without a message")
}

func TestOutputLimitsAreExactAndPerMessage(t *testing.T) {
	module := badGuest{attack: emitRecord{value: span(0, 5)}.emit() + emitRecord{key: span(0, 5)}.emit()}.assembleTransform(t)
	for cfg, want := range map[wasm.Config]string{
		{MaxOutputs: 3, MaxOutputBytes: 10}: "",
		{MaxOutputs: 2}:                     "MaxOutputs (2)",
		{MaxOutputBytes: 9}:                 "MaxOutputBytes (9)",
	} {
		messages := messagesFrom("bad", "bad:"+strings.Repeat("x", 200_000), "bad:x")
		for _, result := range transformEach(t, load(t, module, cfg), transforms.Request{Messages: messages}) {
			if want != "" {
				wantError(t, result.Err, want)
			} else if result.Err != nil || len(result.Outputs) != 3 {
				t.Errorf("at the limits, got %d outputs and %v", len(result.Outputs), result.Err)
			}
		}
	}
}

// A guest that overwrites its cursor as it dies must not drop or blame other messages.
func TestAWrongCursorLosesNoMessage(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 6))
	for _, cursor := range []int{0, 1, 5, 30, -1} {
		attack := fmt.Sprintf(`(i32.store (i32.const 1024) (i32.const %d)) %s (unreachable)`, cursor, emitCopy)
		m := copier{t, load(t, badGuest{attack: attack}.assembleTransform(t), wasm.Config{})}
		for range 10 {
			var steps, want []string
			for i := range 1 + random.IntN(40) {
				key := []string{"bad", "no", "match", "match", "match", "match"}[random.IntN(6)]
				steps = append(steps, fmt.Sprint(key, ":", i))
				if key != "no" {
					want = append(want, fmt.Sprint(i, " ", strings.Replace(key, "bad", "error", 1)))
				}
			}
			wantHits(t, m, strings.Join(want, ", "), steps...)
		}
	}
}

func TestACallHoldsBoundedOutput(t *testing.T) {
	m := load(t, badGuest{attack: strings.Repeat(emitRecord{value: span(0, 250_000)}.emit(), 4)}.assembleTransform(t), wasm.Config{})
	for rest := messagesFrom(slices.Repeat([]string{"bad"}, 40)...); len(rest) > 0; {
		results := expect.Must(m.Transform(t.Context(), transforms.Request{Messages: rest}))(t)
		if len(results) == 0 || len(results) > 10 {
			t.Fatalf("one call returned %d results of 1 MB", len(results))
		}
		for _, result := range results {
			if result.Err != nil || len(result.Outputs) != 5 {
				t.Fatalf("got %d outputs and %v", len(result.Outputs), result.Err)
			}
		}
		rest = rest[len(results):]
	}
}

func TestASlowTransformReturnsEarly(t *testing.T) {
	module := badGuest{imports: importPoll, attack: sleeping(int64(60 * time.Millisecond))}.assembleTransform(t)
	synctest.Test(t, func(t *testing.T) {
		m := load(t, module, wasm.Config{Timeout: 70 * time.Millisecond})
		steps := slices.Repeat([]string{"bad"}, 5)
		if results := expect.Must(m.Transform(t.Context(), transforms.Request{Messages: messagesFrom(steps...)}))(t); len(results) != 2 {
			t.Errorf("one call took %d messages of 60 ms", len(results))
		}
		wantHits(t, copier{t, m}, "0 match, 1 match, 2 match, 3 match, 4 match", steps...)
	})
}

func TestATransformStopsWithItsContext(t *testing.T) {
	m := load(t, badGuest{attack: emitCopy + forever}.assembleTransform(t), wasm.Config{})
	expect.KeepsDeadline(t, 20*time.Millisecond, func(ctx context.Context) {
		_, err := m.Transform(ctx, transforms.Request{Messages: messagesFrom("bad")})
		expect.Is(t, err, context.DeadlineExceeded)
	})
	wantHits(t, copier{t, m}, "0 match", "match")
}
