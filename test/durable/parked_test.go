package durable_test

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer/inbox"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestAParkedReplyKeepsItsWaitOpenUntilAnOperatorActs(t *testing.T) {
	withOneAndTwoTopics(t, func(f *fixture) {
		var reported atomic.Int64
		f.cfg.Inbox.OnParked = func(inbox.Row) { reported.Add(1) }
		f.kinds[order].OnLate = f.onLate
		bad := []string{"discarded", "followed", "replaced", "retried"}
		f.start(append(bad, "good")...)
		for _, key := range bad {
			f.fail(key + ": bad")
			f.put(key + ": bad")
		}
		f.put("good: yes")
		r := f.run()
		f.keeps(4, 0)
		f.put("retried: again", "followed: yes")
		rows := f.keeps(4, 2)
		expect.Equal(f, []string{rows["retried"].Message.Topic, string(rows["retried"].Message.Value)}, []string{f.topic, "bad"})
		expect.Says(f, errors.New(rows["retried"].Reason), "no stock")
		f.expire(bad...)
		f.settlesOn("good: yes")
		f.leavesOpen(bad...)
		f.counts(r, durable.Counts{Replied: 1})
		expect.Equal(f, reported.Load(), 4)

		r.stop()
		r = f.run()
		f.failing.Delete("retried: bad")
		expect.OK(f, errors.Join(
			r.Inbox().Retry(f.ctx, rows["retried"].ID),
			r.Inbox().Replace(f.ctx, rows["replaced"].ID, broker.Message{Value: []byte("mended")}),
			r.Inbox().Discard(f.ctx, rows["discarded"].ID, rows["followed"].ID)))
		f.sees("good: yes", "retried: bad", "retried: again, after replied", "replaced: mended", "discarded: timed out", "followed: yes")
		f.keeps(0, 0)
	})
}

func TestAParkedDeadlineIsRetriedOrCancelsItsWait(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.kinds[order].OnLate = f.onLate
		f.start("retried", "discarded", "good")
		f.fail("retried: timed out", "discarded: timed out")
		f.expire("retried", "discarded", "good")
		r := f.run()
		rows := f.keeps(2, 0)
		expect.Equal(f, rows["retried"].Message.Topic, "(deadlines)")
		f.put("retried: yes")
		f.settlesOn("good: timed out")
		f.leavesOpen("discarded", "retried")

		f.failing.Clear()
		expect.OK(f, errors.Join(r.Inbox().Retry(f.ctx, rows["retried"].ID), r.Inbox().Discard(f.ctx, rows["discarded"].ID)))
		f.soon(func() bool { return len(f.list(durable.Filter{})) == 0 })
		f.leavesOpen()
		f.put("discarded: yes")
		f.sees("good: timed out", "retried: timed out", "retried: yes, after timed out", "discarded: yes, after cancelled")
		f.keeps(0, 0)
	})
}

func TestWhatWasParkedRespectsWhatHappenedToItsWaitSince(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.kinds[order].OnLate = f.onLate
		f.start("answered", "overdue", "extended", "renewed")
		f.fail("answered: yes", "overdue: timed out", "extended: timed out", "renewed: timed out")
		f.put("answered: yes")
		f.expire("overdue", "extended", "renewed")
		r := f.run()
		f.keeps(4, 0)
		expect.OK(f, errors.Join(r.Cancel(f.ctx, order, "answered", "overdue", "renewed"), f.setDeadline("extended", inAnHour())))
		f.start("renewed")
		f.failing.Clear()
		expect.OK(f, r.Inbox().RetryAll(f.ctx))
		f.keeps(0, 0)
		f.settlesOn("answered: yes, after cancelled")
		f.put("extended: yes")
		f.expire("renewed")
		f.sees("answered: yes, after cancelled", "extended: yes", "renewed: timed out")
	})
}

func TestAFailingOnLateIsParked(t *testing.T) {
	withOneAndTwoTopics(t, func(f *fixture) {
		f.kinds[order].OnLate = f.onLate
		f.start("a", "b")
		f.fail("a: second, after replied")
		f.put("a: first", "a: second", "a: third", "b: yes")
		r := f.run()
		expect.Equal(f, string(f.keeps(1, 1)["a"].Message.Value), "second")
		f.settlesOn("a: first", "b: yes")
		f.failing.Clear()
		expect.OK(f, r.Inbox().RetryAll(f.ctx))
		f.sees("a: first", "a: second, after replied", "a: third, after replied", "b: yes")
		f.counts(r, durable.Counts{Replied: 2, Late: 2})
		f.keeps(0, 0)
	})
}

func TestAMessageOnWhichTheMatcherFailsIsParked(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.kinds[order].Matcher = matchers.Func(func(m *broker.Message, _ any) (matchers.Verdict, error) {
			if string(m.Value) == "garbled" {
				panic("boom")
			}
			return matchers.Verdict{Match: string(m.Value) == "yes"}, nil
		})
		r := f.run()
		f.put("early: garbled", "no wait: garbled")
		f.catchUp()
		f.start("mended", "no match", "good")
		f.startWaits(order, durable.Wait{Key: "early", LookBack: expect.Patience})
		f.put("mended: garbled", "no match: garbled", "good: yes")
		rows := f.keeps(3, 0)
		expect.Says(f, errors.New(rows["mended"].Reason), "boom")
		f.expire("mended", "no match", "early")
		f.settlesOn("good: yes")
		for key, value := range map[string]string{"mended": "yes", "early": "yes", "no match": "no"} {
			expect.OK(f, r.Inbox().Replace(f.ctx, rows[key].ID, broker.Message{Value: []byte(value)}))
		}
		f.sees("good: yes", "mended: yes", "early: yes", "no match: timed out")
	})
}

func TestOneBadReplyAmongManyIsParkedAlone(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.kinds[order].OnReply = nil
		f.kinds[order].OnReplies = func(ctx context.Context, tx *sql.Tx, replies []durable.Reply) error {
			for _, r := range replies {
				if r.Wait.Key == "k17" { // on PostgreSQL this spoils the transaction
					_, err := tx.ExecContext(ctx, `INSERT INTO effects VALUES (NULL, NULL)`)
					return err
				}
				if err := f.onReply(ctx, tx, r); err != nil {
					return err
				}
			}
			return nil
		}
		f.start(numbered("k%d", 40)...)
		f.put(numbered("k%d: yes", 40)...)
		r := f.run()
		f.sees(slices.Delete(numbered("k%d: yes", 40), 17, 18)...)
		expect.Equal(f, string(f.keeps(1, 0)["k17"].Message.Value), "yes")
		f.counts(r, durable.Counts{Replied: 39})
	})
}

func TestMessagesWithoutAKeyAreParkedUnderTheirWaitsKey(t *testing.T) {
	f := onSQLite(t)
	f.cfg.Topics[f.topic] = await.ByXPath("/*/@No", nil)
	const unreadable = `<!DOCTYPE Yes [<!ENTITY no "c">]><Yes No="&no;"/>`
	f.start("a", "b", "c")
	f.fail(`a: <Bad No="a"/>`)
	testbed.PutValues(t, f.broker, f.topic, 0, `<Bad No="a"/>`, unreadable, `<Yes No="a"/>`, `<Yes No="b"/>`)
	r := f.run()
	f.sees(`b: <Yes No="b"/>`)
	for key, row := range f.keeps(2, 1) {
		if key == "a" {
			expect.OK(t, r.Inbox().Discard(f.ctx, row.ID))
			continue
		}
		expect.Equal(t, string(row.Message.Value), unreadable)
		expect.OK(t, r.Inbox().Replace(f.ctx, row.ID, broker.Message{Value: []byte(`<Yes No="c"/>`)}))
	}
	f.sees(`a: <Yes No="a"/>`, `b: <Yes No="b"/>`, `c: <Yes No="c"/>`)
}

func TestAMendedMessageEndsTheWaitThatHasBegunSince(t *testing.T) {
	f := onSQLite(t)
	f.needsClientTime()
	f.cfg.Topics[f.topic] = await.ByXPath("/*/@No", nil)
	f.afterTimeoutStart(order, order)
	f.putAt(time.Now().Add(-time.Hour), `: <!DOCTYPE Yes [<!ENTITY no "a">]><Yes No="&no;"/>`)
	f.start("a")
	f.expire("a")
	r := f.run()
	f.sees("a: timed out")
	for _, row := range f.keeps(1, 0) {
		expect.OK(t, r.Inbox().Replace(f.ctx, row.ID, broker.Message{Value: []byte(`<Yes No="a"/>`), Headers: row.Message.Headers}))
	}
	f.sees("a: timed out", `a: <Yes No="a"/>`)
}

func TestADiscardedReplyDoesNotComeBackForTheNextWait(t *testing.T) {
	f := onSQLite(t)
	f.afterTimeoutStart(order, order)
	f.fail("a: bad")
	f.start("a")
	f.put("a: bad")
	f.expire("a")
	r := f.run()
	id := f.keeps(1, 0)["a"].ID
	f.failing.Clear()
	expect.OK(t, r.Inbox().Discard(f.ctx, id))
	f.sees("a: timed out")
	f.put("a: good")
	f.sees("a: timed out", "a: good")
}

func TestAKindThatAlwaysFailsHoldsUpNoOther(t *testing.T) {
	f := onSQLite(t)
	const n = 60 // enough for the inbox's outage rule
	f.start(numbered("k%d", n)...)
	f.fail(numbered("k%d: bad", n)...)
	f.put(numbered("k%d: bad", n)...)
	f.run()
	f.catchUp()
	f.keeps(n, 0)
}
