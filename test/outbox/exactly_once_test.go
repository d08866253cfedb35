package outbox_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// crashAt runs a relay up to a step of its first batch, and leaves the outcome unknown.
func (f *fixture) crashAt(at step) { f.crashWith(at, "") }

func (f *fixture) crashWith(at step, destinations ...string) {
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	crashing := withHook(f.broker, onceAt(at, func() error { cancel(); return broker.ErrOutcomeUnknown }))
	expect.OK(f, f.box.RelayTo(ctx, f.cfg, to(crashing, destinations...)))
	expect.OK(f, f.ctx.Err())
}

func TestACommitWithAnUnknownOutcomeIsRecovered(t *testing.T) {
	for _, at := range []step{beforeCommit, afterCommit} {
		for _, nextID := range []string{"", testbed.Name()} {
			t.Run(fmt.Sprint(at, ", new id ", nextID != ""), func(t *testing.T) {
				exactlyOnce(t, func(f *fixture) {
					f.send(keyed("a0", "a1")...)
					f.crashAt(at)
					expect.Equal(f, f.stats().Pending, 2)
					f.send(keyed("a2")...)
					f.cfg.ID = nextID
					f.start(f.broker)
					f.settles(0, 0)
					f.holds("a0", "a1", "a2")
				})
			})
		}
	}
}

func TestAFrozenReplicaThatWakesDoesNoHarm(t *testing.T) {
	for _, at := range []step{beforeFence, beforeReadBack, beforeNumbering, beforeProduce, beforeCommit, afterCommit} {
		t.Run(string(at), func(t *testing.T) {
			exactlyOnce(t, func(f *fixture) {
				f.send(keyed("a0", "a1")...)
				if at == beforeReadBack {
					f.crashAt(beforeCommit)
				}
				freeze := func(at step) (b broker.Broker, frozen chan struct{}, wake func()) {
					frozen, woken := make(chan struct{}), make(chan struct{})
					return withHook(f.broker, onceAt(at, func() error {
						close(frozen)
						select {
						case <-woken:
						case <-f.ctx.Done():
						}
						return nil
					})), frozen, sync.OnceFunc(func() { close(woken) })
				}
				f.cfg.Takeover = time.Hour // so that it doesn't renew its lock while frozen
				sleeper, asleep, wakeSleeper := freeze(at)
				logger, sleeperWarnings := f.cfg.Logger, make(lines, 1)
				f.cfg.Logger = slog.New(slog.NewTextHandler(sleeperWarnings, &slog.HandlerOptions{Level: slog.LevelWarn}))
				stopSleeper := f.start(sleeper)
				f.cfg.Logger = logger
				expect.Receive(f, asleep)
				f.exec(`UPDATE waybill_outbox_relays SET turn_ends = 0`)

				// It wakes when its successor has committed a batch, and has yet to delete the rows.
				f.send(keyed("a2")...)
				successor, committed, wakeSuccessor := freeze(afterCommit)
				f.start(successor)
				expect.Receive(f, committed)
				for len(sleeperWarnings) > 0 { // from before it froze
					<-sleeperWarnings
				}
				wakeSleeper()
				expect.Receive(f, sleeperWarnings) // its term has ended
				stopSleeper()
				wakeSuccessor()

				f.send(keyed("a3")...)
				f.settles(0, 0)
				f.holds("a0", "a1", "a2", "a3")
			})
		})
	}
}

// forget deletes the relay's batch number from the broker, as the retention of offsets would.
func (f *fixture) forget() {
	expect.Eventually(f, "the number is gone", func() bool {
		expect.Must(kadm.NewClient(testbed.KafkaClient(f, f.url)).DeleteGroups(f.ctx, f.cfg.ID))(f)
		return len(expect.Must(f.broker.Committed(f.ctx, f.cfg.ID, f.topic))(f)) == 0
	})
}

func TestALostNumberStopsTheRelayUntilResolved(t *testing.T) {
	for _, at := range []step{beforeCommit, afterCommit} {
		t.Run(string(at), func(t *testing.T) {
			exactlyOnce(t, func(f *fixture) {
				f.cfg.ID = testbed.Name()
				f.send(keyed("a0")...)
				f.crashAt(at)
				expect.Says(f, f.box.Resolve(f.ctx, true), "no batch is in doubt")
				f.forget()
				f.send(keyed("a1")...)
				for range 2 {
					expect.Is(f, f.box.Relay(f.ctx, f.broker, f.cfg), outbox.ErrInDoubt)
				}
				expect.Equal(f, f.stats().Pending, 2)

				expect.OK(f, f.box.Resolve(f.ctx, at == afterCommit))
				f.start(f.broker)
				f.settles(0, 0)
				f.holds("a0", "a1")
			})
		})
	}
}

func TestALostNumberIsHarmlessWithNoBatchInDoubt(t *testing.T) {
	exactlyOnce(t, func(f *fixture) {
		f.cfg.ID = testbed.Name()
		f.send(keyed("a0")...)
		stop := f.start(f.broker)
		f.settles(0, 0)
		stop()
		f.forget()
		f.send(keyed("a1")...)
		f.crashAt(beforeCommit)
		f.start(f.broker)
		f.settles(0, 0)
		f.holds("a0", "a1")
	})
}

func TestTheTopicThatHoldsTheNumberCanBeDeleted(t *testing.T) {
	exactlyOnce(t, func(f *fixture) {
		f.start(f.broker)
		f.send(keyed("a")...)
		f.settles(0, 0)
		expect.Must(kadm.NewClient(testbed.KafkaClient(f, f.url)).DeleteTopic(f.ctx, f.topic))(f)
		f.use(f.broker)
		f.send(keyed("b")...)
		f.settles(0, 0)
		f.holds("b")
	})
}

func TestBatchesShrinkUntilTheyFitTheTimeOut(t *testing.T) {
	exactlyOnce(t, func(f *fixture) {
		values, produced, largest := sequence("ab", 10), 0, 0
		f.send(keyed(values...)...)
		stop := f.start(withHook(f.broker, func(at step, _ *broker.Message) error {
			switch at {
			case beforeFence:
				produced = 0
			case beforeProduce:
				produced++
			case beforeCommit:
				if produced > 10 {
					return broker.ErrTxTimeout
				}
				largest, produced = max(largest, produced), 0
			}
			return nil
		}))
		f.settles(0, 0)
		f.holds(values...)
		stop()
		expect.Equal(f, largest, 10) // 20, then 5, and they grow again
	})
}
