package inbox_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/consumer/inbox"
	_ "github.com/waybill-go/waybill/kafka/kafkago"
	"github.com/waybill-go/waybill/test/backends"
	"github.com/waybill-go/waybill/test/databases"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestMain(m *testing.M) { databases.Main(m) }

// A fixture is an inbox, a table of effects, and a topic with three partitions.
//
// A message's value is an event such as "a.0": its key, a dot and a number.
type fixture struct {
	*testing.T
	databases.DB
	ctx    context.Context
	db     *sql.DB
	cfg    inbox.Config
	in     *inbox.Inbox
	url    string
	broker broker.Broker
	topic  string
	reader consumer.Config

	clock   atomic.Int64 // orders the effects
	failing sync.Map     // maps an event to its handler's error
}

func onEachDatabase(t *testing.T, test func(*fixture)) {
	t.Parallel()
	databases.Each(t, func(t *testing.T, d databases.DB) { test(newFixture(t, d)) })
}

func onEachServer(t *testing.T, test func(*fixture)) {
	t.Parallel()
	databases.EachServer(t, func(t *testing.T, d databases.DB) { test(newFixture(t, d)) })
}

// onSQLite is for what no dialect has a part in.
func onSQLite(t *testing.T) *fixture {
	t.Parallel()
	return newFixture(t, databases.SQLite(t))
}

func onPostgreSQL(t *testing.T) *fixture {
	t.Parallel()
	return newFixture(t, databases.PostgreSQL(t))
}

func newFixture(t *testing.T, d databases.DB) *fixture {
	f := &fixture{T: t, DB: d, ctx: expect.Context(t), db: d.Connect(t), url: backends.URL(t)}
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	f.cfg = inbox.Config{Dialect: d.Dialect, Backoff: time.Hour, Logger: log}
	f.in = expect.Must(inbox.Setup(f.ctx, f.db, f.cfg))(t)
	f.exec(`CREATE TABLE effects (seq bigint PRIMARY KEY, event varchar(100) NOT NULL)`)
	f.broker = testbed.Open(t, f.url)
	f.topic = testbed.Topic(t, f.broker, 3)
	f.reader = consumer.Config{
		Topics: []string{f.topic}, Group: testbed.Name(), CommitInterval: 20 * time.Millisecond, MaxIdleSleep: 20 * time.Millisecond, Logger: log,
	}
	return f
}

func (f *fixture) exec(statement string) {
	f.Helper()
	expect.Must(f.db.ExecContext(f.ctx, statement))(f)
}

func keyOf(event string) string {
	key, _, _ := strings.Cut(event, ".")
	return key
}

// events returns n events for each key, with the keys in turn.
func events(n int, keys ...string) (all []string) {
	for i := range n {
		for _, key := range keys {
			all = append(all, fmt.Sprintf("%s.%d", key, i))
		}
	}
	return all
}

func keys(prefix string, n int) (all []string) {
	for i := range n {
		all = append(all, fmt.Sprint(prefix, i))
	}
	return all
}

func (f *fixture) messages(partition int32, events ...string) []broker.Message {
	messages := testbed.Messages(f.topic, partition, events...)
	for i, event := range events {
		messages[i].Key = []byte(keyOf(event))
	}
	return messages
}

func (f *fixture) put(partition int32, events ...string) {
	f.Helper()
	testbed.Put(f, f.broker, f.messages(partition, events...)...)
}

var errNoStock = errors.New("no stock")

func (f *fixture) fail(events ...string) {
	for _, event := range events {
		f.failing.Store(event, errNoStock)
	}
}

// apply is the usual handler. A failing event has its effect first, which must be rolled back.
func (f *fixture) apply(ctx context.Context, tx *sql.Tx, d consumer.Delivery) error {
	if _, err := tx.ExecContext(ctx, f.Bind(`INSERT INTO effects VALUES (?, ?)`), f.clock.Add(1), string(d.Value)); err != nil {
		return err
	}
	if err, fails := f.failing.Load(string(d.Value)); fails {
		return err.(error)
	}
	return nil
}

func (f *fixture) applyAll(ctx context.Context, tx *sql.Tx, batch []consumer.Delivery) error {
	for _, d := range batch {
		if err := f.apply(ctx, tx, d); err != nil {
			return err
		}
	}
	return nil
}

// A replica is a running inbox.
type replica struct {
	*consumer.Consumer
	ended  <-chan error
	cancel func()
	stop   func() // checks that it ends well
}

func (f *fixture) launch(run func(context.Context, *inbox.Inbox, *consumer.Consumer) error) replica {
	f.Helper()
	in := expect.Must(inbox.Open(f.ctx, f.db, f.cfg))(f)
	c := expect.Must(consumer.Open(f.ctx, f.broker, f.reader))(f)
	ctx, cancel := context.WithCancel(context.WithoutCancel(f.ctx))
	ended := make(chan error, 1)
	go func() { ended <- run(ctx, in, c); close(ended) }()
	stop := func() { cancel(); expect.OK(f, expect.Receive(f, ended)) }
	f.Cleanup(stop)
	return replica{c, ended, cancel, stop}
}

func (f *fixture) run(handle inbox.Handler) replica {
	f.Helper()
	return f.launch(func(ctx context.Context, in *inbox.Inbox, c *consumer.Consumer) error { return in.Run(ctx, c, handle) })
}

func (f *fixture) runBatch(handle inbox.BatchHandler) replica {
	f.Helper()
	return f.launch(func(ctx context.Context, in *inbox.Inbox, c *consumer.Consumer) error {
		return in.RunBatch(ctx, c, handle)
	})
}

func byKey(events []string) []string {
	return slices.SortedStableFunc(slices.Values(events), func(a, b string) int { return strings.Compare(keyOf(a), keyOf(b)) })
}

func (f *fixture) effects() (events []string) {
	rows := expect.Must(f.db.QueryContext(f.ctx, `SELECT event FROM effects ORDER BY seq`))(f)
	defer rows.Close()
	for rows.Next() {
		events = append(events, "")
		expect.OK(f, rows.Scan(&events[len(events)-1]))
	}
	expect.OK(f, rows.Err())
	return events
}

// applies waits until the events have taken effect: those alone, once each, and each key's in this order.
func (f *fixture) applies(events ...string) {
	f.Helper()
	expect.Eventually(f, fmt.Sprint(len(events), " events have taken effect"), func() bool {
		var count int
		expect.OK(f, f.db.QueryRowContext(f.ctx, `SELECT count(*) FROM effects`).Scan(&count))
		return count >= len(events)
	})
	expect.Equal(f, byKey(f.effects()), byKey(events))
}

func (f *fixture) stats() inbox.Stats { return expect.Must(f.in.Stats(f.ctx))(f) }

// keeps waits until this many messages are parked and held, and returns the parked ones.
func (f *fixture) keeps(parked, held int64) (rows []inbox.Row) {
	f.Helper()
	expect.Eventually(f, fmt.Sprintf("%d are parked and %d held", parked, held), func() bool {
		s := f.stats()
		return s.Parked == parked && s.Held == held
	})
	for row, err := range f.in.Parked(f.ctx) {
		expect.OK(f, err)
		rows = append(rows, row)
	}
	expect.Equal(f, len(rows), int(parked))
	return rows
}

// mirrors waits until the group's offset on partition 0 is next.
func (f *fixture) mirrors(next int64) {
	f.Helper()
	expect.Eventually(f, fmt.Sprint("the group is at ", next), func() bool {
		return expect.Must(f.broker.Committed(f.ctx, f.reader.Group, f.topic))(f)[broker.Partition{Topic: f.topic}] == next
	})
}

func without(all []string, key string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(event string) bool { return keyOf(event) == key })
}
