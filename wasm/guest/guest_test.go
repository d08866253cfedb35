package guest

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/wasm/internal/abi"
)

func encode(args string, messages ...broker.Message) []byte {
	batch := make([]byte, 4096)
	abi.Omit{}.Encode(batch, []byte(args), messages)
	return batch
}

func TestRunStopsAtEachHit(t *testing.T) {
	m := newProgram(func(m *Message, want string) (Verdict, error) {
		if m.Value == nil {
			return Verdict{}, errors.New("tombstone")
		}
		_ = append(m.Key, 0) // must not reach the value
		return Verdict{Match: string(m.Value) == want, Payload: m.Key}, nil
	}, nil)
	a, b := broker.Message{Key: []byte("k"), Value: []byte("a")}, broker.Message{Key: []byte("k"), Value: []byte("b")}
	batch := encode(`"b"`, a, b, broker.Message{}, a)

	var got []string
	for _, from := range []int{0, 2, 3} {
		abi.Seek(batch, from)
		status, output := m.run(batch)
		got = append(got, fmt.Sprintf("%d %d %s", abi.Cursor(batch), status, output))
	}
	if want := "1 1 k|2 2 tombstone|4 0 "; strings.Join(got, "|") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestArgumentsDoNotLeakBetweenWaits(t *testing.T) {
	m := newProgram(func(_ *Message, args map[string]any) (Verdict, error) {
		return Verdict{Match: true, Payload: fmt.Append(nil, args)}, nil
	}, nil)
	for _, c := range [][2]string{
		{`{"a":123456789012345678901}`, "map[a:123456789012345678901]"},
		{`{"b":1}`, "map[b:1]"},
		{`{"c":`, "unexpected EOF"},
		{`{"c":`, "unexpected EOF"},
		{`{"b":1}`, "map[b:1]"},
		{``, "map[]"},
	} {
		if _, output := m.run(encode(c[0], broker.Message{})); string(output) != c[1] {
			t.Errorf("arguments %s gave %s, want %s", c[0], output, c[1])
		}
	}
}

func TestOptionsMakeTheManifest(t *testing.T) {
	m := newProgram[any](nil, []Option{
		JSONPath("id", "a=b"), Omit(Key, Headers, Value), XPath("no", "/p:a"), Namespace("p", "urn:p"),
		JSONKeepRoot(), JSONArray("a/b"), JSONObject("a/c"),
	})
	manifest, err := abi.ParseManifest(m.manifest)
	if got, want := fmt.Sprint(manifest), "{false {true true true} [{false a=b} {true /p:a}] map[p:urn:p] {true [a/b] [a/c]}}"; err != nil || got != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
	if got := m.fieldIndex("no"); got != 1 {
		t.Errorf("the second field has index %d", got)
	}
}

func TestMistakesPanic(t *testing.T) {
	defer func() { registered = nil }()
	for want, mistake := range map[string]func(){
		"declared twice": func() { newProgram[any](nil, []Option{XPath("a", "/a"), JSONPath("a", "a")}) },
		"holds a NUL":    func() { newProgram[any](nil, []Option{XPath("a", "/a\x00omit=key")}) },
		"called twice":   func() { Register[any](nil); Register[any](nil) },
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("got the panic %q, want %q", got, want)
				}
			}()
			mistake()
		}()
	}
}
