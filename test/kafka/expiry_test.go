package kafka_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	_ "modernc.org/sqlite"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// An expiryFixture is a topic with two partitions, on a server that soon forgets idle ids.
type expiryFixture struct {
	*testing.T
	ctx       context.Context
	broker    broker.Broker
	admin     testbed.KafkaAdmin
	topic, id string
	sender    *sender.Sender
}

var expiryCases = map[string]func(*expiryFixture){
	"a pool goes on":                               (*expiryFixture).poolGoesOn,
	"a rollback succeeds":                          (*expiryFixture).rollbackSucceeds,
	"a consumer's loop goes on":                    (*expiryFixture).consumerGoesOn,
	"an outbox relay goes on":                      (*expiryFixture).relayGoesOn,
	"a transaction's first message comes late":     (*expiryFixture).firstMessageComesLate,
	"half a transaction is never stored":           (*expiryFixture).halfIsNeverStored,
	"a replica that was fenced earlier stays away": (*expiryFixture).fencedBeforeExpiry,
}

func runExpiryCases(t *testing.T, url string, cases map[string]func(*expiryFixture)) {
	// They all wait, so they run at once, whatever -parallel says.
	var running sync.WaitGroup
	for name, test := range cases {
		running.Go(func() {
			t.Run(name, func(t *testing.T) {
				b := &expiryFixture{T: t, ctx: expect.Context(t), admin: testbed.Admin(t, url), id: testbed.Name()}
				b.broker = testbed.Open(t, url+"?refresh_interval=100ms")
				b.topic = testbed.Topic(t, b.broker, 2)
				b.sender = testbed.Closing(t, expect.Must(sender.New(b.broker, sender.Config{Topic: b.topic, Key: "k"}))(t))
				test(b)
			})
		})
	}
	running.Wait()
}

func TestExpiredIDsOnKafka(t *testing.T) {
	t.Parallel()
	url, _ := testbed.OwnKafka(t,
		"transactional.id.expiration.ms=4000", "transaction.remove.expired.transaction.cleanup.interval.ms=200",
		"producer.id.expiration.ms=1000", "producer.id.expiration.check.interval.ms=200",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms=200")
	runExpiryCases(t, url, expiryCases)
	// kfake gives an id the same producer id each time, and a partition of its never forgets one.
	runExpiryCases(t, url, map[string]func(*expiryFixture){
		"a replica whose id was taken later stays away": (*expiryFixture).takenAfterExpiry,
		"a producer that its partition forgot goes on":  (*expiryFixture).forgottenProducerGoesOn,
	})
}

func TestExpiredIDsOnTheFake(t *testing.T) {
	t.Parallel()
	for name, versions := range map[string]*kversion.Versions{"Kafka 3": kversion.V3_7_0(), "Kafka 4": kversion.Stable()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := expect.Must(kfake.NewCluster(kfake.NumBrokers(1), kfake.MaxVersions(versions),
				kfake.BrokerConfigs(map[string]string{"transactional.id.expiration.ms": "3000"})))(t)
			t.Cleanup(cluster.Close)
			runExpiryCases(t, "kafka://"+cluster.ListenAddrs()[0], expiryCases)
		})
	}
}

func (b *expiryFixture) awaitExpiry() {
	expect.Eventually(b, "the ids have expired", func() bool {
		listed := expect.Must(b.admin.ListTransactions(b.ctx, nil, nil))(b)
		return !slices.ContainsFunc(listed.TransactionalIDs(), func(id string) bool { return strings.HasPrefix(id, b.id) })
	})
}

func (b *expiryFixture) pool() *sender.Transactions {
	return testbed.Closing(b, expect.Must(sender.NewTransactions(b.ctx, b.broker, sender.TxConfig{ID: b.id, Concurrency: 1}))(b))
}

func (b *expiryFixture) stage(tx sender.Parent, values ...string) (err error) {
	for _, value := range values {
		err = errors.Join(err, b.sender.SendIn(b.ctx, tx, sender.Message{Value: []byte(value)}))
	}
	return err
}

func (b *expiryFixture) do(pool *sender.Transactions, values ...string) error {
	return pool.Do(b.ctx, func(tx *sender.Tx) error { return b.stage(tx, values...) })
}

func (b *expiryFixture) holds(values ...string) {
	b.Helper()
	expect.Eventually(b, "the messages show", func() bool { return len(testbed.ReadAll(b, b.broker, b.topic)) >= len(values) })
	expect.Equal(b, testbed.Values(testbed.ReadAll(b, b.broker, b.topic)), values)
}

func (b *expiryFixture) poolGoesOn() {
	pool, values := b.pool(), testbed.Numbers(0, 603)
	expect.OK(b, b.do(pool, values[0]))
	b.awaitExpiry()
	calls := 0
	expect.OK(b, pool.Do(b.ctx, func(tx *sender.Tx) (err error) {
		calls++
		for _, value := range values[1:301] { // before, during and after the renewal
			err = errors.Join(err, b.stage(tx, value))
			time.Sleep(200 * time.Microsecond)
		}
		return err
	}))
	expect.Equal(b, calls, 1)
	expect.OK(b, b.do(pool, values[301:601]...))
	expect.OK(b, b.do(pool, values[601]))
	expect.OK(b, b.do(pool, values[602]))
	b.holds(values...)
}

func (b *expiryFixture) rollbackSucceeds() {
	pool := b.pool()
	b.awaitExpiry()
	for _, pause := range []time.Duration{0, 200 * time.Millisecond} {
		tx := expect.Must(pool.Begin(b.ctx))(b)
		expect.OK(b, b.stage(tx, "rolled back"))
		time.Sleep(pause)
		expect.OK(b, tx.Rollback(b.ctx))
	}
	expect.OK(b, b.do(pool, "a"))
	expect.OK(b, b.do(pool, "b"))
	b.holds("a", "b")
}

func (b *expiryFixture) consumerGoesOn() {
	pool, in := b.pool(), testbed.Topic(b, b.broker, 1)
	c := testbed.Closing(b, expect.Must(consumer.Open(b.ctx, b.broker, consumer.Config{
		Topics: []string{in}, Group: b.id, Commit: consumer.Transactional, Batch: consumer.Limits{MaxMessages: 1},
	}))(b))
	b.awaitExpiry()
	testbed.PutValues(b, b.broker, in, 0, "dropped", "a", "b", "dropped")
	for seen := 0; seen < 4; {
		batch := expect.Must(c.Poll(b.ctx))(b)
		seen += len(batch.Messages)
		kept := slices.DeleteFunc(testbed.Values(batch.Messages), func(value string) bool { return value == "dropped" })
		expect.OK(b, pool.Do(b.ctx, func(tx *sender.Tx) error { return errors.Join(b.stage(tx, kept...), tx.Consume(batch)) }))
	}
	b.holds("a", "b")
	expect.Equal(b, expect.Must(b.broker.Committed(b.ctx, b.id, in))(b), broker.Offsets{{Topic: in}: 4})
}

func (b *expiryFixture) relayGoesOn() {
	db := expect.Must(sql.Open("sqlite", filepath.Join(b.TempDir(), "shop.db")+"?_pragma=busy_timeout(60000)&_pragma=journal_mode(wal)"))(b)
	defer db.Close()
	box := expect.Must(outbox.Setup(b.ctx, db, outbox.Config{Dialect: outbox.SQLite}))(b)
	var warnings bytes.Buffer
	ctx, stop := context.WithCancel(b.ctx)
	defer stop()
	cfg := outbox.RelayConfig{ID: b.id, Logger: slog.New(slog.NewTextHandler(&warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))}
	relay := expect.Go(func() error { return box.Relay(ctx, b.broker, cfg) })
	send := func(values ...string) {
		tx := expect.Must(db.BeginTx(b.ctx, nil))(b)
		expect.OK(b, errors.Join(b.stage(box.In(tx), values...), tx.Commit()))
	}
	send("a")
	b.holds("a")
	b.awaitExpiry()
	send("b", "c")
	b.holds("a", "b", "c")
	stop()
	expect.OK(b, expect.Receive(b, relay))
	expect.Equal(b, warnings.String(), "")
}

// That is how waybill send --transactional runs on a slow pipe.
func (b *expiryFixture) firstMessageComesLate() {
	expect.OK(b, b.pool().Do(b.ctx, func(tx *sender.Tx) error {
		b.awaitExpiry()
		return b.stage(tx, "a", "b")
	}))
	b.holds("a", "b")
}

func (b *expiryFixture) halfIsNeverStored() {
	p := beginWith(b.T, b.broker.(broker.Transactor), b.id, b.topic, time.Second)
	b.awaitExpiry()
	p.Produce(&broker.Message{Topic: b.topic, Value: []byte("the second half")}, broker.Route{}, func(error) {})
	err := p.Commit(b.ctx)
	expect.Is(b, err, broker.ErrTxTimeout)
	expect.Equal(b, broker.OutcomeOf(err), broker.NotStored)
	expect.OK(b, b.do(b.pool(), "b"))
	b.holds("b")
}

func (b *expiryFixture) fencedBeforeExpiry() {
	older, newer := b.pool(), b.pool()
	b.awaitExpiry()
	b.staysAway(older, newer)
}

func (b *expiryFixture) takenAfterExpiry() {
	older := b.pool()
	b.awaitExpiry()
	b.staysAway(older, b.pool())
}

func (b *expiryFixture) staysAway(older, newer *sender.Transactions) {
	for range 3 {
		expect.Is(b, b.do(older, "fenced"), broker.ErrFenced)
	}
	expect.OK(b, b.do(newer, "a"))
	expect.OK(b, b.do(newer, "b"))
	b.holds("a", "b")
}

func (b *expiryFixture) forgottenProducerGoesOn() {
	pool := b.pool()
	send := func(values ...string) {
		expect.Must(b.sender.Send(b.ctx, sender.Message{Value: []byte(values[0])}))(b)
		expect.OK(b, b.do(pool, values[1]))
		expect.OK(b, b.do(pool, values[2]))
	}
	send("a", "b", "c")
	expect.Eventually(b, "the partitions have forgotten their producers", func() bool {
		return len(expect.Must(b.admin.DescribeProducers(b.ctx, kadm.TopicsSet{b.topic: {0: {}, 1: {}}}))(b).SortedProducers()) == 0
	})
	send("d", "e", "f")
	b.holds("a", "b", "c", "d", "e", "f")
}

func TestARolledBackTransactionIsNotCalledUnknown(t *testing.T) {
	t.Parallel()
	cluster := expect.Must(kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders")))(t)
	t.Cleanup(cluster.Close)
	b := testbed.Open(t, "kafka://"+cluster.ListenAddrs()[0])
	p := beginWith(t, b.(broker.Transactor), testbed.Name(), "orders", time.Minute)
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.UnknownServerError})
	sent := make(chan error, 1)
	p.Produce(&broker.Message{Topic: "orders"}, broker.Route{}, func(err error) { sent <- err })
	for _, err := range []error{p.Commit(expect.Context(t)), expect.Receive(t, sent)} {
		expect.Is(t, err, kerr.UnknownServerError)
		expect.Equal(t, broker.OutcomeOf(err), broker.NotStored)
		if strings.Contains(err.Error(), broker.ErrOutcomeUnknown.Error()) {
			t.Errorf("%q contradicts its outcome", err)
		}
	}
}
