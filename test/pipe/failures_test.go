package pipe_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/pipe"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
	"github.com/waybill-go/waybill/transforms"
)

func TestAKeyThatWaitsForARetryHoldsUpNoOther(t *testing.T) {
	f := newFixture(t)
	f.put("a.1", "b.1", "a.2", "b.2", "c.1")
	g := shutTo("b.1")
	p, _ := f.start(g.config())
	f.expectOrders("a.1", "a.2", "c.1")
	f.put("b.3", "a.3")
	f.expectOrders("a.1", "a.2", "c.1", "a.3")
	expect.Eventually(t, "Health has the key", func() bool {
		stuck := p.Consumer().Health().Stuck
		return len(stuck) == 1 && string(stuck[0].Key) == "b" && stuck[0].Waiting == 2 && errors.Is(stuck[0].Err, errDown)
	})
	expect.Eventually(t, "the offset waits at the key", func() bool { return f.committed() == 1 })

	g.open("b.1")
	f.expectOrders("a.1", "a.2", "c.1", "a.3", "b.1", "b.2", "b.3")
	expect.Eventually(t, "all is finished", func() bool { return f.committed() == 7 && p.Consumer().Health().StuckCount == 0 })
}

func TestARestartRepeatsNothingThatHasPassedAWaitingKey(t *testing.T) {
	bothWays(t, func(t *testing.T, atLeastOnce bool) {
		f, _ := onKafka(t)
		f.put("a.1", "b.1", "a.2", "c.1", "b.2", "c.2", "d.1")
		g := shutTo("b.1", "c.2")
		cfg := g.config()
		_, stop := f.start(cfg)
		f.expectOutputs("a.1", "a.2", "c.1", "d.1")
		stop()

		g.open("b.1")
		f.put("a.3")
		cfg.AtLeastOnce = atLeastOnce
		_, stop = f.start(cfg)
		f.expectOrders("a.1", "a.2", "c.1", "d.1", "b.1", "b.2", "a.3")
		stop()
		expect.Equal(t, f.committed(), 5)

		expect.Equal(t, f.runToEnd(pipe.Config{}), pipe.Stats{Read: 1, Sent: 1})
		f.expectOrders("a.1", "a.2", "c.1", "d.1", "b.1", "b.2", "a.3", "c.2")
	})
}

func TestATransformThatHangsFailsItsOwnMessage(t *testing.T) {
	f := newFixture(t)
	f.put("a.1", "b.1", "hangs", "c.1")
	f.runToEnd(pipe.Config{
		TransformTimeout: 100 * time.Millisecond, Retry: consumer.Retry{Attempts: 2}, DeadLetterTopic: f.letter,
		Transform: transforms.Func(func(ctx context.Context, m *broker.Message) ([]transforms.Output, error) {
			if string(m.Value) == "hangs" {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			return []transforms.Output{transforms.Copy(m)}, nil
		}),
	})
	f.expectOutputs("a.1", "b.1", "c.1")
	expect.Equal(t, f.expectLetter("hangs", "deadline exceeded").Attempts, 2)
}

func TestARewoundGroupSendsEverythingAgain(t *testing.T) {
	f, _ := onKafka(t)
	f.put("a.1", "b.1", "a.2")
	_, stop := f.start(shutTo("b.1").config())
	f.expectOutputs("a.1", "a.2")
	stop()
	expect.OK(t, f.from.Commit(f.ctx, f.group, broker.Offsets{{Topic: f.in}: 0}))
	f.runToEnd(pipe.Config{})
	f.expectOutputs("a.1", "a.2", "a.1", "b.1", "a.2")
}

func TestMoreFailingKeysThanCanWaitLoseNothing(t *testing.T) {
	f := newFixture(t)
	values := testbed.Numbers(0, 250)
	f.put(values...)
	g := shutTo(testbed.Numbers(0, 250)...)
	p, _ := f.start(g.config())
	expect.Eventually(t, "the partition waits", func() bool { return p.Consumer().Health().StuckCount == 100 })
	g.open(values...)
	f.expectOrders(values...)
}

func TestAKeyWithMoreBehindItThanFitsInMemoryLosesNothing(t *testing.T) {
	f := newFixture(t)
	var values []string
	for i := range 300 {
		values = append(values, fmt.Sprintf("%c.%d%s", 'a'+i%2, i, strings.Repeat(" ", 2000)))
	}
	f.put(values...)
	g := shutTo(values[0])
	cfg := g.config()
	cfg.Consumer.MaxBufferedBytes = 200_000
	p, _ := f.start(cfg)
	expect.Eventually(t, "the key has been retried", func() bool { return p.Consumer().Health().Retried > 5 })
	if waiting := p.Consumer().Health().Stuck[0].Waiting; waiting > 25 {
		t.Fatalf("%d messages of 2 KB are held in 50 KB", waiting)
	}
	g.open(values[0])
	f.expectOrders(values...)
}

func TestRandomFailuresAndRestartsLeaveEachOutputOnceAndInOrder(t *testing.T) {
	f, _ := onKafka(t)
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(16, 1))
	var values, want []string
	failures := map[string]int{}
	for i := range 600 {
		value := fmt.Sprintf("k%d.%d", random.IntN(40), i)
		values, want, failures[value] = append(values, value), append(want, value+"a", value+"b"), max(random.IntN(40)-35, 0)
	}
	cfg := pipe.Config{Retry: consumer.Retry{Attempts: 10}, Transform: each(func(value string) ([]string, error) {
		mu.Lock()
		defer mu.Unlock()
		if failures[value] > 0 {
			failures[value]--
			return nil, errDown
		}
		return []string{value + "a", value + "b"}, nil
	})}
	for i := 0; i < len(values); i += 100 {
		f.put(values[i : i+100]...)
		p, stop := f.start(cfg)
		expect.Eventually(t, "some are sent", func() bool { return p.Stats().Read >= 30 })
		stop()
	}
	f.runToEnd(cfg)
	f.expectOrders(want...)
}

func TestWhatFailsForGoodIsSetAsideOrStopsThePipe(t *testing.T) {
	t.Parallel()
	copyOr := func(bad func() ([]transforms.Output, error)) pipe.Config {
		return pipe.Config{Transform: transforms.Func(func(_ context.Context, m *broker.Message) ([]transforms.Output, error) {
			if string(m.Value) == "a.2" {
				return bad()
			}
			return []transforms.Output{transforms.Copy(m)}, nil
		})}
	}
	half := transforms.Output{Value: []byte("half")}
	for reason, test := range map[string]struct {
		cfg      pipe.Config
		attempts int
	}{
		"price list": {copyOr(func() ([]transforms.Output, error) { return []transforms.Output{half}, errDown }), 3},
		"no price":   {copyOr(func() ([]transforms.Output, error) { return nil, consumer.Permanent(errors.New("no price")) }), 1},
		"panicked":   {copyOr(func() ([]transforms.Output, error) { panic("no lines") }), 3},
		"may not send to this topic": {copyOr(func() ([]transforms.Output, error) {
			return []transforms.Output{half, {Topic: "payments"}}, nil
		}), 1},
		"too large": {copyOr(func() ([]transforms.Output, error) {
			return []transforms.Output{half, {Value: make([]byte, 65<<20)}}, nil
		}), 1},
		"matcher: ": {pipe.Config{Matcher: matchers.Func(func(m *broker.Message, _ any) (matchers.Verdict, error) {
			if string(m.Value) == "a.2" {
				return matchers.Verdict{}, errDown
			}
			return matchers.Verdict{Match: true}, nil
		})}, 1},
	} {
		t.Run(reason, func(t *testing.T) {
			f, cfg := newFixture(t), test.cfg
			cfg.Retry.Attempts = 3
			f.put("a.1", "a.2", "a.3")
			p := f.open(cfg)
			err := p.RunToEnd(f.ctx)
			expect.Equal(t, p.Stats(), pipe.Stats{Read: 1, Sent: 1})
			expect.Says(t, err, reason)
			failure, _ := errors.AsType[*pipe.Error](err)
			expect.Equal(t, []any{failure.Message.Offset, failure.Attempts}, []any{int64(1), test.attempts})
			f.expectOutputs("a.1")
			expect.Equal(t, f.committed(), 1)

			cfg.DeadLetterTopic = f.letter
			expect.Equal(t, f.runToEnd(cfg), pipe.Stats{Read: 2, SetAside: 1, Sent: 1})
			f.expectOutputs("a.1", "a.3")
			letter := f.expectLetter("a.2", reason)
			expect.Equal(t, []any{letter.Group, letter.Attempts}, []any{f.group, test.attempts})
		})
	}
}

func TestARedrivenMessageReachesEveryGroupBehindThePipe(t *testing.T) {
	f := newFixture(t)
	f.put("a.1")
	cfg := shutTo("a.1").config()
	cfg.Retry.Attempts, cfg.DeadLetterTopic = 1, f.letter
	f.runToEnd(cfg)
	expect.Equal(t, expect.Must(consumer.Redrive(f.ctx, f.from, consumer.RedriveConfig{Topic: f.letter, Group: testbed.Name()}))(t), 1)
	expect.Equal(t, f.runToEnd(pipe.Config{}), pipe.Stats{Read: 1, Sent: 1})
	expect.Equal(t, len(testbed.ReadAll(t, f.to, f.out)[0].Headers), 0)
}

// A broken is a transform or a matcher that fails as a whole on a batch with the value "break".
type broken struct{}

func (broken) Transform(_ context.Context, req transforms.Request) ([]transforms.Result, error) {
	if len(req.Messages) == 0 {
		return nil, nil
	}
	if string(req.Messages[0].Value) == "break" {
		return nil, errDown
	}
	return []transforms.Result{{Outputs: []transforms.Output{transforms.Copy(&req.Messages[0])}}}, nil
}

func (broken) Match(_ context.Context, req matchers.Request) (hits []matchers.Hit, _ error) {
	for i, m := range req.Messages {
		if hits = append(hits, matchers.Hit{Index: i}); string(m.Value) == "break" {
			return nil, errDown
		}
	}
	return hits, nil
}

func TestAFailureThatIsNotOneMessagesStopsThePipeAndLosesNothing(t *testing.T) {
	f := newFixture(t)
	f.put("1", "break", "2")
	for _, cfg := range []pipe.Config{{Matcher: broken{}}, {Transform: broken{}}} {
		cfg.DeadLetterTopic = f.letter
		expect.Is(t, f.open(cfg).RunToEnd(f.ctx), errDown)
	}
	f.runToEnd(pipe.Config{})
	f.expectOrders("1", "break", "2")
	expect.Equal(t, len(f.letters()), 0)
}
