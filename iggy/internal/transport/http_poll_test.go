package transport

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/broker"
)

const onePage = `{"current_offset":9,"messages":[{"header":{"offset":7,"timestamp":1000001},"payload":"YWI=",` +
	`"user_headers":[{"key":{"value":"aA=="},"value":{"value":"dg=="}}]}]}`

func readPage(body []byte, p broker.Partition) (Page, error) {
	r := pageReader{partition: p, query: Query{MaxBytes: 1 << 20}}
	err := r.decode(body)
	clear(body) // the next reply overwrites it
	return r.Page, err
}

func TestAPageIsReadWholeOrRefused(t *testing.T) {
	page, err := readPage([]byte(onePage), broker.Partition{Topic: "t"})
	if err != nil || page.End != 10 || len(page.Messages) != 1 {
		t.Fatal(page, err)
	}
	m := page.Messages[0]
	if header, _ := m.Header("h"); m.Place() != "t/0@7" || m.Time.UnixMicro() != 1000001 || string(m.Value)+string(header) != "abv" {
		t.Fatalf("%+v", m)
	}
	for _, damage := range [][2]string{
		{"}]}]}", "}]}"}, {"}]}]}", "}]}]}{}"}, {`"messages"`, `"m"`}, {`"current_offset"`, `"c"`}, {`"header"`, `"h"`}, {`"payload"`, `"p"`},
		{`"timestamp"`, `"t"`}, {`"key"`, `"k"`}, {":7", `:"7"`}, {"YWI=", "Y"}, {`"dg=="`, "1"}, {"{", `{"deep":` + strings.Repeat("[", 1<<20)},
	} {
		if _, err := readPage([]byte(strings.Replace(onePage, damage[0], damage[1], 1)), broker.Partition{}); !errors.Is(err, errMalformed) {
			t.Errorf("%s as %.20s: got error %v", damage[0], damage[1], err)
		}
	}
}

func TestAPageMayLackMessagesAndAMessageBytesOrHeaders(t *testing.T) {
	if page, err := readPage([]byte(`{"current_offset":0,"messages":[]}`+"\n"), broker.Partition{}); err != nil || len(page.Messages) > 0 {
		t.Fatal(page, err)
	}
	for _, headers := range []string{``, `"user_headers":null,`, `"user_headers":[],`, `"user_headers":"",`} {
		body := `{"messages":[{` + headers + `"payload":"","header":{"id":340282366920938463463374607431768211455,"timestamp":0,"offset":0}}],"current_offset":0}`
		page, err := readPage([]byte(body), broker.Partition{})
		if err != nil || len(page.Messages) != 1 {
			t.Fatal(headers, page, err)
		}
		if m := page.Messages[0]; m.Value == nil || len(m.Value) > 0 || m.Key != nil || m.Headers != nil {
			t.Errorf("%s gives %+v", headers, m)
		}
	}
}

func FuzzPage(f *testing.F) {
	f.Add([]byte(onePage))
	f.Fuzz(func(t *testing.T, body []byte) {
		page, _ := readPage(bytes.Clone(body), broker.Partition{})
		for _, m := range page.Messages {
			if m.Offset < 0 {
				t.Fatal("offset", m.Offset)
			}
		}
	})
}
