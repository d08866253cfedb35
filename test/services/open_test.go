package services_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config/services"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/backends"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

var order = sender.Message{Value: []byte(`<Order No="0042"/>`)}

// open declares the senders with two config groups, global and twin, that are both at url.
func open(t *testing.T, url, senders string) (*services.Clients, func(name string) *services.Sender) {
	address := expect.Must(broker.ParseURL(url))(t).Host
	file := expect.Must(load(t, "properties: p\nsenders:"+senders, fmt.Sprintf(`kafka.cgrp.global.producer.bootstrap.servers=%s
kafka.cgrp.global.producer.transactional.id=%s
kafka.cgrp.twin.producer.metadata.broker.list=%[1]s
yfs.xmljson.usejson.out.forflows=Created`, address, testbed.Name())))(t)
	all := testbed.Closing(t, expect.Must(file.Open(expect.Context(t)))(t))
	return all, func(name string) *services.Sender { return expect.Must(all.Sender(name))(t) }
}

func TestSendersWithTheSameSettingsShareABrokerAndATransaction(t *testing.T) {
	t.Parallel()
	ctx, url := expect.Context(t), testbed.KafkaURL(t)
	b := testbed.Open(t, url)
	topic := testbed.Topic(t, b, 1)
	_, get := open(t, url, strings.ReplaceAll(`
  Created: {topic: TOPIC, transactional: true, key_xpath: /Order/@No, headers: {kind: created}}
  Audit: {topic: TOPIC, transactional: true, overrides: {batch.size: 1}}
  Twin: {topic: TOPIC, config_group: twin}
  Tuned: {topic: TOPIC, overrides: {linger.ms: 1}}`, "TOPIC", topic))
	shared := get("Created").Broker()
	expect.Equal(t, []bool{get("Audit").Broker() == shared, get("Twin").Broker() == shared, get("Tuned").Broker() == shared}, []bool{true, true, false})

	_, err := get("Created").Send(ctx, order)
	expect.Is(t, err, sender.ErrNoParent)
	_, err = get("Twin").Transactions()
	expect.Says(t, err, "transactional: true")
	transactions := expect.Must(get("Created").Transactions())(t)
	expect.Equal(t, transactions == expect.Must(get("Audit").Transactions())(t), true)
	expect.OK(t, transactions.Do(ctx, func(tx *sender.Tx) error {
		return errors.Join(get("Created").SendIn(ctx, tx, order), get("Twin").SendIn(ctx, tx, order))
	}))

	var got []broker.Message
	expect.Eventually(t, "the commit shows", func() bool { got = testbed.ReadAll(t, b, topic); return len(got) > 0 })
	expect.Equal(t, testbed.Values(got), []string{`{"No":"0042"}`, `<Order No="0042"/>`})
	expect.Equal(t, []string{string(got[0].Key), string(got[0].Headers[0].Value)}, []string{"0042", "created"})
}

func TestWaitDecidesWhetherSendBlocks(t *testing.T) {
	t.Parallel()
	ctx, url := expect.Context(t), backends.URL(t)
	b := testbed.Open(t, url)
	topic := testbed.Topic(t, b, 1)
	all, get := open(t, url, fmt.Sprintf(`
  Waits: {topic: %s, broker: %q, partition: 5}
  Hurries: {topic: %[1]s, broker: %[2]q, partition: 5, wait: false}
  Sound: {topic: %[1]s, broker: %[2]q, wait: false}`, topic, url))
	expect.Equal(t, get("Waits").Broker() == get("Sound").Broker(), true)

	refused, err := get("Waits").Send(ctx, order)
	expect.Is(t, err, broker.ErrUnknownPartition)
	expect.Equal(t, refused.Outcome(err), broker.NotStored)
	queued, err := get("Hurries").Send(ctx, order)
	expect.Equal(t, []any{queued.Offset, queued.Outcome(err)}, []any{int64(-1), broker.Queued})
	expect.Must(get("Sound").Send(ctx, order))(t)
	err = all.Close(ctx)
	expect.Is(t, err, broker.ErrUnknownPartition)
	expect.Says(t, err, `service "Hurries"`)
	expect.Equal(t, len(testbed.ReadAll(t, b, topic)), 1)
	expect.OK(t, all.Close(ctx))
}

func load(t testing.TB, text, properties string) (*services.File, error) {
	dir := t.TempDir()
	expect.OK(t, os.WriteFile(filepath.Join(dir, "p"), []byte(properties), 0o600))
	expect.OK(t, os.WriteFile(filepath.Join(dir, "s"), []byte(text), 0o600))
	return services.Load(filepath.Join(dir, "s"), nil)
}
