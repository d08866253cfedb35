package transport

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/broker"
)

// binaryReply and jsonReply hold messages of the given sizes from offset 5 on.
func binaryReply(sizes ...int) []byte {
	reply := le.AppendUint32(le.AppendUint64(le.AppendUint32(nil, 0), 99), uint32(len(sizes)))
	for i, size := range sizes {
		var h messageHeader
		le.PutUint64(h[offsetAt:], uint64(5+i))
		le.PutUint64(h[timeAt:], 1000)
		le.PutUint32(h[payloadLengthAt:], uint32(size))
		reply = append(append(reply, h[:]...), make([]byte, size)...)
	}
	return reply
}

func jsonReply(sizes ...int) []byte {
	var messages []string
	for i, size := range sizes {
		messages = append(messages, fmt.Sprintf(`{"header":{"offset":%d,"timestamp":1000},"payload":%q}`, 5+i, base64.StdEncoding.EncodeToString(make([]byte, size))))
	}
	return []byte(`{"current_offset":99,"messages":[` + strings.Join(messages, ",") + `]}`)
}

func readBinary(reply []byte, q Query) (Page, error) {
	page, _, err := decodePollReply(&io.LimitedReader{R: bytes.NewReader(reply), N: int64(len(reply))}, broker.Partition{}, q)
	return page, err
}

func TestBothTransportsKeepWhatFitsOfAReply(t *testing.T) {
	const huge = 1 << 20
	for name, c := range map[string]struct {
		sizes []int
		query Query
		want  []int64
		cut   bool
	}{
		"all":                     {[]int{10, 0}, Query{MaxBytes: 1000}, []int64{5, 6}, false},
		"the front":               {[]int{400, 400, 400}, Query{MaxBytes: 1000}, []int64{5, 6}, true},
		"up to a huge one":        {[]int{400, huge, 1}, Query{MaxBytes: 1000, AtLeastOne: true}, []int64{5}, true},
		"nothing":                 {[]int{huge, 1}, Query{MaxBytes: 1000}, nil, true},
		"one that is due":         {[]int{huge, 1}, Query{MaxBytes: 1000, AtLeastOne: true}, []int64{5}, true},
		"behind a huge overlap":   {[]int{huge, 1}, Query{From: 5, SkipFrom: true, MaxBytes: 1000, AtLeastOne: true}, []int64{6}, false},
		"with the overlap erased": {[]int{1, 1}, Query{From: 2, SkipFrom: true, MaxBytes: 1000}, []int64{5, 6}, false},
	} {
		overTCP, err := readBinary(binaryReply(c.sizes...), c.query)
		overHTTP, buffer := pageReader{query: c.query}, new(bytes.Buffer)
		if err := overHTTP.read(bytes.NewReader(jsonReply(c.sizes...)), -1, buffer); err != nil {
			t.Fatal(name, err)
		}
		if err != nil || overHTTP.err != nil {
			t.Fatal(name, err, overHTTP.err)
		}
		if c.sizes[0] < huge && buffer.Len() > huge/8 {
			t.Errorf("%s: %d bytes of JSON were held", name, buffer.Len())
		}
		for _, page := range []Page{overTCP, overHTTP.Page} {
			var got []int64
			for _, m := range page.Messages {
				got = append(got, m.Offset)
			}
			if !reflect.DeepEqual(got, c.want) || page.Full != c.cut || *page.First != (OffsetAndTime{Offset: 5, Time: 1000}) || page.End != 100 {
				t.Errorf("%s: kept %v, cut %t, first %v, end %d", name, got, page.Full, page.First, page.End)
			}
		}
	}
}

func TestABinaryReplyThatEndsInsideAMessageIsRefused(t *testing.T) {
	reply := binaryReply(10, 10)
	for _, length := range []int{8, 40, 85, 100, len(reply) - 1} {
		if page, err := readBinary(reply[:length], Query{MaxBytes: 1000}); err == nil {
			t.Errorf("%d bytes gave %d messages", length, len(page.Messages))
		}
	}
}

func TestSizesAreReadInAnyUnit(t *testing.T) {
	for text, want := range map[string]uint64{"65 B": 65, "1.5 KiB": 1536, "2 MB": 2 << 20, "": 0, "many B": 0} {
		if got := parseSize(text); got != want {
			t.Errorf("%q is %d, want %d", text, got, want)
		}
	}
}
