package durable_test

import (
	"context"
	"testing"
	"time"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestADeadlineWaitsForAnOpenTransactionInTheLog(t *testing.T) {
	t.Parallel()
	for want, commit := range map[string]bool{`a: {"no":"a"}`: true, "a: timed out": false} {
		t.Run(map[bool]string{true: "commit", false: "abort"}[commit], func(t *testing.T) {
			f := onSQLite(t)
			f.needsKafka()
			f.cfg.Topics[f.topic] = await.ByJSONPath("no")
			f.run()
			f.start("a", "b")
			f.catchUp()
			end := testbed.OpenTransaction(t, f.url, f.topic, `{"no":"a"}`)
			testbed.PutValues(t, f.broker, f.topic, 0, `{"no":"b"}`) // no reader sees it until the transaction ends
			f.expire("a", "b")
			time.Sleep(longerThanADeadlineTakes)
			f.sees()
			end(commit)
			f.sees(want, `b: {"no":"b"}`)
		})
	}
}

func TestAReplyOnAnAddedPartitionBeatsTheDeadline(t *testing.T) {
	f := onSQLite(t)
	f.needsKafka()
	f.run()
	f.start("a", "b")
	f.catchUp()
	expect.OK(t, expect.Must(testbed.Admin(t, f.url).CreatePartitions(f.ctx, 1, f.topic))(t).Error())
	sender := f.connect()
	expect.Eventually(t, "there are three partitions", func() bool {
		bounds, err := sender.Bounds(f.ctx, f.topic)
		return err == nil && len(bounds) == 3
	})
	testbed.Put(t, sender, messages(f.topic, 2, "a: yes")...)
	f.expireUnlessEnded("a")
	f.expire("b")
	f.sees("a: yes", "b: timed out")
}

func TestAGapStopsRunAndTimesNothingOutUntilItIsAccepted(t *testing.T) {
	f := onSQLite(t)
	f.needsKafka()
	r := f.run()
	f.start("lost", "kept")
	f.catchUp()
	r.stop()
	f.put("lost: yes")
	f.put("kept: yes")
	f.expire("lost", "kept")
	testbed.Admin(t, f.url).DeleteBefore(broker.Partition{Topic: f.topic}, 1)
	expect.Is(t, expect.Receive(t, f.run().ended), broker.ErrGap)
	f.sees()

	f.cfg.AcceptGap = true
	f.run()
	f.sees("lost: timed out", "kept: yes")
}

func TestALookBackPastWhatTheTopicKeepsIsNoGap(t *testing.T) {
	f := onSQLite(t)
	f.needsKafka()
	r := f.run()
	f.put("other: yes")
	f.put("a: yes")
	f.catchUp()
	r.stop()
	testbed.Admin(t, f.url).DeleteBefore(broker.Partition{Topic: f.topic}, 1)
	f.run()
	f.startWaits(order, durable.Wait{Key: "a", LookBack: time.Hour})
	f.sees("a: yes")
}

func TestADeadlineFiresOnAPartitionThatRetentionHasEmptied(t *testing.T) {
	f := onSQLite(t)
	f.needsKafka()
	f.put("old: yes", "older: yes")
	testbed.Admin(t, f.url).DeleteBefore(broker.Partition{Topic: f.topic}, 2)
	f.start("a")
	f.expire("a")
	f.run()
	f.sees("a: timed out")
}

// moveTo puts the fixture on a Kafka of its own.
func (f *fixture) moveTo(url string) {
	ctx, cancel := context.WithTimeout(f.Context(), 4*expect.Patience) // a server is slow to start
	f.Cleanup(cancel)
	clear(f.cfg.Topics)
	f.ctx, f.url = ctx, url
	f.broker = f.connect()
	f.topic = f.addTopic(2)
}

func TestNothingTimesOutWhileTheBrokerIsDownAndAQuietTopicThenGoesOn(t *testing.T) {
	f := onSQLite(t)
	url, restart := testbed.RestartableKafka(t)
	f.moveTo(url)
	f.run()
	f.start("a", "b")
	f.put("a: yes")
	f.sees("a: yes")
	restart(func() {
		f.expire("b")
		time.Sleep(longerThanADeadlineTakes)
		f.sees("a: yes")
	})
	f.sees("a: yes", "b: timed out")
}

func TestAReplyAtAnOffsetThatATruncatedLogGivesOutAgainIsFound(t *testing.T) {
	f := onSQLite(t)
	url, truncate := testbed.OwnKafka(t)
	f.moveTo(url)
	f.cfg.AcceptGap = true
	f.run()
	f.start("a", "b")
	f.put("other: yes")
	f.put("a: yes")
	f.sees("a: yes")
	f.start("a")
	truncate(broker.Partition{Topic: f.topic}, 1)
	f.put("a: again")
	f.expireUnlessEnded("a")
	f.expire("b")
	f.sees("a: yes", "a: again", "b: timed out")
}

func TestATopicThatIsGoneHoldsDeadlinesBackUntilItIsThereAgain(t *testing.T) {
	f := onSQLite(t)
	f.needsKafka()
	r := f.run()
	f.start("a", "b")
	f.catchUp()
	r.stop()
	testbed.Admin(t, f.url).Delete(f.topic)
	f.expire("a")
	f.broker = f.connect()
	f.run()
	time.Sleep(longerThanADeadlineTakes)
	f.sees()
	expect.OK(t, broker.CreateTopic(f.ctx, f.broker, broker.Topic{Name: f.topic, Partitions: 1}))
	f.put("b: yes")
	f.sees("a: timed out", "b: yes")
}
