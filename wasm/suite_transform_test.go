package wasm_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/wasmtest"
	"github.com/waybill-go/waybill/transforms"
	"github.com/waybill-go/waybill/wasm"
)

// TestTransformABI is the suite that every kit's transforms pass.
func TestTransformABI(t *testing.T) {
	t.Parallel()
	for name, build := range map[string]func(testing.TB, string) string{"go": wasmtest.Build, "rust": wasmtest.BuildRust} {
		t.Run(name, func(t *testing.T) {
			log := new(recorder)
			module := wasmtest.Precompile(t, build(t, "testdata/transform-"+name), compiled)
			s := transformSuite{load(t, readFile(t, module), wasm.Config{Logger: slog.New(log)}), log}
			t.Run("outputs", s.outputs)
			t.Run("arguments", s.arguments)
			t.Run("JSON", s.json)
			t.Run("fields", s.fields)
			t.Run("failures", s.failures)
			t.Run("panics", s.panics)
			t.Run("large requests", s.large)
		})
	}
}

type transformSuite suite

// run transforms the messages of steps in one request. They may name the topic "other".
func (s transformSuite) run(t *testing.T, steps ...string) []transforms.Result {
	t.Helper()
	return transformEach(t, s.m, transforms.Request{Messages: messagesFrom(steps...), Topics: []string{"other"}})
}

func (s transformSuite) outputs(t *testing.T) {
	cases := [][2]string{
		{"copy:\x00\xff", `"" "copy" "\x00\xff" h="1" h=nil`},
		{"copy:", `"" "copy" "" h="1" h=nil`},
		{"copy", `"" "copy" nil h="1" h=nil`},
		{"change:é", `"" "change" "É" h="1" h=nil`},
		{"drop:v", ``},
		{"split:a,,b", `"" "a" "a" h="1" h=nil part="a"` + "\n" + `"" "" "" h="1" h=nil part=""` + "\n" + `"" "b" "b" h="1" h=nil part="b"`},
		{"route:other", `"" "route" "other" h="1" h=nil` + "\n" + `"other" "route" "other"`},
		{"tombstone:v", `"" "tombstone" nil`},
		{"empty:v", `"" "" "" ="" nil=nil`},
		{"nokey:v", `"" none "v" h="1" h=nil`},
	}
	var messages []broker.Message
	for _, c := range cases {
		m := messagesFrom(c[0])[0]
		m.Headers = []broker.Header{{Key: "h", Value: []byte("1")}, {Key: "h"}}
		messages = append(messages, m)
	}
	cases, messages = append(cases, [2]string{"a message of nothing", `"" nil nil`}), append(messages, broker.Message{})
	for i, result := range transformEach(t, s.m, transforms.Request{Messages: messages, Topics: []string{"other"}}) {
		if got := showOutputs(result.Outputs); got != cases[i][1] || result.Err != nil {
			t.Errorf("%q gave the error %v and\n%s\nwant\n%s", cases[i][0], result.Err, got, cases[i][1])
		}
	}
}

func (s transformSuite) arguments(t *testing.T) {
	for _, c := range [][2]string{{`"-1"`, "A-1"}, {`"-2"`, "A-2"}, {"", "A"}} {
		results := transformEach(t, s.m, transforms.Request{Messages: messagesFrom("change:a"), Args: json.RawMessage(c[0])})
		expect.Equal(t, string(results[0].Outputs[0].Value), c[1])
	}
	_, err := s.m.Transform(t.Context(), transforms.Request{Args: json.RawMessage(`[1]`)})
	wantError(t, err, "transform arguments")
}

func (s transformSuite) json(t *testing.T) {
	long := strings.Repeat("x", 100_000) // more than a kit's first buffer holds
	for value, want := range map[string]string{
		`:<Order No="é"><Id>7</Id><Note>a</Note></Order>`: `{"Order":{"No":"é","Id":{"#text":"7"},"Note":["a"]}}`,
		`:<Order No="` + long + `"/>`:                     `{"Order":{"No":"` + long + `"}}`,
		":<a b='" + strings.Repeat(`\`, 5000) + "'/>":     `{"a":{"b":"` + strings.Repeat(`\\`, 5000) + `"}}`,
		`:{"id": 123456789012345678901}`:                  `{"id": 123456789012345678901}`,
		":<Order>":                                        "",
		":text":                                           "",
		":":                                               "",
		"":                                                "",
	} {
		result := s.run(t, "json"+value)[0]
		expect.OK(t, result.Err)
		if got := result.Outputs[0].Value; string(got) != want || (got == nil) != (want == "") {
			t.Errorf("%.80s as JSON is %.80q, want %.80q", value, got, want)
		}
	}
	wantError(t, s.run(t, `json:<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>`)[0].Err, "declares entity")
}

func (s transformSuite) fields(t *testing.T) {
	var got []string
	for _, result := range s.run(t, `no:<Order No="A1"/>`, `no:<Order/>`, `id:{"order":{"id":7}}`) {
		got = append(got, showOutputs(result.Outputs))
	}
	expect.Equal(t, got, []string{`"" "no" "A1"`, "", `"" "id" "7"`})
	expect.Equal(t, expect.Must(s.m.Fields(t.Context(), []byte(`<Order No="A1"/>`)))(t),
		[]wasm.Field{{Name: "no", Path: "/Order/@No", Value: "A1", Found: true}, {Name: "id", Path: "order.id"}})
}

// wantFailure returns the error of a step, which must have no output and must spare its neighbours.
func (s transformSuite) wantFailure(t *testing.T, step string) error {
	t.Helper()
	results := s.run(t, "copy:1", step, "copy:2")
	expect.Equal(t, showOutputs(slices.Concat(results[0].Outputs, results[1].Outputs, results[2].Outputs)), `"" "copy" "1"`+"\n"+`"" "copy" "2"`)
	expect.OK(t, errors.Join(results[0].Err, results[2].Err))
	if results[1].Err == nil || results[1].Temporary {
		t.Fatalf("%s gave %+v, want a lasting failure", step, results[1])
	}
	return results[1].Err
}

func (s transformSuite) failures(t *testing.T) {
	wantError(t, s.wantFailure(t, "error:no such order"), ": no such order")
	expect.Is(t, s.wantFailure(t, "route:forbidden"), transforms.ErrForbiddenTopic)
	wantError(t, s.wantFailure(t, "many:1001"), "MaxOutputs (1000)")
	wantError(t, s.wantFailure(t, "many:"+strings.Repeat("0", 2000)+"900"), "MaxOutputBytes")
	expect.Equal(t, len(s.run(t, "many:1000")[0].Outputs), 1000)
}

func (s transformSuite) panics(t *testing.T) {
	s.log.take()
	wantPanic(t, s.wantFailure(t, "panic:no \x1bluck\n\nat all"), "no \uFFFDluck  at all")
	// A message that traps in a batch is run again alone, and so logs twice.
	expect.Equal(t, slices.Compact(s.log.take()), []string{"WARN about to panic"})

	// Neither a long text nor a panic inside a library hides the guest's own code.
	own := regexp.MustCompile(`in main\.transform \(main\.go:\d+\)$|panicked (at src/lib\.rs|in transform::)`)
	for _, step := range []string{"panic:" + strings.Repeat("é", 5000), "library:abc"} {
		if err := s.wantFailure(t, step); !own.MatchString(err.Error()) {
			t.Errorf("%.20s gave the error %q", step, err)
		}
	}
}

func (s transformSuite) large(t *testing.T) {
	steps := make([]string, 3000)
	for i := range steps {
		steps[i] = fmt.Sprintf("split:%d,%s", i, strings.Repeat("x", i%7*300))
	}
	steps[1000] = "split:1000," + strings.Repeat("x", 300_000)
	for i, result := range s.run(t, steps...) {
		if o := result.Outputs; len(o) != 2 || fmt.Sprintf("split:%s,%s", o[0].Value, o[1].Headers[0].Value) != steps[i] {
			t.Fatalf("message %d gave the error %v and %.200s", i, result.Err, showOutputs(o))
		}
	}
}
