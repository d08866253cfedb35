package durable_test

import (
	"context"
	"database/sql"
	"fmt"
	"testing"
	"time"

	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestALateReplyIsToldHowItsWaitEnded(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.kinds[order].Matcher = prefixed
		f.kinds[order].OnLate = func(ctx context.Context, tx *sql.Tx, r durable.Reply, ended durable.Outcome) error {
			return f.record(ctx, tx, r.Wait, fmt.Sprintf("%s for %s, after %s", r.Payload, r.Wait.Args, ended))
		}
		r := f.run()
		f.startWaits(order, durable.Wait{Key: "a", Args: "yes"}, durable.Wait{Key: "b", Args: "ja"}, durable.Wait{Key: "c", Args: "oui"})
		f.put("a: yes1", "a: yes2")
		f.expire("b")
		expect.OK(f, f.cancel("c"))
		want := []string{"a: yes1", `a: 2 for "yes", after replied`, "b: timed out"}
		f.sees(want...)
		f.counts(r, durable.Counts{Replied: 1, TimedOut: 1, Cancelled: 1, Late: 1})
		r.stop()

		r = f.run()
		f.put("a: no", "b: yes", "unknown: yes", "a: yes3", "b: ja1", "c: oui1")
		f.settlesOn(append(want, `a: 3 for "yes", after replied`, `b: 1 for "ja", after timed out`, `c: 1 for "oui", after cancelled`)...)
		f.counts(r, durable.Counts{Late: 3})
	})
}

func TestALateReplyIsToldOfTheLatestWaitWithItsKey(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.kinds[order].OnLate = f.onLate
		f.run()
		f.start("a")
		expect.OK(f, f.cancel("a"))
		f.start("a")
		f.put("a: first", "a: second")
		f.sees("a: first", "a: second, after replied")
		f.start("a")
		expect.OK(f, f.cancel("a"))
		f.put("a: third")
		f.sees("a: first", "a: second, after replied", "a: third, after cancelled")
	})
}

func TestARepeatBeforeTheCommitIsLateOnce(t *testing.T) {
	onEachServer(t, func(f *fixture) {
		f.kinds[order].OnLate = f.onLate
		r := f.run()
		tx := f.startUncommitted(durable.Wait{Key: "a"})
		f.put("a: first", "a: second")
		f.catchUp()
		expect.OK(f, tx.Commit())
		f.put("a: third")
		f.settlesOn("a: first", "a: second, after replied", "a: third, after replied")
		f.counts(r, durable.Counts{Replied: 1, Late: 2})
	})
}

func TestAnEndedWaitIsForgottenAfterKeepEnded(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.kinds[order].OnLate, f.cfg.KeepEnded = f.onLate, 100*time.Millisecond
		f.start("a", "open")
		r := f.run()
		f.put("a: yes")
		f.sees("a: yes")
		f.soon(func() bool { return f.rowsIn("waybill_waits_ended") == 0 })
		expect.Equal(f, f.rowsIn("waybill_waits_ended"), 0)
		f.put("a: again", "open: yes")
		f.sees("a: yes", "open: yes")
		f.counts(r, durable.Counts{Replied: 2})
	})
}

func TestARelaysRepeatIsNoSecondMessage(t *testing.T) {
	f := onSQLite(t)
	f.thenStart(order, order, nil)
	relay := func(texts ...string) {
		sent := messages(f.topic, 0, texts...)
		for i := range sent {
			sent[i].Headers = []broker.Header{{Key: outbox.IDHeader, Value: []byte(texts[i])}}
		}
		testbed.Put(t, f.broker, sent...)
	}
	f.run()
	f.start("live")
	relay("live: 1", "live: 1", "live: 2", "early: 1", "early: 1", "early: 2")
	f.catchUp()
	f.startWaits(order, durable.Wait{Key: "early", LookBack: time.Hour})
	f.sees("live: 1", "live: 2", "early: 1", "early: 2")
	f.settlesOn("live: 1", "live: 2", "early: 1", "early: 2")
}
