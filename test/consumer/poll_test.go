package consumer_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestMaxMessagesIsExactAndTheNextRunGetsTheNext(t *testing.T) {
	b := newFixture(t, 1)
	b.put(0, testbed.Numbers(0, 1000)...)
	c := b.member(consumer.Config{})
	expect.OK(t, b.expectPoll(c, consumer.Full, testbed.Numbers(0, 10)...).Commit(b.ctx))
	b.close(c)
	b.expectPoll(b.member(consumer.Config{}), consumer.Full, testbed.Numbers(10, 20)...)
}

func TestMaxBytes(t *testing.T) {
	b := newFixture(t, 1)
	b.put(0, "aa", "bb", "cc", "much too long", "d", "eeee", "f")
	c := b.open(consumer.Config{Batch: consumer.Limits{MaxBytes: 5}})
	b.expectPoll(c, consumer.Full, "aa", "bb")
	b.expectPoll(c, consumer.Full, "cc")
	b.expectPoll(c, consumer.Full, "much too long")
	b.expectPoll(c, consumer.Full, "d", "eeee")
	b.expectPoll(c, consumer.CaughtUp, "f")
}

func TestAFirstPollWithoutTimeoutStillGetsAllThatIsThere(t *testing.T) {
	b := newFixture(t, 3)
	for p := range int32(3) {
		b.put(p, "a", "b")
	}
	c := b.member(consumer.Config{Batch: noWait(100)})
	batch := b.poll(c)
	expect.Equal(t, []any{len(batch.Messages), batch.Stop}, []any{6, consumer.CaughtUp})
	expect.Sooner(t, 2*time.Second, func() { b.expectPoll(c, consumer.CaughtUp) }) // messages that exist get 5 s to arrive

	// What was fetched ahead while the caller was away doesn't pass for the end.
	b.put(0, "c")
	time.Sleep(100 * time.Millisecond)
	b.put(0, "d")
	b.expectPoll(c, consumer.CaughtUp, "c", "d")
}

func TestALongPollEndsWithItsContextItsLimitOrAMessage(t *testing.T) {
	b := newFixture(t, 1)
	cfg := consumer.Config{Batch: consumer.Limits{Timeout: new(time.Hour)}, PollTimeout: 20 * time.Second}
	c := b.open(cfg)
	expect.KeepsDeadline(t, 200*time.Millisecond, func(ctx context.Context) {
		_, err := c.Poll(ctx)
		expect.Is(t, err, context.DeadlineExceeded)
	})
	cfg.Batch.MaxDuration = 200 * time.Millisecond
	limited := b.open(cfg)
	expect.Sooner(t, 500*time.Millisecond, func() { b.expectPoll(limited, consumer.TimedOut) })

	polling := expect.Go(func() *consumer.Batch { batch, _ := c.Poll(b.ctx); return batch })
	b.put(0, "a")
	expect.Sooner(t, 3*time.Second, func() { expect.Equal(t, testbed.Values(expect.Receive(t, polling).Messages), []string{"a"}) })
}

func TestEndsAreReportedOnce(t *testing.T) {
	b := newFixture(t, 2)
	p := func(id int32) broker.Partition { return broker.Partition{Topic: b.topic, ID: id} }
	b.put(0, "a", "b", "c")
	c := b.open(consumer.Config{Batch: noWait(2), ReportEnds: true})
	expect.Equal(t, b.poll(c).Ends, broker.Offsets{})
	expect.Equal(t, b.poll(c).Ends, broker.Offsets{p(0): 3, p(1): 0})
	expect.Equal(t, b.poll(c).Ends, broker.Offsets{})
	b.put(1, "d")
	expect.Equal(t, b.poll(c).Ends, broker.Offsets{p(1): 1})
}

func TestChosenStarts(t *testing.T) {
	b := newFixture(t, 2)
	b.put(0, "a", "b", "c")
	b.put(1, "x")
	time.Sleep(20 * time.Millisecond) // times are in milliseconds
	b.put(0, "d")
	all := testbed.ReadAll(t, b.broker, b.topic)
	last := all[slices.Index(testbed.Values(all), "d")].Time
	for _, c := range []struct {
		from      consumer.Start
		partition *int32
		want      []string
	}{
		{consumer.FromFirst(), nil, []string{"a", "b", "c", "d", "x"}},
		{consumer.FromFirst(), new(int32(1)), []string{"x"}},
		{consumer.FromOffset(2), nil, []string{"c", "d"}},
		{consumer.FromOffset(99), nil, nil},
		{consumer.FromLast(2), nil, []string{"c", "d", "x"}},
		{consumer.FromLast(1), new(int32(0)), []string{"d"}},
		{consumer.FromTime(last), nil, []string{"d"}},
	} {
		got := testbed.Values(b.poll(b.open(consumer.Config{From: c.from, Partition: c.partition, Batch: noWait(10)})).Messages)
		slices.Sort(got)
		expect.Equal(t, got, c.want)
	}
}

func TestPatternsMatchWholeNames(t *testing.T) {
	b := newFixture(t, 1)
	for _, name := range []string{"re" + b.topic, b.topic + "s"} {
		expect.OK(t, broker.CreateTopic(b.ctx, b.broker, broker.Topic{Name: name, Partitions: 1}))
		testbed.PutValues(t, b.broker, name, 0, "other")
	}
	b.put(0, "a")
	cfg := consumer.Config{Pattern: b.topic + "|__.*", Batch: noWait(10)}
	expect.OK(t, b.expectPoll(b.member(cfg), consumer.CaughtUp, "a").Commit(b.ctx)) // now the server's own topic has something
	b.expectPoll(b.open(cfg), consumer.CaughtUp, "a")
}

func TestATopicCreatedLaterIsReadFromItsBeginning(t *testing.T) {
	b := newFixture(t, 1)
	b.topic = testbed.Name()
	cfg := consumer.Config{Reset: consumer.Latest, Batch: noWait(10)}
	consumers := []*consumer.Consumer{b.open(cfg), b.member(consumer.Config{Batch: cfg.Batch})}
	for _, c := range consumers {
		b.expectPoll(c, consumer.TimedOut)
	}
	expect.OK(t, broker.CreateTopic(b.ctx, b.broker, broker.Topic{Name: b.topic, Partitions: 1}))
	b.put(0, "a", "b")
	for _, c := range consumers {
		b.expectPoll(c, consumer.CaughtUp, "a", "b")
	}
}

func TestCloseEndsAPollAndCanBeCalledTwice(t *testing.T) {
	b := newFixture(t, 1)
	b.put(0, "a")
	c := b.member(consumer.Config{Batch: consumer.Limits{Timeout: new(time.Hour)}, PollTimeout: 20 * time.Second})
	b.poll(c)
	polls := []<-chan error{}
	for range 2 {
		polls = append(polls, expect.Go(func() error { _, err := c.Poll(b.ctx); return err }))
	}
	// One of the two is refused, so the other is running.
	var refused error
	select {
	case refused = <-polls[0]:
		polls = polls[1:]
	case refused = <-polls[1]:
	}
	expect.Says(t, refused, "another call is reading")
	expect.Sooner(t, 3*time.Second, func() {
		b.close(c)
		expect.Is(t, expect.Receive(t, polls[0]), broker.ErrClosed)
		b.close(c)
	})
}

func TestOnceCommitsOnlyAfterSuccess(t *testing.T) {
	b := newFixture(t, 1)
	b.put(0, "a", "b", "c")
	cfg := consumer.Config{Topics: []string{b.topic}, Group: b.group, Batch: noWait(2)}
	var seen []string
	for _, result := range []error{errPoison, nil, nil, nil} {
		ctx, cancel := context.WithCancel(b.ctx)
		err := consumer.Once(ctx, b.broker, cfg, func(_ context.Context, batch *consumer.Batch) error {
			seen = append(seen, testbed.Values(batch.Messages)...)
			cancel() // a shutdown that comes too late to undo the work
			return result
		})
		cancel()
		if !errors.Is(err, result) {
			t.Fatal(err)
		}
	}
	expect.Equal(t, seen, []string{"a", "b", "a", "b", "c"})
}

func TestBadSettingsAreRefused(t *testing.T) {
	b := newFixture(t, 1)
	topics := []string{b.topic}
	for want, cfg := range map[string]consumer.Config{
		"either topics or a pattern": {},
		"topic pattern":              {Pattern: "a)|(b"},
		"no such partition: 3":       {Topics: topics, Partition: new(int32(3))},
		"leave out the group":        {Topics: topics, Group: "g", From: consumer.FromFirst()},
		`"smallest"`:                 {Topics: topics, Reset: "smallest"},
		`"off"`:                      {Topics: topics, Commit: "off"},
		"need a group":               {Topics: topics, Commit: consumer.Transactional},
		"negative":                   {Topics: topics, Batch: consumer.Limits{MaxMessages: -1}},
	} {
		_, err := consumer.Open(b.ctx, b.broker, cfg)
		expect.Says(t, err, want)
	}
}
