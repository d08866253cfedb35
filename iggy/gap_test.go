package iggy_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/iggyserver"
	"github.com/waybill-go/waybill/test/testbed"
)

type ranges = [][2]int64

// oneByOne makes a reader fetch a single message at a time.
func oneByOne(sub broker.Subscription) broker.Subscription {
	sub.MaxBufferedBytes = 1
	return sub
}

// smallSegments lets a test delete messages from Iggy 0.8. On 0.9 that is a topic's option.
func smallSegments(env string) []string {
	if env == iggyserver.NextEnv {
		return nil
	}
	return []string{"IGGY_SYSTEM_SEGMENT_SIZE=1MiB"}
}

// createSegmented creates a durable topic with segments of 1 MiB.
func (a *admin) createSegmented(topic broker.Topic) {
	a.do("POST", a.stream+"/topics", object{
		"name": topic.Name, "partitions_count": topic.Partitions, "compression_algorithm": "none", "message_expiry": 0, "max_topic_size": 0,
		"options": object{"messages_required_to_save": "1", "enforce_fsync": "true", "segment_size": "1048576"},
	}, nil)
}

// deleteSegments deletes the closed ones, and returns once the partition begins at first.
func (a *admin) deleteSegments(b broker.Broker, p broker.Partition, first int64) {
	a.do("DELETE", fmt.Sprintf("%s/partitions/%d?segments_count=100", a.topic(p.Topic), p.ID), nil, nil)
	expect.Eventually(a.t, "the deletion", func() bool { return expect.Must(b.Bounds(expect.Context(a.t), p.Topic))(a.t)[p].First == first })
}

// segmented returns a partition of large values, on a server of its own.
func segmented(t *testing.T, env string, values ...string) (broker.Broker, *admin, broker.Partition) {
	server, url := iggyserver.Own(t, env, iggyserver.Options{Env: smallSegments(env)})
	b, admin, p := testbed.Open(t, url), adminOf(t, server.HTTPURL()), broker.Partition{Topic: testbed.Name()}
	testbed.Topic(t, b, 1) // for the stream
	admin.createSegmented(broker.Topic{Name: p.Topic, Partitions: 1})
	for _, value := range values {
		testbed.PutValues(t, b, p.Topic, 0, value)
	}
	return b, admin, p
}

// large returns a value of which two fill a segment. Iggy 0.8 closes it after a third.
func large(n int) string { return strings.Repeat(fmt.Sprint(n), 600_000) }

func TestDeletedSegmentsAreAGapBelowAnExactPosition(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		b, admin, p := segmented(t, env, large(0), large(1), large(2), large(3), large(4), large(5), "a", "b")
		expect.OK(t, b.Commit(expect.Context(t), "packers", broker.Offsets{p: 0}))
		running, vague := subscribe(t, b, oneByOne(withoutGroup(p.Topic))), subscribe(t, b, withoutGroup(p.Topic))
		running.until("a message", func() bool { return len(running.values) > 0 })
		admin.deleteSegments(b, p, 6)

		running.until("the last", func() bool { return running.values[len(running.values)-1] == "b" })
		read := int64(len(running.values) - 2) // it may have read ahead
		running.expectGaps(ranges{{read, 6}}, ranges{{read, 6}})
		expect.Equal(t, len(running.live()), 1)

		exact := withoutGroup(p.Topic)
		exact.Start = broker.Offsets{p: 2}
		for reader, gaps := range map[*testReader]ranges{
			vague: nil, subscribe(t, b, withoutGroup(p.Topic)): nil, subscribe(t, b, exact): {{2, 6}}, subscribe(t, b, inGroup(p.Topic)): {{0, 6}},
		} {
			reader.expect("a", "b")
			reader.expectGaps(gaps, gaps)
		}
	})
}

func TestAPartitionThatIsDeletedToItsEndIsAGap(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		b, admin, p := segmented(t, env, large(0), large(1), large(2)+large(2))
		admin.deleteSegments(b, p, 3)
		sub := withoutGroup(p.Topic)
		sub.Start = broker.Offsets{p: 1}
		reader := subscribe(t, b, sub)
		reader.expectGaps(ranges{{1, 3}}, ranges{{1, 3}})
		testbed.PutValues(t, b, p.Topic, 0, "a")
		reader.expect("a")
		reader.expectGaps(nil, nil)
	})
}

func TestAPurgedOrRemadeTopicIsReadFromItsBeginning(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		b, admin := testbed.Open(t, expect.Env(t, env)), adminFor(t, env)
		topic := testbed.Topic(t, b, 1)
		readers := []*testReader{subscribe(t, b, withoutGroup(topic)), subscribe(t, b, inGroup(topic))}
		fill := func(gaps ranges, values ...string) {
			testbed.PutValues(t, b, topic, 0, values...)
			for _, reader := range readers {
				reader.expect(values...)
				reader.expectGaps(gaps, nil)
			}
		}
		fill(nil, "a", "b")
		admin.purge(topic)
		fill(ranges{{0, 2}}, "c", "d", "e")
		admin.purge(topic)
		fill(ranges{{0, 3}}, "same", "length", "again")
		admin.remake(b, topic, 1)
		fill(ranges{{0, 3}}, "f", "g", "h", "i")

		admin.remake(b, topic, 1)
		testbed.PutValues(t, b, topic, 0, "j", "k", "l", "m", "n")
		expect.Is(t, readers[1].commit(4), broker.ErrRevoked)
		expect.Equal(t, len(expect.Must(b.Committed(expect.Context(t), "packers", topic))(t)), 0)
	})
}

func TestUnreadMessagesThatGoWithAPurgeOrTheirTopicAreAnError(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		b, admin, base := testbed.Open(t, expect.Env(t, env)), adminFor(t, env), testbed.Name()
		purged, deleted, other := base+"-purged", base+"-deleted", base+"-other"
		for _, topic := range []string{purged, deleted, other} {
			expect.OK(t, broker.CreateTopic(expect.Context(t), b, broker.Topic{Name: topic}))
		}
		testbed.PutValues(t, b, purged, 0, "a", "b")
		testbed.PutValues(t, b, deleted, 0, "a", "b", "c")
		var ofPurged, ofPattern []*testReader
		for _, group := range []string{"", "packers"} {
			ofPurged = append(ofPurged, subscribe(t, b, broker.Subscription{Topics: []string{purged}, Group: group}))
			ofPattern = append(ofPattern, subscribe(t, b, broker.Subscription{Pattern: regexp.MustCompile(base + "-(deleted|other)"), Group: group}))
		}
		admin.purge(purged)
		admin.do("DELETE", admin.topic(deleted), nil, nil)
		testbed.PutValues(t, b, other, 0, "x")
		for _, reader := range ofPurged {
			reader.expectGaps(ranges{{0, 2}}, ranges{{0, 2}})
		}
		for _, reader := range ofPattern {
			reader.expectGaps(ranges{{0, 3}}, ranges{{0, 3}})
			reader.expect("x")
			reader.fetchFor(100 * time.Millisecond)
			expect.Equal(t, len(reader.leases), 2)
			expect.Equal(t, len(reader.live()), 1)
			expect.Equal(t, reader.live()[0].Partition.Topic, other)
		}
	})
}

func TestALeaseAfterALostConnectionStartsAtWhatIsUnfinished(t *testing.T) {
	t.Parallel()
	b, network := iggyserver.Faulty(t, expect.Env(t, iggyserver.Env))
	topic := testbed.Topic(t, b, 1)
	testbed.PutValues(t, b, topic, 0, "a", "b", "c")
	sub := inGroup(topic)
	sub.Unfinished = func(*broker.Lease) int64 { return 1 }
	member := subscribe(t, b, sub)
	member.expect("a", "b", "c")
	network.Down()
	network.Heal()
	member.expect("b", "c")
	member.expectGaps(nil, nil)
}
