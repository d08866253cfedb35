package iggy_test

import (
	"cmp"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"github.com/apache/iggy/foreign/go/client/tcp"
	iggcon "github.com/apache/iggy/foreign/go/contracts"
	"pgregory.net/rapid"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/mapping/mappingtest"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/iggyserver"
	"github.com/waybill-go/waybill/test/testbed"
)

// pythonEnv names a Python that has the package apache-iggy.
const pythonEnv = "WAYBILL_TEST_IGGY_PYTHON"

func TestPythonReadsOursAndWeReadPythons(t *testing.T) {
	t.Parallel()
	url, python := expect.Env(t, iggyserver.Env), cmp.Or(os.Getenv(pythonEnv), "python3")
	if exec.Command(python, "-c", "import apache_iggy").Run() != nil {
		t.Skipf("SKIPPED: needs the package apache-iggy 0.8.0 in python3, or in the Python that $%s names", pythonEnv)
	}
	brokers := []broker.Broker{testbed.Open(t, url), testbed.Open(t, expect.Env(t, iggyserver.HTTPEnv))}
	topic := testbed.Topic(t, brokers[0], 2)
	for _, b := range brokers {
		testbed.Put(t, b,
			broker.Message{Topic: topic, Value: []byte{0xff, 0}},
			broker.Message{Topic: topic, Key: []byte("Y1"), Value: []byte("<a/>"), Headers: []broker.Header{
				{Key: "z", Value: []byte{0xff}}, {Key: "a", Value: []byte("text")},
			}})
	}
	cfg := iggyserver.ConfigOf(t, url)
	peer := exec.CommandContext(expect.Context(t), python, "testdata/peer.py", cfg.Address, cfg.User, cfg.Password, cfg.Stream, topic)
	peer.Stderr = t.Output()
	expect.Equal(t, strings.Fields(string(expect.Must(peer.Output())(t))), []string{"ff00", "3c612f3e", "ff00", "3c612f3e"})
	for _, b := range brokers {
		subscribe(t, b, broker.Subscription{Partitions: []broker.Partition{{Topic: topic, ID: 1}}}).expect("Grüße", "\x00\xff")
	}
}

// An officialClient is Iggy's own Go client, logged in, with the topic that a test is about.
type officialClient struct {
	*tcp.IggyTcpClient
	t             *testing.T
	stream, topic iggcon.Identifier
}

func official(t *testing.T, url, topic string) officialClient {
	cfg := iggyserver.ConfigOf(t, url)
	client := expect.Must(tcp.NewIggyTcpClient(tcp.WithServerAddress(cfg.Address)))(t)
	t.Cleanup(func() { client.Close() })
	expect.Must(client.LoginUser(cfg.User, cfg.Password))(t)
	return officialClient{client, t, expect.Must(iggcon.NewIdentifier(cfg.Stream))(t), expect.Must(iggcon.NewIdentifier(topic))(t)}
}

func (c officialClient) send(where iggcon.Partitioning, messages ...iggcon.IggyMessage) {
	expect.OK(c.t, c.SendMessages(c.stream, c.topic, where, messages))
}

func TestTheOfficialClientReadsOursAndWeReadItsOwn(t *testing.T) {
	t.Parallel()
	url, ctx := expect.Env(t, iggyserver.Env), expect.Context(t)
	b := testbed.Open(t, url)
	p := broker.Partition{Topic: testbed.Topic(t, b, 3), ID: 2}
	c, id := official(t, url, p.Topic), new(uint32(p.ID))
	packers := expect.Must(iggcon.NewIdentifier("packers"))(t)
	group := iggcon.NewGroupConsumer(packers)

	testbed.Put(t, b, broker.Message{Topic: p.Topic, Partition: p.ID, Value: []byte("a"), Headers: []broker.Header{{Key: "h", Value: []byte("v")}}})
	expect.OK(t, b.Commit(ctx, "packers", broker.Offsets{p: 1}))
	expect.Equal(t, len(expect.Must(c.GetTopic(c.stream, c.topic))(t).Partitions), 3)
	polled := expect.Must(c.PollMessages(c.stream, c.topic, iggcon.DefaultConsumer(), iggcon.OffsetPollingStrategy(0), 9, false, id))(t).Messages
	expect.Equal(t, len(polled), 1)
	header := expect.Must(iggcon.DeserializeHeaders(polled[0].UserHeaders))(t)[0]
	expect.Equal(t, []string{string(polled[0].Payload), string(header.Key.Value), string(header.Value.Value)}, []string{"a", "h", "v"})
	expect.Equal(t, expect.Must(c.GetConsumerOffset(group, c.stream, c.topic, id))(t).StoredOffset, 0)

	official(t, url, p.Topic).send(iggcon.PartitionId(*id), expect.Must(iggcon.NewIggyMessage([]byte("b")))(t)) // a member must not send
	expect.OK(t, c.JoinConsumerGroup(c.stream, c.topic, packers))
	expect.OK(t, c.StoreConsumerOffset(group, c.stream, c.topic, 1, id))
	expect.Equal(t, testbed.Values(testbed.ReadAll(t, b, p.Topic)), []string{"a", "b"})
	expect.Equal(t, expect.Must(b.Committed(ctx, "packers", p.Topic))(t), broker.Offsets{p: 2})
	expect.Is(t, b.Commit(ctx, "packers", broker.Offsets{p: 1}), broker.ErrGroupActive)
}

func TestAKeyLandsWhereTheServerPutsIt(t *testing.T) {
	t.Parallel()
	url := expect.Env(t, iggyserver.Env)
	b := testbed.Open(t, url)
	topic := testbed.Topic(t, b, 7)
	theirs := official(t, url, topic)
	ours := map[string]int32{}
	for length := 1; length <= 255; length++ {
		key := rapid.SliceOfN(rapid.Byte(), length, length).Example(length)
		m := &broker.Message{Topic: topic, Key: key, Value: key}
		expect.OK(t, send(t, b, m))
		ours[string(key)] = m.Partition
		theirs.send(expect.Must(iggcon.EntityIdBytes(key))(t), expect.Must(iggcon.NewIggyMessage(key))(t))
	}
	all := testbed.ReadAll(t, b, topic)
	expect.Equal(t, len(all), 2*255)
	for _, m := range all {
		expect.Equal(t, m.Partition, ours[string(m.Value)])
	}
}

func TestOtherClientsOddMessagesAreRead(t *testing.T) {
	t.Parallel()
	url := expect.Env(t, iggyserver.Env)
	b := testbed.Open(t, url)
	topic := testbed.Topic(t, b, 1)
	typed := iggcon.WithUserHeaders([]iggcon.HeaderEntry{{
		Key:   expect.Must(iggcon.NewHeaderKeyString("count"))(t),
		Value: iggcon.HeaderValue{Kind: iggcon.Uint32, Value: []byte{7, 0, 0, 0}},
	}})
	official(t, url, topic).send(iggcon.PartitionId(0), expect.Must(iggcon.NewIggyMessage([]byte("a"), typed))(t), iggcon.IggyMessage{})
	expect.Equal(t, testbed.ReadAll(t, testbed.Open(t, expect.Env(t, iggyserver.HTTPEnv)), topic)[0].Headers,
		[]broker.Header{{Key: "count", Value: []byte{7, 0, 0, 0}}})

	// The official client drops an empty message from the end of a reply.
	reader := subscribe(t, b, withoutGroup(topic))
	reader.expect("a", "")
	testbed.PutValues(t, b, topic, 0, "b")
	reader.expect("b")
}

func TestAnyMessageSurvivesKafkaToIggyToKafka(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		// On 0.8, what one transport writes the other reads.
		other := map[string]string{iggyserver.Env: iggyserver.HTTPEnv, iggyserver.HTTPEnv: iggyserver.Env, iggyserver.NextEnv: env}[env]
		into, outOf := testbed.Open(t, expect.Env(t, env)), testbed.Open(t, expect.Env(t, other))
		kafka := testbed.Open(t, testbed.KafkaURL(t))
		hop := func(messages []broker.Message, writer, reader broker.Broker) []broker.Message {
			topic := testbed.Topic(t, writer, 1)
			for i := range messages {
				messages[i].Topic = topic
			}
			testbed.Put(t, writer, messages...)
			return testbed.ReadAll(t, reader, topic)
		}
		sent := make([]broker.Message, 300)
		for seed := range sent {
			sent[seed] = mappingtest.Message().Example(seed)
		}
		got := hop(hop(hop(sent, kafka, kafka), into, outOf), kafka, kafka)
		expect.Equal(t, len(got), len(sent))
		for seed, m := range got {
			if want := sent[seed]; !reflect.DeepEqual([]any{m.Key, m.Value, m.Headers}, []any{want.Key, want.Value, want.Headers}) {
				t.Errorf("the message of seed %d has changed", seed)
			}
		}
	})
}
