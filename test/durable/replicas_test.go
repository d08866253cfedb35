package durable_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/databases"
	"github.com/waybill-go/waybill/test/expect"
)

func TestAReplicaThatLacksAKindKeepsItsReplies(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.kinds[order].Matcher = prefixed
		f.define("old")
		f.startWaits(order, durable.Wait{Key: "a", Args: "yes"}, durable.Wait{Key: "b", Args: "yes"})
		f.startWaits("old", durable.Wait{Key: "a"}, durable.Wait{Key: "c"})
		f.put("a: no", "a: yes 1", "a: yes 2", "b: no", "c: yes")
		f.expire("a", "b")

		kind := f.kinds[order]
		delete(f.kinds, order)
		r := f.run()
		f.settlesOn("old c: yes") // the key a stays in order
		f.leavesOpen("a", "b")
		r.stop()

		f.kinds[order] = kind
		f.run()
		f.sees("old c: yes", "old a: no", "a: yes 1", "b: timed out")
	})
}

func TestTwoReplicasEndEachWaitOnceAndOneTakesOver(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		first := f.run()
		f.broker = f.connect()
		second := f.run()
		var want []string
		round := func(name string) {
			const n = 20
			f.start(slices.Concat(numbered(name+" quiet %d", n), numbered(name+" 0.%d", n), numbered(name+" 1.%d", n))...)
			tx := f.startUncommitted(durable.Wait{Key: name + " early 0"})
			expect.OK(f, f.kind(order).Start(f.ctx, tx, durable.Wait{Key: name + " early 1"}))
			for partition := range int32(2) {
				replies := append(numbered(fmt.Sprint(name, " ", partition, ".%d: yes"), n), fmt.Sprint(name, " early ", partition, ": yes"))
				f.putOn(f.topic, partition, replies...)
				want = append(want, replies...)
			}
			f.readMeanwhile()
			expect.OK(f, tx.Commit())
			f.expire(numbered(name+" quiet %d", n)...)
			want = append(want, numbered(name+" quiet %d: timed out", n)...)
		}
		round("joining")
		if f.broker.Caps().Balanced {
			expect.Eventually(f, "each has a partition", func() bool { return len(first.Health().Partitions) == 1 && len(second.Health().Partitions) == 1 })
		}
		round("sharing")
		f.sees(want...)
		first.stop()
		round("alone")
		f.settlesOn(want...)
		second.stop()
		a, b := first.Counts()[order], second.Counts()[order]
		expect.Equal(f, a.Replied+a.TimedOut+b.Replied+b.TimedOut, int64(len(want)))
		if f.broker.Caps().Balanced && (a.Replied == 0 || b.Replied == 0) {
			f.Errorf("the replicas didn't share the work: %+v and %+v", a, b)
		}
	})
}

func TestANewGroupThatStartsAtTheEndStillFindsTheRepliesOfItsWaits(t *testing.T) {
	f := onSQLite(t)
	f.cfg.Reset = consumer.Latest
	f.start("a")
	f.put("a: yes")
	f.expire("a")
	f.run()
	f.sees("a: yes")
}

func TestAWaitsRunsOnceAtATimeAndCanRunAgain(t *testing.T) {
	f := onSQLite(t)
	if f.waits().Health().Err() == nil {
		t.Error("it is healthy before it runs")
	}
	r := f.run()
	expect.Eventually(t, "it is healthy", func() bool { return r.Health().Err() == nil && len(r.Health().Partitions) == 2 })
	expect.Says(t, r.Run(f.ctx, f.broker), "running")
	r.stop()
	if r.Health().Err() == nil {
		t.Error("it is healthy after it has stopped")
	}

	f.start("a")
	f.put("a: yes")
	f.launch(r)
	f.sees("a: yes")
}

// This test isn't parallel, so that every goroutine is its own.
func TestRunLeavesNoGoroutine(t *testing.T) {
	f := newFixture(t, databases.SQLite(t))
	f.put("a: yes")
	f.startWaits(order, durable.Wait{Key: "a", LookBack: time.Hour})
	r := f.run()
	f.sees("a: yes")
	r.stop()
	var left []string
	f.soon(func() bool {
		stacks := make([]byte, 1<<20)
		left = slices.DeleteFunc(strings.Split(string(stacks[:runtime.Stack(stacks, true)]), "\n\n"), func(stack string) bool {
			return !strings.Contains(stack, "waybill/await") && !strings.Contains(stack, "waybill/consumer")
		})
		return len(left) == 0
	})
	expect.Equal(t, strings.Join(left, "\n\n"), "")
}
