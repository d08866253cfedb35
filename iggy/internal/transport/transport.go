// Package transport speaks to one stream of an Iggy server, over TCP or HTTP.
// It keeps Iggy's own ideas of offsets and groups, and reports failures with
// the errors of package broker.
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

// A Conn makes one request at a time. Each returns by its context's deadline.
// Creating what exists, and deleting what doesn't, are no errors.
type Conn interface {
	// Topic fails with ErrUnknownTopic if the topic or the stream is missing.
	Topic(ctx context.Context, name string) (Topic, error)
	Topics(ctx context.Context) ([]string, error)
	CreateStream(ctx context.Context) error
	// CreateTopic heeds durable on a server whose topics have options.
	CreateTopic(ctx context.Context, name string, partitions uint32, durable bool) error

	// Send returns the first message's offset, or UnknownOffset. Its error wraps
	// ErrOutcomeUnknown unless the server certainly has none of the messages.
	Send(ctx context.Context, p broker.Partition, messages []*broker.Message) (first int64, err error)
	// Flush has the server write what it holds in memory. It fails if the connection
	// has broken since Send, as the server may have restarted without the messages.
	Flush(ctx context.Context, p broker.Partition, fsync bool) error
	// Poll reads messages, also around what a crash has torn, and stores no offset.
	Poll(ctx context.Context, who Consumer, p broker.Partition, q Query) (Page, error)

	// Offset returns the last offset consumed, or -1 if none is stored.
	Offset(ctx context.Context, who Consumer, p broker.Partition) (last int64, err error)
	StoreOffset(ctx context.Context, who Consumer, p broker.Partition, last int64) error
	DeleteOffset(ctx context.Context, who Consumer, p broker.Partition) error

	// Groups returns the names of the topic's consumer groups.
	Groups(ctx context.Context, topic string) ([]string, error)
	CreateGroup(ctx context.Context, topic, name string) error
	DeleteGroup(ctx context.Context, topic, name string) error
}

// A link is a Conn with the server's own answers, which a torn log can make false.
type link interface {
	Conn
	describe(ctx context.Context, name string) (Topic, error)
	fetch(ctx context.Context, who Consumer, p broker.Partition, q Query) (Page, error)
	// send gives the first message an ID, unless that is zero.
	send(ctx context.Context, p broker.Partition, messages []*broker.Message, id messageID) (first int64, err error)
	// era is the Server's when the connection was made or logged in, whichever is later.
	era() int64
}

// A Consumer is whose offsets are meant.
type Consumer struct {
	Name string
	// Group makes Name a consumer group, which only TCP has. Otherwise it is a consumer id.
	Group bool
}

// Anyone reads without a place in a group.
var Anyone = Consumer{Name: "0"}

// number reports whether HTTP takes the name for a numeric id.
func number(name string) (uint32, bool) {
	if len(name) > 1 && name[0] == '+' {
		name = name[1:]
	}
	id, err := strconv.ParseUint(name, 10, 32)
	return uint32(id), err == nil
}

// CheckName refuses a stream or topic name that Iggy can't take.
func CheckName(kind, name string) error {
	if name == "" || len(name) > 255 {
		return fmt.Errorf("the %s name has %d bytes, want 1 to 255", kind, len(name))
	}
	return nil
}

// A Server says how to reach a stream.
type Server struct {
	Address, Stream string
	// Token, if set, is used in place of User and Password.
	User, Password, Token string
	TLS                   *tls.Config
	Dial                  func(ctx context.Context, network, address string) (net.Conn, error)
	// Timeout is how long the server may take over one request.
	Timeout time.Duration

	era  atomic.Int64
	next atomic.Bool // whether a topic has shown it to be Iggy 0.9

	proven    sync.Map // of partitions to the era of their last good send
	snapshots sync.Map // of topic names to their snapshot
	ends      sync.Map // of partitions to their endCheck
	tears     sync.Map // of partitions to their *tears
}

// Era rises with each new connection and HTTP login. While it stands still, the server hasn't restarted.
func (s *Server) Era() int64 { return s.era.Load() }

// Flushless reports whether the last topic that was looked up showed the server to be Iggy 0.9, which has no flush.
func (s *Server) Flushless() bool { return s.next.Load() }
