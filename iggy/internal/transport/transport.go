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
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/connect"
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
	// Poll reads messages, and stores no offset.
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

// A Topic is what the server knows of one.
type Topic struct {
	// Created is in microseconds. Iggy 0.8 gives a slightly later time once it has restarted.
	Created    int64
	Partitions []broker.Bounds // by ID
	Sizes      []int64         // of each partition's average message, in bytes
	// Options is nil before Iggy 0.9.
	Options *Options
}

// Options say what a topic does with a message before it acknowledges it.
type Options struct{ Writes, Syncs bool }

func newTopic(created int64, partitions int) Topic {
	return Topic{Created: created, Partitions: make([]broker.Bounds, partitions), Sizes: make([]int64, partitions)}
}

// setPartition works out a partition's ends. Its current offset is 0 both when it is empty and with one message.
func (t *Topic) setPartition(id uint32, current, count, bytes uint64) error {
	if int64(id) >= int64(len(t.Partitions)) {
		return fmt.Errorf("%w: partition %d among %d", errMalformed, id, len(t.Partitions))
	}
	if current > 0 || count > 0 {
		end := int64(current) + 1
		t.Partitions[id] = broker.Bounds{First: max(end-int64(count), 0), End: end}
		t.Sizes[id] = int64(bytes / max(count, 1))
	}
	return nil
}

// A Query asks for Count messages from offset From on. The server knows no limit
// in bytes, so the rest says how much of its reply to hold in memory.
type Query struct {
	From  int64
	Count int
	// Overlap leaves out the message at From, of which only the Stamp is wanted.
	Overlap bool
	// MaxBytes limits the messages kept. With 0, none is.
	MaxBytes int
	// AtLeastOne keeps a first message that exceeds MaxBytes.
	AtLeastOne bool
}

// skips reports whether the query leaves out the message at an offset, whatever its size.
func (q Query) skips(offset int64) bool { return q.MaxBytes <= 0 || q.Overlap && offset <= q.From }

// A Stamp tells a message from others that have had its offset.
type Stamp struct {
	Offset int64
	Time   int64 // the server's, in microseconds
}

// A Page is the reply to a poll.
type Page struct {
	// First is of the reply's first message, kept or not. It is nil if there was none.
	First    *Stamp
	Messages []broker.Message
	// Cut is whether messages were dropped for lack of room.
	Cut bool
	// End is no more than the partition's end. It means nothing without messages.
	End int64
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

	era atomic.Int64
}

// Era rises with each new connection and HTTP login. While it stands still, the server hasn't restarted.
func (s *Server) Era() int64 { return s.era.Load() }

// connect dials, and shakes hands for TLS.
func (s *Server) connect(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	conn, err := s.Dial(ctx, "tcp", s.Address)
	if err != nil {
		return nil, err
	}
	s.era.Add(1)
	conn, err = connect.Secure(ctx, conn, s.Address, s.TLS)
	if secure, ok := conn.(*tls.Conn); ok {
		return abrupt{secure}, nil
	}
	return conn, err
}

// abrupt closes without TLS's goodbye, which can wait seconds for a silent peer.
type abrupt struct{ *tls.Conn }

func (a abrupt) Close() error { return a.NetConn().Close() }
