package guest

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/wasm/internal/abi"
)

// emitted runs a transform on one message as a host would, and shows what it emits.
func emitted(t *testing.T, transform func(*Message) ([]Output, error), options ...Option) (outputs []string, failure string) {
	t.Helper()
	p := newTransform(func(m *Message, _ any) ([]Output, error) { return transform(m) }, func(keep uint32, o Output) {
		show := func(flag uint32, part any) string {
			if keep&flag != 0 {
				return "kept"
			}
			return fmt.Sprintf("%s", part)
		}
		outputs = append(outputs, fmt.Sprintf("%s|%s|%t|%s", show(keepKey, o.Key), show(keepValue, o.Value), keep&keepHeaders != 0, o.Headers))
	}, options)
	manifest, err := abi.ParseManifest(p.manifest)
	if err != nil || !manifest.Transform {
		t.Fatalf("the manifest is %+v, %v", manifest, err)
	}
	batch := make([]byte, 4096)
	manifest.Omit.Encode(batch, nil, []broker.Message{{Key: []byte("k"), Value: []byte("v"), Headers: []broker.Header{{Key: "h", Value: []byte("1")}}}})
	_, text := p.run(batch)
	return outputs, string(text)
}

func TestOmittedPartsAreKept(t *testing.T) {
	added := Header{Key: "a", Value: []byte("2")}
	transform := func(m *Message) ([]Output, error) {
		more := Copy(m)
		more.Headers = append(more.Headers, added)
		return []Output{Copy(m), more, {Key: m.Key, Value: m.Value, Headers: m.Headers}, {Value: []byte{}, NoKey: true}}, nil
	}
	for _, c := range []struct {
		omit []Part
		want []string
	}{
		{nil, []string{"k|v|false|[{h 1}]", "k|v|false|[{h 1} {a 2}]", "k|v|false|[{h 1}]", "||false|[]"}},
		{[]Part{Value}, []string{"k|kept|false|[{h 1}]", "k|kept|false|[{h 1} {a 2}]", "k|kept|false|[{h 1}]", "||false|[]"}},
		{[]Part{Key, Headers}, []string{"kept|v|true|[]", "kept|v|true|[{a 2}]", "kept|v|true|[]", "||false|[]"}},
	} {
		if got, failure := emitted(t, transform, Omit(c.omit...)); !slices.Equal(got, c.want) || failure != "" {
			t.Errorf("omitting %v gave %q, %q; want %q", c.omit, got, failure, c.want)
		}
	}
}

func TestCopiesAreChangedApart(t *testing.T) {
	roomy := func(text string) []byte { return append(make([]byte, 0, 8), text...) }
	m := &Message{Key: roomy("k"), Value: roomy("v"), Headers: []Header{{"set", roomy("1")}, {"grown", roomy("2")}}}
	changed := func(mark byte) Output {
		o := Copy(m)
		o.Key, o.Value = append(o.Key, mark), append(o.Value, mark)
		o.Headers[0].Value, o.Headers[1].Value = []byte{mark}, append(o.Headers[1].Value, mark)
		return o
	}
	var got []string
	for _, o := range []Output{changed('a'), changed('b'), Copy(m)} {
		got = append(got, fmt.Sprintf("%s %s %s", o.Key, o.Value, o.Headers))
	}
	if want := []string{"ka va [{set a} {grown 2a}]", "kb vb [{set b} {grown 2b}]", "k v [{set 1} {grown 2}]"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAChangeInPlaceIsSent(t *testing.T) {
	got, _ := emitted(t, func(m *Message) ([]Output, error) {
		m.Key[0], m.Value[0], m.Headers[0].Value[0] = 'K', 'V', '9'
		return []Output{Copy(m)}, nil
	})
	if want := []string{"K|V|false|[{h 9}]"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAFailureEmitsNothing(t *testing.T) {
	for want, transform := range map[string]func(*Message) ([]Output, error){
		`^no luck$`: func(m *Message) ([]Output, error) { return []Output{Copy(m)}, errors.New("no luck") },
		`^panic: index out of range \[1\] with length 1`: func(m *Message) ([]Output, error) {
			return []Output{{Value: m.Headers[1].Value}}, nil
		},
	} {
		if got, failure := emitted(t, transform); len(got) > 0 || !regexp.MustCompile(want).MatchString(failure) {
			t.Errorf("got %q and the failure %q, want %s", got, failure, want)
		}
	}
}

func TestJSONInAUnitTest(t *testing.T) {
	var given Message
	given.SetJSON(`{"No":"A1"}`)
	var got []string
	for _, m := range []Message{given, {Value: []byte(`[1]`)}, {Value: []byte(`<a/>`)}, {}} {
		text, ok := m.JSON()
		got = append(got, fmt.Sprintf("%s %t", text, ok))
	}
	if want := `{"No":"A1"} true|[1] true| false| false`; strings.Join(got, "|") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
