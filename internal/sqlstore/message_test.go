package sqlstore

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
)

const formatOne = "\x01" + "\x02\x04" + "\x00" + "\x0acrc32" + "\x02k" + "\x01" + "\x04" + "\x02h\x00" + "\x02h\x02v"

func TestTheFormatsStayAsTheyAre(t *testing.T) {
	m := broker.Message{
		Topic: "orders", Key: []byte("k"), Time: time.Unix(1, 2),
		Headers: []broker.Header{{Key: "h", Value: []byte{}}, {Key: "h", Value: []byte("v")}},
	}
	route := broker.Route{Partition: new(int32), Hash: broker.CRC32}
	expect.Equal(t, string(EncodeMessage(&m, route)), "\x02"+formatOne[1:])
	got, gotRoute, err := DecodeMessage("orders", []byte(formatOne))
	expect.Equal(t, []any{got, gotRoute, err}, []any{m, route, nil})
	expect.Equal(t, OrderingKey(&m, route), -8919117472635917110)
	m.Key = nil
	expect.Equal(t, OrderingKey(&m, route), -6540737148909564415)

	for n := range len(formatOne) {
		_, _, err := DecodeMessage("orders", []byte(formatOne[:n]))
		expect.Is(t, err, errDamaged)
	}
	_, _, err = DecodeMessage("orders", []byte("\x03"+formatOne[1:]))
	expect.Says(t, err, "newer format")
}

func TestEveryMessageSurvivesStorage(t *testing.T) {
	field := rapid.OneOf(rapid.Just[[]byte](nil), rapid.Just([]byte{}), rapid.SliceOf(rapid.Byte()))
	rapid.Check(t, func(r *rapid.T) {
		m := broker.Message{
			Key: field.Draw(r, "key"), Value: field.Draw(r, "value"),
			Time: time.Unix(rapid.Int64().Draw(r, "seconds"), rapid.Int64Range(0, 1e9-1).Draw(r, "nanoseconds")),
		}
		for range rapid.IntRange(0, 4).Draw(r, "headers") {
			m.Headers = append(m.Headers, broker.Header{Key: string(field.Draw(r, "name")), Value: field.Draw(r, "header")})
		}
		route := broker.Route{
			Partition: rapid.Ptr(rapid.Int32Min(0), true).Draw(r, "partition"),
			Hash:      rapid.SampledFrom([]broker.KeyHash{"", broker.Murmur2, broker.FNV1a}).Draw(r, "hash"),
		}
		got, gotRoute, err := DecodeMessage("", EncodeMessage(&m, route))
		expect.Equal(t, []any{got, gotRoute, err}, []any{m, route, nil})
	})
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(formatOne))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, route, err := DecodeMessage("", data)
		if err != nil {
			return
		}
		again, againRoute, err := DecodeMessage("", EncodeMessage(&m, route))
		expect.Equal(t, []any{again, againRoute, err}, []any{m, route, nil})
	})
}
