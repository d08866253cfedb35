package sqlstore_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/test/expect"
)

var office = []string{"first floor", "second floor"}

func TestAPollReturnsItsDestinationsRowsInOrderUntilTheyAreDeleted(t *testing.T) {
	onEachDatabase(t, func(d database) {
		q := d.queue()
		q.add(office[1], "a1")
		q.add("cellar", "a2")
		q.add(office[0], "b3", "a4")
		p := q.NewPoller(office)
		q.polls(p, "a1", "b3", "a4")
		expect.OK(d, q.write(func(tx sqlstore.Tx) error { return q.Delete(tx, sqlstore.JSONList([]int64{1, 4})) }))
		q.polls(p, "b3")

		q.add(office[0], "c5") // it must not get the id of the deleted row
		var row sqlstore.PendingRow[job]
		expect.OK(d, p.Poll(d.ctx, func(r sqlstore.PendingRow[job]) { row = r }))
		expect.Equal(d, row, sqlstore.PendingRow[job]{ID: 5, OrderingKey: 'c', Created: row.Created, Destination: office[0], Payload: job{[]byte("c5"), 2}})
		var now int64
		expect.OK(d, q.store.Read(d.ctx, func(tx sqlstore.Tx) (err error) { now, err = q.store.Now(tx); return err }))
		expect.Equal(d, []bool{row.Created <= now, time.Since(time.UnixMilli(row.Created)).Abs() < time.Hour, time.Since(time.UnixMilli(now)).Abs() < time.Hour},
			[]bool{true, true, true})
	})
}

func TestABatchEndsWithTheRowThatReachesALimit(t *testing.T) {
	onEachDatabase(t, func(d database) {
		q, large := d.queue(), strings.Repeat("x", 19)
		q.add(office[0], "a", "b", "c")
		q.add(office[1], "d", "e", "f")
		q.polls(q.NewPoller(office), "a", "b", "c", "d", "e")
		q.add("cellar", large, large, "z")
		q.polls(q.NewPoller([]string{"cellar"}), large, large)
	})
}

func TestAParkedRowBlocksItsKeyUntilItIsRetriedOrDiscarded(t *testing.T) {
	onEachDatabase(t, func(d database) {
		q := d.queue()
		p := q.NewPoller(office)
		q.add(office[0], "a1", "b2")
		q.add(office[1], "a3", "b4", "c5")
		q.add("cellar", "a6")
		q.park("jam", 1, 2)
		q.polls(p, "a3!", "b4!", "c5")
		q.polls(q.NewPoller([]string{"cellar"}), "a6")
		q.hold(office, 3, 4)
		q.polls(p, "c5")

		expect.Is(d, q.Retry(d.ctx, []int64{1, 3}), sqlstore.ErrNotParked) // 3 is only held
		expect.Is(d, q.Discard(d.ctx, []int64{2, 5}), sqlstore.ErrNotParked)
		expect.OK(d, q.Discard(d.ctx, nil))
		q.polls(p, "c5")

		expect.OK(d, q.Retry(d.ctx, []int64{1, 1}))
		q.polls(p, "a1", "a3", "c5")
		expect.OK(d, q.Discard(d.ctx, []int64{2}))
		q.polls(p, "a1", "a3", "b4", "c5")
		expect.Equal(d, d.number(`SELECT count(*) FROM `+d.names.Table("_held")), 0)
	})
}

func TestARowWhoseKeyWasReleasedAfterThePollIsNotHeld(t *testing.T) {
	onEachDatabase(t, func(d database) {
		q := d.queue()
		p := q.NewPoller(office)
		q.add(office[0], "a1", "a2", "b3", "b4")
		q.add("cellar", "a5")
		q.park("jam", 1, 3, 5)
		q.polls(p, "a2!", "b4!")
		expect.OK(d, q.Retry(d.ctx, []int64{1}))
		q.hold(office, 2, 4)
		q.polls(p, "a1", "a2")

		expect.OK(d, q.RetryAll(d.ctx))
		q.polls(p, "a1", "a2", "b3", "b4")
	})
}

func TestParkedRowsAreListedWhileTheyAreDiscarded(t *testing.T) {
	onEachDatabase(t, func(d database) {
		q, ids := d.queue(), make([]int64, 70) // more than a page
		for i := range ids {
			ids[i] = int64(i + 1)
		}
		q.add(office[0], slices.Repeat([]string{"abc"}, len(ids)+1)...)
		q.park("jam", ids...)
		q.hold(office, 71)
		d.db.SetMaxOpenConns(1) // a listing that kept its transaction open would block Discard

		var listed []int64
		for row, err := range q.Parked(d.ctx) {
			expect.OK(d, err)
			expect.Equal(d, []any{row.OrderingKey, row.Destination, row.Reason, row.Payload}, []any{int64('a'), office[0], "jam", job{[]byte("abc"), 3}})
			listed = append(listed, row.ID)
			if row.ID > 60 {
				expect.OK(d, q.Discard(d.ctx, []int64{row.ID}))
			}
		}
		expect.Equal(d, listed, ids)
	})
}
