package services_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config/services"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/consumer/inbox"
	"github.com/waybill-go/waybill/pipe"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/backends"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// openFile opens a file whose global group is at address, for producers and consumers.
func openFile(t *testing.T, address, text string) *services.Clients {
	file := expect.Must(load(t, "properties: p\n"+text, "bootstrap.servers="+address))(t)
	return testbed.Closing(t, expect.Must(file.Open(expect.Context(t)))(t))
}

func TestADeclaredTriggerFiltersRetriesAndSetsAside(t *testing.T) {
	t.Parallel()
	url := backends.URL(t)
	b := testbed.Open(t, url)
	topic, dead := testbed.Topic(t, b, 1), testbed.Topic(t, b, 1)
	testbed.PutValues(t, b, topic, 0, `{"for":"us","n":1}`, `{"for":"them"}`, `{"for":"us","n":2}`)
	shipping := expect.Must(openFile(t, "unused", fmt.Sprintf(`consumers:
  Shipping:
    {broker: %q, topics: %s, group: %[2]s, dead_letter_topic: %s, retry: {attempts: 2, backoff: 1ms}, filter: {json_path: {for: us}}}`,
		url, topic, dead)).Consumer("Shipping"))(t)

	ctx, stop := context.WithCancel(expect.Context(t))
	var offsets []int64
	expect.OK(t, expect.Must(shipping.Open(ctx))(t).Realtime(ctx, shipping.Trigger, func(_ context.Context, d consumer.Delivery) error {
		if offsets = append(offsets, d.Offset); d.Offset == 0 {
			return sql.ErrNoRows
		}
		stop()
		return nil
	}))
	stop()
	expect.Equal(t, offsets, []int64{0, 0, 2})
	expect.Equal(t, testbed.Values(testbed.ReadAll(t, b, dead)), []string{`{"for":"us","n":1}`})
}

func TestAConsumerSharesOnlyABrokerThatSuitsIt(t *testing.T) {
	t.Parallel()
	ctx, address := expect.Context(t), strings.TrimPrefix(testbed.KafkaURL(t), "kafka://")
	all := openFile(t, address, `senders:
  Weak: {topic: a, overrides: {acks: 1}}
  Tuned: {topic: a, overrides: {linger.ms: 1}}
consumers:
  First: {topics: a, group: a, overrides: {session.timeout.ms: 7000}}
  Alike: {topics: a, group: b, overrides: {session.timeout.ms: 7000, max.poll.records: 1}}
  Unlike: {topics: a, group: c}
  Named: {topics: a, group: d, overrides: {session.timeout.ms: 7000, client.id: other}}`)
	sharers := map[broker.Broker]string{}
	for _, name := range []string{"Weak", "Tuned"} {
		sharers[expect.Must(all.Sender(name))(t).Broker()] += name
	}
	var got []string
	for _, name := range []string{"First", "Alike", "Unlike", "Named"} {
		b := expect.Must(expect.Must(all.Consumer(name))(t).Broker(ctx))(t)
		sharers[b] += name
		got = append(got, sharers[b])
	}
	expect.Equal(t, got, []string{"TunedFirst", "TunedFirstAlike", "Unlike", "Named"})
}

func TestAConsumersOffsetsGoInASendersTransaction(t *testing.T) {
	for name, overrides := range map[string]string{"shared": "{}", "apart": "{client.id: other}"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, url := expect.Context(t), testbed.KafkaURL(t)
			b := testbed.Open(t, url)
			from, to := testbed.Topic(t, b, 1), testbed.Topic(t, b, 1)
			testbed.PutValues(t, b, from, 0, "a")
			all := openFile(t, strings.TrimPrefix(url, "kafka://"), fmt.Sprintf(`
senders: {Out: {topic: %s, transactional: true, transactions: {id: %[1]s}}}
consumers: {In: {topics: %s, group: %[2]s, commit: transactional, overrides: %s}}`, to, from, overrides))
			out := expect.Must(all.Sender("Out"))(t)
			in := testbed.Closing(t, expect.Must(expect.Must(all.Consumer("In"))(t).Open(ctx))(t))

			batch := expect.Must(in.Poll(ctx))(t)
			expect.OK(t, expect.Must(out.Transactions())(t).Do(ctx, func(tx *sender.Tx) error {
				expect.OK(t, tx.Consume(batch))
				return out.SendIn(ctx, tx, sender.Message{Value: batch.Messages[0].Value})
			}))
			expect.Eventually(t, "the commit shows", func() bool { return len(testbed.ReadAll(t, b, to)) == 1 })
			expect.Equal(t, expect.Must(b.Committed(ctx, from, from))(t), broker.Offsets{{Topic: from}: 1})
		})
	}
}

func TestOpeningAFileJoinsNoGroup(t *testing.T) {
	t.Parallel()
	ctx, url := expect.Context(t), testbed.KafkaURL(t)
	b := testbed.Open(t, url)
	topic := testbed.Topic(t, b, 1)
	all := openFile(t, strings.TrimPrefix(url, "kafka://"), fmt.Sprintf("consumers: {In: {topics: %s, group: %[1]s, reset: latest}}", topic))
	in := expect.Must(all.Consumer("In"))(t)
	expect.Must(in.Broker(ctx))(t)
	expect.Equal(t, len(expect.Must(b.Committed(ctx, topic, topic))(t)), 0)
	// The server takes a commit from outside only while the group has no member.
	expect.OK(t, b.Commit(ctx, topic, broker.Offsets{{Topic: topic}: 0}))
}

func TestAnInboxAndAPipeStartOnceTheirClusterIsBack(t *testing.T) {
	s := newShop(t)
	b := testbed.Open(t, "kafka://"+s.ours.address)
	in := testbed.Topic(t, b, 1)
	testbed.PutValues(t, b, in, 0, "<No/>", "<Yes/>")
	expect.OK(t, b.Close(s.ctx))
	s.ours.stop()
	all := openFile(t, s.ours.address, fmt.Sprintf(`senders: {Out: {topic: orders}}
consumers:
  Stock: {topics: %s, group: stock, filter: {xpath: /Yes}}
  Copy: {topics: %[1]s, group: copy, filter: {xpath: /Yes}}`, in))
	stock, copying, out := expect.Must(all.Consumer("Stock"))(t), expect.Must(all.Consumer("Copy"))(t), expect.Must(all.Sender("Out"))(t)

	ended, end := context.WithCancel(s.ctx)
	end()
	_, err := stock.Open(ended)
	expect.Is(t, err, context.Canceled)

	handled := make(chan string, 10)
	box := expect.Must(inbox.Setup(s.ctx, s.db, inbox.Config{Dialect: inbox.SQLite, Matcher: stock.Trigger.Matcher}))(t)
	s.run(func(ctx context.Context) error {
		c, err := stock.Open(ctx)
		if err != nil {
			return err
		}
		return box.Run(ctx, c, func(_ context.Context, _ *sql.Tx, d consumer.Delivery) error {
			handled <- string(d.Value)
			return nil
		})
	})
	s.run(func(ctx context.Context) error {
		from, err := copying.Broker(ctx)
		if err != nil {
			return err
		}
		p, err := pipe.Open(ctx, from, out.Broker(), pipe.Config{Consumer: copying.Config, Matcher: copying.Trigger.Matcher, Topic: out.Topic()})
		if err != nil {
			return err
		}
		return errors.Join(p.Run(ctx), p.Close(s.ctx))
	})
	s.ours.start()
	expect.Equal(t, expect.Receive(t, handled), "<Yes/>")
	s.ours.holds("<Yes/>")
}

func TestAConsumersClusterIsNoneOfTheRelays(t *testing.T) {
	s := newShop(t)
	text := fmt.Sprintf("consumers: {In: {topics: orders, group: g, broker: \"kafka://%s\"}}\n", s.partner.address)
	expect.Says(t, openFile(t, "unused", text).Relay(s.ctx, s.box, s.cfg), "no senders")

	// With a second cluster, the rows without a destination would wait to be claimed.
	s.senders = openFile(t, "unused", fmt.Sprintf("%ssenders: {Out: {topic: orders, broker: \"kafka://%s\"}}", text, s.ours.address))
	in := expect.Must(expect.Must(s.senders.Consumer("In"))(t).Broker(s.ctx))(t)
	expect.Says(t, s.box.Relay(s.ctx, in, s.cfg), "no destination")
	s.sendUnnamed("a")
	s.run(func(ctx context.Context) error { return s.box.Relay(ctx, s.sender("Out").Broker(), s.cfg) })
	s.ours.holds("a")
}
