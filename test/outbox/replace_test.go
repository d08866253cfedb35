package outbox_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// refusing returns the broker, but refusing each value that ends in "!".
func (f *fixture) refusing() broker.Broker {
	return withHook(f.broker, func(at step, m *broker.Message) error {
		if at == beforeProduce && strings.HasSuffix(string(m.Value), "!") {
			return broker.ErrTooLarge
		}
		return nil
	})
}

func (f *fixture) held(id int64) (values []string) {
	for m, err := range f.box.Held(f.ctx, id) {
		expect.OK(f, err)
		values = append(values, string(m.Value))
	}
	return values
}

func message(key, value string) broker.Message {
	return broker.Message{Key: []byte(key), Value: []byte(value)}
}

func TestAReplacedRowKeepsItsPlaceAndItsID(t *testing.T) {
	inEachWay(t, func(f *fixture) {
		f.box = expect.Must(outbox.Open(f.ctx, f.db, outbox.Config{Dialect: f.Dialect, MaxMessageBytes: 1000}))(f)
		f.send(keyed("a0", "a1!", "b0", "a2", "a3")...)
		f.start(f.refusing())
		f.settles(1, 2)
		row := f.parked()[0]
		expect.Equal(f, expect.Must(f.box.Row(f.ctx, row.ID))(f), row)
		expect.Equal(f, []any{row.Held, f.held(row.ID), time.Since(row.Since).Abs() < time.Hour}, []any{int64(2), []string{"a2", "a3"}, true})

		heldID := row.ID + 2
		_, err := f.box.Row(f.ctx, heldID)
		expect.Is(f, err, outbox.ErrNotParked)
		for _, err = range f.box.Held(f.ctx, heldID) {
			expect.Is(f, err, outbox.ErrNotParked)
		}
		expect.Is(f, f.box.Replace(f.ctx, heldID, message("a", "a1")), outbox.ErrNotParked)
		expect.Says(f, f.box.Replace(f.ctx, row.ID, message("b", "a1")), "another key")
		expect.Is(f, f.box.Replace(f.ctx, row.ID, message("a", strings.Repeat("-", 1000))), broker.ErrTooLarge)
		expect.Equal(f, f.parked(), []outbox.Row{row})

		mended := broker.Message{Value: []byte("a1")}
		mended.Headers = []broker.Header{{Key: outbox.IDHeader, Value: []byte("another row's")}, {Key: "by", Value: []byte("hand")}}
		expect.OK(f, f.box.Replace(f.ctx, row.ID, mended))
		f.settles(0, 0)
		f.holds("a0", "a1", "a2", "a3", "b0")
		expect.Equal(f, f.received()[1].Headers, []broker.Header{mended.Headers[1], row.Message.Headers[0]})
	})
}

func TestARowMovedToAnotherTopicJoinsThatTopicsOrder(t *testing.T) {
	inEachWay(t, func(f *fixture) {
		f.send(keyed("a0!")...)
		expect.OK(f, f.stage(sender.Config{Topic: testbed.Name()}, keyed("a1", "a2")...).Commit())
		f.start(f.refusing())
		f.settles(2, 1)
		moveSecond := func() {
			row := f.parked()[1]
			row.Message.Topic = f.topic
			expect.OK(f, f.box.Replace(f.ctx, row.ID, row.Message))
		}
		moveSecond()
		f.settles(2, 1) // a1 waits behind a0, and a2 is parked for the missing topic in its turn
		moveSecond()
		f.settles(1, 2)
		expect.OK(f, f.box.Replace(f.ctx, f.parked()[0].ID, message("a", "a0")))
		f.settles(0, 0)
		f.holds("a0", "a1", "a2")
	})
}

func TestADamagedRowIsReplacedOnlyUnderItsKey(t *testing.T) {
	inEachWay(t, func(f *fixture) {
		// With this hash the key has another partition than by default, so the order shows whether the route is kept.
		key := string(rune('a' + slices.IndexFunc([]byte("abcdefgh"), func(c byte) bool {
			return broker.CRC32.Partition([]byte{c}, 3) < broker.Murmur2.Partition([]byte{c}, 3)
		})))
		expect.OK(f, f.stage(sender.Config{Hash: broker.CRC32}, keyed(key+"0", key+"1", "z0")...).Commit())
		expect.Must(f.db.ExecContext(f.ctx, f.Bind(`UPDATE waybill_outbox SET message = ? WHERE id <> 2`), []byte{1, 2}))(f)
		f.start(f.broker)
		f.settles(2, 1)
		expect.Says(f, f.box.Replace(f.ctx, 1, message("z", "-")), "another key")
		expect.Says(f, f.box.Replace(f.ctx, 3, message(key, "-")), "another key")
		expect.OK(f, f.box.Replace(f.ctx, 1, broker.Message{Value: []byte(key + "0")}))
		expect.OK(f, f.box.Replace(f.ctx, 3, message("z", "z0")))
		f.settles(0, 0)
		f.holds(key+"0", key+"1", "z0")
		got := f.received()
		id, _ := got[0].Header(outbox.IDHeader)
		expect.Equal(f, []any{got[0].Partition, len(id)}, []any{got[1].Partition, 26})
	})
}

func TestHeldRowsBelongToTheParkedRowOfTheirCluster(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, d database) {
		f := newFixture(t, d)
		f.sendTo("ours", "a0!", "a1")
		f.sendTo("also ours", "a2")
		f.startTo(to(f.refusing(), "ours", "also ours"))
		f.settles(1, 2)
		expect.Equal(t, []any{f.parked()[0].Held, f.held(1)}, []any{int64(2), []string{"a1", "a2"}})

		f.sendTo("theirs", "a3!", "a4")
		f.startTo(to(f.refusing(), "theirs"))
		f.settles(2, 3)
		expect.Equal(t, []any{f.parked()[0].Held, f.held(1)}, []any{int64(2), []string{"a1", "a2"}})
		expect.Equal(t, f.held(4)[len(f.held(4))-1], "a4")
		expect.Equal(t, slices.Contains(f.held(4), "a1"), false)
	})
}

func TestListsGoOnAcrossPages(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, d database) {
		f := newFixture(t, d)
		for id, reason := range []any{"refused", nil, nil, "refused", "refused"} { // each row fills a page
			expect.Must(f.db.ExecContext(f.ctx, f.Bind(`INSERT INTO waybill_outbox_held (id, lane, created, topic, reason, message) VALUES (?, ?, 0, 't', ?, ?)`),
				id+1, max(id, 2), reason, make([]byte, 4<<20)))(t)
		}
		expect.Equal(t, len(f.held(1)), 2)
		var ids []int64
		for row, err := range f.box.Parked(f.ctx) {
			expect.OK(t, err)
			if ids = append(ids, row.ID); row.ID == 1 {
				expect.OK(t, f.box.Discard(f.ctx, 4))
			}
		}
		expect.Equal(t, ids, []int64{1, 5})
	})
}
