package durable

import (
	"encoding/hex"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
)

// Parked messages and stored answers have these bytes, and rows are found by these numbers.
func TestTheSealAndTheHashesAreThoseOfVersionOne(t *testing.T) {
	e := event{
		Message: broker.Message{Topic: "status", Partition: 2, Offset: 3, Key: []byte("own"), Time: time.UnixMilli(4)},
		key:     []byte("Y1"), dating: dating{5, 6, true}, origin: released, checked: 7, only: -1,
	}
	sealed := e.seal()
	header, _ := sealed.Header("waybill-wait")
	expect.Equal(t, hex.EncodeToString(header), "010203"+"0000000000000002"+"0000000000000003"+"0000000000000005"+"0000000000000006"+
		"0000000000000007"+"ffffffffffffffff"+"6f776e")
	expect.Equal(t, []int64{hash("id", e.key), e.source(), idOf(&e.Message)}, []int64{2817711628770377903, 1385957556950255958, -9130236053396249210})

	wait := openWait{storedWait: storedWait{kind: "order", token: 1 << 62, deadline: 1500}, revision: 2}
	expect.Equal(t, string(wait.deadlineMessage().Value),
		`{"version":1,"kind":"order","deadline":"1970-01-01T00:00:01.5Z","token":"4611686018427387904","revision":2}`)
}

func FuzzUnseal(f *testing.F) {
	f.Add([]byte("key"), []byte("short"))
	f.Add([]byte(nil), append([]byte{sealVersion, 2, 1}, make([]byte, 50)...))
	f.Add([]byte(unreadableKey), append([]byte{sealVersion + 1}, make([]byte, sealSize)...))
	f.Fuzz(func(t *testing.T, key, header []byte) {
		// The first header stands for a sender's own, which must never be taken for ours.
		e := unseal(broker.Message{Key: key, Headers: []broker.Header{{Key: sealHeader, Value: []byte("x")}, {Key: sealHeader, Value: header}}})
		expect.Equal(t, unseal(e.seal()), e)
	})
}

func TestADatingStaysWithinWhatIsKnown(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		times := rapid.Int64Range(0, 4*maxSkew)
		after, stamp := times.Draw(t, "after"), times.Draw(t, "stamp")
		before := after + times.Draw(t, "span")
		d := date(&broker.Message{Time: time.UnixMilli(stamp)}, after, before)
		if d.time < after || d.latest < d.time || before < d.latest {
			t.Fatalf("%+v is out of order or range", d)
		}
		if after <= stamp && stamp <= before && d.time != stamp {
			t.Fatalf("a plausible stamp became %d", d.time)
		}
	})
}
