package services_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/expect"
)

const consumerProperties = properties + `kafka.cgrp.global.consumer.bootstrap.servers=localhost:9092
kafka.cgrp.global.consumer.group.id=shop
kafka.cgrp.global.consumer.auto.offset.reset=latest
`

const everyConsumerField = `properties: p
consumers:
  Full:
    topics: [orders, returns]
    group: shipping
    overrides: {auto.commit.interval.ms: 100}
    reset: Earliest
    commit: manual
    max_messages: 500
    order: key
    concurrency: 16
    retry: {attempts: 5, backoff: 1s, max_backoff: 1m}
    dead_letter_topic: orders.dead
    drain_timeout: 3s
    every: 5m
    filter:
      key: [0001, 0002]
      headers: {kind: created, Authorization: s3cr3t}
      xpath: /o:Order/@Status = 'OPEN'
      namespaces: {o: "urn:orders"}
  Inherits:
    pattern: orders\..*
    filter: {json_path: {order.total: 1.50}}
  ByURL: {topics: orders, group: shop, broker: "kafka://me:s3cr3t@other?sasl=plain&tls=true", accept_gap: true}
`

func TestEveryFieldOfAConsumer(t *testing.T) {
	file := expect.Must(load(t, everyConsumerField, consumerProperties))(t)
	expect.Equal(t, file.ConsumerNames(), []string{"Full", "Inherits", "ByURL"})
	full := expect.Must(file.Consumer("Full"))(t)
	expect.Equal(t, full.Consumer, consumer.Config{
		Topics: []string{"orders", "returns"}, Group: "shipping", Reset: consumer.Earliest, Commit: consumer.Manual,
		CommitInterval: 100 * time.Millisecond, Batch: consumer.Limits{MaxMessages: 500},
	})
	full.Trigger.Matcher = nil
	expect.Equal(t, full.Trigger, consumer.Trigger{
		Order: consumer.PerKey, Concurrency: 16, Retry: consumer.Retry{Attempts: 5, Backoff: time.Second, MaxBackoff: time.Minute},
		DeadLetterTopic: "orders.dead", DrainTimeout: 3 * time.Second, Every: 5 * time.Minute,
	})
	expect.Equal(t, expect.Must(file.Consumer("Inherits"))(t).Consumer,
		consumer.Config{Pattern: `orders\..*`, Group: "shop", Reset: consumer.Latest, AcceptGap: true})
	expect.Equal(t, expect.Must(file.Consumer("ByURL"))(t).Consumer, consumer.Config{Topics: []string{"orders"}, Group: "shop", AcceptGap: true})

	_, err := file.Service("Full")
	expect.Says(t, err, `"Full" is not a sender`)
	_, err = file.Consumer("full")
	expect.Says(t, err, `the nearest is "Full"`)
}

func TestAFilterNeedsAllItsFieldsAndAnyOfAList(t *testing.T) {
	file := expect.Must(load(t, everyConsumerField, consumerProperties))(t)
	hits := func(name string, messages ...broker.Message) (indexes []int) {
		for _, hit := range expect.Must(expect.Must(file.Consumer(name))(t).Trigger.Matcher.Match(t.Context(), matchers.Request{Messages: messages}))(t) {
			indexes = append(indexes, hit.Index)
		}
		return indexes
	}
	order := func(key, kind, status string) broker.Message {
		return broker.Message{
			Key: []byte(key), Value: fmt.Appendf(nil, `<Order xmlns="urn:orders" Status=%q/>`, status),
			Headers: []broker.Header{{Key: "kind", Value: []byte(kind)}, {Key: "Authorization", Value: []byte("s3cr3t")}},
		}
	}
	expect.Equal(t, hits("Full", order("0001", "created", "OPEN"), order("1", "created", "OPEN"), order("0002", "created", "OPEN"),
		order("0001", "changed", "OPEN"), order("0001", "created", "SENT")), []int{0, 2})
	expect.Equal(t, hits("Inherits", broker.Message{Value: []byte(`{"order":{"total":2}}`)}, broker.Message{Value: []byte(`{"order":{"total":1.50}}`)}), []int{1})
}

func TestAConsumersSettingsHaveSourcesAndNoSecrets(t *testing.T) {
	file := expect.Must(load(t, everyConsumerField, consumerProperties))(t)
	var report strings.Builder
	for _, name := range file.ConsumerNames() {
		declared := expect.Must(file.Consumer(name))(t)
		for _, s := range declared.Settings {
			fmt.Fprintf(&report, "%s=%s %s %s\n", s.Key, s.Value, filepath.Base(s.Source.String()), s.Note)
		}
		fmt.Fprintf(&report, "%+v %#v %s\n", declared, *declared, expect.Must(json.Marshal(declared))(t))
	}
	for _, want := range []string{
		"topics=returns s:4", "group.id=shop p:7 replaced by group", "auto.offset.reset=latest p:8 replaced by reset", "accept_gap=false default",
		"retry.attempts=5 s:12", "filter.headers.Authorization=(hidden)", "filter.json_path.order.total=1.50",
	} {
		if got := report.String(); !strings.Contains(got, want) || strings.Contains(got, "s3cr3t") {
			t.Errorf("want %q and no secret in:\n%s", want, got)
		}
	}
}

func TestEveryMistakeOfAConsumerIsReportedWithItsLine(t *testing.T) {
	wantMistakes(t, `properties: p
x-at: &at {broker: "kafka://localhost"}
senders:
  Taken: {topic: a}
consumers:
  A: #! no topics and no pattern
    <<: *at
    topic: a #! the nearest is "topics"
    group: a
    reset: first #! earliest latest
    order: random #! partition key
    concurrency: 0 #! whole number
    retry:
      backoff: 5 #! such as 30s
      tries: 3 #! unknown field
    filter: {} #! want key
  B:
    <<: *at
    group: b
    topics: [my orders] #! Kafka topic
    pattern: a #! either topics or a pattern
    retry: {backoff: 2s, max_backoff: 1s} #! less than backoff
    filter:
      key: [] #! list is empty
      json_path: {$.id: 1} #! id
      xpath: /Order/@Status = OPEN #! in quotes
      header: {a: b} #! the nearest is "headers"
  C: {<<: *at, topics: a} #! no group
  D: {<<: *at, group: d, pattern: "a("} #! pattern
  E: {<<: *at, group: e, pattern: "a.*", dead_letter_topic: a.dead} #! for ever
  F: {<<: *at, group: e, topics: b} #! the group of "E"
  G: {<<: *at, group: g, topics: [a, a]} #! twice
  H: {<<: *at, group: h, topics: []} #! list is empty
  I: {<<: *at, group: i, topics: a, commit: transactional, order: key} #! around Poll
  J: {broker: "kafka://localhost?acks=leader", group: j, topics: a, commit: transactional} #! acks=all
  K: {<<: *at, group: k, topics: a, filter: {key: a, namespaces: {a: b}}} #! prefixes in xpath
  L: {group: l, topics: a} #! no consumer key bootstrap.servers
  M: {group: m, topics: a, overrides: {bootstrap.servers: a, max.pol.records: 1}} #! the nearest is "max.poll.records"
  N: orders #! want lines of name
  Taken: {<<: *at, group: t, topics: a} #! also a sender, on line 4
`)
}
