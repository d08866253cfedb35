package main

import (
	"bytes"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/expect"
)

func TestAFilterWorksAsMeantOrIsRefused(t *testing.T) {
	messages := []broker.Message{
		{Key: []byte("Y2"), Value: []byte(`{"id":"Y2","n":5}`), Headers: []broker.Header{{Key: "id", Value: []byte("Y2")}}},
		{Key: []byte("Y1"), Value: []byte(`{"id":"Y1","n":7,"l":[{"n":2,"s":"a=b"}]}`), Headers: []broker.Header{{Key: "id", Value: []byte("Y1")}}},
		{Key: []byte(`"Y3"`), Value: []byte(`{"id":"=a \"b\""}`), Headers: []broker.Header{{Key: "id", Value: []byte(`"Y3"`)}, {Key: "b", Value: []byte("<YQ==>")}}},
		{Value: []byte(`<o:O xmlns:o="urn:o" No="Y1"><a>1</a><b>1</b></o:O>`)},
	}
	// want is the index of the first match, or a part of what the user is told.
	check := func(want string, args ...string) {
		var flags filterFlags
		var got bytes.Buffer
		expect.Must(kong.Must(&flags).Parse(args))(t)
		if all, err := flags.filters(newLogger(&got, false)); err != nil {
			got.WriteString("refused " + err.Error())
		} else if hits := expect.Must(matchers.All(all...).Match(t.Context(), matchers.Request{Messages: messages}))(t); len(hits) == 1 {
			got.WriteString("message " + string(rune('0'+hits[0].Index)))
		}
		if !strings.Contains(got.String(), want) {
			t.Errorf("%q: got %q, want %q", args, &got, want)
		}
	}
	for _, flag := range []string{"--json-path", "--header"} {
		for _, text := range []string{`id=Y1`, `id==Y1`, `id="Y1"`, `id='Y1'`, `id = Y1`, ` id == "Y1"`} {
			check("message 1", flag, text)
		}
		for _, text := range []string{`id!=Y1`, `id != Y1`, `id!==Y1`, `n>=6`, `n<=6`, `n=>6`, `n=<6`, `id===Y1`, `id=~Y`, `id~=Y`, `id=Y1 && n=7`, `id=Y1 or id=Y2`} {
			check("equality", flag, text)
		}
		for _, text := range []string{`n>6`, `id<>Y1`, `id:Y1`, `=Y1`} {
			check("NAME=VALUE", flag, text)
		}
		check("without quotes", flag, `"id"=Y1`)
	}
	check("message 1", "--json-path", `l.#(n>=2).s==a=b`)
	check("message 2", "--json-path", `id="=a \"b\""`)
	check("counts as missing", "--json-path", `id=null`)
	check("message 2", "--header", `id="Y3"`)
	check("message 2", "--header", `b=<YQ==>`)
	check("message 1", "--key", `"Y1"`)
	check("message 2", "--key", `"Y3"`)
	check("equality", "--key", "!=Y1")
	check("equality", "--key==Y1")
	check("message 3", "--xpath", `/p:O/@No="Y1" and /p:O/@No != "=x]"`, "--ns", `p="urn:o"`)
	check("refused --xpath /o:O/@No=Y1: XPath reads Y1 as an element", "--xpath", `/o:O/@No=Y1`)
	check("WARN", "--xpath", `/o:O[@No=Y1]`)
	check("message 3", "--xpath", `/o:O[a=b]`)
}
