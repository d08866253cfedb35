package services_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config/services"
	"github.com/waybill-go/waybill/internal/testbed"
	"github.com/waybill-go/waybill/sender"
)

var order = sender.Message{Value: []byte(`<Order No="0042"/>`)}

// open declares the senders with two config groups, global and twin, that are both at url.
func open(t *testing.T, url, senders string) (*services.Senders, func(name string) *services.Sender) {
	address := testbed.Must(broker.ParseURL(url))(t).Host
	file := testbed.Must(load(t, "properties: p\nsenders:"+senders, fmt.Sprintf(`kafka.cgrp.global.producer.bootstrap.servers=%s
kafka.cgrp.global.producer.transactional.id=%s
kafka.cgrp.twin.producer.metadata.broker.list=%[1]s
yfs.xmljson.usejson.out.forflows=Created`, address, testbed.Name())))(t)
	all := testbed.Closing(t, testbed.Must(file.Open(testbed.Context(t)))(t))
	return all, func(name string) *services.Sender { return testbed.Must(all.Sender(name))(t) }
}

func TestSendersWithTheSameSettingsShareABrokerAndATransaction(t *testing.T) {
	t.Parallel()
	ctx, url := testbed.Context(t), testbed.KafkaURL(t)
	b := testbed.Open(t, url)
	topic := testbed.Topic(t, b, 1)
	_, get := open(t, url, strings.ReplaceAll(`
  Created: {topic: TOPIC, transactional: true, key_xpath: /Order/@No, headers: {kind: created}}
  Audit: {topic: TOPIC, transactional: true, overrides: {batch.size: 1}}
  Twin: {topic: TOPIC, config_group: twin}
  Tuned: {topic: TOPIC, overrides: {linger.ms: 1}}`, "TOPIC", topic))
	shared := get("Created").Broker()
	testbed.Equal(t, []bool{get("Audit").Broker() == shared, get("Twin").Broker() == shared, get("Tuned").Broker() == shared}, []bool{true, true, false})

	_, err := get("Created").Send(ctx, order)
	testbed.Is(t, err, sender.ErrNoParent)
	_, err = get("Twin").Transactions()
	testbed.Says(t, err, "transactional: true")
	transactions := testbed.Must(get("Created").Transactions())(t)
	testbed.Equal(t, transactions == testbed.Must(get("Audit").Transactions())(t), true)
	testbed.OK(t, transactions.Do(ctx, func(tx *sender.Tx) error {
		return errors.Join(get("Created").SendIn(ctx, tx, order), get("Twin").SendIn(ctx, tx, order))
	}))

	var got []broker.Message
	testbed.Eventually(t, "the commit shows", func() bool { got = testbed.ReadAll(t, b, topic); return len(got) > 0 })
	testbed.Equal(t, testbed.Values(got), []string{`{"No":"0042"}`, `<Order No="0042"/>`})
	testbed.Equal(t, []string{string(got[0].Key), string(got[0].Headers[0].Value)}, []string{"0042", "created"})
}

func TestWaitDecidesWhetherSendBlocks(t *testing.T) {
	t.Parallel()
	ctx, url := testbed.Context(t), testbed.URL(t)
	b := testbed.Open(t, url)
	topic := testbed.Topic(t, b, 1)
	all, get := open(t, url, fmt.Sprintf(`
  Waits: {topic: %s, broker: %q, partition: 5}
  Hurries: {topic: %[1]s, broker: %[2]q, partition: 5, wait: false}
  Sound: {topic: %[1]s, broker: %[2]q, wait: false}`, topic, url))
	testbed.Equal(t, get("Waits").Broker() == get("Sound").Broker(), true)

	refused, err := get("Waits").Send(ctx, order)
	testbed.Is(t, err, broker.ErrUnknownPartition)
	testbed.Equal(t, refused.Outcome(err), broker.NotStored)
	queued, err := get("Hurries").Send(ctx, order)
	testbed.Equal(t, []any{queued.Offset, queued.Outcome(err)}, []any{int64(-1), broker.Queued})
	testbed.Must(get("Sound").Send(ctx, order))(t)
	err = all.Close(ctx)
	testbed.Is(t, err, broker.ErrUnknownPartition)
	testbed.Says(t, err, `service "Hurries"`)
	testbed.Equal(t, len(testbed.ReadAll(t, b, topic)), 1)
	testbed.OK(t, all.Close(ctx))
}
