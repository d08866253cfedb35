package inbox_test

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/consumer/inbox"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/databases"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestABacklogSharesTransactionsAndTheGroupFollows(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		first, second := events(50, "a", "b"), events(20, "c")
		f.put(0, first...)
		f.put(1, second...)
		var transactions sync.Map
		r := f.run(func(ctx context.Context, tx *sql.Tx, d consumer.Delivery) error {
			transactions.Store(tx, true)
			return f.apply(ctx, tx, d)
		})
		f.applies(slices.Concat(first, second)...)
		count := 0
		transactions.Range(func(_, _ any) bool { count++; return true })
		if count > 60 {
			f.Errorf("120 messages took %d transactions", count)
		}
		f.mirrors(100)
		f.put(2, "d.0")
		f.applies(slices.Concat(first, second, []string{"d.0"})...)
		r.stop()
		expect.Equal(f, r.Health().Handled, 121)
	})
}

func TestTheRowDecidesAndNotTheGroupsOffset(t *testing.T) {
	all := events(30, "a")
	for name, offset := range map[string]int64{"behind": 3, "ahead": 25} {
		t.Run(name, func(t *testing.T) {
			f := onSQLite(t)
			f.put(0, all[:10]...)
			r := f.run(f.apply)
			f.applies(all[:10]...)
			r.stop()
			f.put(0, all[10:]...)
			expect.OK(t, f.broker.Commit(f.ctx, f.reader.Group, broker.Offsets{{Topic: f.topic}: offset}))
			f.run(f.apply)
			f.applies(all...)
			f.mirrors(30)
		})
	}
}

func TestAGroupThatHasRunWithoutAnInboxGoesOnAtItsOffset(t *testing.T) {
	f := onSQLite(t)
	f.put(0, events(5, "a")...)
	expect.OK(t, f.broker.Commit(f.ctx, f.reader.Group, broker.Offsets{{Topic: f.topic}: 3}))
	f.run(f.apply)
	f.applies("a.3", "a.4")
}

func TestADatabaseThatHasLostTheRowIsAGap(t *testing.T) {
	f := onSQLite(t)
	f.put(0, "a.0", "a.1")
	r := f.run(f.apply)
	f.applies("a.0", "a.1")
	r.stop()
	f.exec(`DELETE FROM waybill_inbox`)
	f.put(0, "a.2")
	err := expect.Receive(t, f.run(f.apply).ended)
	expect.Is(t, err, broker.ErrGap)
	expect.Says(t, err, "position that it stored is missing")

	f.reader.AcceptGap = true
	r = f.run(f.apply)
	f.applies("a.0", "a.1", "a.2")
	f.exec(`DELETE FROM waybill_inbox`)
	f.put(0, "a.3")
	expect.Says(t, expect.Receive(t, r.ended), "has been deleted")
}

func TestCommitsThatTheDatabaseLosesAreAppliedAgain(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		all := events(12, "a")
		f.put(0, all[:10]...)
		f.run(f.apply)
		f.applies(all[:10]...)
		f.mirrors(10)
		// As a failover to a replica that was behind would.
		tx := expect.Must(f.db.BeginTx(f.ctx, nil))(f)
		expect.Must(tx.Exec(`UPDATE waybill_inbox SET next_offset = 4, revision = 7 WHERE topic_partition = 0`))(f)
		expect.Must(tx.Exec(`DELETE FROM effects WHERE event > 'a.3'`))(f)
		expect.OK(f, tx.Commit())
		f.put(0, all[10:]...)
		f.applies(all...)
	})
}

func TestTwoReplicasThatBothOwnAPartitionApplyEachMessageOnce(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		// With a partition, neither joins the group, so only the compare-and-set keeps them apart.
		f.reader.Partition, f.reader.Commit, f.cfg.MaxBatch = new(int32), consumer.None, 3
		f.cfg.Backoff, f.cfg.MaxBackoff = time.Millisecond, time.Millisecond
		f.fail("a.1", "b.7")
		f.run(f.apply)
		f.runBatch(f.applyAll)
		all := events(15, "a", "b", "c")
		for part := range slices.Chunk(all, 9) {
			f.put(0, part...)
		}
		f.keeps(2, 13+7)
		f.failing.Clear()
		f.applies(all...)
		f.keeps(0, 0)
	})
}

func TestMessagesThatAreGoneAreAGapOnlyIfTheRowIsBeforeThem(t *testing.T) {
	t.Parallel()
	f := newFixture(t, databases.SQLite(t))
	f.url = testbed.KafkaURL(t)
	f.broker = testbed.Open(t, f.url)
	f.topic = testbed.Topic(t, f.broker, 1)
	f.reader.Topics = []string{f.topic}
	all, partition := events(20, "a"), broker.Partition{Topic: f.topic}
	f.put(0, all[:10]...)
	r := f.run(f.apply)
	f.applies(all[:10]...)
	r.stop()

	expect.OK(t, f.broker.Commit(f.ctx, f.reader.Group, broker.Offsets{partition: 2}))
	f.put(0, all[10:12]...)
	testbed.Admin(t, f.url).DeleteBefore(partition, 10)
	r = f.run(f.apply)
	f.applies(all[:12]...)
	r.stop()

	f.put(0, all[12:]...)
	expect.OK(t, f.broker.Commit(f.ctx, f.reader.Group, broker.Offsets{partition: 20}))
	testbed.Admin(t, f.url).DeleteBefore(partition, 15)
	gap, _ := errors.AsType[*broker.GapError](expect.Receive(t, f.run(f.apply).ended))
	expect.Equal(t, gap, &broker.GapError{Partition: partition, From: 12, To: 15})

	f.reader.AcceptGap = true
	r = f.run(f.apply)
	f.applies(slices.Concat(all[:12], all[15:])...)
	r.stop()

	testbed.Admin(t, f.url).Remake(f.topic, f.messages(0, "b.0", "b.1")...)
	f.reader.AcceptGap = false
	f.run(f.apply)
	f.applies(slices.Concat(all[:12], all[15:], []string{"b.0", "b.1"})...)
}

func (f *fixture) putWithIDs(pairs ...string) {
	for pair := range slices.Chunk(pairs, 2) {
		m := f.messages(0, pair[0])[0]
		m.Headers = []broker.Header{{Key: outbox.IDHeader, Value: []byte(pair[1])}}
		testbed.Put(f, f.broker, m)
	}
}

func TestARelaysRepeatsAreDropped(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.fail("b.0")
		f.putWithIDs("a.0", "1", "a.1", "2", "a.1", "2", "b.0", "3", "b.1", "4", "b.0", "3", "b.1", "4")
		r := f.run(f.apply)
		f.mirrors(7)
		r.stop()
		// The same event with a new id is no repeat, nor is another event with an id that was passed on.
		f.putWithIDs("a.0", "1", "a.1", "5", "a.2", "5")
		f.run(f.apply)
		f.keeps(1, 1)
		f.failing.Clear()
		expect.OK(f, f.in.RetryAll(f.ctx))
		f.applies("a.0", "a.1", "a.1", "a.2", "b.0", "b.1")
	})
}

func TestIDsAreKeptForTheStatedTime(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		count := func() (n int) {
			expect.OK(f, f.db.QueryRowContext(f.ctx, `SELECT count(*) FROM waybill_inbox_ids`).Scan(&n))
			return n
		}
		f.putWithIDs("a.0", "1", "a.1", "2")
		r := f.run(f.apply)
		f.applies("a.0", "a.1")
		r.stop()
		f.exec(`UPDATE waybill_inbox_ids SET created = created + 3600000`) // their time isn't over during the test
		f.cfg.KeepIDs = 100 * time.Millisecond
		f.putWithIDs("a.2", "3")
		f.run(f.apply)
		f.applies(events(3, "a")...)
		expect.Eventually(f, "the id whose time is over is purged", func() bool {
			f.put(0, "b.0")
			return count() < 3
		})
		expect.Equal(f, count(), 2)
	})
}

func TestAChainOfServicesIsExactlyOnce(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		box := expect.Must(outbox.Setup(f.ctx, f.db, outbox.Config{Dialect: f.Dialect}))(f)
		next := testbed.Topic(f, f.broker, 2)
		out := expect.Must(sender.New(f.broker, sender.Config{Topic: next}))(f)
		ctx, cancel := context.WithCancel(f.ctx)
		relayed := expect.Go(func() error { return box.Relay(ctx, f.broker, outbox.RelayConfig{PollInterval: 10 * time.Millisecond}) })
		defer func() { cancel(); expect.OK(f, expect.Receive(f, relayed)) }()

		all := events(10, "a", "b", "c")
		f.put(0, all...)
		f.cfg.Backoff = time.Millisecond
		var calls atomic.Int64
		f.run(func(ctx context.Context, tx *sql.Tx, d consumer.Delivery) error {
			err := out.SendIn(ctx, box.In(tx), sender.Message{Key: d.Key, Value: d.Value})
			if err == nil && string(d.Value) == "b.4" && calls.Add(1) < 5 {
				return errNoStock
			}
			return err
		})
		// The same group: its other handler must get none of the first one's parked messages.
		f.reader.Topics = []string{next}
		f.run(f.apply)
		f.applies(all...)
	})
}

func TestAHandlerThatEndsTheTransactionStopsTheRunAndNothingIsLostOrDoubled(t *testing.T) {
	for name, end := range map[string]func(*sql.Tx) error{"commit": (*sql.Tx).Commit, "rollback": (*sql.Tx).Rollback} {
		t.Run(name, func(t *testing.T) {
			onEachDatabase(t, func(f *fixture) {
				all := events(12, "a")
				ending := func(event string) inbox.Handler {
					return func(ctx context.Context, tx *sql.Tx, d consumer.Delivery) error {
						err := f.apply(ctx, tx, d)
						if string(d.Value) == event {
							return end(tx)
						}
						return err
					}
				}
				f.put(0, all...)
				expect.Says(f, expect.Receive(f, f.run(ending("a.4")).ended), "@4: the handler committed or rolled back")

				f.fail("a.6")
				r := f.run(f.apply)
				f.keeps(1, 5)
				r.stop()
				f.failing.Clear()
				expect.OK(f, f.in.RetryAll(f.ctx))
				expect.Says(f, expect.Receive(f, f.run(ending("a.7")).ended), "@7: the handler committed or rolled back")
				f.run(f.apply)
				f.applies(all...)
				f.keeps(0, 0)
			})
		})
	}
}

func TestAMatcherPicksTheMessagesAndItsFailureParksOne(t *testing.T) {
	f := onSQLite(t)
	f.cfg.Matcher = matchers.Func(func(m *broker.Message, _ struct{}) (matchers.Verdict, error) {
		if string(m.Value) == "b.1" {
			return matchers.Verdict{}, errors.New("unreadable")
		}
		return matchers.Verdict{Match: !strings.HasSuffix(string(m.Value), ".0")}, nil
	})
	f.put(0, events(3, "a", "b")...)
	f.runBatch(f.applyAll)
	expect.Says(t, errors.New(f.keeps(1, 1)[0].Reason), "unreadable")
	f.applies("a.1", "a.2")
}

func TestARunningHandlerDrainsAtShutdown(t *testing.T) {
	f := onSQLite(t)
	f.put(0, "a.0", "a.1")
	entered, release := make(chan struct{}), make(chan struct{})
	r := f.run(func(ctx context.Context, tx *sql.Tx, d consumer.Delivery) error {
		close(entered)
		<-release
		return f.apply(ctx, tx, d)
	})
	expect.Receive(t, entered)
	r.cancel()
	close(release)
	r.stop()
	expect.Equal(t, f.effects(), []string{"a.0"})
	f.mirrors(1)
}

func TestBadSettingsAreRefused(t *testing.T) {
	f := onSQLite(t)
	for want, cfg := range map[string]inbox.Config{
		"negative":           {Dialect: inbox.SQLite, MaxBatch: -1},
		"unknown dialect":    {Dialect: 99},
		"tables are missing": {Dialect: inbox.SQLite, Table: "other"},
		"Config.Dialect":     {},
	} {
		_, err := inbox.Open(f.ctx, f.db, cfg)
		expect.Says(t, err, want)
	}
	expect.Says(t, expect.Receive(t, f.run(nil).ended), "handler is nil")
	f.reader.Group = ""
	expect.Says(t, expect.Receive(t, f.run(f.apply).ended), "needs a group")
	f.exec(`UPDATE waybill_inbox_state SET version = 2`)
	_, err := inbox.Open(f.ctx, f.db, f.cfg)
	expect.Is(t, err, inbox.ErrVersion)
}

func TestTheDDLMakesTablesThatWork(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.cfg.Table = `Odd "name`
		for statement := range strings.SplitSeq(strings.TrimSuffix(expect.Must(inbox.DDL(f.cfg))(f), ";\n"), ";\n") {
			f.exec(statement)
		}
		f.in = expect.Must(inbox.Open(f.ctx, f.db, f.cfg))(f)
		f.fail("a.0")
		f.putWithIDs("a.0", "1", "b.0", "2")
		f.run(f.apply)
		expect.OK(f, f.in.Discard(f.ctx, f.keeps(1, 0)[0].ID))
		f.applies("b.0")
	})
}
