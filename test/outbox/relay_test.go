package outbox_test

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/databases"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/pgserver"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestOnlyCommittedRowsAreRelayed(t *testing.T) {
	inEachWay(t, func(f *fixture) {
		f.start(f.broker)
		expect.OK(f, f.stage(sender.Config{}, keyed("a0")...).Rollback())
		f.send(keyed("a1", "b0", "a2")...)
		f.settles(0, 0)
		f.holds("a1", "a2", "b0")
	})
}

func TestAMessageArrivesAsItWasSent(t *testing.T) {
	inEachWay(t, func(f *fixture) {
		at := time.Now().Add(-time.Hour).Truncate(time.Millisecond)
		headers := []broker.Header{{Key: "h", Value: []byte{0, 0xff}}, {Key: "g"}, {Key: "h", Value: []byte{}}}
		sent := []sender.Message{
			{Key: nil, Value: []byte{}, Partition: new(int32(0)), Headers: headers, Time: at},
			{Key: []byte{}, Value: nil, Partition: new(int32(2)), Headers: headers[1:], Time: at},
		}
		for _, key := range sequence("k", 10) {
			sent = append(sent, sender.Message{Key: []byte(key), Value: []byte("\x00\xff'"), Headers: headers[:0], Time: at})
		}
		expect.OK(f, f.stage(sender.Config{Hash: broker.CRC32}, sent...).Commit())
		f.start(f.broker)
		f.settles(0, 0)

		got := f.received()
		expect.Equal(f, len(got), len(sent))
		if got[0].Key != nil { // nil and empty sort alike
			got[0], got[1] = got[1], got[0]
		}
		for i, m := range got {
			want, last := sent[i], len(m.Headers)-1
			if want.Partition == nil {
				want.Partition = new(broker.CRC32.Partition(want.Key, 3))
			}
			expect.Equal(f, m.Headers[last].Key, outbox.IDHeader)
			expect.Equal(f, m.Time.Equal(at) || !f.broker.Caps().ClientTime, true)
			expect.Equal(f, sender.Message{Key: m.Key, Value: m.Value, Headers: m.Headers[:last], Partition: &m.Partition, Time: at}, want)
		}
	})
}

func TestARowThatCommitsLateIsNotSkipped(t *testing.T) {
	databases.EachServer(t, func(t *testing.T, d database) {
		f := newFixture(t, d)
		f.start(f.broker)
		four := f.stage(sender.Config{}, keyed("4")...)
		f.send(keyed("5")...)
		f.settles(0, 0)
		f.holds("5")
		expect.OK(t, four.Commit())
		f.settles(0, 0)
		f.holds("4", "5")
	})
}

func TestBDoesNotOvertakeAWhenAFailsOnce(t *testing.T) {
	for _, failure := range []error{broker.ErrUnavailable, broker.ErrOutcomeUnknown, broker.ErrTooLarge} {
		t.Run(failure.Error(), func(t *testing.T) {
			inEachWay(t, func(f *fixture) {
				f.send(keyed("kA")...)
				f.send(keyed("kB")...)
				failing := withHook(f.broker, onceAt(beforeProduce, func() error { return failure }))
				f.start(failing)
				f.start(failing)
				f.settles(0, 0)
				f.holds("kA", "kB")
			})
		})
	}
}

func TestARepeatHasTheSameID(t *testing.T) {
	f := newFixture(t, sqlite(t))
	f.cfg.AtLeastOnce = true
	f.send(keyed("a")...)
	var again atomic.Bool
	f.start(withHook(f.broker, func(_ step, m *broker.Message) error {
		if again.Swap(true) {
			return nil
		}
		testbed.Put(t, f.broker, *m)
		return broker.ErrOutcomeUnknown
	}))
	f.settles(0, 0)
	expect.Equal(t, len(testbed.ReadAll(t, f.broker, f.topic)), 2)
	f.holds("a")
}

func TestReplicasThatKeepTakingOverKeepOrder(t *testing.T) {
	inEachWay(t, func(f *fixture) {
		const keys, each = "abcdef", 16
		f.cfg.Takeover = 200 * time.Millisecond
		for range 3 {
			f.start(f.broker)
		}
		var writers sync.WaitGroup
		for _, key := range keys {
			writers.Go(func() {
				for i, m := range keyed(sequence(string(key), each)...) {
					f.send(m)
					time.Sleep(20 * time.Millisecond)
					if key == 'a' && i%4 == 0 {
						f.exec(`UPDATE waybill_outbox_relays SET turn_ends = 0`)
					}
				}
			})
		}
		writers.Wait()
		f.settles(0, 0)
		f.holds(sequence(keys, each)...)
	})
}

func TestABacklogOfLargeMessagesGoesInSeveralBatches(t *testing.T) {
	exactlyOnce(t, func(f *fixture) {
		for i := range 20 {
			f.send(sender.Message{Key: fmt.Append(nil, i), Value: make([]byte, 900_000)})
		}
		var commits atomic.Int32
		f.start(withHook(f.broker, func(at step, _ *broker.Message) error {
			if at == afterCommit {
				commits.Add(1)
			}
			return nil
		}))
		f.settles(0, 0)
		expect.Equal(f, []int{int(commits.Load()), len(f.received())}, []int{2, 20})
	})
}

func TestARelayThatStopsHandsOverAtOnce(t *testing.T) {
	inEachWay(t, func(f *fixture) {
		f.cfg.Takeover = time.Hour
		values := sequence("a", 300)
		f.send(keyed(values...)...)
		busy := make(chan struct{})
		stop := f.start(withHook(f.broker, onceAt(beforeProduce, func() error { close(busy); return nil })))
		expect.Receive(f, busy)
		stop()
		f.start(f.broker)
		f.settles(0, 0)
		f.holds(values...)
	})
}

func TestTheRelayGoesOnAfterABrokerOutage(t *testing.T) {
	inEachWay(t, func(f *fixture) {
		faulty, network := testbed.FaultyKafka(f, testbed.KafkaURL(f))
		f.use(faulty)
		f.start(faulty)
		values := sequence("a", 4)
		f.send(keyed(values[0])...)
		f.settles(0, 0)

		network.LoseReplyTo([]byte(outbox.IDHeader))
		f.send(keyed(values[1])...)
		expect.Eventually(f, "the reply is lost", func() bool { return network.Lost() == 1 })
		network.Down()
		f.send(keyed(values[2:]...)...)
		time.Sleep(300 * time.Millisecond)
		expect.Equal(f, f.stats().Pending >= 2, true)
		network.Heal()
		f.settles(0, 0)
		f.holds(values...)
	})
}

func TestARelayStopsOnTimeWhenTheBrokerIsSilent(t *testing.T) {
	for _, atLeastOnce := range []bool{true, false} {
		f := newFixture(t, sqlite(t))
		faulty, network := testbed.FaultyKafka(t, testbed.KafkaURL(t))
		f.use(faulty)
		f.cfg.AtLeastOnce = atLeastOnce
		f.send(keyed("a")...)
		silent := make(chan struct{})
		stop := f.start(withHook(faulty, onceAt(beforeProduce, func() error { network.Withhold(); close(silent); return nil })))
		expect.Receive(t, silent)
		expect.Sooner(t, 5*time.Second, stop) // 2 s for the batch and 1.5 s to clean up, against a time-out of a minute
		expect.Equal(t, f.stats().Pending, 1)
		network.Heal()
	}
}

func TestADatabaseCrashAfterTheBrokersCommitDoublesNothing(t *testing.T) {
	expect.Env(t, testbed.KafkaEnv)
	expect.Long(t)
	server, err := pgserver.Start(expect.Context(t))
	expect.Met(t, err)
	t.Cleanup(server.Close)
	// The relay must make its own commits last.
	f := newFixture(t, database{Dialect: outbox.PostgreSQL, Driver: "pgx", Source: server.URL() + "&synchronous_commit=off"})
	f.use(testbed.Open(t, testbed.KafkaURL(t)))
	f.exec(`ALTER SYSTEM SET wal_writer_delay = '10s'`)
	f.exec(`SELECT pg_reload_conf()`)
	f.send(keyed("a0", "a1")...)
	f.exec(`CHECKPOINT`)
	f.crashAfterTheBrokersCommit(server)
	f.holds("a0", "a1")
}

// crashAfterTheBrokersCommit starts a relay, and returns when it has sent every row.
func (f *fixture) crashAfterTheBrokersCommit(server interface {
	Stop()
	Resume(context.Context) error
}) {
	crashed := make(chan struct{})
	f.start(withHook(f.broker, onceAt(afterCommit, func() error { server.Stop(); close(crashed); return nil })))
	expect.Receive(f, crashed)
	expect.OK(f, server.Resume(f.ctx))
	expect.Eventually(f, "the pool has recovered", func() bool {
		stats, err := f.box.Stats(f.ctx)
		return err == nil && stats.Pending == 0
	})
}

func TestOneConnectionIsEnough(t *testing.T) {
	f := newFixture(t, sqlite(t))
	f.db = expect.Must(sql.Open("sqlite", f.Source))(t)
	t.Cleanup(func() { f.db.Close() })
	f.db.SetMaxOpenConns(1)
	f.box = expect.Must(outbox.Open(f.ctx, f.db, outbox.Config{Dialect: outbox.SQLite}))(t)
	f.start(f.broker)
	f.send(keyed("a")...)
	f.settles(0, 0)
	f.holds("a")
}

func TestAClosedBrokerEndsTheRelay(t *testing.T) {
	inEachWay(t, func(f *fixture) {
		f.send(keyed("a")...)
		expect.OK(f, f.broker.Close(f.ctx))
		expect.Is(f, f.box.Relay(f.ctx, f.broker, f.cfg), broker.ErrClosed)
		expect.Equal(f, f.stats().Pending, 1)
	})
}
