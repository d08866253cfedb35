package consumer_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// A lentStream is a stream whose handler waits while the test works with it.
type lentStream struct {
	*consumer.Stream
	b   *fixture
	ctx context.Context
}

// streams runs Streams in the group, and passes on each stream.
func (b *fixture) streams(cfg consumer.Config) (*runningTrigger, <-chan lentStream) {
	lent := make(chan lentStream, 100)
	return b.start(cfg, func(ctx context.Context, c *consumer.Consumer, _ *runningTrigger) error {
		return c.Streams(ctx, 0, func(ctx context.Context, s *consumer.Stream) error {
			lent <- lentStream{s, b, ctx}
			<-s.Stopping()
			return nil
		})
	}), lent
}

// stream is streams for a topic of one partition.
func (b *fixture) stream(cfg consumer.Config) (*runningTrigger, lentStream) {
	run, lent := b.streams(cfg)
	return run, expect.Receive(b.T, lent)
}

func (s lentStream) seek(offset int64) {
	s.b.Helper()
	expect.OK(s.b.T, s.Seek(s.b.ctx, broker.Position{Offset: offset}))
}

// readTo reads until the position has reached end, and finishes what it reads if finish is set.
func (s lentStream) readTo(end int64, finish bool) (values []string, _ error) {
	for s.Position().Offset < end {
		messages, err := s.Read(s.b.ctx, time.Second)
		if err != nil {
			return values, err
		}
		values = append(values, testbed.Values(messages)...)
		if finish {
			s.Finish(s.Position().Offset)
		}
	}
	return values, nil
}

func (s lentStream) expectNumbers(from, to int) {
	s.b.Helper()
	expect.Equal(s.b.T, expect.Must(s.readTo(int64(to), true))(s.b.T), testbed.Numbers(from, to))
}

func (b *fixture) awaitCommit(partition int32, next int64) {
	b.Helper()
	expect.Eventually(b.T, fmt.Sprint("the group is at ", next), func() bool { return b.committed(partition) == next })
}

func TestAStreamSeeksBackAndForthAndTheGroupFollowsFinish(t *testing.T) {
	b := newFixture(t, 1)
	b.put(0, testbed.Numbers(0, 100)...)
	run, s := b.stream(consumer.Config{})
	expect.Equal(t, []any{s.Partition(), s.Position().Offset}, []any{broker.Partition{Topic: b.topic}, int64(0)})
	s.seek(40)
	expect.Equal(t, expect.Must(s.readTo(100, false))(t), testbed.Numbers(40, 100))
	s.Finish(70)
	b.awaitCommit(0, 70)

	s.seek(10)
	b.awaitCommit(0, 10)
	b.put(0, testbed.Numbers(100, 120)...)
	s.expectNumbers(10, 120)
	stored := s.Position()
	b.put(0, testbed.Numbers(120, 130)...)
	expect.Must(s.readTo(130, false))(t)
	expect.OK(t, run.shutDown())
	expect.Equal(t, b.committed(0), 120)
	_, err := s.Read(b.ctx, 0)
	expect.Is(t, err, context.Canceled)

	run, s = b.stream(consumer.Config{})
	expect.Equal(t, s.Position().Offset, 120)
	stored.Offset = 5
	expect.OK(t, s.Seek(b.ctx, stored))
	s.expectNumbers(5, 130)
	s.seek(1000) // past the end
	s.expectNumbers(0, 130)
	expect.Says(t, s.Seek(b.ctx, broker.Position{Offset: -1}), "negative")
	expect.OK(t, run.shutDown())
}
