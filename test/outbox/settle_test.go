package outbox_test

import (
	"fmt"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// inDoubt leaves a batch of the values in doubt, through a crash and a lost number.
func (f *fixture) inDoubt(published bool, values ...string) {
	f.cfg.ID = testbed.Name()
	f.send(keyed(values...)...)
	f.crashAt(map[bool]step{true: afterCommit, false: beforeCommit}[published])
	// A relay fences the crashed one, and so ends its transaction, before it finds the number gone.
	expect.OK(f, expect.Must(f.broker.(broker.Transactor).OpenTxProducer(f.ctx, f.cfg.ID, expect.Patience))(f).Close(f.ctx))
	f.forget()
	err := f.box.Relay(f.ctx, f.broker, f.cfg)
	expect.Is(f, err, outbox.ErrInDoubt)
	expect.Says(f, err, "waybill parked settle")
	expect.Eventually(f, "the transaction's markers are written", func() bool {
		held := int64(0)
		for _, bounds := range expect.Must(f.broker.Bounds(f.ctx, f.topic))(f) {
			held += bounds.Held
		}
		return held == 0
	})
}

func (f *fixture) eachPartition(do func(broker.Partition)) {
	for id := range int32(3) {
		do(broker.Partition{Topic: f.topic, ID: id})
	}
}

func TestSettleFindsOutWhatBecameOfABatch(t *testing.T) {
	for _, published := range []bool{true, false} {
		t.Run(fmt.Sprint("published ", published), func(t *testing.T) {
			exactlyOnce(t, func(f *fixture) {
				_, err := f.box.Settle(f.ctx, f.broker, "")
				expect.Says(f, err, "no batch is in doubt")
				// Retention of earlier messages hides nothing.
				f.eachPartition(func(p broker.Partition) {
					testbed.PutValues(f, f.broker, f.topic, p.ID, "old")
					testbed.Admin(f, f.url).DeleteBefore(p, -1)
				})
				f.inDoubt(published, "a0", "b0", "c0", "a1")
				f.send(keyed("a2")...)
				doubts := expect.Must(f.box.InDoubt(f.ctx))(f)
				expect.Equal(f, []int{len(doubts), len(doubts[0].IDs[f.topic])}, []int{1, 4})

				expect.Equal(f, expect.Must(f.box.Settle(f.ctx, f.broker, ""))(f), published)
				expect.Equal(f, len(expect.Must(f.box.InDoubt(f.ctx))(f)), 0)
				f.start(f.broker)
				f.settles(0, 0)
				f.holds("a0", "a1", "a2", "b0", "c0")
			})
		})
	}
}

// opaque is a broker with no method beyond the contract's.
type opaque struct{ broker.Broker }

func TestSettleNeverGuesses(t *testing.T) {
	const forgetPlaces = `UPDATE waybill_outbox_relays SET batch_places = NULL` // as for a batch of version 1
	for says, c := range map[string]struct {
		published bool
		hide      func(*fixture)
	}{
		"retention or a deletion": {true, func(f *fixture) {
			f.eachPartition(func(p broker.Partition) { testbed.Admin(f, f.url).DeleteBefore(p, -1) })
		}},
		"deleted and created again": {true, func(f *fixture) { testbed.Admin(f, f.url).Remake(f.topic) }},
		"has no topic":              {true, func(f *fixture) { testbed.Admin(f, f.url).Delete(f.topic) }},
		"was written to cluster": {true, func(f *fixture) {
			f.broker = testbed.Open(f, testbed.Embedded(f).URL())
			expect.OK(f, broker.CreateTopic(f.ctx, f.broker, broker.Topic{Name: f.topic, Partitions: 3}))
		}},
		"is compacted":         {false, func(f *fixture) { testbed.Admin(f, f.url).Configure(f.topic, "cleanup.policy", "compact,delete") }},
		"whether it compacts":  {false, func(f *fixture) { f.broker = opaque{f.broker} }},
		"record doesn't show":  {false, func(f *fixture) { f.exec(forgetPlaces) }},
		"has been truncated b": {false, func(f *fixture) { f.movePlaces(1000) }},
		"is another message": {false, func(f *fixture) {
			p := broker.Partition{Topic: f.topic, ID: broker.Murmur2.Partition([]byte("a"), 3)}
			f.movePlaces(expect.Must(f.broker.Bounds(f.ctx, f.topic))(f)[p].End)
			testbed.PutValues(f, f.broker, f.topic, p.ID, "later")
		}},
		"only 1 of its 2": {false, func(f *fixture) {
			id := expect.Must(f.box.InDoubt(f.ctx))(f)[0].IDs[f.topic][0]
			testbed.Put(f, f.broker, broker.Message{Topic: f.topic, Headers: []broker.Header{{Key: outbox.IDHeader, Value: []byte(id)}}})
			f.exec(forgetPlaces)
		}},
	} {
		t.Run(says, func(t *testing.T) {
			f := newFixture(t, sqlite(t))
			if !f.exact() {
				t.Skip("SKIPPED: this backend has no transactions")
			}
			f.inDoubt(c.published, "a0", "a1")
			c.hide(f)
			_, err := f.box.Settle(f.ctx, f.broker, "")
			expect.Is(t, err, outbox.ErrNoProof)
			expect.Says(t, err, says)
			expect.Equal(t, []int{int(f.stats().Pending), len(expect.Must(f.box.InDoubt(f.ctx))(t))}, []int{2, 1})
		})
	}
}

// movePlaces has the record say that a batch at offset 0 was elsewhere, which is how a truncated log looks.
func (f *fixture) movePlaces(offset int64) {
	f.exec(fmt.Sprintf(`UPDATE waybill_outbox_relays SET batch_places = replace(batch_places, ':0}', ':%d}')`, offset))
}

func TestSettleFindsABatchWhoseRecordHasNoPlaces(t *testing.T) {
	exactlyOnce(t, func(f *fixture) {
		f.inDoubt(true, "a0", "b0", "c0")
		f.exec(`UPDATE waybill_outbox_relays SET batch_places = NULL`)
		expect.Equal(f, expect.Must(f.box.Settle(f.ctx, f.broker, ""))(f), true)
		expect.Equal(f, f.stats().Pending, 0)
	})
}
