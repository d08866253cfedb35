package transport

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// A Conn is a connection that is logged in. It makes one request at a time, and each call returns by
// its context's deadline. It is no error to create what exists, or to delete what doesn't.
type Conn interface {
	// Topic fails with ErrUnknownTopic if the topic or the stream is missing.
	Topic(ctx context.Context, name string) (Topic, error)
	Topics(ctx context.Context) ([]string, error)
	CreateStream(ctx context.Context) error
	// CreateTopic makes the topic durable if asked, on Iggy 0.9. Topics of 0.8 have no such option.
	CreateTopic(ctx context.Context, name string, partitions uint32, durable bool) error

	// Send returns the first message's offset, or UnknownOffset. Its error wraps
	// ErrOutcomeUnknown unless the server certainly has none of the messages.
	Send(ctx context.Context, p broker.Partition, messages []*broker.Message) (first int64, err error)
	// Flush has the server write what it holds in memory. It fails if the connection
	// has broken since Send, as the server may have restarted without the messages.
	Flush(ctx context.Context, p broker.Partition, fsync bool) error
	// Poll reads messages, also from a log with torn writes. It stores no offset.
	Poll(ctx context.Context, consumer Consumer, p broker.Partition, q Query) (Page, error)

	// Offset returns the last offset consumed, or -1 if none is stored.
	Offset(ctx context.Context, consumer Consumer, p broker.Partition) (last int64, err error)
	StoreOffset(ctx context.Context, consumer Consumer, p broker.Partition, last int64) error
	DeleteOffset(ctx context.Context, consumer Consumer, p broker.Partition) error

	// Groups returns the names of the topic's consumer groups.
	Groups(ctx context.Context, topic string) ([]string, error)
	CreateGroup(ctx context.Context, topic, name string) error
	DeleteGroup(ctx context.Context, topic, name string) error
}

// A rawConn is a Conn that also gives the server's uncorrected answers, which a torn write can make
// wrong. Both transports implement it, and the recovery code is written against it.
type rawConn interface {
	Conn
	rawTopic(ctx context.Context, name string) (Topic, error)
	rawPoll(ctx context.Context, consumer Consumer, p broker.Partition, q Query) (Page, error)
	// sendWithID is Send, and gives the first message an ID unless that is zero.
	sendWithID(ctx context.Context, p broker.Partition, messages []*broker.Message, id messageID) (first int64, err error)
	// generation is what Server.Generation was when the connection was dialed or logged in, whichever
	// is later.
	generation() int64
}

// A Consumer is the name under which the server stores offsets.
type Consumer struct {
	Name string
	// Group makes Name a consumer group, which only TCP has. Otherwise it is a consumer id.
	Group bool
}

// Anonymous is the consumer for polls that must not affect any group.
var Anonymous = Consumer{Name: "0"}

// numericID returns the id that Iggy's HTTP API would take the name for, if it looks like a number.
func numericID(name string) (uint32, bool) {
	if len(name) > 1 && name[0] == '+' {
		name = name[1:]
	}
	id, err := strconv.ParseUint(name, 10, 32)
	return uint32(id), err == nil
}

// CheckName refuses a stream, topic or group name that Iggy can't take.
func CheckName(kind, name string) error {
	if name == "" || len(name) > 255 {
		return fmt.Errorf("the %s name has %d bytes, want 1 to 255", kind, len(name))
	}
	return nil
}

// A Server says how to reach a stream, and holds what all connections to it have learned about the
// server. A Broker has one.
type Server struct {
	Address, Stream string
	// Token, if set, is used in place of User and Password.
	User, Password, Token string
	TLS                   *tls.Config
	Dial                  func(ctx context.Context, network, address string) (net.Conn, error)
	// Timeout is how long the server may take over one request.
	Timeout time.Duration

	generation atomic.Int64
	isV09      atomic.Bool // whether a topic's description has shown the server to be Iggy 0.9

	verifiedSends  sync.Map // broker.Partition to the generation of its last successful send
	topicSnapshots sync.Map // topic name to topicSnapshot
	endChecks      sync.Map // broker.Partition to endCheck
	recoveryCaches sync.Map // broker.Partition to *recoveryCache
}

// Generation counts the connections and HTTP logins so far. A restart of the server forces a new one
// of those, so while the number stays the same, no reply has come from a restarted server.
func (s *Server) Generation() int64 { return s.generation.Load() }

// LacksFlush reports whether the last topic that was looked up showed the server to be Iggy 0.9, which has no flush.
func (s *Server) LacksFlush() bool { return s.isV09.Load() }
