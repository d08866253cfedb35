package durable_test

import (
	"testing"
	"time"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func withWrongClocks(t *testing.T, test func(t *testing.T, skew time.Duration)) {
	t.Parallel()
	t.Run("behind", func(t *testing.T) { test(t, -time.Hour) })
	t.Run("ahead", func(t *testing.T) { test(t, time.Hour) })
}

func TestASendersWrongClockLosesNoReply(t *testing.T) {
	withWrongClocks(t, func(t *testing.T, skew time.Duration) {
		f := onSQLite(t)
		f.needsClientTime()
		f.addTopic(1)
		f.define("single").Topics = []string{f.topic}
		start := func(key string) {
			for kind := range f.kinds {
				f.startWaits(kind, durable.Wait{Key: key, Deadline: time.Now().Add(10 * time.Minute)})
			}
		}
		r := f.run()
		f.catchUp()
		r.stop()
		start("down")
		f.putAt(time.Now().Add(skew), "down: yes")
		f.run()
		f.catchUp()
		f.putAt(time.Now().Add(skew), "up: before the start")
		f.catchUp()
		start("up")
		f.putAt(time.Now().Add(skew), "up: yes")
		f.sees("down: yes", "single down: yes", "up: yes", "single up: yes")
	})
}

func TestASendersWrongClockLosesNoReplyBeforeTheCommit(t *testing.T) {
	withWrongClocks(t, func(t *testing.T, skew time.Duration) {
		f := onPostgreSQL(t)
		f.needsClientTime()
		r := f.run()
		f.catchUp()
		a, b := f.startUncommitted(durable.Wait{Key: "a"}), f.startUncommitted(durable.Wait{Key: "b", Deadline: time.Now().Add(10 * time.Minute)})
		f.putAt(time.Now().Add(skew), "a: yes")
		f.putAt(time.Now().Add(skew), "b: yes")
		f.catchUp()
		expect.OK(t, a.Commit())
		f.sees("a: yes")
		r.stop()
		f.run()
		f.catchUp()
		expect.OK(t, b.Commit())
		f.sees("a: yes", "b: yes")
	})
}

func TestInOnePartitionTheOffsetDecidesWhichReplyIsFirst(t *testing.T) {
	f := onSQLite(t)
	f.needsClientTime()
	f.addTopic(1)
	f.define("single").Topics = []string{f.topic}
	f.start("a")
	f.startWaits("single", durable.Wait{Key: "a"})
	earlier, later := instant(), instant()
	f.putAt(later, "a: first")
	f.putAt(earlier, "a: second")
	f.run()
	f.sees("a: first", "single a: first")
}

func TestAReplyFromTheFutureBeatsADeadlineThatPassedInDowntime(t *testing.T) {
	f := onSQLite(t)
	f.needsClientTime()
	r := f.run()
	f.catchUp()
	r.stop()
	f.start("a")
	f.putAt(inAnHour(), "a: yes")
	f.expire("a")
	f.run()
	f.sees("a: yes")
}

func TestOfRepliesThatAreSpreadOverPartitionsTheEarliestWins(t *testing.T) {
	f := onSQLite(t)
	f.cfg.Topics[f.topic] = await.ByJSONPath("no")
	f.cfg.Inbox.MaxBatch = 20
	r := f.run()
	f.start("a")
	f.catchUp()
	r.stop()
	testbed.PutValues(t, f.broker, f.topic, 0, append(numbered(`{"no":"other%d"}`, 300), `{"no":"a","n":1}`)...)
	instant()
	f.putOn(f.topic, 1, `a: {"no":"a","n":2}`)
	f.run()
	f.sees(`a: {"no":"a","n":1}`)
}

func TestATimestampFromTheFutureTimesNothingOut(t *testing.T) {
	f := onSQLite(t)
	f.needsClientTime()
	f.startWaits(order, durable.Wait{Key: "a", Deadline: time.Now().Add(10 * time.Minute)})
	f.run()
	f.putAt(inAnHour(), "other: yes")
	f.settlesOn()
	f.put("a: yes")
	f.sees("a: yes")
}

func TestAReplyInTheDeadlinesMillisecondIsInTime(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.needsClientTime()
		f.start("a", "b")
		deadline := instant().Truncate(time.Millisecond)
		expect.OK(f, f.setDeadline("a", deadline))
		expect.OK(f, f.setDeadline("b", deadline))
		f.putAt(deadline.Add(time.Millisecond), "b: yes")
		f.putAt(deadline, "a: yes")
		f.run()
		f.sees("a: yes", "b: timed out")
	})
}
