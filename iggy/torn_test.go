package iggy_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/iggyserver"
	"github.com/waybill-go/waybill/test/testbed"
)

const (
	entry         = iggyserver.IndexEntrySize
	unindexedSize = 64 + 500 // with its header
)

// newestSegment returns that of a topic's first partition.
func newestSegment(t *testing.T, server *iggyserver.Server, admin *admin, name string) iggyserver.Segment {
	var stream, topic struct{ ID int }
	admin.do("GET", admin.stream, nil, &stream)
	admin.do("GET", admin.topic(name), nil, &topic)
	segments := expect.Must(server.Segments(stream.ID, topic.ID, 0))(t)
	return segments[len(segments)-1]
}

// putUnindexed writes the batch that a test's crash is to fall in.
func putUnindexed(admin *admin, topic string, n int) {
	messages := slices.Repeat([]object{{"payload": []byte(strings.Repeat("?", unindexedSize-64))}}, n)
	admin.do("POST", admin.topic(topic)+"/messages", object{"partitioning": object{"kind": "partition_id", "value": "AAAAAA=="}, "messages": messages}, nil)
}

func flush(admin *admin, topic string) {
	admin.do("GET", admin.topic(topic)+"/messages/flush/0/false", nil, nil)
}

// withoutUnindexed leaves out an unindexed message, which like any message whose outcome is unknown may be read.
func withoutUnindexed(values []string) []string {
	return slices.DeleteFunc(values, func(v string) bool { return v == strings.Repeat("?", unindexedSize-64) })
}

// A tornWrite is what a crash leaves of a batch that has no index entries.
type tornWrite struct {
	unindexed int
	logCut    int64
}

type tornTopic struct {
	tornWrite
	name    string
	stored  []string
	readers []*testReader
	cursor  await.Cursor         // from before the first torn write
	times   map[string]time.Time // before the send of some of the values
}

func (s *tornTopic) put(t *testing.T, b broker.Broker, n int) {
	values := testbed.Numbers(len(s.stored), len(s.stored)+n)
	s.times[values[0]] = time.Now()
	messages := testbed.Messages(s.name, 0, values...)
	for i := range messages {
		messages[i].Key = messages[i].Value
	}
	testbed.Put(t, b, messages...)
	s.stored = append(s.stored, values...)
}

func (s *tornTopic) hub(t *testing.T, b broker.Broker) *await.Hub {
	return expect.Must(await.Open(expect.Context(t), b, await.Config{Topics: []string{s.name}, Key: await.ByKey()}))(t)
}

func (s *tornTopic) expect(r *testReader) {
	r.t.Helper()
	r.until("reading "+s.name, func() bool {
		r.values = withoutUnindexed(r.values)
		return len(r.values) >= len(s.stored) || len(r.gaps) > 0
	})
	if !slices.Equal(r.values, s.stored) || len(r.gaps)+len(r.unread) > 0 {
		r.t.Fatalf("%+v: read %q with the gaps %v, want %q", s.tornWrite, r.values, r.gaps, s.stored)
	}
}

// Each topic is torn twice in one segment, and has a restart without a torn write after that.
func TestAllThatIsStoredIsReadAfterACrashInAWrite(t *testing.T) {
	for _, env := range []string{iggyserver.Env, iggyserver.HTTPEnv} {
		t.Run(env, func(t *testing.T) {
			t.Parallel()
			server, url := iggyserver.Own(t, env, iggyserver.Options{})
			url = editURL(t, url, nil, "refresh_interval", "100ms")
			sender := testbed.Open(t, url)
			reader, network := iggyserver.Faulty(t, url)
			var topics []*tornTopic
			for _, before := range []int{0, 3} {
				for _, torn := range []tornWrite{{1, 0}, {3, 0}, {1, unindexedSize - 20}, {2, 400}, {3, 400}} {
					s := &tornTopic{tornWrite: torn, name: testbed.Topic(t, sender, 1), times: map[string]time.Time{}}
					if before > 0 {
						s.put(t, sender, before)
					}
					s.readers = []*testReader{subscribe(t, reader, withoutGroup(s.name)), subscribe(t, reader, inGroup(s.name))}
					hub := s.hub(t, sender)
					s.cursor = expect.Must(hub.Register(await.Wait{Key: "-"}))(t).Cursor()
					expect.OK(t, hub.Close(expect.Context(t)))
					topics = append(topics, s)
				}
			}
			for restart := range 3 {
				network.Down() // or they would read the unindexed messages
				admin, segments := adminOf(t, server.HTTPURL()), map[iggyserver.Segment]tornWrite{}
				for _, s := range topics {
					if restart == 2 {
						break
					}
					putUnindexed(admin, s.name, s.unindexed)
					flush(admin, s.name)
					segments[newestSegment(t, server, admin, s.name)] = s.tornWrite
				}
				server.Kill()
				for segment, torn := range segments {
					expect.OK(t, segment.Shorten(int64(torn.unindexed)*entry, torn.logCut))
				}
				expect.OK(t, server.Resume(expect.Context(t)))
				network.Heal()
				if restart == 1 {
					sender = testbed.Open(t, url)
				}
				for _, s := range topics {
					for _, n := range []int{1 + 4*restart, 2} {
						s.put(t, sender, n)
						for _, r := range s.readers {
							s.expect(r)
						}
					}
				}
			}
			for _, url := range []string{server.URL(), server.HTTPURL()} {
				b := testbed.Open(t, url)
				for _, s := range topics {
					s.readInEveryWay(t, b)
				}
			}
		})
	}
}

func (s *tornTopic) readInEveryWay(t *testing.T, b broker.Broker) {
	// Each call gets its own deadline, because a search by time over HTTP can take thousands of requests.
	ctx := func() context.Context { return expect.Context(t) }
	p := broker.Partition{Topic: s.name}
	s.expect(subscribe(t, b, oneByOne(withoutGroup(s.name))))
	all := testbed.ReadAll(t, b, s.name)
	expect.Equal(t, withoutUnindexed(testbed.Values(all)), s.stored)
	for value, at := range s.times {
		offset := expect.Must(b.OffsetsAt(ctx(), at, s.name))(t)[p]
		expect.Equal(t, string(all[slices.IndexFunc(all, func(m broker.Message) bool { return m.Offset >= offset })].Value), value)
	}
	hub := s.hub(t, b)
	for _, value := range s.stored[3:7] {
		reply := expect.Must(expect.Must(hub.Register(await.Wait{Key: value, From: s.cursor}))(t).Wait(ctx()))(t)
		expect.Equal(t, string(reply.Value), value)
	}
	expect.OK(t, hub.Close(ctx()))

	// Runs of a group that each take a few messages stop at every kind of place.
	group := "runs-" + fmt.Sprint(b.Caps().Balanced)
	for i := range 7 {
		c := expect.Must(consumer.Open(ctx(), b, consumer.Config{Topics: []string{s.name}, Group: group, Batch: consumer.Limits{MaxMessages: 1}}))(t)
		batch := expect.Must(c.Poll(ctx()))(t)
		expect.Equal(t, batch.Messages[0].Offset, all[i].Offset)
		expect.OK(t, batch.Commit(ctx()))
		expect.OK(t, c.Close(ctx()))
	}
	lag := expect.Must(consumer.Lag(ctx(), b, consumer.Config{Topics: []string{s.name}, Group: group}))(t)[0]
	expect.Equal(t, [2]int64{lag.Lag, lag.Gone}, [2]int64{all[len(all)-1].Offset - all[6].Offset, 0})

	n := len(s.stored) - 4
	c := expect.Must(consumer.Open(ctx(), b, consumer.Config{Topics: []string{s.name}, From: consumer.FromLast(int64(n))}))(t)
	expect.Equal(t, string(expect.Must(c.Poll(ctx()))(t).Messages[0].Value), s.stored[4])
	expect.OK(t, c.Close(ctx()))
}

// The senders' first messages race for the torn place, and the readers see them while they are only in memory.
func TestSendersAndReadersRaceAfterATornWrite(t *testing.T) {
	t.Parallel()
	server, _ := iggyserver.Own(t, iggyserver.Env, iggyserver.Options{})
	urls := []string{server.URL(), server.HTTPURL()}
	brokers := []broker.Broker{testbed.Open(t, urls[0]), testbed.Open(t, urls[1]), testbed.Open(t, urls[0]), testbed.Open(t, urls[1])}
	admin, cuts := adminOf(t, urls[1]), map[string][2]int64{}
	for i := range 12 {
		topic := testbed.Topic(t, brokers[0], 1)
		testbed.PutValues(t, brokers[0], topic, 0, "before")
		putUnindexed(admin, topic, 1+i%2)
		flush(admin, topic)
		cuts[topic] = [2]int64{int64(1+i%2) * entry, []int64{0, 10, 400}[i%3]}
	}
	crashAndCut(t, server, cuts)
	const each = 20
	for topic := range cuts {
		readers := []*testReader{subscribe(t, brokers[0], withoutGroup(topic)), subscribe(t, brokers[1], withoutGroup(topic))}
		var running sync.WaitGroup
		for i, b := range brokers {
			running.Go(func() {
				for _, value := range testbed.Numbers(100*i, 100*i+each) {
					testbed.PutValues(t, b, topic, 0, value)
				}
			})
		}
		for _, r := range readers {
			running.Go(func() {
				r.until("all messages", func() bool { r.values = withoutUnindexed(r.values); return len(r.values) > each*len(brokers) })
			})
		}
		running.Wait()
		for _, r := range readers {
			r.expectGaps(nil, nil)
			bySender := make([][]string, len(brokers))
			for _, value := range r.values[1:] {
				i := expect.Must(strconv.Atoi(value))(t) / 100
				bySender[i] = append(bySender[i], value)
			}
			for i, values := range bySender {
				expect.Equal(t, values, testbed.Numbers(100*i, 100*i+each))
			}
		}
	}
}

func TestAMessageThatItsSenderRepeatsIsNotReadFromMemoryToo(t *testing.T) {
	for env, flushing := range flushMarkers {
		t.Run(env, func(t *testing.T) {
			t.Parallel()
			server, url := iggyserver.Own(t, env, iggyserver.Options{})
			b, admin := testbed.Open(t, url), adminOf(t, server.HTTPURL())
			topic := testbed.Topic(t, b, 1)
			testbed.PutValues(t, b, topic, 0, "a")
			putUnindexed(admin, topic, 1)
			flush(admin, topic)
			crashAndCut(t, server, map[string][2]int64{topic: {entry, 10}})
			r := subscribe(t, testbed.Open(t, url), withoutGroup(topic))
			r.expect("a")
			slow, beforeFlush := interrupted(t, url, flushing)
			beforeFlush.Store(new(func() { r.fetchFor(300 * time.Millisecond) }))
			testbed.PutValues(t, slow, topic, 0, "b", "c")
			r.expect("b", "c")
			r.expectGaps(nil, nil)
		})
	}
}
