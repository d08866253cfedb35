package outbox_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/kafkaserver"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestARefusedRowHoldsBackOnlyItsKey(t *testing.T) {
	inEachWay(t, func(f *fixture) {
		// Only the server knows this limit, and it refuses whole requests.
		url := testbed.KafkaURL(f)
		f.broker, f.topic = testbed.Open(f, url), testbed.Name()
		limit := map[string]*string{"max.message.bytes": new("10000")}
		expect.Must(kadm.NewClient(testbed.KafkaClient(f, url)).CreateTopic(f.ctx, 1, 1, limit, f.topic))(f)
		expect.OK(f, broker.CreateTopic(f.ctx, f.broker, broker.Topic{Name: f.topic})) // waits until it takes messages
		reports := make(chan outbox.Row, 1)
		f.cfg.OnParked = func(r outbox.Row) { reports <- r }

		large := "a" + strings.Repeat("-secret-", 2000)
		f.send(keyed("a0", "b0", large, "b1", "a2", "c0")...)
		f.start(f.broker)
		reported := expect.Receive(f, reports)
		f.settles(1, 1)
		f.send(keyed("a3", "b2")...)
		f.settles(1, 2)
		f.holds("a0", "b0", "b1", "b2", "c0")
		row := f.parked()[0]
		expect.Equal(f, []any{row.ID, string(row.Message.Value), row.Reason}, []any{reported.ID, large, reported.Reason})
		expect.Equal(f, []bool{strings.Contains(row.Reason, "too large"), strings.Contains(row.Reason, "secret")}, []bool{true, false})

		expect.OK(f, f.box.Retry(f.ctx, row.ID))
		expect.Equal(f, expect.Receive(f, reports).ID, row.ID)
		f.settles(1, 2)

		expect.Is(f, f.box.Discard(f.ctx, row.ID, row.ID+2), outbox.ErrNotParked) // the second is only held
		expect.OK(f, f.box.Discard(f.ctx))
		f.settles(1, 2)
		expect.OK(f, f.box.Discard(f.ctx, row.ID))
		f.settles(0, 0)
		f.holds("a0", "a2", "a3", "b0", "b1", "b2", "c0")
	})
}

func TestRowsForAMissingTopicWaitForARetry(t *testing.T) {
	inEachWay(t, func(f *fixture) {
		missing, keyless := testbed.Name(), slices.Repeat([]sender.Message{{Value: []byte("-")}}, 100)
		expect.OK(f, f.stage(sender.Config{Topic: missing}, append(keyed("a0", "a1", "b0"), keyless...)...).Commit())
		f.send(keyed("a")...)
		f.start(f.broker)
		f.settles(102, 1)
		f.holds("a")
		rows := f.parked()
		expect.Equal(f, len(rows), 102)
		expect.Says(f, errors.New(rows[101].Reason), "no such topic")

		f.topic = missing
		expect.OK(f, broker.CreateTopic(f.ctx, f.broker, broker.Topic{Name: missing, Partitions: 2}))
		expect.OK(f, f.box.RetryAll(f.ctx))
		f.settles(0, 0)
		f.holds(append(slices.Repeat([]string{"-"}, 100), "a0", "a1", "b0")...)
	})
}

func TestAMissingPartitionAndADamagedRowAreParked(t *testing.T) {
	inEachWay(t, func(f *fixture) {
		messages := keyed("a0", "a1", "a2", "b0", "b1", "c0")
		messages[1].Partition = new(int32(3))
		f.send(messages...)
		expect.Must(f.db.ExecContext(f.ctx, f.Bind(`UPDATE waybill_outbox SET message = ? WHERE id = 4`), []byte{1, 2}))(f)
		f.start(f.broker)
		f.settles(2, 2)
		f.holds("a0", "c0")
		rows := f.parked()
		expect.Says(f, errors.New(rows[0].Reason), "no such partition")
		expect.Says(f, errors.New(rows[1].Reason), "damaged")
	})
}

// lockedOut is a broker whose login fails while out is set.
type lockedOut struct {
	hooked
	out    *atomic.Bool
	probes chan struct{}
}

func (b lockedOut) Topics(ctx context.Context) ([]string, error) {
	if b.out.Load() {
		b.probes <- struct{}{}
		return nil, broker.ErrAuth
	}
	return b.hooked.Topics(ctx)
}

func TestAFailedLoginIsAnOutageButAMissingRightParks(t *testing.T) {
	f := newFixture(t, sqlite(t))
	f.cfg.AtLeastOnce = true
	forbidden, out := testbed.Topic(t, f.broker, 1), new(atomic.Bool)
	b := lockedOut{hooked{f.broker, func(_ step, m *broker.Message) error {
		if out.Load() || m.Topic == forbidden {
			return broker.ErrAuth
		}
		return nil
	}}, out, make(chan struct{}, 100)}
	out.Store(true)
	expect.OK(t, f.stage(sender.Config{Topic: forbidden}, keyed("a", "b")...).Commit())
	f.send(keyed("a")...)
	f.start(b)
	for range 3 {
		expect.Receive(t, b.probes)
	}
	expect.Equal(t, f.stats().Pending, 3)
	out.Store(false)
	f.settles(2, 0)
	f.holds("a")
}

func TestOrderHoldsThroughRandomFailuresAndRetries(t *testing.T) {
	inEachWay(t, func(f *fixture) {
		const keys, each = "abcde", 12
		// Some messages fail once, and the stubborn ones until they are parked. Only the relay's goroutine uses the maps.
		random, failures, stubborn := rand.New(rand.NewPCG(1, 2)), map[string]error{}, map[string]bool{}
		for _, value := range sequence(keys, each) {
			failures[value] = []error{broker.ErrOutcomeUnknown, broker.ErrTooLarge, nil, nil, nil, nil, nil, nil}[random.IntN(8)]
			if random.IntN(8) == 0 {
				stubborn[value] = true
			}
		}
		f.cfg.OnParked = func(r outbox.Row) { delete(stubborn, string(r.Message.Value)) }
		stop := f.start(withHook(f.broker, func(at step, m *broker.Message) (err error) {
			if at != beforeProduce {
				return nil
			}
			if stubborn[string(m.Value)] {
				return broker.ErrTooLarge
			}
			err, failures[string(m.Value)] = failures[string(m.Value)], nil
			return err
		}))
		messages := keyed(sequence(keys, each)...)
		for i := range each {
			for k := range keys {
				f.send(messages[k*each+i])
			}
			expect.OK(f, f.box.RetryAll(f.ctx))
		}
		expect.Eventually(f, "all is sent", func() bool {
			expect.OK(f, f.box.RetryAll(f.ctx))
			return f.stats() == outbox.Stats{}
		})
		f.holds(sequence(keys, each)...)
		stop()
		expect.Equal(f, len(stubborn), 0)
	})
}

// refusesOnce is a broker that refuses to list a topic's partitions once.
type refusesOnce struct {
	hooked
	asked *atomic.Bool
}

func (b refusesOnce) Bounds(ctx context.Context, topics ...string) (map[broker.Partition]broker.Bounds, error) {
	if !b.asked.Swap(true) {
		return nil, broker.ErrAuth
	}
	return b.hooked.Bounds(ctx, topics...)
}

func TestARefusalThatPassesParksNothing(t *testing.T) {
	for _, failure := range []error{broker.ErrAuth, errors.New("out of retries")} {
		t.Run(failure.Error(), func(t *testing.T) {
			inEachWay(t, func(f *fixture) {
				f.send(keyed("a")...)
				f.start(withHook(f.broker, onceAt(beforeProduce, func() error { return failure })))
				f.settles(0, 0)
				f.holds("a")
			})
		})
	}
	t.Run("of a look-up", func(t *testing.T) {
		f := newFixture(t, sqlite(t))
		f.cfg.AtLeastOnce = true
		f.send(keyed("a")...)
		f.start(refusesOnce{hooked{f.broker, func(step, *broker.Message) error { return nil }}, new(atomic.Bool)})
		f.settles(0, 0)
		f.holds("a")
	})
}

func TestAForbiddenTopicAtTheHeadStopsNoOther(t *testing.T) {
	url := strings.Replace(expect.Env(t, testbed.KafkaLoginEnv), "://", "://"+kafkaserver.User+":"+kafkaserver.Password+"@", 1)
	f := newFixture(t, sqlite(t))
	f.use(testbed.Open(t, testbed.KafkaURL(t)))
	user, forbidden := testbed.Open(t, url+"&sasl=plain"), testbed.Topic(t, f.broker, 1)
	rule := kadm.NewACLs().Topics(forbidden).ResourcePatternType(kadm.ACLPatternLiteral).Allow("User:" + kafkaserver.User).Operations(kadm.OpDescribe)
	expect.OK(t, expect.Must(kadm.NewClient(testbed.KafkaClient(t, testbed.KafkaURL(t))).CreateACLs(f.ctx, rule))(t)[0].Err)
	probe := expect.Must(sender.New(user, sender.Config{Topic: forbidden}))(t)
	expect.Eventually(t, "the rule applies", func() bool { _, err := probe.Send(f.ctx, keyed("-")[0]); return errors.Is(err, broker.ErrAuth) })

	expect.OK(t, f.stage(sender.Config{Topic: forbidden}, keyed("a")...).Commit())
	f.send(keyed("a")...)
	stop := f.start(user)
	f.settles(1, 0)
	f.holds("a")
	stop()

	// Now its row is the only one.
	expect.OK(t, f.box.RetryAll(f.ctx))
	f.start(user)
	f.settles(1, 0)
	expect.Says(t, errors.New(f.parked()[0].Reason), "access denied")
}

func TestARowForATopicWithAnInvalidNameIsParked(t *testing.T) {
	inEachWay(t, func(f *fixture) {
		expect.OK(f, f.stage(sender.Config{Topic: "my orders!"}, keyed("a")...).Commit())
		f.send(keyed("a")...)
		f.start(f.broker)
		f.settles(1, 0)
		f.holds("a")
	})
}
