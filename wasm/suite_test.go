package wasm_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/wasm"
)

var kits = map[string]func(testing.TB) []byte{"go": goSuite, "rust": rustSuite}

// TestABI is the one suite that every kit passes.
func TestABI(t *testing.T) {
	t.Parallel()
	for name, build := range kits {
		t.Run(name, func(t *testing.T) {
			log := new(recorder)
			s := suite{load(t, build(t), wasm.Config{Logger: slog.New(log), MaxMemoryBytes: 32 << 20}), log}
			t.Run("verdicts", s.verdicts)
			t.Run("every part of a message", s.parts)
			t.Run("arguments", s.arguments)
			t.Run("fields", s.fields)
			t.Run("first", s.first)
			t.Run("large requests", s.large)
			t.Run("panics and logs", s.panics)
			t.Run("limits", s.limits)
			t.Run("overlapping calls", s.overlapping)
		})
	}
}

type suite struct {
	m   *wasm.Module
	log *recorder
}

func (s suite) verdicts(t *testing.T) {
	hits := wantHits(t, s.m, `1 match, 2 "", 3 error, 5 "\x00\xff"`, "no", "match", "match:", "error:no such order", "no", "match:\x00\xff", "no")
	if got := hits[2].Err.Error(); got != "no such order" {
		t.Errorf("got the error %q", got)
	}
	wantHits(t, s.m, "")
}

func (s suite) parts(t *testing.T) {
	echo := broker.Header{Key: "echo"}
	hits := match(t, s.m, matchers.Request{Messages: []broker.Message{
		{
			Topic: "ordres-é", Partition: math.MaxInt32, Offset: math.MaxInt64, Time: time.Unix(1_800_000_000, 123_456_789),
			Key: []byte{0, 0xff}, Value: []byte("v"),
			Headers: []broker.Header{{Key: "a", Value: []byte("1")}, {Key: "a", Value: []byte{}}, {Key: "\xff"}, echo},
		},
		{Headers: []broker.Header{echo}},
		{Topic: "t", Partition: -1, Offset: -1, Time: time.Unix(-1, 5), Key: []byte{}, Value: []byte{}, Headers: []broker.Header{echo}},
		{Topic: "t"},
	}})
	want := []string{
		"ordres-é 2147483647 9223372036854775807 1800000000.123456789 [00ff] [76] [61]=[31] [61]=[] [ff]=nil [6563686f]=nil",
		" 0 0 -62135596800.000000000 nil nil [6563686f]=nil",
		"t -1 -1 -1.000000005 [] [] [6563686f]=nil",
	}
	if len(hits) != len(want) {
		t.Fatalf("got hits {%s}", summary(hits))
	}
	for i, hit := range hits {
		if string(hit.Payload) != want[i] {
			t.Errorf("message %d arrived as\n%s, want\n%s", i, hit.Payload, want[i])
		}
	}
}

func (s suite) arguments(t *testing.T) {
	for _, id := range []string{"123456789012345678901", "123456789012345678902", `"é"`, ""} {
		args, want := `{"id":`+id+`}`, `{"id":`+id+`}`
		if id == "" {
			args, want = "", `{"id":null}`
		}
		hits := match(t, s.m, matchers.Request{Messages: messagesFrom("args"), Args: json.RawMessage(args)})
		if got := summary(hits); got != fmt.Sprintf("0 %q", want) {
			t.Errorf("arguments %s gave {%s}", args, got)
		}
	}
	for _, messages := range [][]broker.Message{nil, messagesFrom("match")} {
		_, err := s.m.Match(t.Context(), matchers.Request{Messages: messages, Args: json.RawMessage(`[1]`)})
		wantError(t, err, "matcher arguments")
	}
}

func (s suite) fields(t *testing.T) {
	long := strings.Repeat("x", 5000)
	wantHits(t, s.m, `0 "OK", 1 "", 2 "`+long+`", 8 "123456789012345678901", 9 "é"`,
		`status:<a:Order xmlns:a="urn:orders" Status="OK"/>`,
		`status:<Order xmlns="urn:orders" Status=""/>`,
		`status:<Order xmlns="urn:orders" Status="`+long+`"/>`,
		`status:<Order xmlns="urn:other" Status="OK"/>`,
		`status:<Order xmlns="urn:orders" Status="OK">`,
		"status", "status:", "status:\x00\xff",
		`id:{"order":{"id":123456789012345678901}}`,
		`id:{"order":{"id":"\u00e9"}}`,
		`id:{"order":{"id":1}`, `id:{"order":{}}`, "id", "id:",
	)
	refused := wantHits(t, s.m, `0 error, 1 error, 2 "1"`,
		`status:<!DOCTYPE Order [<!ENTITY e "OK">]><Order xmlns="urn:orders" Status="&e;"/>`,
		"id:"+strings.Repeat("[", 10_001)+strings.Repeat("]", 10_001),
		`id:{"order":{"id":1}}`,
	)
	wantError(t, refused[0].Err, "declares entity")
	wantError(t, refused[1].Err, "nested deeper")
	wantPanic(t, wantHits(t, s.m, "0 error", "undeclared")[0].Err, `field "undeclared" was not declared`)
}

func (s suite) first(t *testing.T) {
	// Each runaway would take the whole of the module's Timeout.
	ctx, cancel := context.WithTimeout(t.Context(), longTimeout/2)
	defer cancel()
	for _, before := range []int{0, 1, 3, 4, 5, 700} {
		for hit, want := range map[string]string{"match": "match", "error:x": "error"} {
			steps := append(slices.Repeat([]string{"no"}, before), hit, "loop", "match")
			hits, err := s.m.Match(ctx, matchers.Request{Messages: messagesFrom(steps...), First: true})
			if got := summary(hits); err != nil || got != fmt.Sprint(before, " ", want) {
				t.Errorf("%d messages before the hit: got {%s}, %v", before, got, err)
			}
		}
	}
}

func (s suite) large(t *testing.T) {
	steps := make([]string, 5000)
	var want []string
	for i := range steps {
		steps[i] = "no:" + strings.Repeat("x", i%7*300)
		if i%255 < 2 {
			steps[i] = fmt.Sprint("match:", i)
			want = append(want, fmt.Sprintf(`%d "%d"`, i, i))
		}
	}
	steps[1000] = "no:" + strings.Repeat("x", 3<<20)
	wantHits(t, s.m, strings.Join(want, ", "), steps...)
}

func (s suite) panics(t *testing.T) {
	s.log.take()
	wantHits(t, s.m, "", "log:\x1b[2Jone\rtwo\u202e\nthree")
	if got, want := s.log.take(), []string{"WARN \uFFFD[2Jone two\uFFFD", "WARN three"}; !slices.Equal(got, want) {
		t.Errorf("logged %q, want %q", got, want)
	}
	hits := wantHits(t, s.m, "1 match, 2 error, 3 error, 4 match", "log:earlier", "match", "panic:no \x1bluck", "error:a\nb\x07", "match")
	wantPanic(t, hits[1].Err, "no \uFFFDluck")
	wantError(t, hits[2].Err, "a b\uFFFD")
	if logged := s.log.take(); !slices.Equal(logged, []string{"WARN earlier"}) {
		t.Errorf("the panic was logged too: %q", logged)
	}
}

// wantPanic checks that err reports a panic with its text and its place in the guest's own source.
func wantPanic(t *testing.T, err error, text string) {
	t.Helper()
	text = regexp.QuoteMeta(text)
	report := regexp.MustCompile(`^(wasm \w+: )?panic: ` + text + `, in main\.\w+ \(main\.go:\d+\)$|^wasm \w+: panicked at src/lib\.rs:\d+: ` + text + `$`)
	if err == nil || !report.MatchString(err.Error()) {
		t.Errorf("got the error %q, want a match of %s", err, report)
	}
}

func (s suite) limits(t *testing.T) {
	hits := wantHits(t, s.m, "0 match, 1 MaxMemoryBytes, 3 MaxCallDepth, 4 MaxOutputBytes, 5 MaxBatchBytes, 6 match",
		"match", "hog", "no", "recurse", "match:"+strings.Repeat("x", 1<<20+1), "no:"+strings.Repeat("x", 8<<20), "match")
	wantError(t, hits[1].Err, "MaxMemoryBytes (33554432)")

	expect.KeepsDeadline(t, 50*time.Millisecond, func(ctx context.Context) {
		_, err := s.m.Match(ctx, matchers.Request{Messages: messagesFrom("loop")})
		expect.Is(t, err, context.DeadlineExceeded)
	})
	wantHits(t, s.m, "0 match", "match")
}

func (s suite) overlapping(t *testing.T) {
	var wg sync.WaitGroup
	for caller := range 8 {
		wg.Go(func() {
			args := fmt.Sprintf(`{"id":%d}`, caller)
			for range 20 {
				hits, err := s.m.Match(t.Context(), matchers.Request{Messages: messagesFrom("no", "args"), Args: json.RawMessage(args)})
				if got := summary(hits); err != nil || got != fmt.Sprintf("1 %q", args) {
					t.Errorf("caller %d got {%s}, %v", caller, got, err)
				}
			}
		})
	}
	wg.Wait()
}
