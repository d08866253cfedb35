package iggy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/testbed"
	"github.com/waybill-go/waybill/internal/testbed/iggyserver"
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
	segments := testbed.Must(server.Segments(stream.ID, topic.ID, 0))(t)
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
	return testbed.Must(await.Open(testbed.Context(t), b, await.Config{Topics: []string{s.name}, Key: await.ByKey()}))(t)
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
	for _, env := range []string{testbed.IggyEnv, testbed.IggyHTTPEnv} {
		t.Run(env, func(t *testing.T) {
			t.Parallel()
			server, url := testbed.OwnIggy(t, env, iggyserver.Options{})
			url = edit(t, url, nil, "refresh_interval", "100ms")
			sender := testbed.Open(t, url)
			reader, network := testbed.FaultyIggy(t, url)
			var topics []*tornTopic
			for _, before := range []int{0, 3} {
				for _, tear := range []tear{{1, 0}, {3, 0}, {1, 10}, {1, 400}, {1, orphanSize - 20}, {2, 400}, {3, 400}, {3, 10}} {
					s := &tornTopic{tear: tear, name: testbed.Topic(t, sender, 1), times: map[string]time.Time{}}
					if before > 0 {
						s.put(t, sender, before)
					}
					s.tails = []*tail{follow(t, reader, alone(s.name)), follow(t, reader, inGroup(s.name))}
					hub := s.hub(t, sender)
					s.cursor = testbed.Must(hub.Register(await.Wait{Key: "-"}))(t).Cursor()
					testbed.OK(t, hub.Close(testbed.Context(t)))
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
					testbed.OK(t, segment.Shorten(int64(tear.orphans)*entry, tear.logCut))
				}
				testbed.OK(t, server.Resume(testbed.Context(t)))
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
	ctx, p := testbed.Context(t), broker.Partition{Topic: s.name}
	s.expect(follow(t, b, oneByOne(alone(s.name))))
	all := testbed.ReadAll(t, b, s.name)
	testbed.Equal(t, known(testbed.Values(all)), s.stored)
	for value, at := range s.times {
		offset := testbed.Must(b.OffsetsAt(ctx, at, s.name))(t)[p]
		testbed.Equal(t, string(all[slices.IndexFunc(all, func(m broker.Message) bool { return m.Offset >= offset })].Value), value)
	}
	hub := s.hub(t, b)
	for _, value := range s.stored[3:7] {
		reply := testbed.Must(testbed.Must(hub.Register(await.Wait{Key: value, From: s.cursor}))(t).Wait(ctx))(t)
		testbed.Equal(t, string(reply.Value), value)
	}
	testbed.OK(t, hub.Close(ctx))

	// Runs of a group that each take a few messages stop at every kind of place.
	group := "runs-" + fmt.Sprint(b.Caps().Balanced)
	for i := range 7 {
		c := testbed.Must(consumer.Open(ctx, b, consumer.Config{Topics: []string{s.name}, Group: group, Batch: consumer.Limits{MaxMessages: 1}}))(t)
		batch := testbed.Must(c.Poll(ctx))(t)
		testbed.Equal(t, batch.Messages[0].Offset, all[i].Offset)
		testbed.OK(t, batch.Commit(ctx))
		testbed.OK(t, c.Close(ctx))
	}
	lag := testbed.Must(consumer.Lag(ctx, b, consumer.Config{Topics: []string{s.name}, Group: group}))(t)[0]
	testbed.Equal(t, [2]int64{lag.Lag, lag.Gone}, [2]int64{all[len(all)-1].Offset - all[6].Offset, 0})

	n := len(s.stored) - 4
	c := testbed.Must(consumer.Open(ctx, b, consumer.Config{Topics: []string{s.name}, From: consumer.FromLast(int64(n))}))(t)
	testbed.Equal(t, string(testbed.Must(c.Poll(ctx))(t).Messages[0].Value), s.stored[4])
	testbed.OK(t, c.Close(ctx))
}
