package durable_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/testbed"
)

// thenStart makes a kind's reply start a wait of the next kind, for the same key.
func (f *fixture) thenStart(kind, next string, args any) {
	f.kinds[kind].OnReply = func(ctx context.Context, tx *sql.Tx, r durable.Reply) error {
		return errors.Join(f.onReply(ctx, tx, r), f.kind(next).Start(ctx, tx, durable.Wait{Key: r.Wait.Key, Args: args}))
	}
}

// afterTimeoutStart is thenStart for a time-out.
func (f *fixture) afterTimeoutStart(kind, next string) {
	f.kinds[kind].OnTimeout = func(ctx context.Context, tx *sql.Tx, w durable.Row) error {
		return errors.Join(f.onTimeout(ctx, tx, w), f.kind(next).Start(ctx, tx, durable.Wait{Key: w.Key}))
	}
}

func TestAChainOfOneKindTakesEachMessageOfABacklogOnce(t *testing.T) {
	withOneAndTwoTopics(t, func(f *fixture) {
		topics := slices.Collect(maps.Keys(f.cfg.Topics))
		f.thenStart(order, order, nil)
		f.start("a", "b")
		f.put(numbered("a: %d", 4)...)
		for i, text := range numbered("b: %d", 4) {
			f.putOn(topics[i%len(topics)], 0, text)
			instant()
		}
		f.run()
		f.sees(slices.Concat(numbered("a: %d", 4), numbered("b: %d", 4))...)
		f.put("a: 4")
		f.settlesOn(slices.Concat(numbered("a: %d", 5), numbered("b: %d", 4))...)
		f.leavesOpen("a", "b")
	})
}

func TestAChainOfOneKindWithAMatcherBeginsAtEachReply(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.kinds[order].Matcher = prefixed
		f.kinds[order].OnReply = func(ctx context.Context, tx *sql.Tx, r durable.Reply) error {
			var step string
			if err := errors.Join(json.Unmarshal(r.Wait.Args, &step), f.onReply(ctx, tx, r)); err != nil || step == "paid" {
				return err
			}
			next := map[string]string{"confirmed": "shipped", "shipped": "paid"}[step]
			return f.kind(order).Start(ctx, tx, durable.Wait{Key: r.Wait.Key, Args: next})
		}
		f.startWaits(order, durable.Wait{Key: "a", Args: "confirmed"})
		f.put("a: shipped too early", "a: confirmed", "a: confirmed again", "a: paid too early", "a: shipped", "a: paid")
		f.run()
		f.sees("a: confirmed", "a: shipped", "a: paid")
		f.leavesOpen()
	})
}

func TestAChainOfKindsCatchesUpOnABacklog(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.define("ship")
		f.define("pay")
		f.thenStart(order, "ship", nil)
		f.thenStart("ship", "pay", nil)
		f.start("a")
		f.put("a: confirmed", "a: shipped", "a: paid")
		f.run()
		f.sees("a: confirmed", "ship a: shipped", "pay a: paid")
	})
}

func TestAChainOfKindsWithMatchersCatchesUpAcrossTopics(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		shipments := f.addTopic(1)
		f.kinds[order].Topics, f.kinds[order].Matcher = []string{f.topic}, prefixed
		ship := f.define("ship")
		ship.Topics, ship.Matcher = []string{shipments}, prefixed
		f.thenStart(order, "ship", "shipped")
		f.startWaits(order, durable.Wait{Key: "a", Args: "confirmed"})
		f.cfg.Inbox.MaxBatch = 20
		f.put(numbered("other%d: yes", 300)...) // the shipments are read long before the confirmation
		f.put("a: received", "a: confirmed")
		instant()
		f.putOn(shipments, 0, "a: packed", "a: shipped", "a: shipped again")
		f.run()
		f.sees("a: confirmed", "ship a: shipped")
	})
}

func TestAWaitThatATimeOutStartsBeginsAtTheDeadline(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.define("escalation")
		f.kinds[order].Matcher = prefixed
		f.kinds[order].OnTimeout = func(ctx context.Context, tx *sql.Tx, w durable.Row) error {
			next := map[string]string{"same": order, "other": "escalation"}[w.Key]
			return errors.Join(f.onTimeout(ctx, tx, w), f.kind(next).Start(ctx, tx, durable.Wait{Key: w.Key, Args: "yes", Deadline: w.Deadline.Add(time.Hour)}))
		}
		f.startWaits(order, durable.Wait{Key: "same", Args: "yes"}, durable.Wait{Key: "other", Args: "yes"})
		f.expire("same", "other")
		f.put("same: yes", "other: yes")
		f.run()
		f.sees("same: timed out", "same: yes", "other: timed out", "escalation other: yes")
	})
}

func TestAChainCatchesUpOnABacklogThatIsHoursOld(t *testing.T) {
	f := onSQLite(t)
	f.needsClientTime()
	f.define("ship")
	f.thenStart(order, "ship", nil)
	f.putAt(time.Now().Add(-3*time.Hour), "a: confirmed")
	f.putAt(time.Now().Add(-2*time.Hour), "a: shipped")
	r := f.run()
	f.catchUp()
	r.stop()
	f.run()
	f.startWaits(order, durable.Wait{Key: "a", LookBack: 4 * time.Hour})
	f.sees("a: confirmed", "ship a: shipped")
}

func TestAFunctionCanCancelTheWaitThatLost(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.define("refusal").Matcher = prefixed
		f.kinds[order].Matcher = prefixed
		f.kinds[order].OnReply = func(ctx context.Context, tx *sql.Tx, r durable.Reply) error {
			return errors.Join(f.onReply(ctx, tx, r), f.kind("refusal").Cancel(ctx, tx, r.Wait.Key))
		}
		f.startWaits(order, durable.Wait{Key: "a", Args: "yes"})
		f.startWaits("refusal", durable.Wait{Key: "a", Args: "no"})
		f.put("a: yes", "a: no")
		f.run()
		f.settlesOn("a: yes")
		f.keeps(0, 0)
	})
}

func TestAChainInABacklogGoesByOffsetsAndThenByTimes(t *testing.T) {
	f := onSQLite(t)
	f.needsClientTime()
	shipments := f.addTopic(1)
	f.kinds[order].Topics = []string{f.topic}
	f.define("ship")
	f.thenStart(order, "ship", nil)
	f.startWaits(order, durable.Wait{Key: "a", LookBack: time.Minute}, durable.Wait{Key: "b", LookBack: time.Minute})
	now := time.Now()
	at := func(seconds time.Duration, topic, text string) broker.Message {
		m := messages(topic, 0, text)[0]
		m.Time = now.Add(seconds * time.Second)
		return m
	}
	testbed.Put(t, f.broker, at(-20, shipments, "a: on hold"), at(-10, f.topic, "a: confirmed"), at(-5, shipments, "a: shipped"),
		at(-10, f.topic, "b: confirmed"), at(-20, f.topic, "b: shipped by a slow clock"))
	f.run()
	f.sees("a: confirmed", "ship a: shipped", "b: confirmed", "ship b: shipped by a slow clock")
}

func TestADeadlineThatWasPastFromTheStartTakesAChainNoFurtherBack(t *testing.T) {
	f := onSQLite(t)
	f.define("ship")
	f.define("escalation")
	f.kinds[order].OnReply = func(ctx context.Context, tx *sql.Tx, r durable.Reply) error {
		return errors.Join(f.onReply(ctx, tx, r), f.kind("ship").Start(ctx, tx, durable.Wait{Key: r.Wait.Key, Deadline: time.Now().Add(-time.Hour)}))
	}
	f.afterTimeoutStart("ship", "escalation")
	f.start("a")
	f.put("a: confirmed")
	f.run()
	f.sees("a: confirmed", "ship a: timed out")
	f.put("a: shipped")
	f.sees("a: confirmed", "ship a: timed out", "escalation a: shipped")
}

func TestALookBackWithOtherArgumentsReachesBehindTheLastReply(t *testing.T) {
	f := onSQLite(t)
	f.kinds[order].Matcher = prefixed
	f.kinds[order].OnReply = func(ctx context.Context, tx *sql.Tx, r durable.Reply) error {
		next := map[string]string{"confirmed": "paid", "paid": "confirmed"}[string(r.Value)]
		return errors.Join(f.onReply(ctx, tx, r), f.kind(order).Start(ctx, tx, durable.Wait{Key: r.Wait.Key, Args: next, LookBack: time.Hour}))
	}
	f.startWaits(order, durable.Wait{Key: "a", Args: "confirmed"})
	f.put("a: paid", "a: confirmed")
	f.run()
	f.sees("a: confirmed", "a: paid")
	f.catchUp()
	f.settlesOn("a: confirmed", "a: paid")
}

func TestAMessageThatAChainHasYetToReachIsNotLate(t *testing.T) {
	f := onSQLite(t)
	f.kinds[order].OnLate = f.onLate
	f.define("ship").Matcher, f.define("pay").Matcher = prefixed, prefixed
	f.thenStart(order, "ship", "shipped")
	f.thenStart("ship", "pay", "paid")
	f.start("a")
	f.put("a: confirmed", "a: shipped", "a: paid", "a: confirmed again")
	f.run()
	f.sees("a: confirmed", "ship a: shipped", "pay a: paid", "a: confirmed again, after replied")
}

func TestAFunctionCanCancelAWaitWhoseReplyIsInItsBatch(t *testing.T) {
	f := onSQLite(t)
	f.kinds[order].OnLate = f.onLate
	f.kinds[order].OnReply = func(ctx context.Context, tx *sql.Tx, r durable.Reply) error {
		if err := f.kind(order).Cancel(ctx, tx, "rival of "+r.Wait.Key); !errors.Is(err, durable.ErrNotOpen) && err != nil {
			return err
		}
		return f.onReply(ctx, tx, r)
	}
	f.start(slices.Concat(numbered("q%d", 20), numbered("rival of q%d", 20))...)
	r := f.run()
	f.catchUp()
	r.stop()
	var replies []string
	for _, reply := range numbered("q%d: yes", 20) {
		replies = append(replies, reply, "rival of "+reply)
	}
	f.put(replies...)
	f.run()
	f.sees(slices.Concat(numbered("q%d: yes", 20), numbered("rival of q%d: yes, after cancelled", 20))...)
	f.keeps(0, 0)
}
