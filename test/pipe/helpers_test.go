// Package pipe_test tests package pipe on each backend.
package pipe_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/pipe"
	"github.com/waybill-go/waybill/test/backends"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
	"github.com/waybill-go/waybill/transforms"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

// A fixture is a test's brokers, its topics of one partition each, and its group.
type fixture struct {
	*testing.T
	ctx                    context.Context
	from, to               broker.Broker
	in, out, letter, group string
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	b := backends.Broker(t)
	return fixtureOn(t, b, b)
}

// onKafka is newFixture for what only Kafka does, or only its administrator.
func onKafka(t *testing.T) (_ *fixture, url string) {
	expect.Long(t)
	t.Parallel()
	url = testbed.KafkaURL(t)
	b := testbed.Open(t, url)
	return fixtureOn(t, b, b), url
}

func fixtureOn(t *testing.T, from, to broker.Broker) *fixture {
	return &fixture{t, expect.Context(t), from, to, testbed.Topic(t, from, 1), testbed.Topic(t, to, 1), testbed.Topic(t, from, 1), testbed.Name()}
}

// bothWays runs a test on an exactly-once pipe, and on one without transactions.
func bothWays(t *testing.T, test func(t *testing.T, atLeastOnce bool)) {
	t.Parallel()
	t.Run("exactly once", func(t *testing.T) { test(t, false) })
	t.Run("at least once", func(t *testing.T) { test(t, true) })
}

// events returns a message for each value, whose key is the text before its dot.
func events(topic string, partition int32, values ...string) []broker.Message {
	messages := testbed.Messages(topic, partition, values...)
	for i, value := range values {
		key, _, _ := strings.Cut(value, ".")
		messages[i].Key = []byte(key)
	}
	return messages
}

func (f *fixture) put(values ...string) {
	f.Helper()
	testbed.Put(f.T, f.from, events(f.in, 0, values...)...)
}

// config fills in the topics and the group, and short pauses.
func (f *fixture) config(cfg pipe.Config) pipe.Config {
	cfg.Topic, cfg.Consumer.Topics, cfg.Consumer.Group = f.out, []string{f.in}, f.group
	cfg.Consumer.MaxIdleSleep, cfg.Consumer.CommitInterval = 20*time.Millisecond, 50*time.Millisecond
	cfg.Retry.Backoff, cfg.Retry.MaxBackoff = 5*time.Millisecond, 20*time.Millisecond
	return cfg
}

func (f *fixture) open(cfg pipe.Config) *pipe.Pipe {
	f.Helper()
	return testbed.Closing(f.T, expect.Must(pipe.Open(f.ctx, f.from, f.to, f.config(cfg)))(f.T))
}

func (f *fixture) runToEnd(cfg pipe.Config) pipe.Stats {
	f.Helper()
	p := f.open(cfg)
	expect.OK(f.T, p.RunToEnd(f.ctx))
	return p.Stats()
}

// start runs a pipe aside. stop shuts it down, and checks that this was clean.
func (f *fixture) start(cfg pipe.Config) (p *pipe.Pipe, stop func()) {
	f.Helper()
	p = f.open(cfg)
	ctx, cancel := context.WithCancel(context.WithoutCancel(f.ctx))
	result := expect.Go(func() error { return p.Run(ctx) })
	stop = func() {
		if ctx.Err() == nil {
			cancel()
			expect.OK(f.T, expect.Receive(f.T, result))
		}
	}
	f.Cleanup(stop)
	return p, stop
}

func (f *fixture) outputs() []string { return testbed.Values(testbed.ReadAll(f.T, f.to, f.out)) }

// expectOutputs waits for as many outputs as there are values, and compares them.
func (f *fixture) expectOutputs(values ...string) {
	f.Helper()
	expect.Eventually(f.T, "the outputs are stored", func() bool { return len(f.outputs()) >= len(values) })
	expect.Equal(f.T, f.outputs(), values)
}

// expectOrders checks that the outputs are the values, in any order that keeps each key's.
func (f *fixture) expectOrders(values ...string) {
	f.Helper()
	expect.Eventually(f.T, "the outputs are stored", func() bool { return len(f.outputs()) >= len(values) })
	expect.Equal(f.T, byKey(f.outputs()), byKey(values))
}

func byKey(values []string) map[string][]string {
	keys := map[string][]string{}
	for _, value := range values {
		key, _, _ := strings.Cut(value, ".")
		keys[key] = append(keys[key], value)
	}
	return keys
}

func (f *fixture) letters() (letters []consumer.DeadLetter) {
	f.Helper()
	for _, m := range testbed.ReadAll(f.T, f.from, f.letter) {
		letter, err := consumer.ReadDeadLetter(f.ctx, f.from, m)
		if !errors.Is(err, consumer.ErrAuxiliary) {
			letters = append(letters, expect.Must(letter, err)(f.T))
		}
	}
	return letters
}

// expectLetter checks that there is one dead letter, and returns it.
func (f *fixture) expectLetter(value, reason string) consumer.DeadLetter {
	f.Helper()
	letters := f.letters()
	expect.Equal(f.T, len(letters), 1)
	expect.Equal(f.T, string(letters[0].Original.Value), value)
	expect.Says(f.T, errors.New(letters[0].Reason), reason)
	return letters[0]
}

func (f *fixture) committed() int64 {
	f.Helper()
	return expect.Must(f.from.Committed(f.ctx, f.group, f.in))(f.T)[broker.Partition{Topic: f.in}]
}

// each is a transform that gives each message's value to change, and sends what that returns.
func each(change func(value string) ([]string, error)) transforms.Transform {
	return transforms.Func(func(_ context.Context, m *broker.Message) (outputs []transforms.Output, _ error) {
		values, err := change(string(m.Value))
		for _, value := range values {
			outputs = append(outputs, transforms.Output{Value: []byte(value)})
		}
		return outputs, err
	})
}

var errDown = errors.New("the price list is down")

// A gate is a transform that copies, but fails on the values that it is shut to.
type gate struct {
	mu   sync.Mutex
	shut []string
}

func shutTo(values ...string) *gate { return &gate{shut: values} }

func (g *gate) open(values ...string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.shut = slices.DeleteFunc(g.shut, func(value string) bool { return slices.Contains(values, value) })
}

// config retries for as long as any test runs.
func (g *gate) config() pipe.Config {
	return pipe.Config{Retry: consumer.Retry{Attempts: 1 << 30}, Transform: each(func(value string) ([]string, error) {
		g.mu.Lock()
		defer g.mu.Unlock()
		if slices.Contains(g.shut, value) {
			return nil, errDown
		}
		return []string{value}, nil
	})}
}
