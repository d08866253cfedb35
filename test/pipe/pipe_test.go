package pipe_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/pipe"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/backends"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
	"github.com/waybill-go/waybill/transforms"
)

func TestWithoutATransformItCopiesAndGoesOnWhereItEnded(t *testing.T) {
	f := newFixture(t)
	expect.Equal(t, f.runToEnd(pipe.Config{}), pipe.Stats{})

	originals := []broker.Message{
		{Topic: f.in, Key: []byte("a"), Value: []byte("1"), Headers: []broker.Header{{Key: "h", Value: []byte("x")}, {Key: "h", Value: []byte("y")}}},
		{Topic: f.in, Value: []byte("no key"), Time: time.Now().Add(-time.Hour)},
		{Topic: f.in, Key: []byte("tombstone")},
		{Topic: f.in, Key: []byte("empty"), Value: []byte{}},
	}
	testbed.Put(t, f.from, originals...)
	expect.Equal(t, f.runToEnd(pipe.Config{}), pipe.Stats{Read: 4, Sent: 4})
	expect.Equal(t, f.runToEnd(pipe.Config{}), pipe.Stats{})
	copies := testbed.ReadAll(t, f.to, f.out)
	expect.Equal(t, len(copies), len(originals))
	for i, m := range copies {
		expect.Equal(t, []any{m.Key, m.Value, len(m.Headers)}, []any{originals[i].Key, originals[i].Value, len(originals[i].Headers)})
		expect.Equal(t, time.Since(m.Time) < time.Hour, true)
	}
	expect.Equal(t, copies[0].Headers, originals[0].Headers)
}

func TestItMatchesSplitsDropsAndRoutes(t *testing.T) {
	f := newFixture(t)
	audit := testbed.Topic(t, f.to, 1)
	f.put("a.order", "b.noise", "c.drop", "a.paid", "d.noise")
	stats := f.runToEnd(pipe.Config{
		Matcher: matchers.Func(func(m *broker.Message, noise string) (matchers.Verdict, error) {
			return matchers.Verdict{Match: !strings.HasSuffix(string(m.Value), noise)}, nil
		}),
		MatcherArgs: "noise",
		Transform: transforms.Func(func(_ context.Context, m *broker.Message) ([]transforms.Output, error) {
			if string(m.Key) == "c" {
				return nil, nil
			}
			return []transforms.Output{{Value: m.Value}, {Key: []byte("other"), Value: []byte("+")}, {Topic: audit, NoKey: true, Value: m.Value}}, nil
		}),
		OtherTopics: []string{audit},
	})
	expect.Equal(t, stats, pipe.Stats{Read: 5, Skipped: 3, Sent: 6})
	expect.Equal(t, f.committed(), 5)
	describe := func(topic string) (all []string) {
		for _, m := range testbed.ReadAll(t, f.to, topic) {
			all = append(all, fmt.Sprintf("%s=%s", m.Key, m.Value))
		}
		slices.SortStableFunc(all, func(a, b string) int { return int(a[0]) - int(b[0]) })
		return all
	}
	expect.Equal(t, describe(f.out), []string{"a=a.order", "a=a.paid", "other=+", "other=+"})
	expect.Equal(t, describe(audit), []string{"=a.order", "=a.paid"})
}

func TestManyPartitionsKeepEachKeysOrder(t *testing.T) {
	f := newFixture(t)
	f.in, f.out = testbed.Topic(t, f.from, 4), testbed.Topic(t, f.to, 3)
	var want []string
	for partition := range int32(4) {
		var values []string
		for i := range 1500 {
			values = append(values, fmt.Sprintf("k%d-%d.%d", partition, i%37, i))
			want = append(want, values[i]+"a", values[i]+"b")
		}
		testbed.Put(t, f.from, events(f.in, partition, values...)...)
	}
	stats := f.runToEnd(pipe.Config{Transform: each(func(v string) ([]string, error) { return []string{v + "a", v + "b"}, nil })})
	expect.Equal(t, stats, pipe.Stats{Read: 6000, Sent: 12000})
	f.expectOrders(want...)
}

func TestEachOutputOfAnOutboxMessageHasAnIDOfItsOwn(t *testing.T) {
	f := newFixture(t)
	id := func(text string) []broker.Header { return []broker.Header{{Key: outbox.IDHeader, Value: []byte(text)}} }
	testbed.Put(t, f.from, broker.Message{Topic: f.in, Key: []byte("a"), Value: []byte("1"), Headers: id("7")})
	f.runToEnd(pipe.Config{Transform: transforms.Func(func(_ context.Context, m *broker.Message) ([]transforms.Output, error) {
		return []transforms.Output{transforms.Copy(m), {Value: m.Value}, {Value: m.Value, Headers: id("chosen")}}, nil
	})})
	split := f.group
	f.group = testbed.Name()
	f.runToEnd(pipe.Config{})
	var got [][]broker.Header
	for _, m := range testbed.ReadAll(t, f.to, f.out) {
		got = append(got, m.Headers)
	}
	expect.Equal(t, got, [][]broker.Header{id("7/" + split + "/0"), id("7/" + split + "/1"), id("chosen"), id("7")})
}

func TestItIsExactlyOnceOnlyOnOneKafkaCluster(t *testing.T) {
	f, url := onKafka(t)
	f.to = testbed.Open(t, url)
	expect.Equal(t, f.open(pipe.Config{}).ExactlyOnce(), true)
	expect.Equal(t, f.open(pipe.Config{AtLeastOnce: true}).ExactlyOnce(), false)
	expect.Equal(t, fixtureOn(t, f.from, testbed.Open(t, testbed.Embedded(t).URL())).open(pipe.Config{}).ExactlyOnce(), false)
}

func TestBetweenBrokersDeadLettersStayWhereTheyWereRead(t *testing.T) {
	t.Parallel()
	backend, other := backends.Broker(t), testbed.Open(t, testbed.Embedded(t).URL())
	for _, f := range []*fixture{fixtureOn(t, backend, other), fixtureOn(t, other, backend)} {
		f.put("a.1", "b.1", "a.2")
		cfg := shutTo("b.1").config()
		cfg.Retry.Attempts, cfg.DeadLetterTopic = 1, f.letter
		expect.Equal(t, f.runToEnd(cfg), pipe.Stats{Read: 3, SetAside: 1, Sent: 2})
		f.expectOutputs("a.1", "a.2")
		f.expectLetter("b.1", errDown.Error())
		expect.Equal(t, f.committed(), 3)
	}
}

func TestOpenRefusesWhatCannotWork(t *testing.T) {
	f := newFixture(t)
	picky := matchers.Func(func(*broker.Message, int) (matchers.Verdict, error) { return matchers.Verdict{}, nil })
	for says, spoil := range map[string]func(*pipe.Config){
		"no group":                  func(c *pipe.Config) { c.Consumer.Group = "" },
		"no topic to send to":       func(c *pipe.Config) { c.Topic = "" },
		"a chosen partition":        func(c *pipe.Config) { c.Consumer.Partition = new(int32(0)) },
		"but no transform":          func(c *pipe.Config) { c.TransformArgs = 1 },
		"no transform to name them": func(c *pipe.Config) { c.OtherTopics = []string{f.letter} },
		"topic to send to: ":        func(c *pipe.Config) { c.Topic = f.out + "-typo" },
		"dead-letter topic: ":       func(c *pipe.Config) { c.DeadLetterTopic = f.letter + "-typo" },
		"both read and written":     func(c *pipe.Config) { c.Topic = f.in },
		"round for ever":            func(c *pipe.Config) { c.Consumer.Topics, c.Consumer.Pattern = nil, f.in+"|"+f.out },
		"outputs and dead letters":  func(c *pipe.Config) { c.DeadLetterTopic = f.out },
		"arguments":                 func(c *pipe.Config) { c.Matcher, c.MatcherArgs = picky, "seven" },
		"transform arguments":       func(c *pipe.Config) { c.Transform, c.TransformArgs = each(nil), func() {} },
		"takes no arguments":        func(c *pipe.Config) { c.Transform, c.TransformArgs = each(nil), 7 },
	} {
		cfg := f.config(pipe.Config{})
		spoil(&cfg)
		_, err := pipe.Open(f.ctx, f.from, f.to, cfg)
		expect.Says(t, err, says)
	}
}

func TestRunToEndSaysWhenItWasCutShort(t *testing.T) {
	f := newFixture(t)
	f.put("a.1")
	p := f.open(shutTo("a.1").config())
	ctx, cancel := context.WithCancel(f.ctx)
	result := expect.Go(func() error { return p.RunToEnd(ctx) })
	expect.Eventually(t, "the message fails", func() bool { return p.Consumer().Health().Retried > 0 })
	cancel()
	expect.Is(t, expect.Receive(t, result), context.Canceled)
}

func TestRunToEndPassesRolledBackMessagesAndStopsAtAnOpenTransaction(t *testing.T) {
	f, url := onKafka(t)
	testbed.Transact(t, url, f.in, true, "1")
	testbed.Transact(t, url, f.in, false, "rolled back")
	expect.Equal(t, f.runToEnd(pipe.Config{}), pipe.Stats{Read: 1, Sent: 1})
	f.put("2")
	end := testbed.OpenTransaction(t, url, f.in, "3")
	expect.Equal(t, f.runToEnd(pipe.Config{}), pipe.Stats{Read: 1, Sent: 1})
	end(true)
	f.start(pipe.Config{})
	f.expectOutputs("1", "2", "3")
}

func TestCloseStopsARunningPipe(t *testing.T) {
	f := newFixture(t)
	f.put("a.1")
	p := f.open(pipe.Config{})
	result := expect.Go(func() error { return p.Run(f.ctx) })
	f.expectOutputs("a.1")
	expect.OK(t, p.Close(f.ctx))
	expect.Is(t, expect.Receive(t, result), broker.ErrClosed)
	expect.Equal(t, errors.Is(p.Run(f.ctx), broker.ErrClosed), true)
}
