package outbox_test

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	_ "github.com/waybill-go/waybill/kafka/kafkago"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/backends"
	"github.com/waybill-go/waybill/test/databases"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestMain(m *testing.M) {
	if os.Getenv(childDatabaseEnv) != "" {
		runChild()
	}
	databases.Main(m)
}

// Short names for what most tests use.
type database = databases.DB

var sqlite, postgres, onEachDatabase = databases.SQLite, databases.PostgreSQL, databases.Each

// inEachWay runs a test on each database, at least once and exactly once.
func inEachWay(t *testing.T, test func(*fixture)) {
	t.Run("at least once", func(t *testing.T) {
		onEachDatabase(t, func(t *testing.T, d database) {
			f := newFixture(t, d)
			f.cfg.AtLeastOnce = true
			test(f)
		})
	})
	t.Run("exactly once", func(t *testing.T) { exactlyOnce(t, test) })
}

func exactlyOnce(t *testing.T, test func(*fixture)) {
	onEachDatabase(t, func(t *testing.T, d database) {
		f := newFixture(t, d)
		if !f.exact() {
			t.Skip("SKIPPED: this backend has no transactions")
		}
		test(f)
	})
}

// A fixture is an outbox, a broker, and a topic with three partitions.
type fixture struct {
	*testing.T
	database
	ctx    context.Context
	db     *sql.DB
	box    *outbox.Outbox
	url    string
	broker broker.Broker
	topic  string
	cfg    outbox.RelayConfig
}

func newFixture(t *testing.T, d database) *fixture {
	f := &fixture{T: t, database: d, ctx: expect.Context(t), db: d.Connect(t)}
	f.box = expect.Must(outbox.Setup(f.ctx, f.db, outbox.Config{Dialect: d.Dialect, MaxMessageBytes: 1 << 30}))(t)
	f.url = os.Getenv(backends.Env)
	if f.url == "" {
		f.url = testbed.KafkaURL(t)
	}
	f.use(testbed.Open(t, f.url))
	f.cfg = outbox.RelayConfig{PollInterval: 10 * time.Millisecond, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}
	return f
}

func (f *fixture) use(b broker.Broker) { f.broker, f.topic = b, testbed.Topic(f, b, 3) }

func (f *fixture) exact() bool {
	_, transactional := f.broker.(broker.Transactor)
	return transactional && !f.cfg.AtLeastOnce
}

// start runs a relay on b until stop is called or the test ends.
func (f *fixture) start(b broker.Broker) (stop func()) {
	return f.startTo(to(b, ""))
}

func to(b broker.Broker, destinations ...string) outbox.Target {
	return outbox.Target{Broker: b, Destinations: destinations}
}

func (f *fixture) startTo(targets ...outbox.Target) (stop func()) {
	ctx, cancel := context.WithCancel(f.Context())
	box, cfg := f.box, f.cfg
	result := expect.Go(func() error { return box.RelayTo(ctx, cfg, targets...) })
	stop = sync.OnceFunc(func() { cancel(); expect.OK(f, expect.Receive(f, result)) })
	f.Cleanup(stop)
	return stop
}

// keyed returns a message for each value, whose first letter is its key.
func keyed(values ...string) (messages []sender.Message) {
	for _, value := range values {
		messages = append(messages, sender.Message{Key: []byte(value[:1]), Value: []byte(value)})
	}
	return messages
}

// stage returns an open SQL transaction that holds the messages.
func (f *fixture) stage(cfg sender.Config, messages ...sender.Message) *sql.Tx {
	f.Helper()
	cfg.Topic, cfg.Transactional = cmp.Or(cfg.Topic, f.topic), true
	s := expect.Must(sender.New(nil, cfg))(f)
	tx := expect.Must(f.db.BeginTx(f.ctx, nil))(f)
	for _, m := range messages {
		expect.OK(f, s.SendIn(f.ctx, f.box.In(tx), m))
	}
	return tx
}

func (f *fixture) send(messages ...sender.Message) {
	f.Helper()
	expect.OK(f, f.stage(sender.Config{}, messages...).Commit())
}

// sendTo stages a message for each value, for a destination.
func (f *fixture) sendTo(destination string, values ...string) {
	f.Helper()
	expect.OK(f, f.stage(sender.Config{Destination: destination}, keyed(values...)...).Commit())
}

func (f *fixture) exec(statement string) {
	f.Helper()
	expect.Must(f.db.ExecContext(f.ctx, statement))(f)
}

func (f *fixture) stats() outbox.Stats { return expect.Must(f.box.Stats(f.Context()))(f) }

// settles waits until no row is pending, and checks how many are parked and held.
func (f *fixture) settles(parked, held int64) {
	f.Helper()
	expect.Eventually(f, "no row is pending", func() bool { return f.stats().Pending == 0 })
	expect.Equal(f, f.stats(), outbox.Stats{Parked: parked, Held: held})
}

func (f *fixture) parked() (rows []outbox.Row) {
	for row, err := range f.box.Parked(f.ctx) {
		expect.OK(f, err)
		rows = append(rows, row)
	}
	return rows
}

// received returns the topic's messages by key, and in the log's order within one. At
// least once, it drops repeats by their id, as a consumer would.
func (f *fixture) received() []broker.Message {
	messages := testbed.ReadAll(f, f.broker, f.topic)
	if seen := map[string]bool{}; !f.exact() {
		messages = slices.DeleteFunc(messages, func(m broker.Message) (repeat bool) {
			id, _ := m.Header(outbox.IDHeader)
			repeat, seen[string(id)] = seen[string(id)], true
			return repeat
		})
	}
	slices.SortStableFunc(messages, func(a, b broker.Message) int { return slices.Compare(a.Key, b.Key) })
	return messages
}

func (f *fixture) holds(values ...string) {
	f.Helper()
	got := testbed.Values(f.received())
	for i := range min(len(got), len(values)) {
		if got[i] != values[i] {
			f.Fatalf("message %d is %.40q, want %q", i, got[i], values[i])
		}
	}
	expect.Equal(f, len(got), len(values))
}

// sequence returns n values for each key, sorted as received sorts them.
func sequence(keys string, n int) (values []string) {
	for _, key := range keys {
		for i := range n {
			values = append(values, fmt.Sprintf("%c%d", key, i))
		}
	}
	return values
}
