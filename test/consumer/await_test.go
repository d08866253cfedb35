package consumer_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func (b *fixture) await(c *consumer.Consumer, prefix, wantPayload string) *consumer.Match {
	b.Helper()
	match := expect.Must(c.Await(b.ctx, prefixed, prefix))(b.T)
	expect.Equal(b.T, []string{string(match.Value), string(match.Payload)}, []string{prefix + wantPayload, wantPayload})
	return match
}

func TestThreeMatchesInOneFetchComeOnceEachInOrder(t *testing.T) {
	b := newFixture(t, 1)
	b.put(0, "x", "m1", "m2", "x", "m3", "x")
	c := b.member(consumer.Config{})
	for i, payload := range []string{"1", "2", "3"} {
		expect.OK(t, b.await(c, "m", payload).Commit(b.ctx))
		expect.Equal(t, b.committed(0), []int64{2, 3, 5}[i])
	}
}

func TestAMatchThatIsNotCommittedComesBack(t *testing.T) {
	b := newFixture(t, 1)
	b.put(0, "x", "m1", "m2", "m3")
	c := b.member(consumer.Config{})
	b.await(c, "m", "1")
	expect.OK(t, b.await(c, "m", "2").Commit(b.ctx))
	b.close(c)
	expect.Equal(t, b.committed(0), 1)
	b.await(b.member(consumer.Config{}), "m", "1")
}

func TestAFailureStopsAtItsMessageUntilSkipped(t *testing.T) {
	b := newFixture(t, 1)
	b.put(0, "m1", "poison", "m2")
	c := b.member(consumer.Config{})
	expect.OK(t, b.await(c, "m", "1").Commit(b.ctx)) // the failure behind it spoils nothing

	var failure *matchers.Error
	for range 2 {
		_, err := c.Await(b.ctx, prefixed, "m")
		expect.Is(t, err, errPoison)
		expect.Says(t, err, b.topic+"/0@1")
		failure, _ = errors.AsType[*matchers.Error](err)
	}
	expect.OK(t, c.Skip(failure))
	expect.OK(t, c.Skip(failure))
	expect.OK(t, b.await(c, "m", "2").Commit(b.ctx))
	expect.Equal(t, b.committed(0), 3)
}

func TestBuiltInMatchersGoOnPastOddValuesAndKeepLongIDsApart(t *testing.T) {
	b := newFixture(t, 1)
	testbed.Put(t, b.broker, broker.Message{Topic: b.topic}, broker.Message{Topic: b.topic, Value: []byte{}})
	b.put(0, "\xff\x00", `{"id":`, `<a id=`,
		`{"id":100000000000000000001}`, `<a id="100000000000000000001"/>`, `{"id":100000000000000000002}`, `<a id="100000000000000000002"/>`)
	for offset, matcher := range map[int64]matchers.Matcher{
		7: expect.Must(matchers.JSONPath("id", "100000000000000000002"))(t),
		8: expect.Must(matchers.XPath("/a/@id = '100000000000000000002'", nil))(t),
		0: matchers.Func(func(m *broker.Message, _ any) (matchers.Verdict, error) {
			return matchers.Verdict{Match: m.Value == nil}, nil
		}),
	} {
		expect.Equal(t, expect.Must(b.open(consumer.Config{}).Await(b.ctx, matcher, nil))(t).Offset, offset)
	}
}

func TestWaitsInNoGroupEachSeeEveryMessage(t *testing.T) {
	b := newFixture(t, 2)
	b.put(0, "a-old")
	first, second := b.open(consumer.Config{Reset: consumer.Latest}), b.open(consumer.Config{Reset: consumer.Latest})
	// The replies are there before anybody waits.
	b.put(1, "b-new")
	b.put(0, "a-new")
	expect.OK(t, b.await(first, "a-", "new").Commit(b.ctx))
	b.await(second, "b-", "new")
	b.await(b.open(consumer.Config{}), "a-", "old")
}

func TestAWaitSaysWhatIsWrong(t *testing.T) {
	b := newFixture(t, 1)
	_, err := b.open(consumer.Config{}).Await(b.ctx, prefixed, 7)
	expect.Says(t, err, "matcher arguments")
	_, err = b.open(consumer.Config{Topics: []string{testbed.Name()}}).Await(expect.Within(t, 200*time.Millisecond), prefixed, "m")
	expect.Is(t, err, context.DeadlineExceeded, broker.ErrUnknownTopic)
}
