package testbed

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/broker/brokertest"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/kafkaserver"
)

// A KafkaAdmin does to topics what operators do.
type KafkaAdmin struct {
	t      testing.TB
	url    string
	client *kgo.Client
	*kadm.Client
}

// Admin connects to the Kafka at url.
func Admin(t testing.TB, url string) KafkaAdmin {
	t.Helper()
	client := KafkaClient(t, url)
	return KafkaAdmin{t, url, client, kadm.NewClient(client)}
}

// Delete returns once the topic is gone.
func (a KafkaAdmin) Delete(topic string) {
	a.t.Helper()
	expect.Must(a.DeleteTopic(expect.Context(a.t), topic))(a.t)
	expect.Eventually(a.t, "the topic is gone", func() bool {
		reply := expect.Must(kmsg.NewPtrMetadataRequest().RequestWith(expect.Context(a.t), a.client))(a.t)
		return !slices.ContainsFunc(reply.Topics, func(t kmsg.MetadataResponseTopic) bool { return *t.Topic == topic })
	})
}

// DeleteBefore deletes a partition's messages below an offset, or with -1 all of them.
func (a KafkaAdmin) DeleteBefore(p broker.Partition, offset int64) {
	a.t.Helper()
	var below kadm.Offsets
	below.AddOffset(p.Topic, p.ID, offset, -1)
	expect.OK(a.t, expect.Must(a.DeleteRecords(expect.Context(a.t), below))(a.t).Error())
}

// Configure changes one of a topic's settings, and returns once the server shows it.
func (a KafkaAdmin) Configure(topic, name, value string) {
	a.t.Helper()
	expect.OK(a.t, expect.Must(a.AlterTopicConfigs(expect.Context(a.t), []kadm.AlterConfig{{Name: name, Value: &value}}, topic))(a.t)[0].Err)
	expect.Eventually(a.t, "the setting shows", func() bool {
		settings := expect.Must(a.DescribeTopicConfigs(expect.Context(a.t), topic))(a.t)[0].Configs
		return slices.ContainsFunc(settings, func(c kadm.Config) bool { return c.Key == name && c.MaybeValue() == value })
	})
}

// LimitMessages sets a topic's max.message.bytes.
func (a KafkaAdmin) LimitMessages(topic string, bytes int) {
	a.t.Helper()
	a.Configure(topic, "max.message.bytes", strconv.Itoa(bytes))
}

// WithKafkaAdmin gives a harness the hooks that change topics.
func WithKafkaAdmin(url string, h brokertest.Harness) brokertest.Harness {
	h.DeleteTopic = func(t *testing.T, topic string) { Admin(t, url).Delete(topic) }
	h.DeleteMessages = func(t *testing.T, p broker.Partition) { Admin(t, url).DeleteBefore(p, -1) }
	h.LimitMessages = func(t *testing.T, topic string, bytes int) { Admin(t, url).LimitMessages(topic, bytes) }
	return h
}

// OwnKafka starts Apache Kafka for the test alone, with further lines for its properties.
// truncate stops it, cuts a partition's log after its first batches, and starts it again.
func OwnKafka(t testing.TB, settings ...string) (url string, truncate func(p broker.Partition, batches int)) {
	t.Helper()
	expect.Env(t, KafkaEnv)
	expect.Long(t)
	dir, ctx := t.TempDir(), context.WithoutCancel(t.Context())
	server := expect.Must(kafkaserver.Start(ctx, dir, settings...))(t)
	t.Cleanup(server.Kill)
	return server.URL(), func(p broker.Partition, batches int) {
		server.Kill()
		file := filepath.Join(dir, "data", fmt.Sprintf("%s-%d", p.Topic, p.ID), strings.Repeat("0", 20)+".log")
		log, size := expect.Must(os.ReadFile(file))(t), 0
		for range batches {
			size += 12 + int(binary.BigEndian.Uint32(log[size+8:])) // an offset and a length come first
		}
		expect.OK(t, os.Truncate(file, int64(size)))
		expect.OK(t, server.Resume(ctx))
	}
}

// Remake deletes a topic, makes it anew with one partition, and stores the messages in it.
func (a KafkaAdmin) Remake(topic string, messages ...broker.Message) {
	a.t.Helper()
	a.Delete(topic)
	b := Open(a.t, a.url) // the first sends of a producer that knew the old topic fail
	expect.OK(a.t, broker.CreateTopic(expect.Context(a.t), b, broker.Topic{Name: topic, Partitions: 1}))
	Put(a.t, b, messages...)
}
