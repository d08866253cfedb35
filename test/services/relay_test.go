package services_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"
	_ "modernc.org/sqlite"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config/services"
	"github.com/waybill-go/waybill/kafka/embedded"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/pgserver"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestMain(m *testing.M) {
	if os.Getenv(childFileEnv) != "" {
		runChild()
	}
	goleak.VerifyTestMain(pgserver.ThenClose(m))
}

// A cluster is an embedded one with the topic "orders", which starts when it is first wanted.
type cluster struct {
	*testing.T
	address, dir string
	server       *embedded.Server
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{T: t, dir: t.TempDir()}
	c.start()
	t.Cleanup(c.stop)
	return c
}

func (c *cluster) start() {
	c.server = expect.Must(embedded.Start(embedded.Config{Listen: c.address, DataDir: c.dir, Topics: map[string]int{"orders": 1}}))(c)
	c.address = c.server.Addr()
}

func (c *cluster) stop() { c.server.Close() }

func (c *cluster) holds(values ...string) {
	c.Helper()
	b := testbed.Open(c, c.server.URL())
	expect.Eventually(c, "the orders arrive", func() bool { return len(testbed.ReadAll(c, b, "orders")) >= len(values) })
	expect.Equal(c, strings.Join(testbed.Values(testbed.ReadAll(c, b, "orders")), " "), strings.Join(values, " "))
}

// A shop has an outbox, and services on its own cluster, the global group, and on a partner's.
type shop struct {
	*testing.T
	ctx           context.Context
	ours, partner *cluster
	db            *sql.DB
	box           *outbox.Outbox
	senders       *services.Clients
	cfg           outbox.RelayConfig
}

func newShop(t *testing.T) *shop {
	t.Parallel()
	s := &shop{T: t, ctx: expect.Context(t), ours: newCluster(t), partner: newCluster(t)}
	s.db = expect.Must(sql.Open("sqlite", filepath.Join(t.TempDir(), "shop.db")+"?_pragma=busy_timeout(60000)&_pragma=synchronous(off)"))(t)
	t.Cleanup(func() { s.db.Close() })
	s.box = expect.Must(outbox.Setup(s.ctx, s.db, outbox.Config{Dialect: outbox.SQLite}))(t)
	s.cfg.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	return s
}

func (s *shop) load(senders string) *services.File {
	return expect.Must(load(s, "properties: p\nsenders:"+senders,
		fmt.Sprintf("kafka.cgrp.global.producer.bootstrap.servers=%s\nkafka.cgrp.partner.producer.bootstrap.servers=%s", s.ours.address, s.partner.address)))(s)
}

func (s *shop) open(senders string, names ...string) {
	s.senders = testbed.Closing(s, expect.Must(s.load(senders).Open(s.ctx, names...))(s))
}

func (s *shop) sender(name string) *services.Sender { return expect.Must(s.senders.Sender(name))(s) }

func (s *shop) stage(from interface {
	SendIn(context.Context, sender.Parent, sender.Message) error
}, value string) error {
	tx := expect.Must(s.db.BeginTx(s.ctx, nil))(s)
	return errors.Join(from.SendIn(s.ctx, s.box.In(tx), sender.Message{Key: []byte("Y1"), Value: []byte(value)}), tx.Commit())
}

func (s *shop) send(service, value string) { expect.OK(s, s.stage(s.sender(service), value)) }

func (s *shop) sendUnnamed(value string) {
	expect.OK(s, s.stage(expect.Must(sender.New(nil, sender.Config{Topic: "orders"}))(s), value))
}

func (s *shop) run(relay func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(s.Context())
	result := expect.Go(func() error { return relay(ctx) })
	stop = sync.OnceFunc(func() { cancel(); expect.OK(s, expect.Receive(s, result)) })
	s.Cleanup(stop)
	return stop
}

func (s *shop) relay() {
	senders := s.senders
	s.run(func(ctx context.Context) error { return senders.Relay(ctx, s.box, s.cfg) })
}

const twoClusters = `
  Created: {topic: orders, transactional: true}
  Changed: {topic: orders, overrides: {acks: 1, max.request.size: 3000}}
  Shipped: {topic: orders, transactional: true, config_group: partner}`

func TestEachServicesRowsReachItsCluster(t *testing.T) {
	s := newShop(t)
	s.open(twoClusters)
	for i, service := range []string{"Changed", "Shipped", "Created", "Changed", "Shipped", "Created"} {
		s.send(service, fmt.Sprint(i))
	}
	expect.Is(t, s.stage(s.sender("Changed"), strings.Repeat("x", 3000)), broker.ErrTooLarge)

	s.open(twoClusters, "Created") // a relay serves the services that aren't open too
	s.relay()
	s.ours.holds("0", "2", "3", "5")
	s.partner.holds("1", "4")
}

func TestARelayOnOneServicesBrokerTakesOnlyThatCluster(t *testing.T) {
	s := newShop(t)
	s.open(twoClusters)
	own := testbed.Closing(t, expect.Must(expect.Must(s.load(twoClusters).Service("Created"))(t).Connect(s.ctx))(t))
	var want []string
	for _, b := range []broker.Broker{s.sender("Created").Broker(), own} {
		s.send("Shipped", "theirs")
		s.sendUnnamed("a")
		s.send("Changed", "b")
		s.send("Created", "c")
		stop := s.run(func(ctx context.Context) error { return s.box.Relay(ctx, b, s.cfg) })
		want = append(want, "a", "b", "c")
		s.ours.holds(want...)
		stop()
	}
	expect.Equal(t, expect.Must(s.box.StatsByDestination(s.ctx))(t)["Shipped"].Pending, 2)
	expect.Says(t, s.box.Relay(s.ctx, broker.Wrapper{Broker: own}, s.cfg), "pass the wrapper")

	s.sendUnnamed("d")
	for _, b := range []broker.Broker{broker.Wrapper{Broker: s.sender("Shipped").Broker()}, own} {
		s.run(func(ctx context.Context) error { return s.box.Relay(ctx, b, s.cfg) })
	}
	s.partner.holds("theirs", "theirs")
	s.ours.holds(append(want, "d")...)
}

// withoutCapabilities has no Unwrap method on purpose, so broker.As finds nothing behind it.
type withoutCapabilities struct{ broker.Broker }

func TestAClusterThatWasDownIsHeldToTheSameRules(t *testing.T) {
	s := newShop(t)
	s.partner.stop()
	s.open(`
  Shipped: {topic: orders, config_group: partner}`)
	partner := s.sender("Shipped").Broker()
	expect.Is(t, s.box.Relay(s.ctx, withoutCapabilities{partner}, s.cfg), outbox.ErrNoTransactions)

	ours := testbed.Open(t, s.ours.server.URL())
	expect.OK(t, s.stage(expect.Must(sender.New(ours, sender.Config{Topic: "orders"}))(t), "ours"))
	mistaken := expect.Go(func() error { return s.box.Relay(s.ctx, partner, s.cfg) })
	expect.Eventually(t, "it has the lock", func() bool { return len(expect.Must(s.box.StatsByDestination(s.ctx))(t)) == 2 })
	s.partner.start()
	expect.Is(t, expect.Receive(t, mistaken), outbox.ErrTwoClusters)

	s.send("Shipped", "theirs")
	s.relay()
	s.run(func(ctx context.Context) error { return s.box.Relay(ctx, ours, s.cfg) })
	s.partner.holds("theirs")
	s.ours.holds("ours")
}

func TestAClusterInDoubtStopsNoOtherAndGoesOnWhenResolved(t *testing.T) {
	s := newShop(t)
	s.open(twoClusters)
	s.send("Shipped", "theirs")
	s.send("Created", "ours")
	expect.Must(s.db.ExecContext(s.ctx, `INSERT INTO waybill_outbox_relays (destination, turn, batch_rows, batch_destinations, batch_number, batch_group, batch_topic)
		VALUES ('Shipped', 1, '[1]', '["Shipped"]', 7, 'lost', 'orders'); UPDATE waybill_outbox_state SET turn = 1`))(t)
	s.relay()
	s.ours.holds("ours")
	expect.Eventually(t, "the batch is in doubt", func() bool { return s.box.Resolve(s.ctx, false) == nil })
	s.partner.holds("theirs")
}

func TestARowFollowsItsServiceThroughARenamingAndUnnamedRowsGoWhereTheFileSays(t *testing.T) {
	s := newShop(t)
	s.open(twoClusters)
	s.sendUnnamed("a")
	s.send("Shipped", "b")
	s.open(`
  Created: {topic: orders}
  Dispatched: {topic: orders, config_group: partner, overrides: {linger.ms: 1}, outbox: {destination: Shipped, unnamed_rows: true, at_least_once: true}}`)
	s.send("Dispatched", "c")
	s.relay()
	s.partner.holds("a", "b", "c")
	s.ours.holds()
}

func TestTwoAddressesOfOneClusterKeepOneOrder(t *testing.T) {
	s := newShop(t)
	s.open(fmt.Sprintf(`
  Created: {topic: orders}
  Changed: {topic: orders, broker: "kafkago://%s"}`, strings.Replace(s.ours.address, "127.0.0.1", "localhost", 1)))
	values := testbed.Numbers(0, 12)
	for i, value := range values {
		s.send([]string{"Created", "Changed"}[i%2], value)
	}
	s.relay()
	s.ours.holds(values...)
}

func TestServicesOpenStageAndSendWhileTheirClusterIsDown(t *testing.T) {
	for _, scheme := range []string{"kafka", "kafkago"} {
		t.Run(scheme, func(t *testing.T) {
			s := newShop(t)
			s.partner.stop()
			s.open(fmt.Sprintf(`
  Created: {topic: orders}
  Shipped: {topic: orders, broker: "%s://%s?max_message_bytes=2000", wait: false}
  Billed: {topic: orders, config_group: partner, transactional: true, transactions: {id: shop, concurrency: 1}}`, scheme, s.partner.address))
			s.relay()
			s.send("Shipped", "staged")
			s.send("Created", "ours")
			s.ours.holds("ours")
			expect.Is(t, s.stage(s.sender("Shipped"), strings.Repeat("x", 2000)), broker.ErrTooLarge)
			_, err := s.sender("Billed").Transactions()
			expect.Is(t, err, broker.ErrUnavailable)
			expect.Is(t, broker.CreateTopic(s.ctx, s.sender("Shipped").Broker(), broker.Topic{Name: "a"}), broker.ErrUnavailable)

			s.partner.start()
			s.partner.holds("staged")
			expect.OK(t, expect.Must(s.sender("Billed").Transactions())(t).Do(s.ctx, func(tx *sender.Tx) error {
				return s.sender("Billed").SendIn(s.ctx, tx, sender.Message{Value: []byte("billed")})
			}))
			s.partner.holds("staged", "billed")
		})
	}
}

func TestSendsWaitInOrderForAClusterThatWasDownAtOpen(t *testing.T) {
	s := newShop(t)
	s.ours.stop()
	s.partner.stop()
	s.open(`
  Audit: {topic: orders, wait: false}
  Brief: {topic: orders, config_group: partner, overrides: {delivery.timeout.ms: 1000}}
  Never: {topic: orders, config_group: partner, wait: false}`)
	values := testbed.Numbers(0, 100)
	for _, value := range values {
		expect.Must(s.sender("Audit").Send(s.ctx, sender.Message{Key: []byte("Y1"), Value: []byte(value)}))(t)
	}
	receipt, err := s.sender("Brief").Send(s.ctx, order)
	expect.Is(t, err, broker.ErrUnavailable)
	expect.Equal(t, receipt.Outcome(err), broker.NotStored)

	s.ours.start()
	expect.OK(t, s.sender("Audit").Flush(s.ctx))
	s.ours.holds(values...)

	expect.Must(s.sender("Never").Send(s.ctx, order))(t)
	ended, cancel := context.WithCancel(s.ctx)
	cancel()
	expect.Says(t, s.senders.Close(ended), `service "Never"`)
}

func TestARefusedLoginStillFailsOpen(t *testing.T) {
	url := strings.Replace(expect.Env(t, "WAYBILL_TEST_KAFKA_LOGIN"), "://", "://nobody:wrong@", 1) + "&sasl=plain"
	_, err := expect.Must(load(t, fmt.Sprintf("senders: {Created: {topic: a, broker: %q}}", url), ""))(t).Open(expect.Context(t))
	expect.Is(t, err, broker.ErrAuth)
	expect.Says(t, err, `service "Created"`)
}

func TestRowsThatTwoRelaysWouldShareAreAMistake(t *testing.T) {
	_, err := load(t, `properties: p
senders:
  A: {topic: a, outbox: {unnamed_rows: true}}
  B: {topic: a, outbox: {unnamed_rows: true}}
  C: {topic: a, outbox: {destination: A}, overrides: {linger.ms: 9}}
  D: {topic: a, outbox: {destination: B}}`, "kafka.cgrp.global.producer.bootstrap.servers=localhost")
	expect.Says(t, err, "both have unnamed_rows")
	expect.Says(t, err, `"C" has the outbox destination of "A"`)
	expect.Equal(t, strings.Contains(err.Error(), `"D"`), false)
}
