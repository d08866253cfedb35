package durable_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// readMeanwhile lets the replicas read the topics while a transaction is open.
// On SQLite they can store nothing then, so there is nothing to wait for.
func (f *fixture) readMeanwhile() {
	f.Helper()
	if f.Dialect == durable.SQLite {
		time.Sleep(200 * time.Millisecond)
	} else {
		f.catchUp()
	}
}

// flood stores other orders' messages, which don't compress, in the partition that put uses.
func (f *fixture) flood(bytes int) {
	f.Helper()
	random := rand.NewChaCha8([32]byte{})
	for i := range bytes >> 18 {
		var batch []broker.Message
		for j := range 8 {
			batch = append(batch, broker.Message{Topic: f.topic, Key: fmt.Append(nil, "other", i, j), Value: make([]byte, 32<<10)})
			expect.Must(random.Read(batch[j].Value))(f)
		}
		testbed.Put(f, f.broker, batch...)
	}
}

func TestAReplyBeforeTheCommitIsFound(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.run()
		f.catchUp()
		tx := f.startUncommitted(durable.Wait{Key: "a"})
		f.put("a: yes")
		f.readMeanwhile()
		f.sees()
		expect.OK(f, tx.Commit())
		f.sees("a: yes")
	})
}

func TestAReplyBeforeTheCommitBeatsOneJustAfterIt(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.kinds[order].Matcher = prefixed
		f.run()
		f.catchUp()
		tx := f.startUncommitted(durable.Wait{Key: "a", Args: "yes"})
		expect.OK(f, f.kind(order).Start(f.ctx, tx, durable.Wait{Key: "b", Args: "yes"}))
		f.put("a: no", "a: yes 1", "a: yes 2", "b: yes 1")
		f.readMeanwhile()
		expect.OK(f, tx.Commit())
		f.put("b: yes 2")
		f.settlesOn("a: yes 1", "b: yes 1")
	})
}

func TestAReplyBeforeTheCommitBeatsADeadlineBeforeTheCommit(t *testing.T) {
	onEachServer(t, func(f *fixture) {
		f.run()
		tx := f.startUncommitted(durable.Wait{Key: "a"})
		expect.OK(f, f.kind(order).Start(f.ctx, tx, durable.Wait{Key: "b"}))
		f.put("a: yes")
		deadline := instant()
		f.put("b: yes")
		for _, key := range []string{"a", "b"} {
			expect.OK(f, f.kind(order).SetDeadline(f.ctx, tx, key, deadline))
		}
		f.catchUp()
		expect.OK(f, tx.Commit())
		f.sees("a: yes", "b: timed out")
	})
}

func TestAReplyBeforeTheCommitIsFoundThroughARestart(t *testing.T) {
	onEachServer(t, func(f *fixture) {
		r := f.run()
		whileDown, whileUp := f.startUncommitted(durable.Wait{Key: "a"}), f.startUncommitted(durable.Wait{Key: "b"})
		f.put("a: first", "b: first")
		f.catchUp()
		r.stop()
		expect.OK(f, whileDown.Commit())
		f.put("a: second")
		f.run()
		f.settlesOn("a: first")
		expect.OK(f, whileUp.Commit())
		f.put("b: second")
		f.settlesOn("a: first", "b: first")
	})
}

func TestAReplyBeforeTheCommitIsFoundBehindMoreThanTheMemoryHolds(t *testing.T) {
	test := func(f *fixture, flood int) {
		f.run()
		f.catchUp()
		tx := f.startUncommitted(durable.Wait{Key: "a"})
		f.put("a: first")
		f.flood(flood)
		f.put("a: second")
		f.catchUp()
		expect.OK(f, tx.Commit())
		f.put("a: third")
		f.settlesOn("a: first")
	}
	t.Parallel()
	t.Run("default", func(t *testing.T) {
		expect.Long(t)
		test(onPostgreSQL(t), 40<<20)
	})
	t.Run("small", func(t *testing.T) {
		onEachServer(t, func(f *fixture) {
			f.cfg.MaxBufferedBytes = 256 << 10
			test(f, 1<<20)
		})
	})
}

func TestOnlyALookBackFindsWhatWasReadBeforeTheStart(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		r := f.run()
		f.catchUp()
		f.put("a: first", "a: second", "b: yes", "c: yes", "d: first", "d: second")
		f.catchUp()
		f.startWaits(order, durable.Wait{Key: "a", LookBack: time.Hour}, durable.Wait{Key: "b"}, durable.Wait{Key: "c", LookBack: time.Millisecond})
		f.settlesOn("a: first")
		f.leavesOpen("b", "c")
		expect.OK(f, r.Cancel(f.ctx, order, "b", "c"))

		r.stop()
		f.run()
		// A deadline that has passed leaves only the look-back.
		f.startWaits(order, durable.Wait{Key: "d", LookBack: time.Hour, Deadline: time.Now()})
		f.sees("a: first", "d: first")
	})
}

func TestALookBackReachesAsFarAsItSays(t *testing.T) {
	f := onSQLite(t)
	f.needsClientTime()
	f.putAt(time.Now().Add(-3*time.Hour), "a: too old")
	f.putAt(time.Now().Add(-3*time.Hour), "b: too old")
	f.putAt(time.Now().Add(-time.Hour), "a: yes")
	r := f.run()
	f.catchUp()
	r.stop()
	f.run()
	f.startWaits(order, durable.Wait{Key: "a", LookBack: 2 * time.Hour}, durable.Wait{Key: "b", LookBack: 2 * time.Hour})
	f.settlesOn("a: yes")
}

func TestAMessageEndsOnlyOneWaitOfAKindAndKeyDespiteALookBack(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.run()
		f.put("a: first", "a: second")
		f.catchUp()
		for _, want := range [][]string{{"a: first"}, {"a: first", "a: second"}, {"a: first", "a: second"}} {
			f.startWaits(order, durable.Wait{Key: "a", LookBack: time.Hour})
			f.settlesOn(want...)
		}
		f.leavesOpen("a")
	})
}

func TestARestartBringsNoHandledMessageToALaterWait(t *testing.T) {
	f := onSQLite(t)
	r := f.run()
	f.put("a: stale")
	f.catchUp()
	r.stop()
	instant()
	f.start("a")
	f.run()
	f.settlesOn()
	f.put("a: yes")
	f.sees("a: yes")
}
