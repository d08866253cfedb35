package durable_test

import (
	"cmp"
	"context"
	"database/sql"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer/inbox"
	"github.com/waybill-go/waybill/test/backends"
	"github.com/waybill-go/waybill/test/databases"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestMain(m *testing.M) {
	// Each check of the model runs on real parts, so rapid's 100 would take minutes.
	if err := flag.Set("rapid.checks", cmp.Or(os.Getenv("RAPID_CHECKS"), "5")); err != nil {
		panic(err)
	}
	databases.Main(m)
}

// order is the kind that most tests wait for.
const order = "order"

// A fixture is the waits' tables, a table of effects, and a topic with two partitions.
// A test changes cfg and kinds before it starts a wait or runs a replica.
type fixture struct {
	*testing.T
	databases.DB
	ctx    context.Context
	db     *sql.DB
	url    string
	broker broker.Broker
	topic  string
	cfg    durable.Config
	kinds  map[string]*durable.Kind

	latest  atomic.Pointer[replica]
	clock   atomic.Int64 // orders the effects
	failing sync.Map     // has the effects whose function fails
}

func onEachDatabase(t *testing.T, test func(*fixture)) {
	t.Parallel()
	databases.Each(t, func(t *testing.T, d databases.DB) { test(newFixture(t, d)) })
}

// onEachServer is for tests that need two writers at once.
func onEachServer(t *testing.T, test func(*fixture)) {
	t.Parallel()
	databases.EachServer(t, func(t *testing.T, d databases.DB) { test(newFixture(t, d)) })
}

// withOneAndTwoTopics is onEachDatabase for each way that a reply can take. With two topics it
// goes through the table of answers. With one it may, or may end its wait as it is read.
func withOneAndTwoTopics(t *testing.T, test func(*fixture)) {
	t.Parallel()
	t.Run("topics=1", func(t *testing.T) { onEachDatabase(t, test) })
	t.Run("topics=2", func(t *testing.T) { onEachDatabase(t, func(f *fixture) { f.addTopic(1); test(f) }) })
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
	f.broker = f.connect()
	f.cfg = durable.Config{
		Group: testbed.Name(), Topics: map[string]await.Key{}, Dialect: d.Dialect,
		Inbox: inbox.Config{Backoff: time.Hour}, Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	f.topic = f.addTopic(2)
	f.kinds = map[string]*durable.Kind{}
	f.define(order)
	f.exec(`CREATE TABLE effects (seq bigint PRIMARY KEY, event varchar(200) NOT NULL)`)
	return f
}

// connect returns a Broker that soon finds new topics and partitions.
func (f *fixture) connect() broker.Broker {
	separator := "?"
	if strings.Contains(f.url, "?") {
		separator = "&"
	}
	return testbed.Open(f, f.url+separator+"refresh_interval=1s")
}

func (f *fixture) addTopic(partitions int) string {
	topic := testbed.Topic(f, f.broker, partitions)
	f.cfg.Topics[topic] = nil
	return topic
}

func (f *fixture) needsKafka() {
	if !strings.HasPrefix(f.url, "kafka") {
		f.Skip("SKIPPED: only Kafka's backends have this")
	}
}

func (f *fixture) needsClientTime() {
	if !f.broker.Caps().ClientTime {
		f.Skip("SKIPPED: this backend's server sets each message's time")
	}
}

func (f *fixture) exec(statement string) {
	f.Helper()
	expect.Must(f.db.ExecContext(f.ctx, statement))(f)
}

func (f *fixture) rowsIn(table string) (count int) {
	f.Helper()
	expect.OK(f, f.db.QueryRowContext(f.ctx, `SELECT count(*) FROM `+table).Scan(&count))
	return count
}

// A replica is one process's Waits, with the kinds that the fixture had when it was opened.
type replica struct {
	*durable.Waits
	kinds map[string]*durable.Definition
	ended <-chan error
	stop  func() // checks that Run ends well
}

func (f *fixture) open() *replica {
	f.Helper()
	r := &replica{Waits: expect.Must(durable.Setup(f.ctx, f.db, f.cfg))(f), kinds: map[string]*durable.Definition{}}
	for name, kind := range f.kinds {
		r.kinds[name] = r.Define(name, *kind)
	}
	r.kinds[probe] = r.Define(probe, probeKind)
	f.latest.Store(r)
	return r
}

// waits returns the latest replica, which needn't be running.
func (f *fixture) waits() *replica {
	f.Helper()
	if r := f.latest.Load(); r != nil {
		return r
	}
	return f.open()
}

func (f *fixture) kind(name string) *durable.Definition { return f.waits().kinds[name] }

// run starts a new replica.
func (f *fixture) run() *replica {
	f.Helper()
	return f.launch(f.open())
}

func (f *fixture) launch(r *replica) *replica {
	b := f.broker
	ctx, cancel := context.WithCancel(context.WithoutCancel(f.ctx))
	ended := make(chan error, 1)
	go func() { ended <- r.Run(ctx, b); close(ended) }()
	r.ended, r.stop = ended, func() { cancel(); expect.OK(f, expect.Receive(f, ended)) }
	f.Cleanup(r.stop)
	return r
}

// messages makes a message of each text such as "a: yes", with the key "a" and the value "yes".
func messages(topic string, partition int32, texts ...string) []broker.Message {
	all := make([]broker.Message, len(texts))
	for i, text := range texts {
		key, value, _ := strings.Cut(text, ": ")
		all[i] = broker.Message{Topic: topic, Partition: partition, Key: []byte(key), Value: []byte(value)}
	}
	return all
}

func (f *fixture) put(texts ...string) {
	f.Helper()
	f.putOn(f.topic, 0, texts...)
}

func (f *fixture) putOn(topic string, partition int32, texts ...string) {
	f.Helper()
	testbed.Put(f, f.broker, messages(topic, partition, texts...)...)
}

// putAt is put by a sender whose clock says at.
func (f *fixture) putAt(at time.Time, text string) {
	f.Helper()
	m := messages(f.topic, 0, text)[0]
	m.Time = at
	testbed.Put(f, f.broker, m)
}

// numbered formats each number below n.
func numbered(format string, n int) (all []string) {
	for i := range n {
		all = append(all, fmt.Sprintf(format, i))
	}
	return all
}

// instant returns a time that is later than all before the call and earlier than all after it,
// also in whole milliseconds.
func instant() time.Time {
	time.Sleep(3 * time.Millisecond)
	defer time.Sleep(3 * time.Millisecond)
	return time.Now()
}

func inAnHour() time.Time { return time.Now().Add(time.Hour) }
