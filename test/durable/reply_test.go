package durable_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
	"github.com/waybill-go/waybill/test/wasmtest"
	"github.com/waybill-go/waybill/wasm"
)

func TestAWasmMatcherGetsEachWaitsArgumentsAndGivesAPayload(t *testing.T) {
	f := onSQLite(t)
	f.cfg.Topics[f.topic] = await.ByXPath("/Order/@No", nil)
	// This module matches the status that is its argument, and hands back the message's key.
	module := expect.Must(wasm.Load(f.ctx, expect.Must(os.ReadFile("../../wasm/testdata/status.wasm"))(t), wasm.Config{}))(t)
	f.kinds[order].Matcher = testbed.Closing(t, module)
	f.kinds[order].OnReply = f.recordPayload
	f.startWaits(order, durable.Wait{Key: "a", Args: "Confirmed"}, durable.Wait{Key: "b", Args: "Shipped"}, durable.Wait{Key: "c", Args: "Paid"})
	f.run()
	for _, no := range []string{"a", "b", "c"} {
		f.put(`erp: <Order No="`+no+`" Status="Confirmed"/>`, `depot: <Order No="`+no+`" Status="Shipped"/>`)
	}
	f.settlesOn("a: erp", "b: depot")
	f.leavesOpen("c")
}

func TestAMatcherThatGoCompiledToWasmPicksTheReply(t *testing.T) {
	expect.Long(t)
	f := onPostgreSQL(t)
	f.kinds[order].Matcher = testbed.Closing(t, expect.Must(wasm.LoadFile(t.Context(), wasmtest.Build(t, "../../examples/confirmed"), wasm.Config{}))(t))
	f.kinds[order].OnReply = f.recordPayload
	f.ctx = expect.Context(t) // compiling can take long
	f.startWaits(order, durable.Wait{Key: "a", Args: "a"})
	f.run()
	f.put(`a: <OrderStatus OrderNo="a" Status="Received"/>`, `a: <OrderStatus OrderNo="a" Status="Confirmed" ShipDate="2030-01-02"/>`)
	f.sees("a: 2030-01-02")
}

func (f *fixture) recordPayload(ctx context.Context, tx *sql.Tx, r durable.Reply) error {
	return f.record(ctx, tx, r.Wait, string(r.Payload))
}

func TestEachTopicHasItsOwnKeyAndAReplyIsWhatWasSent(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		byXML, byJSON, byHeader := f.addTopic(1), f.addTopic(1), f.addTopic(1)
		f.cfg.Topics[byXML] = await.ByXPath("/o:Order/@No", map[string]string{"o": "urn:orders"})
		f.cfg.Topics[byJSON] = await.ByJSONPath("order.no")
		f.cfg.Topics[byHeader] = await.ByHeader("no")
		replies := map[string]broker.Message{
			"key":       {Topic: f.topic, Partition: 1, Key: []byte("key"), Value: []byte{0, 0xff}},
			"xml":       {Topic: byXML, Value: []byte(`<Order xmlns="urn:orders" No=" xml "/>`)},
			"json":      {Topic: byJSON, Key: []byte("other"), Value: []byte(`{"order": {"no": "json"}}`)},
			"empty key": {Topic: byJSON, Key: []byte{}, Value: []byte(`{"order": {"no": "empty key"}}`)},
			"header": {Topic: byHeader, Headers: []broker.Header{
				{Key: "no", Value: []byte("other")}, {Key: "nil"}, {Key: "empty", Value: []byte{}}, {Key: "no", Value: []byte("header")},
			}},
		}
		// A reply takes another way if its kind has one topic, has several, or has already ended.
		got := make(chan durable.Reply, 100)
		keep := func(ctx context.Context, _ *sql.Tx, r durable.Reply) error { got <- r; return ctx.Err() }
		f.kinds[order].OnReply = keep
		f.kinds[order].OnLate = func(ctx context.Context, tx *sql.Tx, r durable.Reply, _ durable.Outcome) error {
			r.Wait.Kind = "late"
			return keep(ctx, tx, r)
		}
		for topic := range f.cfg.Topics {
			f.kinds[topic] = &durable.Kind{Topics: []string{topic}, OnReply: keep}
		}
		f.start("other")
		for key, m := range replies {
			for _, kind := range []string{order, m.Topic} {
				f.startWaits(kind, durable.Wait{Key: key})
			}
		}
		f.run()
		stored := map[string]broker.Message{}
		for topic := range f.cfg.Topics {
			testbed.PutValues(f, f.broker, topic, 0, "<malformed", "<NoKey/>", `{"no": "key"}`)
		}
		for _, m := range replies {
			testbed.Put(f, f.broker, m)
			testbed.Put(f, f.broker, m) // this one is late
		}
		for topic := range f.cfg.Topics {
			for _, m := range testbed.ReadAll(f, f.broker, topic) {
				stored[m.Place()] = m
			}
		}

		for seen := map[string]bool{}; len(seen) < 3*len(replies); {
			r := expect.Receive(f, got)
			seen[r.Wait.Kind+" "+r.Wait.Key] = true
			sent, want := replies[r.Wait.Key], stored[r.Place()]
			expect.Equal(f, []any{r.Topic, r.Key, r.Value, r.Time.Equal(want.Time)}, []any{sent.Topic, sent.Key, sent.Value, true})
			r.Time = want.Time
			expect.Equal(f, r.Message, want)
		}
		f.keeps(0, 0)
		expect.Equal(f, len(f.list(durable.Filter{Key: "other"})), 1)
	})
}

func TestTheFirstMatchOnAKindsTopicsWinsAlsoAfterDowntime(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		second, unrelated := f.addTopic(1), f.addTopic(1)
		f.kinds[order].Topics, f.kinds[order].OnLate = []string{f.topic, second}, f.onLate
		f.start("a", "b", "c")
		f.putOn(unrelated, 0, "a: unrelated", "c: unrelated")
		// Each first answer lies behind a backlog, so that neither topic can win by being read first.
		f.put(numbered("other%d: yes", 300)...)
		f.putOn(second, 0, numbered("other%d: yes", 300)...)
		f.put("a: confirmed")
		f.putOn(second, 0, "b: refused")
		instant()
		f.putOn(f.topic, 1, "b: confirmed")
		f.putOn(second, 0, "a: refused")
		f.cfg.Inbox.MaxBatch = 50
		f.run()
		f.settlesOn("a: confirmed", "a: refused, after replied", "b: refused", "b: confirmed, after replied")
		f.leavesOpen("c")
	})
}

func TestOnRepliesGetsManyWaitsAndEachKeyOnce(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		var calls atomic.Int64
		f.kinds[order].OnReply = nil
		f.kinds[order].OnReplies = func(ctx context.Context, tx *sql.Tx, replies []durable.Reply) (err error) {
			calls.Add(1)
			for _, r := range replies {
				err = errors.Join(err, f.onReply(ctx, tx, r))
			}
			return err
		}
		const n = 200
		f.start(numbered("k%d", n)...)
		f.put(slices.Concat(numbered("k%d: yes", n), numbered("k%d: no", n))...)
		r := f.run()
		f.sees(numbered("k%d: yes", n)...)
		f.counts(r, durable.Counts{Replied: n, Late: n})
		if calls.Load() > n/4 {
			f.Errorf("%d replies took %d calls", n, calls.Load())
		}
	})
}

func TestUnmatchedMessagesLeaveNoRows(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.addTopic(1)
		f.kinds[order].Matcher = prefixed
		f.startWaits(order, durable.Wait{Key: "a", Args: "yes"})
		f.run()
		f.catchUp()
		count := func() (text string) {
			for _, table := range []string{"waits", "waits_ended", "waits_answers", "inbox_parked", "inbox_held", "inbox_ids"} {
				text += fmt.Sprintln(table, f.rowsIn("waybill_"+table))
			}
			return text
		}
		before := count()
		f.put(slices.Concat(numbered("other%d: yes", 200), numbered("a: no %d", 200))...)
		f.catchUp()
		expect.Equal(f, count(), before)
		f.sees()
	})
}
