package transport

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iggy/foreign/go/client/tcp"
	iggcon "github.com/apache/iggy/foreign/go/contracts"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
)

// A scriptedConn keeps what is written to it, and answers with prepared bytes.
type scriptedConn struct {
	net.Conn
	written bytes.Buffer
	replies io.Reader
}

func (c *scriptedConn) Write(p []byte) (int, error) { return c.written.Write(p) }
func (c *scriptedConn) Read(p []byte) (int, error)  { return c.replies.Read(p) }
func (c *scriptedConn) SetDeadline(time.Time) error { return nil }
func (c *scriptedConn) Close() error                { return nil }

func scripted(replies ...[]byte) (*TCP, *scriptedConn) {
	conn := &scriptedConn{replies: bytes.NewReader(slices.Concat(replies...))}
	return &TCP{socket: &socket{server: &Server{Stream: "shop", Timeout: time.Minute}, conn: conn}}, conn
}

func replyFrame(status uint32, body []byte) []byte {
	return append(le.AppendUint32(le.AppendUint32(nil, status), uint32(len(body))), body...)
}

// recordedOfficial returns the official client, on a server that refuses each request and passes its frame on.
func recordedOfficial(t *testing.T) (*tcp.IggyTcpClient, <-chan []byte) {
	listener, frames := expect.Must(net.Listen("tcp", "127.0.0.1:0"))(t), make(chan []byte, 2)
	defer listener.Close()
	client := expect.Must(tcp.NewIggyTcpClient(tcp.WithServerAddress(listener.Addr().String())))(t)
	conn := expect.Must(listener.Accept())(t)
	t.Cleanup(func() { client.Close(); conn.Close() })
	go func() {
		for {
			var frame bytes.Buffer
			if _, err := io.CopyN(&frame, conn, 4); err != nil {
				return
			}
			_, _ = io.CopyN(&frame, conn, int64(le.Uint32(frame.Bytes())))
			frames <- frame.Bytes()
			_, _ = conn.Write(replyFrame(codeNoResource, nil))
		}
	}()
	return client, frames
}

func second[T any](_ T, err error) error { return err }

func TestRequestsAreTheOfficialClientsByteForByte(t *testing.T) {
	theirs, frames := recordedOfficial(t)
	ours, conn := scripted(bytes.Repeat(replyFrame(0, nil), 100))
	// same compares the frames of two calls that have just been made. Their replies don't matter.
	same := func(name string, requests int, _ ...error) {
		t.Helper()
		var want []byte
		for range requests {
			want = append(want, expect.Receive(t, frames)...)
		}
		if got := conn.written.Next(conn.written.Len()); !bytes.Equal(got, want) {
			t.Errorf("%s:\ngot  %x\nwant %x", name, got, want)
		}
	}
	ctx, p, id := t.Context(), broker.Partition{Topic: "orders", ID: 3}, new(uint32(3))
	stream, topic, group := stringID("shop"), stringID("orders"), stringID("packers")

	same("ping", 1, ours.Ping(ctx), theirs.Ping())
	same("create stream", 1, ours.CreateStream(ctx), second(theirs.CreateStream("shop")))
	same("topic", 1, second(ours.rawTopic(ctx, "orders")), second(theirs.GetTopic(stream, topic)))
	same("topics", 1, second(ours.Topics(ctx)), second(theirs.GetTopics(stream)))
	same("create topic", 1, ours.CreateTopic(ctx, "orders", 6, true),
		second(theirs.CreateTopic(stream, "orders", 6, iggcon.CompressionAlgorithmNone, 0, 0, nil)))
	same("groups", 1, second(ours.Groups(ctx, "orders")), second(theirs.GetConsumerGroups(stream, topic)))
	same("join", 2, ours.Join(ctx, "orders", "packers"),
		second(theirs.CreateConsumerGroup(stream, topic, "packers")), theirs.JoinConsumerGroup(stream, topic, group))
	same("members", 1, members(ctx, ours), second(theirs.GetConsumerGroup(stream, topic, group)))
	same("leave", 1, ours.Leave(ctx, "orders", "packers"), theirs.LeaveConsumerGroup(stream, topic, group))
	same("delete group", 1, ours.DeleteGroup(ctx, "orders", "packers"), theirs.DeleteConsumerGroup(stream, topic, group))
	message := iggcon.IggyMessage{Header: iggcon.MessageHeader{PayloadLength: 2}, Payload: []byte("ab")}
	same("send", 1, second(ours.Send(ctx, p, []*broker.Message{{Value: message.Payload}, {Value: message.Payload}})),
		theirs.SendMessages(stream, topic, iggcon.PartitionId(3), []iggcon.IggyMessage{message, message}))

	for who, consumer := range map[Consumer]iggcon.Consumer{
		{Name: "packers"}:        iggcon.NewSingleConsumer(group),
		{Name: "7"}:              iggcon.NewSingleConsumer(expect.Must(iggcon.NewIdentifier(uint32(7)))(t)),
		{Name: "7", Group: true}: iggcon.NewGroupConsumer(stringID("7")),
	} {
		same("offset", 1, second(ours.Offset(ctx, who, p)), second(theirs.GetConsumerOffset(consumer, stream, topic, id)))
		same("store offset", 1, ours.StoreOffset(ctx, who, p, 41), theirs.StoreConsumerOffset(consumer, stream, topic, 41, id))
		same("delete offset", 1, ours.DeleteOffset(ctx, who, p), theirs.DeleteConsumerOffset(consumer, stream, topic, id))
		same("poll", 1, second(ours.rawPoll(ctx, who, p, Query{From: 41, Count: 9})),
			second(theirs.PollMessages(stream, topic, consumer, iggcon.OffsetPollingStrategy(41), 9, false, id)))
		same("poll by time", 1, second(ours.rawPoll(ctx, who, p, Query{fromTime: 41, Count: 9})),
			second(theirs.PollMessages(stream, topic, consumer, iggcon.TimestampPollingStrategy(41), 9, false, id)))
	}
}

func members(ctx context.Context, c *TCP) error {
	_, _, err := c.Members(ctx, "orders", "packers")
	return err
}

var (
	topicRecord = appendString(make([]byte, 50), "orders")
	groupRecord = appendString(make([]byte, 12), "packers")
)

// decodedReplies has each call that decodes its reply, with the records of a good one.
var decodedReplies = map[string]struct {
	call    func(context.Context, *TCP) error
	records [][]byte
}{
	"topic":   {func(ctx context.Context, c *TCP) error { return second(c.rawTopic(ctx, "orders")) }, [][]byte{topicRecord, make([]byte, 40)}},
	"topics":  {func(ctx context.Context, c *TCP) error { return second(c.Topics(ctx)) }, [][]byte{topicRecord, topicRecord}},
	"groups":  {func(ctx context.Context, c *TCP) error { return second(c.Groups(ctx, "orders")) }, [][]byte{groupRecord, groupRecord}},
	"members": {members, [][]byte{groupRecord, {0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0}}},
	"offset": {func(ctx context.Context, c *TCP) error {
		return second(c.Offset(ctx, Anonymous, broker.Partition{Topic: "orders"}))
	}, [][]byte{make([]byte, 20)}},
	"poll": {func(ctx context.Context, c *TCP) error {
		return second(c.rawPoll(ctx, Anonymous, broker.Partition{Topic: "orders"}, Query{Count: 1, MaxBytes: 1000}))
	}, [][]byte{binaryReply(10)[:16], binaryReply(10)[16:]}},
}

func TestAShortReplyIsAnError(t *testing.T) {
	for name, test := range decodedReplies {
		call := func(reply []byte) (broken bool, err error) {
			c, _ := scripted(reply)
			err = test.call(t.Context(), c)
			return c.Broken(), err
		}
		body := slices.Concat(test.records...)
		whole := replyFrame(0, body)
		expect.OK(t, second(call(whole)))
		for n := range len(whole) {
			if broken, err := call(whole[:n]); !broken || !errors.Is(err, broker.ErrUnavailable) {
				t.Errorf("%s: a connection that ends after %d bytes gives %v, and is closed: %t", name, n, err, broken)
			}
		}
		for n := 1; n < len(body); n++ {
			if _, err := call(replyFrame(0, body[:n])); err == nil && n != len(test.records[0]) {
				t.Errorf("%s: a body that ends inside a record, after %d bytes, gives no error", name, n)
			}
		}
	}
}

func TestAnImpossibleReplyHeaderIsAnError(t *testing.T) {
	for _, header := range []string{"HTTP/1.1", "\x00\x00\x00\x00\xff\xff\xff\xff"} {
		c, _ := scripted([]byte(header))
		expect.Says(t, second(c.Topics(t.Context())), "malformed reply")
		expect.Equal(t, c.Broken(), true)
	}
}

func FuzzReplies(f *testing.F) {
	for _, test := range decodedReplies {
		f.Add(slices.Concat(test.records...))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, test := range decodedReplies {
			c, _ := scripted(replyFrame(0, body))
			_ = test.call(t.Context(), c) // it must only not panic
		}
	})
}

func TestOnlyItsOwnCodesMeanThatAMemberLacksAPartition(t *testing.T) {
	const generic = 1
	for code, want := range map[uint32]bool{codeNotOwner: true, codeNotMember: true, generic: false} {
		c, _ := scripted(replyFrame(code, nil))
		err := c.StoreOffset(t.Context(), Consumer{Name: "packers", Group: true}, broker.Partition{Topic: "orders"}, 1)
		if err == nil || errors.Is(err, ErrNotOwner) != want || c.Broken() {
			t.Errorf("code %d gives %v, and closes the connection: %t", code, err, c.Broken())
		}
	}
}

func TestANameThatDoesNotFitIsNotSent(t *testing.T) {
	c, conn := scripted()
	ctx, long := t.Context(), strings.Repeat("n", 256)
	for _, err := range []error{
		c.CreateTopic(ctx, long, 1, true), c.CreateGroup(ctx, "orders", long), c.DeleteGroup(ctx, "orders", long),
		second(c.Send(ctx, broker.Partition{Topic: long}, nil)), second(c.Poll(ctx, Anonymous, broker.Partition{Topic: long}, Query{})),
	} {
		expect.Says(t, err, "want 1 to 255")
	}
	expect.Equal(t, conn.written.Len(), 0)
}
