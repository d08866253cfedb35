package await_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/faultnet"
	"github.com/waybill-go/waybill/test/kafkagotest"
	"github.com/waybill-go/waybill/test/testbed"
)

// An adminFixture is a fixture of one partition, whose topic an operator changes and whose hubs have a network that can break.
type adminFixture struct {
	*fixture
	admin     testbed.KafkaAdmin
	direct    broker.Broker
	network   *faultnet.Net
	url       string
	partition broker.Partition
}

func newAdminFixture(t *testing.T, url string, onBackend func(string) string) *adminFixture {
	faulty, network := kafkagotest.FaultyEither(t, onBackend(url)+"?refresh_interval=200ms")
	b := &fixture{t, expect.Context(t), faulty, testbed.Topic(t, faulty, 1)}
	return &adminFixture{b, testbed.Admin(t, url), testbed.Open(t, url), network, url, broker.Partition{Topic: b.topic}}
}

func onBothBackends(t *testing.T, test func(*adminFixture)) {
	kafkagotest.OnBothBackends(t, func(t *testing.T, onBackend func(string) string) {
		test(newAdminFixture(t, testbed.KafkaURL(t), onBackend))
	})
}

// keyed returns messages whose values are their keys.
func (b *adminFixture) keyed(keys ...string) []broker.Message {
	messages := testbed.Messages(b.topic, 0, keys...)
	for i := range messages {
		messages[i].Key = messages[i].Value
	}
	return messages
}

func (b *adminFixture) send(keys ...string) {
	for _, m := range b.keyed(keys...) {
		testbed.Put(b.T, b.direct, m)
	}
}

func (b *adminFixture) expectGap(w *await.Waiter, from, to int64) {
	b.Helper()
	_, err := w.Wait(b.ctx)
	expect.Is(b.T, err, broker.ErrGap)
	gap, _ := errors.AsType[*broker.GapError](err)
	expect.Equal(b.T, *gap, broker.GapError{Partition: b.partition, From: from, To: to})
}

func TestAGapEndsOnlyTheWaitsThatMissedSomething(t *testing.T) {
	onBothBackends(t, func(b *adminFixture) {
		b.send("0")
		h := b.open(nil)
		lenient := testbed.Closing(b.T, expect.Must(await.Open(b.ctx, b.broker, await.Config{Topics: []string{b.topic}, AcceptGap: true}))(b.T))
		strict, goesOn := b.register(h, await.Wait{Key: "k"}), b.register(lenient, await.Wait{Key: "k"})
		b.network.Down()
		b.send("1", "2", "3")
		b.admin.DeleteBefore(b.partition, 4)
		b.network.Heal()
		b.expectGap(strict, 1, 4)

		later, resumed := b.register(h, await.Wait{Key: "k"}), b.register(h, await.Wait{Key: "k", From: storedCursor(b.T, strict)})
		b.expectGap(resumed, 1, 4)
		b.send("k")
		b.expectReply(later, "k")
		b.expectReply(goesOn, "k")
		expect.Equal(b.T, lenient.Health().Missed, 3)
		b.expectReply(b.register(lenient, await.Wait{Key: "k", From: storedCursor(b.T, resumed)}), "k")
	})
}

func TestARecreatedTopicHidesNoReply(t *testing.T) {
	onBothBackends(t, func(b *adminFixture) {
		b.send("0", "1", "2")
		h := b.open(nil)
		w := b.register(h, await.Wait{Key: "k"})
		cursor := storedCursor(b.T, w)
		b.network.Down()
		b.admin.Remake(b.topic, b.keyed("k", "1", "2", "3")...)
		b.network.Heal()
		b.expectReply(w, "k")
		b.expectReply(b.register(h, await.Wait{Key: "k", From: cursor}), "k")
		b.expectReply(b.register(b.open(nil), await.Wait{Key: "k", From: cursor}), "k")
	})
}

func TestATruncatedLogHidesNoReply(t *testing.T) {
	t.Parallel()
	url, truncate := testbed.OwnKafka(t)
	b := newAdminFixture(t, url, kafkagotest.URL)
	b.ctx = expect.Within(t, 3*expect.Patience)
	b.send("k", "1", "2", "3")
	w := b.register(b.open(nil), await.Wait{Key: "k"})
	cursor := storedCursor(t, w)
	b.network.Down()
	truncate(b.partition, 2)
	b.send("k", "3", "4")
	b.network.Heal()
	expect.Equal(t, b.expectReply(w, "k").Offset, 2)
	expect.Equal(t, b.expectReply(b.register(b.open(nil), await.Wait{Key: "k", From: cursor}), "k").Offset, 2)
}

func TestADeletedTopicEndsNoWaitOnTheOthers(t *testing.T) {
	onBothBackends(t, func(b *adminFixture) {
		doomed := b.topic + "-doomed"
		expect.OK(b.T, broker.CreateTopic(b.ctx, b.direct, broker.Topic{Name: doomed, Partitions: 1}))
		testbed.PutValues(b.T, b.direct, doomed, 0, "old")
		h := testbed.Closing(b.T, expect.Must(await.Open(b.ctx, b.broker, await.Config{Pattern: b.topic + ".*"}))(b.T))
		w := b.register(h, await.Wait{Key: "k"})
		expect.Eventually(b.T, "both are read", func() bool { return len(h.Health().Partitions) == 2 })
		b.admin.Delete(doomed)
		expect.Eventually(b.T, "one is read", func() bool { return len(h.Health().Partitions) == 1 })
		_, err := b.register(h, await.Wait{Key: "never", Deadline: time.Now()}).Wait(b.ctx)
		expect.Equal(b.T, err.Error(), "await: context deadline exceeded")
		b.send("k")
		b.expectReply(w, "k")
	})
}

func TestADeadlineIsATimeInTheLog(t *testing.T) {
	t.Parallel()
	b := newFixture(t)
	h := b.open(nil)
	cursor := storedCursor(t, b.register(h, await.Wait{Key: "k"}))
	expect.OK(t, h.Close(b.ctx))
	b.put("in time", "a")
	time.Sleep(5 * time.Millisecond) // times are in milliseconds
	deadline := time.Now()
	time.Sleep(5 * time.Millisecond)
	b.put("late", "b")

	for range 20 {
		h = b.open(nil)
		inTime, late := b.register(h, await.Wait{Key: "in time", From: cursor, Deadline: deadline}), b.register(h, await.Wait{Key: "late", From: cursor, Deadline: deadline})
		b.expectReply(inTime, "a")
		_, err := late.Wait(b.ctx)
		expect.Is(t, err, context.DeadlineExceeded)
		b.expectReply(b.register(h, await.Wait{Key: "late", From: storedCursor(t, late)}), "b")
		expect.OK(t, h.Close(b.ctx))
	}
}

func TestNeitherAnOutageNorAnOpenTransactionIsATimeOut(t *testing.T) {
	onBothBackends(t, func(b *adminFixture) {
		onBounds := b.hookBounds()
		h := b.open(nil)
		end := testbed.OpenTransaction(b.T, b.url, b.topic, "open")
		b.network.Down()
		reply := b.keyed("k")[0]
		reply.Time = time.Now()
		testbed.Put(b.T, b.direct, reply)
		w, none := b.register(h, await.Wait{Key: "k", Deadline: time.Now()}), b.register(h, await.Wait{Key: "none", Deadline: time.Now()})
		expect.Eventually(b.T, "the hub notices", func() bool { return errors.Is(h.Health().Err(), broker.ErrUnavailable) })
		b.network.Heal()
		expect.Eventually(b.T, "the hub reads again", func() bool { return h.Health().Err() == nil })
		var requests atomic.Int64
		onBounds.Store(new(func() { requests.Add(1) }))
		expect.Eventually(b.T, "the hub has checked the deadlines again", func() bool { return requests.Load() >= 2 })
		expect.Equal(b.T, h.Waiting(), 2)
		end(false)
		b.expectReply(w, "k")
		_, err := none.Wait(b.ctx)
		expect.Is(b.T, err, context.DeadlineExceeded)
	})
}

func TestAWaitWithoutAReplyNamesAMessageThatCouldNotBeRead(t *testing.T) {
	t.Parallel()
	b := newFixture(t)
	h := b.open(await.ByXPath("/a/@no", nil))
	w, other := b.register(h, await.Wait{Key: "Y1"}), b.register(h, await.Wait{Key: "Y2"})
	b.put("", `<!DOCTYPE a [<!ENTITY no "Y1">]><a no="&no;"/>`, `<a no="Y2"/>`)
	b.expectReply(other, `<a no="Y2"/>`)
	_, err := w.Wait(expect.Within(t, 0))
	if failure, named := errors.AsType[*matchers.Error](err); !named || failure.Message.Offset != 0 {
		t.Fatal(err)
	}
}

func TestARecreatedTopicWithFewerPartitionsIsNoGap(t *testing.T) {
	onBothBackends(t, func(b *adminFixture) {
		b.topic = testbed.Topic(b.T, b.direct, 2)
		b.put("old", "a")
		h := b.open(nil)
		w := b.register(h, await.Wait{Key: "k"})
		expect.Eventually(b.T, "both are read", func() bool { return len(h.Health().Partitions) == 2 })
		b.admin.Remake(b.topic)
		_, err := b.register(h, await.Wait{Key: "never", Deadline: time.Now().Add(3 * time.Second)}).Wait(b.ctx)
		expect.Is(b.T, err, context.DeadlineExceeded)
		b.send("k")
		b.expectReply(w, "k")
	})
}

func TestACursorFromBeforeARestoreSkipsNothing(t *testing.T) {
	onBothBackends(t, func(b *adminFixture) {
		b.send("k", "1")
		id := expect.Must(b.direct.Bounds(b.ctx, b.topic))(b.T)[b.partition].Log.ID
		cursor := parse(b.T, fmt.Sprintf(`{"version":2,"offsets":{%[1]q:[2]},"logs":{%[1]q:{"id":%[2]q,"epochs":[9]}}}`, b.topic, id))
		h := b.open(nil)
		b.expectReply(b.register(h, await.Wait{Key: "k", From: cursor}), "k")
	})
}
