package durable_test

import (
	"context"
	"database/sql"
	"slices"
	"testing"
	"time"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestADeadlineFiresOnAQuietTopicAndNotEarly(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.kinds[order].OnTimeout = func(ctx context.Context, tx *sql.Tx, w durable.Row) error {
			if early := time.Until(w.Deadline); early > 0 {
				f.Errorf("%s timed out %v early", w.Key, early)
			}
			return f.record(ctx, tx, w, "timed out with "+string(w.Args))
		}
		r := f.run()
		f.startWaits(order,
			durable.Wait{Key: "soon", Args: 1, Deadline: time.Now().Add(700 * time.Millisecond)},
			durable.Wait{Key: "past", Args: 2, Deadline: time.Now().Add(-time.Hour)},
			durable.Wait{Key: "later", Deadline: inAnHour()},
			durable.Wait{Key: "in the year 9999", Deadline: time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)},
			durable.Wait{Key: "never"})
		f.sees("soon: timed out with 1", "past: timed out with 2")
		f.leavesOpen("in the year 9999", "later", "never")
		f.counts(r, durable.Counts{TimedOut: 2})
	})
}

func TestAMissingTopicIsQuietUntilItHasAReply(t *testing.T) {
	f := onSQLite(t)
	f.topic = testbed.Name()
	f.cfg.Topics = map[string]await.Key{f.topic: nil}
	f.run()
	f.start("a", "b")
	f.expire("a")
	f.sees("a: timed out")
	expect.OK(t, broker.CreateTopic(f.ctx, f.connect(), broker.Topic{Name: f.topic, Partitions: 1}))
	testbed.Put(t, f.connect(), messages(f.topic, 0, "b: yes")...)
	f.expireUnlessEnded("b")
	f.sees("a: timed out", "b: yes")
}

func TestAfterDowntimeTheLogSaysWhichRepliesWereInTime(t *testing.T) {
	withOneAndTwoTopics(t, func(f *fixture) {
		f.kinds[order].OnLate, f.cfg.Inbox.MaxBatch = f.onLate, 20
		r := f.run()
		f.start("early", "late", "never")
		f.catchUp()
		r.stop()
		f.start("new early", "new late")
		f.put(numbered("other%d: yes", 500)...)
		f.put("early: yes", "new early: yes")
		f.expire("early", "late", "never", "new early", "new late")
		f.putOn(f.topic, 1, "late: yes", "new late: yes")
		r = f.run()
		f.sees("early: yes", "new early: yes", "never: timed out",
			"late: timed out", "late: yes, after timed out", "new late: timed out", "new late: yes, after timed out")
		f.counts(r, durable.Counts{Replied: 2, TimedOut: 3, Late: 2})
	})
}

func TestASlowFunctionCausesNoTimeOutBehindIt(t *testing.T) {
	f := onPostgreSQL(t)
	entered, release := make(chan struct{}, 10), make(chan struct{})
	f.kinds[order].OnReply = func(ctx context.Context, tx *sql.Tx, r durable.Reply) error {
		entered <- struct{}{}
		select {
		case <-release:
		case <-ctx.Done():
		}
		return f.onReply(ctx, tx, r)
	}
	f.start("slow", "a")
	f.run()
	f.catchUp()
	f.put("slow: yes")
	expect.Receive(t, entered)
	f.put("a: yes")
	f.expire("a")
	time.Sleep(longerThanADeadlineTakes)
	close(release)
	f.sees("slow: yes", "a: yes")
}

// longerThanADeadlineTakes is for tests in which no deadline may fire, so that no probe can be waited for.
const longerThanADeadlineTakes = 1500 * time.Millisecond

func TestManyDeadlinesAtOneTimeAllFireOnce(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		const n = 120
		f.cfg.Inbox.MaxBatch = 25
		deadline := time.Now()
		var waits []durable.Wait
		for _, key := range numbered("k%d", n) {
			waits = append(waits, durable.Wait{Key: key, Deadline: deadline})
		}
		f.startWaits(order, waits...)
		f.run()
		f.sees(numbered("k%d: timed out", n)...)
		f.leavesOpen()
	})
}

func TestSetDeadlineMovesADeadlineBothWays(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.start("sooner", "rolled back")
		f.startWaits(order, durable.Wait{Key: "later", Deadline: time.Now()}, durable.Wait{Key: "removed", Deadline: time.Now()}, durable.Wait{Key: "added"})
		later := inAnHour().Truncate(time.Millisecond)
		expect.OK(f, f.setDeadline("later", later))
		expect.OK(f, f.setDeadline("later", later)) // MySQL counts only the rows that change
		expect.OK(f, f.setDeadline("removed", time.Time{}))
		f.run()
		f.settlesOn()

		tx := f.begin()
		expect.OK(f, f.kind(order).SetDeadline(f.ctx, tx, "rolled back", time.Now()))
		expect.OK(f, tx.Rollback())
		expect.OK(f, f.setDeadline("sooner", time.Now().Add(-time.Hour)))
		f.expire("added")
		timedOut := []string{"sooner: timed out", "added: timed out"}
		f.sees(timedOut...)
		expect.Is(f, f.setDeadline("sooner", later), durable.ErrNotOpen)
		expect.Is(f, f.setDeadline("unknown", later), durable.ErrNotOpen)
		expect.Equal(f, f.list(durable.Filter{Key: "later"})[0].Deadline.Equal(later), true)
		expect.Equal(f, f.list(durable.Filter{Key: "removed"})[0].Deadline.IsZero(), true)

		f.put("later: yes", "removed: yes", "rolled back: yes")
		f.sees(slices.Concat(timedOut, []string{"later: yes", "removed: yes", "rolled back: yes"})...)
	})
}
