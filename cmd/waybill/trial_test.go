package main

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/jsonline"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
	"github.com/waybill-go/waybill/test/wasmtest"
)

// A message's key tells these guests what to do. They are the Rust ones, which load at once.
func tryMatcher(t *testing.T) string {
	return "matcher test --wasm " + wasmtest.BuildRust(t, "../../wasm/testdata/suite-rust")
}

func tryTransform(t *testing.T) string {
	return "transform test --wasm " + wasmtest.BuildRust(t, "../../wasm/testdata/transform-rust")
}

func newShellWithoutBroker(t *testing.T) *shell {
	t.Parallel()
	return &shell{T: t, dir: t.TempDir()}
}

func TestNewProjects(t *testing.T) {
	s := newShellWithoutBroker(t)
	for _, kind := range []string{"matcher", "transform"} {
		s.exits(0, kind+".wasm", kind+" new --lang rust "+kind)
		if manifest := s.read(kind + "/Cargo.toml"); !strings.Contains(manifest, `name = "`+kind+`"`) {
			t.Error(manifest)
		}
	}
	s.exits(1, "not empty", "transform new matcher")
}

func TestATransformOnExportedTraffic(t *testing.T) {
	s, try := newShell(t), tryTransform(t)+" --format jsonl"
	headers := []broker.Header{{Key: "h", Value: []byte("\xff")}}
	for _, m := range [][2]string{{"no", order("A1")}, {"split", "a,\xff"}, {"route", "other"}, {"drop", "x"}, {"nokey", "x"}, {"tombstone", "x"}} {
		testbed.Put(t, s.broker, broker.Message{Topic: s.topic, Key: []byte(m[0]), Value: []byte(m[1]), Headers: headers})
		headers = nil
	}
	s.ok("consume --topic $T --out traffic.jsonl")

	out := s.quiet(try + " --allow-topic other traffic.jsonl")
	const none = `],"error":null,"fields":{"no":null,"id":null}}`
	expect.Equal(t, strings.Split(strings.ReplaceAll(out, `{"file":"traffic.jsonl",`, ""), "\n"), []string{
		`"line":1,"outputs":[{"topic":null,"key":"no","headers":[{"key":"h","value_base64":"/w=="}],"value":"A1"}],"error":null,"fields":{"no":"A1","id":null}}`,
		`"line":2,"outputs":[{"topic":null,"key":"a","headers":[{"key":"part","value":"a"}],"value":"a"},` +
			`{"topic":null,"key_base64":"/w==","headers":[{"key":"part","value_base64":"/w=="}],"value_base64":"/w=="}` + none,
		`"line":3,"outputs":[{"topic":null,"key":"route","headers":[],"value":"other"},{"topic":"other","key":"route","headers":[],"value":"other"}` + none,
		`"line":4,"outputs":[` + none,
		`"line":5,"outputs":[{"topic":null,"key":null,"headers":[],"value":"x"}` + none,
		`"line":6,"outputs":[{"topic":null,"key":"tombstone","headers":[],"value":null}` + none,
		"",
	})

	s.file("expected.jsonl", out)
	s.exits(0, "6 of 6 messages are as expected", try+" --allow-topic other --expect expected.jsonl traffic.jsonl")
	s.exits(1, "1 of 6 messages failed; the first is traffic.jsonl:3: the transform may not", try+" traffic.jsonl")
	s.exits(1, `traffic.jsonl:3: failed: the transform may not send to this topic: "other" (see --allow-topic)`, try+" --expect expected.jsonl traffic.jsonl")
	s.exits(1, "needs a row for each message: it has 6, for 12", try+" --allow-topic other --expect expected.jsonl traffic.jsonl traffic.jsonl")
	s.exits(1, "traffic.jsonl:4: the number of outputs is 0, want 1", try+" --allow-topic other --expect 1 traffic.jsonl")
	s.exits(0, "as expected", try+" --key copy --expect 1 traffic.jsonl")
	s.exits(1, "no messages", try+" --expect 0 -")
}

func TestATransformThatFails(t *testing.T) {
	s, try := newShellWithoutBroker(t), tryTransform(t)
	s.file("m", "3")
	out := s.exits(1, "", try+" --key panic m")
	var row struct{ Error string }
	expect.OK(t, json.Unmarshal([]byte(out), &row))
	if !strings.HasPrefix(row.Error, "panicked at src/lib.rs:") || !strings.HasSuffix(row.Error, ": 3") || strings.Count(s.stderr, "panicked") != 1 {
		t.Errorf("the panic was reported as %q, and on standard error as %q", row.Error, s.stderr)
	}
	s.file("expected.jsonl", out)
	s.ok(try + " --key panic --expect expected.jsonl m")
	s.exits(1, "m: got no error", try+" --expect expected.jsonl m")

	s.expect(s.exits(1, "", try+" --key many --max-outputs 2 m"), "outputs,error", "[],the module exceeded MaxOutputs (2) (see --max-outputs)")
	s.exits(1, "transform arguments: not a string", try+" --args 1 m")
	s.exits(1, "try it with waybill transform test", strings.Replace(try, "transform test", "matcher test", 1)+" m")
}

func TestExpectingVerdicts(t *testing.T) {
	s, try := newShellWithoutBroker(t), tryMatcher(t)+" --format jsonl"
	s.file("rows", `{"key":"id","value":{"order":{"id":7}}}`+"\n\n"+`{"key":"error","value":"no \u001bluck"}`)
	out := s.quiet(try + " rows")
	s.expect(out, "line,verdict,payload,fields", `1,match,7,{"status":null,"id":"7"} 3,error,null,{"status":null,"id":null}`)

	s.exits(1, "rows:3: failed: no \uFFFDluck\nwaybill: 1 of 2 messages differ from --expect match", try+" --expect match rows")
	s.exits(1, "rows:1: got match, want error", try+" --expect error rows")
	s.ok(try + " --key no --expect no-match rows")
	s.exits(2, "match, no-match, error or a file", try+" --expect nomatch rows")
	s.file("expected", out)
	s.ok(try + " --expect expected rows")
	s.file("expected", `{"verdict":"match","payload":"8"} {"verdict":"error"}`)
	s.exits(1, "rows:1: the payload differs\n  got  \"7\"\n  want \"8\"\n        ^\nwaybill: 1 of 2", try+" --expect expected rows")
}

func TestRowsAreNotTakenForOneMessageByMistake(t *testing.T) {
	s, try := newShellWithoutBroker(t), tryMatcher(t)
	s.file("traffic.jsonl", `{"key":"match","value":"x"}`)
	s.exits(2, "give --format jsonl", try+" --expect no-match traffic.jsonl")
	s.exits(0, "give --format jsonl", try+" traffic.jsonl")
	s.ok(try + " --format raw --key no --expect no-match traffic.jsonl")
}

func TestARowSaysWhyAMalformedValueHasNoFields(t *testing.T) {
	s := newShellWithoutBroker(t)
	s.file("xml", "<Order No='A1'>\n<a></Order>")
	s.file("json", `{"order":{"id":7,}}`)
	s.file("other", `{"a":"<"}`)
	rows := strings.Split(s.ok(tryTransform(t)+" --key drop xml json other"), "\n")
	for i, want := range []string{`"id":null},"fields_error":"malformed XML at line 2`, `"id":null},"fields_error":"malformed JSON at line 1`, `"id":null}}`} {
		if !strings.Contains(rows[i], want) {
			t.Errorf("got %s, want %s in it", rows[i], want)
		}
	}
}

func TestAClosedPipeFailsOnlyACheck(t *testing.T) {
	s, try := newShellWithoutBroker(t), tryTransform(t)+" --format jsonl"
	s.file("rows", `{"key":"copy","value":"x"}`)
	expect.Equal(t, s.exitCodeAtClosedPipe(try+" rows"), 0)
	expect.Equal(t, s.exitCodeAtClosedPipe(try+" --expect 1 rows"), 1)
}

func readExpected(t testing.TB, text string) (*expectation, error) {
	return expectRows(&app{ctx: t.Context(), stdin: strings.NewReader(text)}, "-", "", expectedRow.ofTransform)
}

func TestExpectedRowsAsPeopleSaveThem(t *testing.T) {
	const first, second = `{"outputs":[{"key":"é","value":"{\"a\":1}"}]}`, `{"error":"x"}`
	want := expect.Must(readExpected(t, first+"\n"+second+"\n"))(t).rows
	for _, text := range []string{
		"\uFEFF" + first + "\r\n\r\n" + second,
		expect.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(first + "\r\n" + second))(t),
		"[\n" + first + ",\n" + second + "\n]\n",
		"{\"outputs\": [\n{\"key\": \"é\", \"value\": {\n\"a\": 1\n}}\n]}\n" + second,
	} {
		got := expect.Must(readExpected(t, text))(t).rows
		if len(got) != 2 || len(compareOutcomes(got[0], want[0]))+len(compareOutcomes(got[1], want[1])) > 0 {
			t.Errorf("%q was read as %+v", text, got)
		}
	}
	for text, says := range map[string]string{
		first + `{"output":[]}`:                `row 2: json: unknown field "output"`,
		`{}`:                                   `needs "outputs" or an "error"`,
		`{"verdict":"error","error":"x"}`:      `needs "outputs" or an "error"`,
		`{"outputs":[{"value":1}],"error":""}`: "an error and outputs",
		`{"outputs":[{"key":"k"}]}`:            "row 1: output 1: no value",
		`{"outputs":3}`:                        "can't be a JSON number",
		"```json":                              "row 1: not JSON",
		`3`:                                    "not a row",
		first + "}" + second:                   "not JSON after row 1",
		"[" + first:                            "row",
		"{\"error\":\"\xe9\"}":                 "not UTF-8",
	} {
		_, err := readExpected(t, text)
		expect.Says(t, err, says)
	}
}

func FuzzExpectedRows(f *testing.F) {
	f.Add(`[{"outputs":[{"topic":"t","key_base64":"/w==","headers":[{"key":"a","value":null}],"value":{}}]},{"error":"x"}]`)
	f.Fuzz(func(t *testing.T, text string) {
		e, err := readExpected(t, text)
		for i := 0; err == nil && i < len(e.rows); i++ {
			expect.Equal(t, len(compareOutcomes(e.rows[i], e.rows[i])), 0)
		}
	})
}

// What a trial prints is what it expects, and no other outputs are.
func TestPrintedOutputsAreExpectedExactly(t *testing.T) {
	data := rapid.SampledFrom([][]byte{nil, {}, []byte("null"), []byte(`"`), []byte("`\""), []byte("\xff"), []byte("\uFFFD"), []byte(`\xff`), []byte("\x1b\n")})
	output := rapid.Custom(func(t *rapid.T) broker.Message {
		m := broker.Message{Topic: rapid.SampledFrom([]string{"", "t"}).Draw(t, "topic"), Key: data.Draw(t, "key"), Value: data.Draw(t, "value")}
		if rapid.Bool().Draw(t, "header") {
			m.Headers = []broker.Header{{Key: string(data.Draw(t, "name")), Value: data.Draw(t, "value")}}
		}
		return m
	})
	printed := func(o outcome) string {
		var row bytes.Buffer
		jsonline.AppendObject(&row, func(e *jsonline.Encoder) { writeOutputs(e, o) })
		return row.String()
	}
	rapid.Check(t, func(r *rapid.T) {
		a, b := outcome{outputs: rapid.SliceOfN(output, 0, 2).Draw(r, "a")}, outcome{outputs: rapid.SliceOfN(output, 0, 2).Draw(r, "b")}
		want := expect.Must(readExpected(t, printed(a)))(t).rows[0]
		for _, got := range []outcome{a, b} {
			if differences := compareOutcomes(got, want); (len(differences) == 0) != (printed(got) == printed(a)) {
				r.Fatalf("%s against %s gave %q", printed(got), printed(a), differences)
			}
		}
	})
}

func TestTextsThatLookAlikeAreShownApart(t *testing.T) {
	expect.Equal(t, compareBytes("it", []byte("\u00e9"), []byte("e\u0301")), []string{"it differs\n  got  \"\\u00e9\"\n  want \"e\\u0301\"\n        ^"})
}

func TestALongDifferenceIsShownAroundItsPlace(t *testing.T) {
	before, after := strings.Repeat("é", 500), strings.Repeat("z", 500)
	shown := func(middle string) string { return "…" + before[:2*39] + middle + after[:59] + "…" }
	expect.Equal(t, compareBytes("it", []byte(before+"1"+after), []byte(before+"2"+after)),
		[]string{"it differs\n  got  " + shown("1") + "\n  want " + shown("2") + "\n" + strings.Repeat(" ", 47) + "^"})
}
