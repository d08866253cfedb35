package iggy_test

import (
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
	entry      = iggyserver.IndexEntrySize
	orphanSize = 64 + 500 // with its header
)

// newestSegment returns that of a topic's first partition.
func newestSegment(t *testing.T, server *iggyserver.Server, admin *admin, name string) iggyserver.Segment {
	var stream, topic struct{ ID int }
	admin.do("GET", admin.stream, nil, &stream)
	admin.do("GET", admin.topic(name), nil, &topic)
	segments := expect.Must(server.Segments(stream.ID, topic.ID, 0))(t)
	return segments[len(segments)-1]
}

// putOrphans writes the batch that a test's crash is to fall in.
func putOrphans(admin *admin, topic string, n int) {
	messages := slices.Repeat([]object{{"payload": []byte(strings.Repeat("?", orphanSize-64))}}, n)
	admin.do("POST", admin.topic(topic)+"/messages", object{"partitioning": object{"kind": "partition_id", "value": "AAAAAA=="}, "messages": messages}, nil)
}

func flush(admin *admin, topic string) {
	admin.do("GET", admin.topic(topic)+"/messages/flush/0/false", nil, nil)
}

// known leaves out an orphan, which like any message whose outcome is unknown may be read.
func known(values []string) []string {
	return slices.DeleteFunc(values, func(v string) bool { return v == strings.Repeat("?", orphanSize-64) })
}

// A tear is what a crash leaves of a batch of orphans.
type tear struct {
	orphans int
	logCut  int64
}

type tornTopic struct {
	tear
	name   string
	stored []string
	tails  []*tail
	cursor await.Cursor         // from before the first tear
	times  map[string]time.Time // before the send of some of the values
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

func (s *tornTopic) expect(f *tail) {
	f.t.Helper()
	f.until("reading "+s.name, func() bool { f.values = known(f.values); return len(f.values) >= len(s.stored) || len(f.gaps) > 0 })
	if !slices.Equal(f.values, s.stored) || len(f.gaps)+len(f.unread) > 0 {
		f.t.Fatalf("%+v: read %q with the gaps %v, want %q", s.tear, f.values, f.gaps, s.stored)
	}
}

// Each topic is torn twice in one segment, and has a restart without a tear after that.
func TestAllThatIsStoredIsReadAfterACrashInAWrite(t *testing.T) {
	for _, env := range []string{iggyserver.Env, iggyserver.HTTPEnv} {
		t.Run(env, func(t *testing.T) {
			t.Parallel()
			server, url := iggyserver.Own(t, env, iggyserver.Options{})
			url = edit(t, url, nil, "refresh_interval", "100ms")
			sender := testbed.Open(t, url)
			reader, network := iggyserver.Faulty(t, url)
			var topics []*tornTopic
			for _, before := range []int{0, 3} {
				for _, tear := range []tear{{1, 0}, {3, 0}, {1, orphanSize - 20}, {2, 400}, {3, 400}} {
					s := &tornTopic{tear: tear, name: testbed.Topic(t, sender, 1), times: map[string]time.Time{}}
					if before > 0 {
						s.put(t, sender, before)
					}
					s.tails = []*tail{follow(t, reader, alone(s.name)), follow(t, reader, inGroup(s.name))}
					hub := s.hub(t, sender)
					s.cursor = expect.Must(hub.Register(await.Wait{Key: "-"}))(t).Cursor()
					expect.OK(t, hub.Close(expect.Context(t)))
					topics = append(topics, s)
				}
			}
			for round := range 3 {
				network.Down() // or they would read the orphans
				admin, segments := adminOf(t, server.HTTPURL()), map[iggyserver.Segment]tear{}
				for _, s := range topics {
					if round == 2 {
						break
					}
					putOrphans(admin, s.name, s.orphans)
					flush(admin, s.name)
					segments[newestSegment(t, server, admin, s.name)] = s.tear
				}
				server.Kill()
				for segment, tear := range segments {
					expect.OK(t, segment.Shorten(int64(tear.orphans)*entry, tear.logCut))
				}
				expect.OK(t, server.Resume(expect.Context(t)))
				if network.Heal(); round == 1 {
					sender = testbed.Open(t, url)
				}
				for _, s := range topics {
					for _, n := range []int{1 + 4*round, 2} {
						s.put(t, sender, n)
						for _, f := range s.tails {
							s.expect(f)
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
	ctx, p := expect.Context(t), broker.Partition{Topic: s.name}
	s.expect(follow(t, b, oneByOne(alone(s.name))))
	all := testbed.ReadAll(t, b, s.name)
	expect.Equal(t, known(testbed.Values(all)), s.stored)
	for value, at := range s.times {
		offset := expect.Must(b.OffsetsAt(ctx, at, s.name))(t)[p]
		expect.Equal(t, string(all[slices.IndexFunc(all, func(m broker.Message) bool { return m.Offset >= offset })].Value), value)
	}
	hub := s.hub(t, b)
	for _, value := range s.stored[3:7] {
		reply := expect.Must(expect.Must(hub.Register(await.Wait{Key: value, From: s.cursor}))(t).Wait(ctx))(t)
		expect.Equal(t, string(reply.Value), value)
	}
	expect.OK(t, hub.Close(ctx))

	// Runs of a group that each take a few messages stop at every kind of place.
	group := "runs-" + fmt.Sprint(b.Caps().Balanced)
	for i := range 7 {
		c := expect.Must(consumer.Open(ctx, b, consumer.Config{Topics: []string{s.name}, Group: group, Batch: consumer.Limits{MaxMessages: 1}}))(t)
		batch := expect.Must(c.Poll(ctx))(t)
		expect.Equal(t, batch.Messages[0].Offset, all[i].Offset)
		expect.OK(t, batch.Commit(ctx))
		expect.OK(t, c.Close(ctx))
	}
	lag := expect.Must(consumer.Lag(ctx, b, consumer.Config{Topics: []string{s.name}, Group: group}))(t)[0]
	expect.Equal(t, [2]int64{lag.Lag, lag.Gone}, [2]int64{all[len(all)-1].Offset - all[6].Offset, 0})

	n := len(s.stored) - 4
	c := expect.Must(consumer.Open(ctx, b, consumer.Config{Topics: []string{s.name}, From: consumer.FromLast(int64(n))}))(t)
	expect.Equal(t, string(expect.Must(c.Poll(ctx))(t).Messages[0].Value), s.stored[4])
	expect.OK(t, c.Close(ctx))
}

// The senders' first messages race for the torn place, and the readers see them while they are only in memory.
func TestSendersAndReadersMeetAtATear(t *testing.T) {
	t.Parallel()
	server, _ := iggyserver.Own(t, iggyserver.Env, iggyserver.Options{})
	urls := []string{server.URL(), server.HTTPURL()}
	brokers := []broker.Broker{testbed.Open(t, urls[0]), testbed.Open(t, urls[1]), testbed.Open(t, urls[0]), testbed.Open(t, urls[1])}
	admin, cuts := adminOf(t, urls[1]), map[string][2]int64{}
	for i := range 12 {
		topic := testbed.Topic(t, brokers[0], 1)
		testbed.PutValues(t, brokers[0], topic, 0, "before")
		putOrphans(admin, topic, 1+i%2)
		flush(admin, topic)
		cuts[topic] = [2]int64{int64(1+i%2) * entry, []int64{0, 10, 400}[i%3]}
	}
	crashAndCut(t, server, cuts)
	const each = 20
	for topic := range cuts {
		tails := []*tail{follow(t, brokers[0], alone(topic)), follow(t, brokers[1], alone(topic))}
		var running sync.WaitGroup
		for i, b := range brokers {
			running.Go(func() {
				for _, value := range testbed.Numbers(100*i, 100*i+each) {
					testbed.PutValues(t, b, topic, 0, value)
				}
			})
		}
		for _, f := range tails {
			running.Go(func() {
				f.until("all messages", func() bool { f.values = known(f.values); return len(f.values) > each*len(brokers) })
			})
		}
		running.Wait()
		for _, f := range tails {
			f.expectGaps(nil, nil)
			bySender := make([][]string, len(brokers))
			for _, value := range f.values[1:] {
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
			putOrphans(admin, topic, 1)
			flush(admin, topic)
			crashAndCut(t, server, map[string][2]int64{topic: {entry, 10}})
			f := follow(t, testbed.Open(t, url), alone(topic))
			f.expect("a")
			slow, beforeFlush := interrupted(t, url, flushing)
			beforeFlush.Store(new(func() { f.fetchFor(300 * time.Millisecond) }))
			testbed.PutValues(t, slow, topic, 0, "b", "c")
			f.expect("b", "c")
			f.expectGaps(nil, nil)
		})
	}
}
