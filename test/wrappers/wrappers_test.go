// Package wrappers_test checks that a wrapped Broker and its wrapped Readers lose no capability.
package wrappers_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// A countingBroker counts the messages that its readers fetch.
type countingBroker struct {
	broker.Wrapper
	fetched *atomic.Int64
}

type countingReader struct {
	broker.ReaderWrapper
	fetched *atomic.Int64
}

func (b countingBroker) Subscribe(ctx context.Context, sub broker.Subscription) (broker.Reader, error) {
	r, err := b.Broker.Subscribe(ctx, sub)
	if err != nil {
		return nil, err
	}
	return countingReader{broker.ReaderWrapper{Reader: r}, b.fetched}, nil
}

func (r countingReader) Fetch(ctx context.Context, wait time.Duration) (broker.Fetched, error) {
	fetched, err := r.Reader.Fetch(ctx, wait)
	for _, chunk := range fetched.Chunks {
		r.fetched.Add(int64(len(chunk.Messages)))
	}
	return fetched, err
}

// wrapTwice returns Kafka inside two wrappers, which share one count.
func wrapTwice(t *testing.T) (bare, wrapped broker.Broker, fetched *atomic.Int64) {
	bare, fetched = testbed.Open(t, testbed.KafkaURL(t)), new(atomic.Int64)
	inner := countingBroker{broker.Wrapper{Broker: bare}, fetched}
	return bare, countingBroker{broker.Wrapper{Broker: inner}, fetched}, fetched
}

func has[T any](b broker.Broker) bool {
	_, found := broker.As[T](b)
	return found
}

func TestAsFindsWhatTheBackendHasAndNothingElse(t *testing.T) {
	t.Parallel()
	bare, wrapped, _ := wrapTwice(t)
	expect.Equal(t,
		[]bool{has[broker.Transactor](wrapped), has[broker.Locator](wrapped), has[broker.TopicCreator](wrapped), has[broker.TopicLister](wrapped)},
		[]bool{true, true, true, true})
	backend, _ := broker.As[*kafka.Broker](wrapped)
	expect.Equal(t, broker.Broker(backend) == bare, true)

	expect.Equal(t, has[broker.Reader](wrapped), false)
	expect.Equal(t, has[broker.Transactor](struct{ broker.Broker }{bare}), false)
	expect.Equal(t, has[broker.Transactor](broker.Wrapper{}), false)
}

func TestATransactionCommitsTheOffsetsOfAWrappedReader(t *testing.T) {
	t.Parallel()
	ctx := expect.Context(t)
	bare, wrapped, fetched := wrapTwice(t)
	in, out, group := testbed.Topic(t, wrapped, 1), testbed.Topic(t, wrapped, 1), testbed.Name()
	testbed.PutValues(t, bare, in, 0, "a")

	copies := testbed.Closing(t, expect.Must(sender.New(wrapped, sender.Config{Topic: out}))(t))
	pool := testbed.Closing(t, expect.Must(sender.NewTransactions(ctx, wrapped, sender.TxConfig{ID: group, Concurrency: 1}))(t))
	cfg := consumer.Config{Topics: []string{in}, Group: group, Commit: consumer.Transactional}
	expect.OK(t, consumer.Once(ctx, wrapped, cfg, func(ctx context.Context, batch *consumer.Batch) error {
		return pool.Do(ctx, func(tx *sender.Tx) error {
			expect.OK(t, copies.SendIn(ctx, tx, sender.Message{Value: batch.Messages[0].Value}))
			return tx.Consume(batch)
		})
	}))

	expect.Equal(t, expect.Must(bare.Committed(ctx, group, in))(t), broker.Offsets{{Topic: in}: 1})
	expect.Eventually(t, "the copy is there", func() bool { return len(testbed.ReadAll(t, bare, out)) == 1 })
	expect.Equal(t, fetched.Load(), 2)
}

// A taggedBroker can't be compared with ==.
type taggedBroker struct {
	broker.Wrapper
	tags []string
}

func TestASenderAndATransactionMayHaveDifferentWrappers(t *testing.T) {
	t.Parallel()
	ctx, bare := expect.Context(t), testbed.Open(t, testbed.KafkaURL(t))
	tagged, topic := taggedBroker{broker.Wrapper{Broker: bare}, []string{"eu"}}, testbed.Topic(t, bare, 1)
	pool := testbed.Closing(t, expect.Must(sender.NewTransactions(ctx, tagged, sender.TxConfig{ID: topic, Concurrency: 1}))(t))
	for _, b := range []broker.Broker{bare, tagged} {
		s := testbed.Closing(t, expect.Must(sender.New(b, sender.Config{Topic: topic}))(t))
		expect.OK(t, pool.Do(ctx, func(tx *sender.Tx) error { return s.SendIn(ctx, tx, sender.Message{Value: []byte("a")}) }))
	}
	expect.Eventually(t, "both are stored", func() bool { return len(testbed.ReadAll(t, bare, topic)) == 2 })
}
