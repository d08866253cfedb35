package consumer_test

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func noise(n int) []byte {
	data := make([]byte, n)
	rand.Read(data)
	return data
}

// setAsideAll fails on all that the topic holds, as one batch.
func (b *letterbox) setAsideAll() {
	b.Helper()
	end := expect.Must(b.broker.Bounds(b.ctx, b.topic))(b.T)[broker.Partition{Topic: b.topic}].End
	run := b.interval(consumer.Config{Batch: noWait(100)}, consumer.Trigger{DeadLetterTopic: b.dead}, func(context.Context, *consumer.Batch) error {
		return consumer.Permanent(errPoison)
	})
	expect.Eventually(b.T, "all are committed", func() bool { return b.committed(0) == end })
	expect.OK(b.T, run.shutDown())
}

// expectBack redrives, and checks that each key's messages come again whole and in order.
func (b *letterbox) expectBack(originals ...broker.Message) {
	b.Helper()
	expect.Must(b.redrive(everything))(b.T)
	expect.Equal(b.T, b.skipped, nil)
	all := b.stored()
	back, originals := all[len(all)-len(originals):], slices.Clone(originals)
	byKey := func(a, b broker.Message) int {
		return strings.Compare(fmt.Sprintf("%#v", a.Key), fmt.Sprintf("%#v", b.Key))
	}
	slices.SortStableFunc(back, byKey)
	slices.SortStableFunc(originals, byKey)
	for i, m := range back {
		o, mark := originals[i], m.Headers[len(m.Headers)-1]
		if mark.Key != "waybill-redrive" || !reflect.DeepEqual([]any{m.Key, m.Value, m.Headers}, []any{o.Key, o.Value, append(o.Headers, mark)}) {
			b.Fatalf("message %d of %d bytes came back as another, of %d", i, o.Size(), m.Size())
		}
	}
}

// limitLetters makes the dead-letter topic refuse what is larger, on any backend.
func (b *letterbox) limitLetters(bytes int) {
	b.refusing(func(m *broker.Message) error { return errIf(m.Topic == b.dead && m.Size() > bytes, broker.ErrTooLarge) })
}

func TestAnyMessageCanBeSetAside(t *testing.T) {
	b := letterboxOf(newFixture(t, 1), 3)
	hugeKey := noise(20_000)
	originals := []broker.Message{
		{Key: []byte("k"), Value: []byte("first")},
		{Key: []byte("k"), Value: noise(30_000), Headers: []broker.Header{{Key: "\xff"}, {Key: "", Value: []byte{}}}},
		{Key: []byte("k"), Value: []byte("last")},
		{Key: hugeKey},
		{Key: hugeKey, Value: []byte{}},
		{Value: noise(20_000)},
		{Key: []byte{}, Headers: []broker.Header{{Key: "huge", Value: noise(20_000)}}},
		{Key: []byte("many"), Value: []byte("v"), Headers: slices.Repeat([]broker.Header{{Key: "h", Value: []byte("1")}}, 255)},
		{Key: []byte("more"), Value: []byte("v"), Headers: slices.Repeat([]broker.Header{{Key: "h", Value: []byte("1")}}, 9000)},
	}
	for i := range originals {
		originals[i].Topic = b.topic
	}
	testbed.Put(t, b.broker, originals...)
	b.limitLetters(16_000)
	b.setAsideAll()

	ordinary, whole := 0, 0
	for _, m := range testbed.ReadAll(t, b.broker, b.dead) {
		if _, err := consumer.ParseDeadLetter(m); err == nil {
			ordinary++
		}
		if letter, err := consumer.ReadDeadLetter(b.ctx, b.broker, m); !errors.Is(err, consumer.ErrAuxiliary) {
			expect.OK(t, err)
			expect.Equal(t, []any{letter.Group, letter.Reason, letter.Original.Size()}, []any{b.group, "poison", originals[letter.Original.Offset].Size()})
			whole++
		}
	}
	expect.Equal(t, []int{ordinary, whole}, []int{3, len(originals)})
	b.expectBack(originals...)
}

func TestAMessageAtTheClientsOwnLimit(t *testing.T) {
	b := newLetterbox(t)
	size := min(b.broker.Caps().MaxMessageBytes-185, 3<<20) // 1,048,403 on Kafka
	if b.broker.Caps().MaxMessageBytes == 1_500_000 {
		size -= 40 // Iggy over HTTP needs that much more for the mark
	}
	original := broker.Message{Topic: b.topic, Value: noise(size)}
	testbed.Put(t, b.broker, original)
	b.setAsideAll()
	b.expectBack(original)
}

func kafkaLetterbox(t *testing.T, query string) (*letterbox, testbed.KafkaAdmin, string) {
	t.Parallel()
	url := testbed.KafkaURL(t)
	return letterboxOf(fixtureOn(t, testbed.Open(t, url+query), 1), 1), testbed.Admin(t, url), url
}

func TestAMessageAboveTheClientsLimitOutlivesItsOriginal(t *testing.T) {
	b, admin, url := kafkaLetterbox(t, "?max_message_bytes=4000000")
	admin.LimitMessages(b.topic, 4_000_000)
	admin.LimitMessages(b.dead, 300_000)
	originals := []broker.Message{{Topic: b.topic, Key: []byte("k"), Value: noise(3 << 20)}, {Topic: b.topic, Key: []byte("k"), Value: []byte("next")}}
	testbed.Put(t, b.broker, originals...)

	roomy := b.broker
	path := filepath.Join(t.TempDir(), "client.properties")
	expect.OK(t, os.WriteFile(path, []byte("max.request.size=1048576\nbootstrap.servers="+strings.TrimPrefix(url, "kafka://")), 0o600))
	file := expect.Must(config.Load(path))(t)
	b.broker = testbed.Closing(t, expect.Must(kafka.Open(b.ctx, expect.Must(file.Producer(""))(t).Kafka))(t))
	b.setAsideAll()
	admin.DeleteBefore(broker.Partition{Topic: b.topic}, -1)
	values, err := b.redrive(everything)
	expect.Is(t, err, broker.ErrTooLarge)
	expect.Says(t, err, "max.request.size")
	expect.Equal(t, len(values), 0)
	b.broker = roomy
	b.expectBack(originals...)
}

// forbiddenSettings is a broker whose user may not read a topic's settings.
type forbiddenSettings struct{ broker.Wrapper }

func (forbiddenSettings) Compacts(context.Context, string) (bool, error) {
	return false, broker.ErrAuth
}

func TestAMessageWithoutAKeyAndCompactedTopics(t *testing.T) {
	expect.Env(t, testbed.KafkaEnv)
	b, admin, _ := kafkaLetterbox(t, "")
	admin.Configure(b.dead, "cleanup.policy", "compact")
	b.broker = forbiddenSettings{broker.Wrapper{Broker: b.broker}}
	originals := []broker.Message{{Topic: b.topic, Value: []byte("none")}, {Topic: b.topic, Key: []byte("k"), Value: []byte("v")}, {Topic: b.topic, Value: noise(900_000)}}
	testbed.Put(t, b.broker, originals...)
	b.setAsideAll()

	// A letter that its own topic refuses for that reason holds up no other.
	admin.Configure(b.topic, "cleanup.policy", "compact")
	values, _ := b.redrive(everything)
	expect.Equal(t, []any{values, len(b.skipped)}, []any{[]string{"v"}, 2})
	admin.Configure(b.topic, "cleanup.policy", "delete")
	b.expectBack(originals[0], originals[2])
}

func TestATriggerRefusesACompactedDeadLetterTopic(t *testing.T) {
	b, admin, _ := kafkaLetterbox(t, "")
	admin.Configure(b.dead, "cleanup.policy", "compact")
	expect.Eventually(t, "it is compacted", func() bool { return expect.Must(b.broker.(*kafka.Broker).Compacts(b.ctx, b.dead))(t) })
	run := b.realtime(consumer.Config{}, consumer.Trigger{DeadLetterTopic: b.dead}, func(context.Context, consumer.Delivery) error { return nil })
	expect.Says(t, run.wait(), "set its cleanup.policy to delete")
}

func TestACrashBetweenPartsLeavesOneLetter(t *testing.T) {
	b := newLetterbox(t)
	original := broker.Message{Topic: b.topic, Key: []byte("k"), Value: noise(5000)}
	testbed.Put(t, b.broker, original)
	b.limitLetters(2000)
	restore := b.refusing(func(m *broker.Message) error {
		return errIf(string(m.Key) == "k" && len(m.Value) == 0, broker.ErrUnavailable)
	})
	fail := func(context.Context, *consumer.Batch) error { return consumer.Permanent(errPoison) }
	expect.Is(t, b.interval(consumer.Config{}, consumer.Trigger{DeadLetterTopic: b.dead}, fail).wait(), broker.ErrUnavailable)
	b.expectRedrive(everything)
	restore()
	b.setAsideAll()
	b.expectBack(original)
	expect.Equal(t, len(b.stored()), 2)
}

// packedBody is a body of version 2 with the key "k" and the value "v".
func packedBody(topic string) string {
	header := base64.StdEncoding.EncodeToString([]byte(`{"version":1,"topic":"` + topic + `"}`))
	return `{"key":"aw==","value":"dg==","headers":[["d2F5YmlsbC1kZWFkLWxldHRlcg==","` + header + `"]]}`
}

// Letters wait in topics for long, so every later release must read these.
func TestDeadLetterFormatVersion2(t *testing.T) {
	b := newLetterbox(t)
	body := packedBody(b.topic)
	part := func(id string, at int, value string) {
		b.putRecord(fmt.Sprintf(`{"version":2,"part":{"id":%q,"at":%d}}`, id, at), value)
	}
	head := func(id string, from int) {
		b.putRecord(fmt.Sprintf(`{"version":2,"head":{"id":%q,"size":%d,"crc32":%d,"partition":0,"from":%d}}`, id, len(body), crc32.ChecksumIEEE([]byte(body)), from), "")
	}
	for _, id := range []string{"whole", "copied", "damaged", "whole"} { // interleaved, and one twice
		part(id, 0, body[:20])
	}
	b.expectRedrive(everything) // it stops between the parts
	for _, id := range []string{"copied", "short", "whole"} {
		part(id, 20, body[20:])
	}
	part("damaged", 20, strings.ToUpper(body[20:]))
	head("whole", 0)
	head("copied", 999)
	head("damaged", 0)
	head("short", 0)
	head("whole", 0)
	b.putRecord(fmt.Sprintf(`{"version":2,"done":{"group":%q,"log":""}}`, b.dead), "[[12,13]]")
	b.expectRedrive(everything, "v", "v")
	expect.Says(t, b.skipped[0], "checksum")
	expect.Says(t, b.skipped[1], "part at byte 0")
}

// An emptyBroker has no topic.
type emptyBroker struct{ broker.Broker }

func (emptyBroker) Bounds(context.Context, ...string) (map[broker.Partition]broker.Bounds, error) {
	return nil, broker.ErrUnknownTopic
}

func FuzzReadDeadLetter(f *testing.F) {
	f.Add(`{"version":1,"topic":"orders","partition":2,"timestamp":"2026-01-02T03:04:05Z"}`, "v")
	f.Add(`{"version":2,"head":{"id":"a","size":9,"crc32":SUM}}`, packedBody("orders"))
	f.Add(`{"version":2,"part":{"id":"a","at":0},"done":{"group":"g"}}`, "[[1,2]]")
	f.Fuzz(func(t *testing.T, header, value string) {
		header = strings.Replace(header, "SUM", fmt.Sprint(crc32.ChecksumIEEE([]byte(value))), 1)
		m := broker.Message{Topic: "dead", Value: []byte(value), Headers: []broker.Header{{Key: "waybill-dead-letter", Value: []byte(header)}}}
		letter, err := consumer.ReadDeadLetter(t.Context(), emptyBroker{}, m)
		if (err == nil) == (letter.Original.Topic == "") {
			t.Fatalf("got %+v and the error %v", letter, err)
		}
	})
}
