package inbox

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/expect"
)

func TestTheStoredHashesStayAsTheyAre(t *testing.T) {
	from := newSource("billing", "orders")
	m := broker.Message{Partition: 2, Key: []byte("k"), Value: []byte("v"), Headers: []broker.Header{{Key: outbox.IDHeader, Value: []byte("id")}}}
	d, _ := from.digest(&m)
	expect.Equal(t, []int64{from.id, from.positionID(2), from.lane(&m), d[0], d[1]},
		[]int64{-723026696362816031, -9127600002485953912, -7809281886365228519, -8796568909696258224, 5112224742802758324})
}

// A batch handler's failure names no message, so the sizer must find each bad one by halving.
func TestTheSizerFindsEachBadMessageInFewTransactions(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		count := rapid.IntRange(1, 5000).Draw(r, "messages")
		bad := rapid.SliceOfNDistinct(rapid.IntRange(0, count-1), 0, 5, rapid.ID).Draw(r, "bad")
		slices.Sort(bad)
		s, found, transactions := newSizer(&Config{MaxBatch: 1000, Timeout: time.Minute}), []int{}, 0
		for at := 0; at < count; transactions++ {
			n := min(s.next(), count-at)
			if len(found) == len(bad) || bad[len(found)] >= at+n {
				s.succeeded(n, 0)
				at += n
				continue
			}
			s.failed(0, n, &failure{})
			if n == 1 {
				found = append(found, at)
				s.forget()
			}
		}
		if !slices.Equal(found, bad) || transactions > 15+22*len(bad) {
			r.Fatalf("found %v in %d transactions", found, transactions)
		}
	})
}

func TestADeadlockKeepsBatchesSmallForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSizer(&Config{MaxBatch: 1000, Timeout: time.Minute})
		grown := func() int {
			for range 100 {
				s.succeeded(s.next(), 0)
			}
			return s.next()
		}
		expect.Equal(t, grown(), 1000)
		s.failed(39, 40, &failure{err: sqlstore.ErrConflict})
		expect.Equal(t, grown(), 10)
		time.Sleep(ceilingTime)
		expect.Equal(t, grown(), 20)
	})
}
