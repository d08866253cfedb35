package matchers_test

import (
	"regexp"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
)

func paid(*broker.Message, any) (matchers.Verdict, error) { return matchers.Verdict{}, nil }

type rules struct{}

func (*rules) paid(*broker.Message, any) (matchers.Verdict, error) { return matchers.Verdict{}, nil }

type undescribed struct{ matchers.Matcher }

// Groups store a hash of the text, so it is pinned.
func TestDescribe(t *testing.T) {
	const here = "github.com/waybill-go/waybill/matchers_test"
	key, ns := matchers.Key("a"), map[string]string{"z": "urn:z", "a": "urn:a", "m": "urn:m"}
	literal := func(m *broker.Message, _ any) (matchers.Verdict, error) { return paid(m, nil) }
	for _, c := range []struct {
		m        matchers.Matcher
		text     string
		complete bool
	}{
		{key, `Key "a"`, true},
		{matchers.Key([]byte("é\xff")), `Key "\u00e9\xff"`, true},
		{matchers.Key(matchers.Arg("a")), `Key Arg("a")`, true},
		{matchers.Header("h", "a"), `Header("h") "a"`, true},
		{must(matchers.JSONPath("id", "a")), `JSONPath("id") "a"`, true},
		{must(matchers.XPath("/a:b", ns)), `XPath("/a:b", map["a":"urn:a" "m":"urn:m" "z":"urn:z"]) ""`, true},
		{must(matchers.XPathValue("/b", nil, "a")), `XPathValue("/b", map[]) "a"`, true},
		{matchers.Regexp(regexp.MustCompile("^a")), `Regexp "^a"`, true},
		{matchers.Regexp(regexp.MustCompilePOSIX("^a")), `RegexpPOSIX "^a"`, true},
		{matchers.Regexp(regexp.MustCompilePOSIX("a**")), `RegexpPOSIX "a**"`, true},
		{matchers.All(matchers.Any(key)), `Key "a"`, true},
		{matchers.All(), `Not(Any())`, true},
		{matchers.All(key, matchers.Any(key, matchers.Not(key))), `All(Key "a", Any(Key "a", Not(Key "a")))`, true},
		{matchers.Any(matchers.Not(undescribed{}), key), `Any(Not(matchers_test.undescribed), Key "a")`, false},
		{matchers.Func(paid), here + ".paid", true},
		{matchers.Func(new(rules).paid), here + ".(*rules).paid", false},
		{matchers.Func(literal), "func", false},
	} {
		if text, complete := matchers.Describe(c.m); text != c.text || complete != c.complete {
			t.Errorf("got %s, %v; want %s, %v", text, complete, c.text, c.complete)
		}
	}
}
