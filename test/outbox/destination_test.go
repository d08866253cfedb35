package outbox_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// partner returns the fixture with another cluster, which has a topic of the same name.
func (f *fixture) partner() *fixture {
	other := *f
	other.url = testbed.Embedded(f).URL()
	other.broker = testbed.Open(f, other.url)
	expect.OK(f, broker.CreateTopic(f.ctx, other.broker, broker.Topic{Name: f.topic, Partitions: 3}))
	return &other
}

func (f *fixture) drains(destination string) {
	f.Helper()
	expect.Eventually(f, "the destination has no pending row", func() bool {
		return expect.Must(f.box.StatsByDestination(f.ctx))(f)[destination].Pending == 0
	})
}

func TestEachRowGoesToItsOwnClusterAndWaitsForNoOther(t *testing.T) {
	inEachWay(t, func(f *fixture) {
		partner, down := f.partner(), atomic.Bool{}
		down.Store(true)
		f.sendTo("partner", "a0", "a1")
		f.sendTo("", "a2")
		f.sendTo("ours", "a3")
		f.startTo(to(withHook(partner.broker, func(step, *broker.Message) error {
			if down.Load() {
				return broker.ErrUnavailable
			}
			return nil
		}), "partner"))
		f.startTo(to(f.broker, "ours", ""))
		f.drains("ours")
		f.holds("a2", "a3")
		expect.Equal(f, expect.Must(f.box.StatsByDestination(f.ctx))(f)["partner"].Pending, 2)

		down.Store(false)
		f.settles(0, 0)
		f.holds("a2", "a3")
		partner.holds("a0", "a1")
	})
}

func TestAParkedRowHoldsItsKeyOnItsOwnClusterOnly(t *testing.T) {
	inEachWay(t, func(f *fixture) {
		partner := f.partner()
		refusing := func(b broker.Broker) broker.Broker {
			return withHook(b, func(_ step, m *broker.Message) error {
				if m != nil && string(m.Value) == "a-bad" {
					return broker.ErrTooLarge
				}
				return nil
			})
		}
		f.startTo(to(refusing(f.broker), "created"), to(f.broker, "changed"))
		f.startTo(to(refusing(partner.broker), "partner"))
		f.sendTo("created", "a-bad")
		f.sendTo("changed", "a1", "b0")
		f.sendTo("partner", "a2", "a-bad", "a3")
		f.settles(2, 2)
		f.holds("b0")
		partner.holds("a2")

		parked := f.parked()
		expect.Equal(f, []string{parked[0].Destination, parked[1].Destination}, []string{"created", "partner"})
		expect.OK(f, f.box.Discard(f.ctx, parked[0].ID))
		f.settles(1, 1)
		f.holds("a1", "b0")
		partner.holds("a2")
	})
}

func TestAKeyKeepsItsOrderAcrossTargets(t *testing.T) {
	inEachWay(t, func(f *fixture) {
		random, values := rand.New(rand.NewPCG(1, 12)), sequence("abc", 12)
		for _, value := range values {
			f.sendTo([]string{"x", "y", "z"}[random.IntN(3)], value)
		}
		var calls atomic.Int32
		flaky := withHook(f.broker, func(at step, _ *broker.Message) error {
			if at == beforeProduce && calls.Add(1)%7 == 0 {
				return broker.ErrUnavailable
			}
			return nil
		})
		f.startTo(to(flaky, "x"), to(f.broker, "y", "z"))
		f.settles(0, 0)
		f.holds(values...)
	})
}

func TestABatchIsRecoveredWhenItsDestinationsAreRegrouped(t *testing.T) {
	for _, at := range []step{beforeCommit, afterCommit} {
		t.Run(string(at), func(t *testing.T) {
			exactlyOnce(t, func(f *fixture) {
				f.sendTo("x", "a0")
				f.sendTo("y", "b0")
				f.crashWith(at, "x", "y")
				f.sendTo("y", "b1")
				f.startTo(to(f.broker, "y"))
				f.drains("y")
				f.sendTo("x", "a1")
				f.startTo(to(f.broker, "w", "x"))
				f.settles(0, 0)
				f.holds("a0", "a1", "b0", "b1")
			})
		})
	}
}

func TestABatchIsRecoveredWhenOneOfItsDestinationsGivesUpTransactions(t *testing.T) {
	exactlyOnce(t, func(f *fixture) {
		f.sendTo("orders", "a0")
		f.crashWith(afterCommit, "audit", "orders")
		f.startTo(outbox.Target{Broker: f.broker, Destinations: []string{"audit"}, AtLeastOnce: true}, to(f.broker, "orders"))
		f.settles(0, 0)
		f.holds("a0")
	})
}

func TestEachDoubtIsResolvedByItself(t *testing.T) {
	exactlyOnce(t, func(f *fixture) {
		f.cfg.ID = testbed.Name()
		for destination, at := range map[string]step{"a": beforeCommit, "b": afterCommit} {
			f.sendTo(destination, destination)
			f.crashWith(at, destination)
			lost := *f
			lost.cfg.ID += "-" + destination
			lost.forget()
			err := f.box.RelayTo(f.ctx, f.cfg, to(f.broker, destination))
			expect.Is(f, err, outbox.ErrInDoubt)
			expect.Says(f, err, fmt.Sprintf("destination %q", destination))
		}
		expect.Says(f, f.box.Resolve(f.ctx, true), "use ResolveFor")
		expect.OK(f, f.box.ResolveFor(f.ctx, "b", true))
		expect.OK(f, f.box.Resolve(f.ctx, false))
		f.startTo(to(f.broker, "a", "b"))
		f.settles(0, 0)
		f.holds("a", "b")
	})
}

func TestSendersWithoutADestinationCannotUseTwoClusters(t *testing.T) {
	f := newFixture(t, sqlite(t))
	partner := f.partner()
	send := func(b broker.Broker, destination string) error {
		s := expect.Must(sender.New(b, sender.Config{Topic: f.topic, Destination: destination}))(t)
		tx := expect.Must(f.db.BeginTx(f.ctx, nil))(t)
		return errors.Join(s.SendIn(f.ctx, f.box.In(tx), keyed("a")[0]), tx.Commit())
	}
	expect.OK(t, send(f.broker, ""))
	expect.OK(t, send(testbed.Open(t, f.url), ""))
	expect.Is(t, send(partner.broker, ""), outbox.ErrTwoClusters)
	expect.OK(t, send(partner.broker, "partner"))
	expect.Says(t, send(partner.broker, "\x00"), "NUL")
	expect.Is(t, f.box.Relay(f.ctx, partner.broker, f.cfg), outbox.ErrTwoClusters)
	partner.holds()
}

// lines is a log that a test can wait on.
type lines chan string

func (l lines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

func TestRowsThatNoRelayTakesAreReported(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, d database) {
		f, log := newFixture(t, d), make(lines, 1)
		f.cfg.Takeover, f.cfg.Logger = 100*time.Millisecond, slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelError}))
		for _, destination := range []string{"a", "ours", "renamed"} {
			f.sendTo(destination, "a")
		}
		f.startTo(to(f.broker, "ours"))
		expect.Says(t, errors.New(expect.Receive(t, log)), `[\"a\",\"renamed\"]`)
	})
}

func TestMistakenTargetsAreNamed(t *testing.T) {
	f := newFixture(t, sqlite(t))
	for want, targets := range map[string][]outbox.Target{
		"no target":      nil,
		"no destination": {to(f.broker)},
		"no broker":      {to(nil, "a")},
		"twice":          {to(f.broker, "a"), to(f.broker, "b", "a")},
		"longer":         {to(f.broker, strings.Repeat("x", 201))},
	} {
		expect.Says(t, f.box.RelayTo(f.ctx, f.cfg, targets...), want)
	}
}

type (
	wrapped   struct{ broker.Broker }
	unwrapped struct{ broker.Broker }
)

func (u unwrapped) Unwrap() broker.Broker { return u.Broker }

func TestExactlyOnceIsNeverGivenUpSilently(t *testing.T) {
	f := newFixture(t, sqlite(t))
	url := testbed.KafkaURL(t)
	f.use(testbed.Open(t, url))
	weak := testbed.Open(t, url+"?acks=leader")
	for _, b := range []broker.Broker{wrapped{f.broker}, wrapped{weak}, unwrapped{wrapped{f.broker}}} {
		err := f.box.Relay(f.ctx, b, f.cfg)
		expect.Is(t, err, outbox.ErrNoTransactions)
		expect.Says(t, err, "Unwrap")
	}

	// Only a transaction leaves a batch number behind.
	for _, c := range []struct {
		broker      broker.Broker
		atLeastOnce bool
	}{{weak, false}, {unwrapped{f.broker}, false}, {unwrapped{unwrapped{weak}}, false}, {wrapped{f.broker}, true}} {
		f.cfg.ID, f.cfg.AtLeastOnce = testbed.Name(), c.atLeastOnce
		f.send(keyed("a")...)
		stop := f.start(c.broker)
		f.settles(0, 0)
		stop()
		expect.Equal(t, len(expect.Must(f.broker.Committed(f.ctx, f.cfg.ID, f.topic))(t)) == 0, c.atLeastOnce)
	}
}

type withoutTransactions struct{ broker.Broker }

func (withoutTransactions) OpenTxProducer(context.Context, string, time.Duration) (broker.TxProducer, error) {
	return nil, errors.ErrUnsupported
}

func TestABackendThatRefusesTransactionsEndsTheRelay(t *testing.T) {
	f := newFixture(t, sqlite(t))
	f.send(keyed("a")...)
	expect.Is(t, f.box.Relay(f.ctx, withoutTransactions{f.broker}, f.cfg), outbox.ErrNoTransactions)
	f.holds()
}

func TestTheSendersBrokerSetsTheSizeLimit(t *testing.T) {
	f := newFixture(t, sqlite(t))
	for _, c := range []struct{ outbox, broker, limit int }{{0, 5000, 5000}, {0, 3 << 20, 3 << 20}, {2000, 5000, 2000}, {9000, 5000, 5000}} {
		box := expect.Must(outbox.Open(f.ctx, f.db, outbox.Config{Dialect: outbox.SQLite, MaxMessageBytes: c.outbox}))(t)
		b := testbed.Open(t, fmt.Sprint(testbed.KafkaURL(t), "?max_message_bytes=", c.broker))
		s, tx := expect.Must(sender.New(b, sender.Config{Topic: f.topic}))(t), expect.Must(f.db.BeginTx(f.ctx, nil))(t)
		expect.OK(t, s.SendIn(f.ctx, box.In(tx), sender.Message{Value: make([]byte, c.limit-500)}))
		expect.Is(t, s.SendIn(f.ctx, box.In(tx), sender.Message{Value: make([]byte, c.limit)}), broker.ErrTooLarge)
		expect.OK(t, tx.Rollback())
	}
}

func TestRowsArriveOnATopicThatTakesNoOldMessages(t *testing.T) {
	url := expect.Env(t, testbed.KafkaEnv)
	inEachWay(t, func(f *fixture) {
		if !f.broker.Caps().ClientTime {
			f.Skip("SKIPPED: this backend gives messages their time itself")
		}
		f.topic = testbed.Name()
		limit := map[string]*string{"message.timestamp.before.max.ms": new("60000")}
		expect.Must(kadm.NewClient(testbed.KafkaClient(f, url)).CreateTopic(f.ctx, 1, 1, limit, f.topic))(f)
		expect.OK(f, broker.CreateTopic(f.ctx, f.broker, broker.Topic{Name: f.topic})) // waits until it takes messages
		yesterday := time.Now().Add(-24 * time.Hour)
		f.insertV1("a0", yesterday, yesterday)
		f.insertV1("b0", yesterday.Add(-time.Hour), yesterday) // a time of its own, which isn't ours to change
		f.send(keyed("a1")...)
		f.send(sender.Message{Key: []byte("c"), Time: yesterday})
		f.exec(fmt.Sprint(`UPDATE waybill_outbox SET created = `, yesterday.UnixMilli()))
		f.start(f.broker)
		f.settles(2, 0)
		f.holds("a0", "a1")
	})
}
