package wasm_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/transforms"
	"github.com/waybill-go/waybill/wasm"
)

// An emitRecord is what a badGuest passes to emit. Each span is made by span, and zero is empty.
type emitRecord struct{ flags, topic, key, value, headers int64 }

const (
	keepKey, keepValue, keepHeaders = 1, 2, 4

	nilSpan = -1 << 32
	// words is test data at 600: some text, and at 640 the headers a=bc and d=nil.
	words = `(data (i32.const 600) "abcdother\1b[2J")
		(data (i32.const 640) "\58\02\00\00\01\00\00\00\59\02\00\00\02\00\00\00\5b\02\00\00\01\00\00\00\00\00\00\00\ff\ff\ff\ff")`
)

func span(start, length uint32) int64 { return int64(start) | int64(length)<<32 }

// emit returns code that emits r.
func (r emitRecord) emit() (code string) {
	for i, word := range []int64{r.flags, r.topic, r.key, r.value, r.headers} {
		code += fmt.Sprintf("(i64.store (i32.const %d) (i64.const %d))", 512+8*i, word)
	}
	return code + "(call $emit (i32.const 512))"
}

// transformEach asks again until every message has its result.
func transformEach(t testing.TB, m transforms.Transform, req transforms.Request) (all []transforms.Result) {
	t.Helper()
	for len(req.Messages) > 0 {
		results, err := m.Transform(t.Context(), req)
		if err != nil || len(results) == 0 {
			t.Fatalf("got %d results and the error %v", len(results), err)
		}
		all, req.Messages = append(all, results...), req.Messages[len(results):]
	}
	return all
}

func showOutputs(outputs []transforms.Output) string {
	show := func(data []byte) string {
		if data == nil {
			return "nil"
		}
		return fmt.Sprintf("%q", data)
	}
	var lines []string
	for _, o := range outputs {
		key := show(o.Key)
		if o.NoKey {
			key = "none"
		}
		line := fmt.Sprintf("%q %s %s", o.Topic, key, show(o.Value))
		for _, h := range o.Headers {
			line += " " + h.Key + "=" + show(h.Value)
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func TestEveryPartOfAnOutput(t *testing.T) {
	t.Parallel()
	const nowhere = 0x7fff_0000_7fff_0000 // a kept part's span is ignored
	m := load(t, badGuest{
		manifest: []string{"omit=value", "omit=headers"}, declarations: words,
		attack: emitRecord{}.emit() +
			emitRecord{topic: nilSpan, key: nilSpan, value: nilSpan}.emit() +
			emitRecord{topic: span(604, 5), key: span(600, 1), value: span(601, 3), headers: span(640, 2)}.emit() +
			emitRecord{flags: keepKey | keepValue | keepHeaders, key: nowhere, value: nowhere, headers: span(640, 1)}.emit(),
	}.assembleTransform(t), wasm.Config{})

	messages := messagesFrom("no", "bad:v", "no", "match")
	messages[1].Headers = append(make([]broker.Header, 0, 4), broker.Header{Key: "in", Value: []byte("1")})
	results := transformEach(t, m, transforms.Request{Messages: messages, Topics: []string{"first", "other"}})
	for i, want := range []string{"", `"" "" ""
"" none nil
"other" "a" "bcd" a="bc" d=nil
"" "bad" "v" in="1" a="bc"
"" "bad" "v" in="1"`, "", `"" "match" nil`} {
		if got := showOutputs(results[i].Outputs); got != want || results[i].Err != nil {
			t.Fatalf("message %d gave the error %v and\n%s\nwant\n%s", i, results[i].Err, got, want)
		}
	}

	outputs := results[1].Outputs
	if &outputs[4].Value[0] != &messages[1].Value[0] {
		t.Error("a kept value was copied")
	}
	spare := cap(outputs) - len(outputs)
	for _, o := range outputs {
		spare += cap(o.Key) - len(o.Key) + cap(o.Value) - len(o.Value) + cap(o.Headers) - len(o.Headers)
	}
	if spare > 0 {
		t.Error("appending to a result would overwrite another, or the input")
	}
}

func TestOutputsOutliveLaterCalls(t *testing.T) {
	t.Parallel()
	// Before its copy, the guest emits the message's offset three times, from the batch.
	m := load(t, badGuest{attack: emitRecord{}.emit() + `
		(i32.store (i32.const 536) (i32.add (i32.const 1048) (i32.mul (i32.load (i32.const 1024)) (i32.const 56))))
		(i32.store (i32.const 540) (i32.const 2))` + strings.Repeat(`(call $emit (i32.const 512))`, 3),
	}.assembleTransform(t), wasm.Config{})
	messages := messagesFrom(slices.Repeat([]string{"bad"}, 3000)...)
	for i := range messages {
		messages[i].Offset = int64(i)
	}
	results := transformEach(t, m, transforms.Request{Messages: messages})
	transformEach(t, m, transforms.Request{Messages: messages[7:]})
	for i, result := range results {
		want := `"" "" ""` + strings.Repeat(fmt.Sprintf("\n\"\" \"\" %q", []byte{byte(i), byte(i >> 8)}), 3) + "\n" + `"" "bad" nil`
		if got := showOutputs(result.Outputs); got != want {
			t.Fatalf("message %d gave\n%s\nwant\n%s", i, got, want)
		}
	}
}

func TestACallOfTheWrongKind(t *testing.T) {
	t.Parallel()
	matcher, transform := load(t, badGuest{}.assemble(t), wasm.Config{}), load(t, badGuest{}.assembleTransform(t), wasm.Config{})
	if matcher.Kind() != wasm.Matcher || transform.Kind() != wasm.Transform {
		t.Errorf("got the kinds %q and %q", matcher.Kind(), transform.Kind())
	}
	_, err := matcher.Transform(t.Context(), transforms.Request{})
	wantError(t, err, "is a matcher, and can't be used as a transform")
	_, err = transform.Match(t.Context(), matchers.Request{})
	wantError(t, err, "is a transform, and can't be used as a matcher")
}

func TestATransformChecksItsArguments(t *testing.T) {
	t.Parallel()
	m := load(t, badGuest{
		declarations: words,
		attack:       fmt.Sprintf(`(i32.store8 (i32.const 1023) (i32.const 3)) (i64.store (i32.const 1040) (i64.const %d))`, span(600, 4)),
	}.assembleTransform(t), wasm.Config{})
	if results, err := m.Transform(t.Context(), transforms.Request{}); len(results) > 0 || err != nil {
		t.Errorf("an empty request gave %v, %v", results, err)
	}
	_, err := m.Transform(t.Context(), transforms.Request{Messages: messagesFrom("bad")})
	wantError(t, err, "transform arguments: abcd")

	expect.OK(t, m.Close(t.Context()))
	if _, err := m.Transform(t.Context(), transforms.Request{}); !errors.Is(err, wasm.ErrClosed) {
		t.Errorf("a closed module gave %v", err)
	}
}

func TestLogsAndFailuresNameTheModule(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	module := badGuest{imports: importWrite, attack: logOneLine + `(unreachable)`}.assembleTransform(t)
	m := load(t, module, wasm.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	hash := fmt.Sprintf("%x", sha256.Sum256(module))
	if m.SHA256() != hash {
		t.Errorf("SHA256 is %s, want %s", m.SHA256(), hash)
	}
	wantError(t, transformEach(t, m, transforms.Request{Messages: messagesFrom("bad")})[0].Err, "wasm "+hash[:12]+": ")
	if !strings.HasSuffix(log.String(), "text=! sha256="+hash+"\n") {
		t.Errorf("logged %q", &log)
	}
}

// reshaper returns a transform that gives each message a new value and a header, and 1,000 messages for it.
func reshaper(t testing.TB, size uint32) (*wasm.Module, transforms.Request) {
	guest := badGuest{imports: importEmit, manifest: []string{"kind=transform"}, declarations: words}
	module := guest.withHit(t, emitRecord{flags: keepKey | keepHeaders, value: span(0, size), headers: span(640, 1)}.emit())
	steps := slices.Repeat([]string{"match:" + strings.Repeat("x", int(size))}, 1000)
	return load(t, module, wasm.Config{}), transforms.Request{Messages: messagesFrom(steps...)}
}

// BenchmarkTransform measures the host's share: its guest does next to nothing.
func BenchmarkTransform(b *testing.B) {
	for _, size := range []uint32{200, 2000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			m, req := reshaper(b, size)
			b.ReportAllocs()
			done := 0
			for b.Loop() {
				done += len(expect.Must(m.Transform(b.Context(), req))(b))
			}
			b.ReportMetric(float64(b.Elapsed())/float64(done), "ns/message")
		})
	}
}
