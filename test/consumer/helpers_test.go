package consumer_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/backends"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

// A fixture is a test's broker, topic and group.
type fixture struct {
	*testing.T
	ctx          context.Context
	broker       broker.Broker
	topic, group string
}

func newFixture(t *testing.T, partitions int) *fixture {
	t.Parallel()
	return fixtureOn(t, backends.Broker(t), partitions)
}

func fixtureOn(t *testing.T, b broker.Broker, partitions int) *fixture {
	return &fixture{t, expect.Context(t), b, testbed.Topic(t, b, partitions), testbed.Name()}
}

// A wrappedBroker is one whose readers pass through wrap.
type wrappedBroker struct {
	broker.Wrapper
	wrap func(broker.ReaderWrapper) broker.Reader
}

func (b *fixture) wrapReaders(wrap func(broker.ReaderWrapper) broker.Reader) {
	b.broker = wrappedBroker{broker.Wrapper{Broker: b.broker}, wrap}
}

func (w wrappedBroker) Subscribe(ctx context.Context, sub broker.Subscription) (broker.Reader, error) {
	r, err := w.Broker.Subscribe(ctx, sub)
	return w.wrap(broker.ReaderWrapper{Reader: r}), err
}

func (b *fixture) needBalanced() {
	if !b.broker.Caps().Balanced {
		b.Skip("SKIPPED: this backend's groups take one reader")
	}
}

func (b *fixture) put(partition int32, values ...string) {
	b.Helper()
	testbed.PutValues(b.T, b.broker, b.topic, partition, values...)
}

// open opens a consumer of the topic, in no group unless cfg has one.
func (b *fixture) open(cfg consumer.Config) *consumer.Consumer {
	b.Helper()
	if cfg.Topics == nil && cfg.Pattern == "" {
		cfg.Topics = []string{b.topic}
	}
	if cfg.MaxIdleSleep == 0 {
		cfg.MaxIdleSleep = 50 * time.Millisecond
	}
	return testbed.Closing(b.T, expect.Must(consumer.Open(b.ctx, b.broker, cfg))(b.T))
}

// member opens a consumer of the topic in the group.
func (b *fixture) member(cfg consumer.Config) *consumer.Consumer {
	b.Helper()
	cfg.Group = b.group
	return b.open(cfg)
}

func (b *fixture) poll(c *consumer.Consumer) *consumer.Batch {
	b.Helper()
	return expect.Must(c.Poll(b.ctx))(b.T)
}

// expectPoll polls once, and checks the values and the reason.
func (b *fixture) expectPoll(c *consumer.Consumer, stop consumer.Stop, values ...string) *consumer.Batch {
	b.Helper()
	batch := b.poll(c)
	expect.Equal(b.T, []any{testbed.Values(batch.Messages), batch.Stop}, []any{values, stop})
	return batch
}

// committed returns the group's offset on a partition, or -1.
func (b *fixture) committed(partition int32) int64 {
	b.Helper()
	stored := expect.Must(b.broker.Committed(b.ctx, b.group, b.topic))(b.T)
	if next, ok := stored[broker.Partition{Topic: b.topic, ID: partition}]; ok {
		return next
	}
	return -1
}

func (b *fixture) close(c *consumer.Consumer) {
	b.Helper()
	expect.OK(b.T, c.Close(b.ctx))
}

// noWait returns what is there.
func noWait(maxMessages int) consumer.Limits {
	return consumer.Limits{MaxMessages: maxMessages, Timeout: new(time.Duration(0))}
}

var errPoison = errors.New("poison")

func errIf(fail bool, err error) error {
	if fail {
		return err
	}
	return nil
}

// prefixed matches the values that start with its argument, and fails on "poison".
var prefixed = matchers.Func(func(m *broker.Message, prefix string) (matchers.Verdict, error) {
	if string(m.Value) == "poison" {
		return matchers.Verdict{}, errPoison
	}
	rest, match := strings.CutPrefix(string(m.Value), prefix)
	return matchers.Verdict{Match: match, Payload: []byte(rest)}, nil
})
