package pipe_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/pipe"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
	"github.com/waybill-go/waybill/transforms"
)

// noise returns text that doesn't compress to less than half.
func noise(bytes int) string {
	var b strings.Builder
	for b.Len() < bytes {
		b.WriteString(rand.Text())
	}
	return b.String()
}

func TestAnOutputThatItsTopicRefusesFailsOnlyItsOwnMessage(t *testing.T) {
	bothWays(t, func(t *testing.T, atLeastOnce bool) {
		f, url := onKafka(t)
		testbed.Admin(t, url).LimitMessages(f.out, 4000)
		var values, want []string
		for i := range 40 {
			if values = append(values, fmt.Sprintf("k%d.%d %s", i%3, i, noise(500))); i != 17 {
				want = append(want, values[i], values[i]+"+")
			}
		}
		f.put(values...)
		stats := f.runToEnd(pipe.Config{AtLeastOnce: atLeastOnce, DeadLetterTopic: f.letter, Transform: each(func(value string) ([]string, error) {
			if value == values[17] {
				return []string{value + noise(10_000), value + "+"}, nil
			}
			return []string{value, value + "+"}, nil
		})})
		expect.Equal(t, stats, pipe.Stats{Read: 40, SetAside: 1, Sent: 78})
		f.expectOrders(want...)
		f.expectLetter(values[17], "too large")
	})
}

func TestOutputsThatFitTheirTopicOneByOneAreAllStored(t *testing.T) {
	bothWays(t, func(t *testing.T, atLeastOnce bool) {
		f, url := onKafka(t)
		testbed.Admin(t, url).LimitMessages(f.out, 4000)
		var want []string
		for i := range 30 {
			want = append(want, fmt.Sprintf("a.%d %s", i, noise(2000)))
		}
		f.put("a.1")
		f.runToEnd(pipe.Config{AtLeastOnce: atLeastOnce, Transform: each(func(string) ([]string, error) { return want, nil })})
		f.expectOutputs(want...)
	})
}

func TestAnOutputWithoutAKeyForACompactedTopicIsSetAside(t *testing.T) {
	bothWays(t, func(t *testing.T, atLeastOnce bool) {
		expect.Env(t, testbed.KafkaEnv)
		f, url := onKafka(t)
		testbed.Admin(t, url).Configure(f.out, "cleanup.policy", "compact")
		f.put("a.1", "b.1", "c.1")
		f.runToEnd(pipe.Config{AtLeastOnce: atLeastOnce, DeadLetterTopic: f.letter, Transform: transforms.Func(
			func(_ context.Context, m *broker.Message) ([]transforms.Output, error) {
				return []transforms.Output{{Value: m.Value, NoKey: string(m.Key) == "b"}}, nil
			})})
		f.expectOutputs("a.1", "c.1")
		f.expectLetter("b.1", "an output was refused")
	})
}

func TestADeadLetterThatItsTopicRefusesIsStoredInParts(t *testing.T) {
	bothWays(t, func(t *testing.T, atLeastOnce bool) {
		f, url := onKafka(t)
		testbed.Admin(t, url).LimitMessages(f.letter, 20_000)
		large := "b." + noise(100_000)
		f.put("a.1", large, "c.1")
		cfg := shutTo(large).config()
		cfg.AtLeastOnce, cfg.Retry.Attempts, cfg.DeadLetterTopic = atLeastOnce, 1, f.letter
		expect.Equal(t, f.runToEnd(cfg), pipe.Stats{Read: 3, SetAside: 1, Sent: 2})
		f.expectOutputs("a.1", "c.1")
		f.expectLetter(large, errDown.Error())
	})
}

func TestItWaitsOutAnOutageOfTheBrokerThatItSendsTo(t *testing.T) {
	t.Parallel()
	expect.Long(t)
	url := testbed.Embedded(t).URL()
	faulty, network := testbed.FaultyKafka(t, url)
	f := fixtureOn(t, testbed.Open(t, testbed.KafkaURL(t)), faulty)
	p, _ := f.start(pipe.Config{DeadLetterTopic: f.letter})
	f.put("a.1")
	expect.Eventually(t, "the first is committed", func() bool { return f.committed() == 1 })

	network.Down()
	f.put("a.2", "a.3")
	expect.Eventually(t, "Health has the outage", func() bool { return p.Consumer().Health().StuckCount == 1 })
	expect.Equal(t, f.committed(), 1)
	network.Heal()
	expect.Eventually(t, "the rest is committed", func() bool { return f.committed() == 3 })
	f.expectOutputs("a.1", "a.2", "a.3")
	expect.Equal(t, len(f.letters()), 0)
}

func TestLostRepliesDoubleNothing(t *testing.T) {
	steady, url := onKafka(t)
	faulty, network := testbed.FaultyKafka(t, url)
	f, id := *steady, testbed.Name()
	f.from, f.to = faulty, faulty
	f.start(pipe.Config{TransactionalID: id})
	values := testbed.Numbers(0, 4)
	for i, marker := range []string{f.out, id, f.group, id} {
		network.LoseReplyTo([]byte(marker))
		steady.put(values[i])
		steady.expectOutputs(values[:i+1]...)
		expect.Eventually(t, "a reply is lost", func() bool { return network.Lost() > i })
	}
}

func TestReplicasThatComeAndGoSendEachOutputOnce(t *testing.T) {
	f, _ := onKafka(t)
	f.in = testbed.Topic(t, f.from, 4)
	var want []string
	put := func(step int) {
		for partition := range int32(4) {
			values := []string{fmt.Sprintf("held%d.%d", partition, step), fmt.Sprintf("free%d.%d", partition, step)}
			want = append(want, values...)
			testbed.Put(t, f.from, events(f.in, partition, values...)...)
		}
	}
	free := func() []string {
		return slices.DeleteFunc(slices.Clone(want), func(value string) bool { return strings.HasPrefix(value, "held") })
	}
	held := []string{"held0.0", "held1.0", "held2.0", "held3.0"}
	g := shutTo(slices.Clone(held)...)
	_, stopFirst := f.start(g.config())
	put(0)
	f.expectOrders(free()...)
	second, _ := f.start(g.config())
	put(1)
	expect.Eventually(t, "the second has a share", func() bool { return second.Consumer().Health().StuckCount > 0 })
	put(2)
	stopFirst()
	put(3)
	f.expectOrders(free()...)
	g.open(held...)
	f.expectOrders(want...)
}

func TestMessagesThatHaveLeftTheLogUnreadStopThePipe(t *testing.T) {
	f, url := onKafka(t)
	f.put("a.1")
	f.runToEnd(pipe.Config{})
	f.put("a.2", "a.3")
	testbed.Admin(t, url).DeleteBefore(broker.Partition{Topic: f.in}, 2)
	expect.Is(t, f.open(pipe.Config{}).RunToEnd(f.ctx), broker.ErrGap)
	var cfg pipe.Config
	cfg.Consumer.AcceptGap = true
	f.runToEnd(cfg)
	f.expectOutputs("a.1", "a.3")
}

func TestANoteOfAnEarlierLogSkipsNothingOfANewOne(t *testing.T) {
	f, url := onKafka(t)
	f.put("a.1", "b.1", "b.2")
	_, stop := f.start(shutTo("a.1").config())
	f.expectOutputs("b.1", "b.2")
	stop()
	testbed.Admin(t, url).Remake(f.in, events(f.in, 0, "b.3", "b.4", "b.5", "b.6")...)
	var cfg pipe.Config
	cfg.Consumer.AcceptGap = true
	f.runToEnd(cfg)
	f.expectOutputs("b.1", "b.2", "b.3", "b.4", "b.5", "b.6")
}

func TestRunToEndFailsIfItsTopicIsDeletedBeforeTheEnd(t *testing.T) {
	f, url := onKafka(t)
	f.put("a.1")
	p := f.open(shutTo("a.1").config())
	result := expect.Go(func() error { return p.RunToEnd(f.ctx) })
	expect.Eventually(t, "the message fails", func() bool { return p.Consumer().Health().Retried > 0 })
	testbed.Admin(t, url).Delete(f.in)
	if err := expect.Receive(t, result); !errors.Is(err, broker.ErrUnknownTopic) { // a commit can find it out first
		expect.Is(t, err, broker.ErrGap)
	}
}

// A renamed is a broker that doesn't know which cluster it reaches.
type renamed struct{ broker.Wrapper }

func (r renamed) Caps() broker.Caps {
	caps := r.Broker.Caps()
	caps.Cluster = "another spelling"
	return caps
}

func TestALoopIsRefusedUnderAnotherAddressToo(t *testing.T) {
	f := newFixture(t)
	f.out = f.in
	_, err := pipe.Open(f.ctx, f.from, renamed{broker.Wrapper{Broker: f.from}}, f.config(pipe.Config{}))
	expect.Says(t, err, "both read and written")

	f.to = testbed.Open(t, testbed.Embedded(t).URL())
	expect.OK(t, broker.CreateTopic(f.ctx, f.to, broker.Topic{Name: f.in, Partitions: 1}))
	f.open(pipe.Config{})
}

func TestOutputsThatWaitForTheBrokerAreBoundedForAllPartitions(t *testing.T) {
	t.Parallel()
	expect.Long(t)
	const partitions, each, outputBytes, buffer = 16, 20, 50_000, 1_000_000
	faulty, network := testbed.FaultyKafka(t, testbed.Embedded(t).URL())
	f := fixtureOn(t, testbed.Open(t, testbed.Embedded(t).URL()), faulty)
	f.in = testbed.Topic(t, f.from, partitions)
	for partition := range int32(partitions) {
		testbed.PutValues(t, f.from, f.in, partition, testbed.Numbers(0, each)...)
	}
	var made atomic.Int64
	cfg := pipe.Config{Transform: transforms.Func(func(context.Context, *broker.Message) ([]transforms.Output, error) {
		made.Add(1)
		return []transforms.Output{{Value: make([]byte, outputBytes)}}, nil
	})}
	cfg.Consumer.MaxBufferedBytes = buffer
	p := f.open(cfg)
	network.Withhold()
	result := expect.Go(func() error { return p.RunToEnd(f.ctx) })
	expect.Eventually(t, "all partitions wait", func() bool { return p.Consumer().Health().StuckCount == partitions })
	if n := made.Load(); n > partitions+2*buffer/outputBytes {
		t.Errorf("%d outputs of %d bytes are in memory", n, outputBytes)
	}
	network.Heal()
	expect.OK(t, expect.Receive(t, result))
	expect.Equal(t, p.Stats().Sent, partitions*each)
}
