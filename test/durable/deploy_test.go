package durable_test

import (
	"strings"
	"testing"

	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/test/expect"
)

// This file has replicas of two versions of a program.

func TestAReplicaThatLacksATopicEndsNoWaitUntilThatIsRetired(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		old := f.open()
		added := f.addTopic(1)
		f.open()
		f.start("a", "b")
		f.putOn(added, 0, "a: first")
		instant()
		f.put("a: second")
		f.expire("a", "b")
		f.launch(old)
		expect.Eventually(f, "it names the topic", func() bool {
			err := old.Health().Err()
			return err != nil && strings.Contains(err.Error(), added) && strings.Contains(err.Error(), "RetiredTopics")
		})
		f.sees()
		old.stop()
		r := f.run()
		f.sees("a: first", "b: timed out")
		r.stop()

		delete(f.cfg.Topics, added)
		f.cfg.RetiredTopics = []string{added}
		f.run()
		f.start("c")
		f.expire("c")
		f.sees("a: first", "b: timed out", "c: timed out")
	})
}

func TestAReplicaStandsInForALeaderThatLacksAKind(t *testing.T) {
	expect.Long(t)
	f := onSQLite(t)
	f.run()
	f.catchUp() // it has the first partition, and keeps it
	f.define("new")
	f.broker = f.connect()
	f.run()
	f.startWaits("new", durable.Wait{Key: "a", Deadline: instant()})
	f.sees("new a: timed out")
}
