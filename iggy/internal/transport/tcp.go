package transport

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	iggcon "github.com/apache/iggy/foreign/go/contracts"
	ierror "github.com/apache/iggy/foreign/go/errors"

	"github.com/waybill-go/waybill/broker"
)

// The command codes of Iggy 0.8's TCP protocol.
const (
	commandPing         = 1
	commandLogin        = 38
	commandTokenLogin   = 44
	commandPoll         = 100
	commandSend         = 101
	commandFlush        = 102
	commandGetOffset    = 120
	commandStoreOffset  = 121
	commandDeleteOffset = 122
	commandCreateStream = 202
	commandGetTopic     = 300
	commandGetTopics    = 301
	commandCreateTopic  = 302
	commandGetGroup     = 600
	commandGetGroups    = 601
	commandCreateGroup  = 602
	commandDeleteGroup  = 603
	commandJoinGroup    = 604
	commandLeaveGroup   = 605
)

const (
	// loginTimeout is short, because a newer server never answers this protocol's login.
	loginTimeout = 10 * time.Second
	// maxReplyBytes limits the replies that are read whole, so that a wrong length can't
	// exhaust memory. It doesn't apply to polls.
	maxReplyBytes = 64 << 20
)

var le = binary.LittleEndian

// A TCP is a connection that speaks Iggy 0.8's binary protocol. A Pool hands it
// out as a Conn, and a group member dials its own. Calls must not overlap.
//
// A request is its length, a command code and a body. A reply is a status, a length
// and a body. The frames are written here, because the official client takes no
// deadline, dialer or tls.Config, and has no flush. Its public types encode the
// identifiers, and its decoders read the replies to everything but polls.
type TCP struct {
	*socket
	buffers sendBuffers
}

// DialTCP connects and logs in.
func DialTCP(ctx context.Context, s *Server) (*TCP, error) {
	sock, err := s.connect(ctx)
	if err != nil {
		return nil, networkError(ctx, err)
	}
	c := &TCP{socket: sock}
	code, request := uint32(commandTokenLogin), appendString(nil, s.Token)
	if s.Token == "" {
		const noVersionOrContext = "\x00\x00\x00\x00\x00\x00\x00\x00"
		code, request = commandLogin, append(appendString(appendString(nil, s.User), s.Password), noVersionOrContext...)
	}
	err = c.exchange(ctx, min(s.Timeout, loginTimeout), func() error {
		if err := c.writeRequest(code, request); err != nil {
			return err
		}
		return c.skipReply()
	})
	if err == nil {
		return c, nil
	}
	c.Close()
	if _, answered := errors.AsType[*serverError](err); !answered {
		err = fmt.Errorf("%w (iggy:// speaks the TCP protocol of Iggy 0.8: for a newer server use iggy+http://, "+
			"and check the port and the tls setting)", err)
	}
	return nil, loginError(err)
}

// do sends one request and passes the reply's body to decode. With a nil decode it drops the body.
func (c *TCP) do(ctx context.Context, code uint32, request []byte, decode func(reply []byte) error) error {
	return c.exchange(ctx, c.server.Timeout, func() error {
		if err := c.writeRequest(code, request); err != nil {
			return err
		}
		if decode == nil {
			return c.skipReply()
		}
		body, err := c.readReplyHeader()
		if err != nil {
			return err
		}
		if body.N > maxReplyBytes {
			return errMalformed
		}
		reply := make([]byte, body.N)
		if _, err := io.ReadFull(body, reply); err != nil {
			return err
		}
		return decodeSafely(decode, reply)
	})
}

// doOnTopic is do for a request that names a topic. It refuses a name that doesn't fit in a request.
func (c *TCP) doOnTopic(ctx context.Context, topic string, code uint32, request []byte, decode func(reply []byte) error) error {
	if err := CheckName("topic", topic); err != nil {
		return err
	}
	return c.do(ctx, code, request, decode)
}

// decodeSafely turns a panic into errMalformed, because the official decoders don't check lengths.
func decodeSafely(decode func([]byte) error, reply []byte) (err error) {
	defer func() {
		if recover() != nil {
			err = errMalformed
		}
	}()
	return decode(slices.Clip(reply)) // they slice up to the capacity
}

func (c *TCP) writeRequest(code uint32, request []byte) error {
	frame := le.AppendUint32(make([]byte, 0, 8+len(request)), uint32(4+len(request)))
	_, err := c.conn.Write(append(le.AppendUint32(frame, code), request...))
	return err
}

// readReplyHeader returns the reply's body, which the caller must read to its end, or the server's error.
func (c *TCP) readReplyHeader() (*io.LimitedReader, error) {
	var header [8]byte
	if _, err := io.ReadFull(c.conn, header[:]); err != nil {
		return nil, err
	}
	switch status := le.Uint32(header[:]); {
	case status > 0xffff:
		return nil, errMalformed // no Iggy code is so high
	case status > 0:
		return nil, tcpError(status)
	}
	return &io.LimitedReader{R: c.conn, N: int64(le.Uint32(header[4:]))}, nil
}

// skipReply reads a reply and drops its body.
func (c *TCP) skipReply() error {
	body, err := c.readReplyHeader()
	if err != nil {
		return err
	}
	return discard(body, body.N)
}

func tcpError(status uint32) *serverError {
	return newServerError(int(status), ierror.FromCode(ierror.Code(status)).Error())
}

var discardBuffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}

// discard drops n bytes, in far fewer reads than io.Discard would take.
func discard(r io.Reader, n int64) error {
	buffer := discardBuffers.Get().(*[128 << 10]byte)
	defer discardBuffers.Put(buffer)
	for n > 0 {
		read, err := io.ReadFull(r, buffer[:min(n, int64(len(buffer)))])
		if err != nil {
			return err
		}
		n -= int64(read)
	}
	return nil
}

// newRequest returns an empty body with room for most requests.
func newRequest() []byte { return make([]byte, 0, 128) }

// topicRequest begins a request about a topic of the stream.
func (c *TCP) topicRequest(topic string) []byte {
	return appendID(appendID(newRequest(), c.server.Stream), topic)
}

// consumerRequest begins a poll, or a request about a stored offset. Unless
// partitionGiven is true, the server chooses the partition.
func (c *TCP) consumerRequest(consumer Consumer, p broker.Partition, partitionGiven bool) []byte {
	kind, id := iggcon.ConsumerKindSingle, stringID(consumer.Name)
	if consumer.Group {
		kind = iggcon.ConsumerKindGroup
	} else if n, ok := numericID(consumer.Name); ok { // as over HTTP, so that both find the same offsets
		id, _ = iggcon.NewIdentifier(n) // a number can't fail
	}
	request, _ := id.AppendBinary(append(newRequest(), byte(kind))) // it never fails
	request = appendID(appendID(request, c.server.Stream), p.Topic)
	return le.AppendUint32(appendBool(request, partitionGiven), uint32(p.ID))
}

func stringID(name string) iggcon.Identifier {
	return iggcon.Identifier{Kind: iggcon.StringId, Length: len(name), Value: []byte(name)}
}

// appendID appends the identifier of an existing stream, topic or group.
func appendID(request []byte, name string) []byte {
	request, _ = stringID(name).AppendBinary(request) // it never fails
	return request
}

// appendString appends a text of up to 255 bytes, after its length.
func appendString(request []byte, text string) []byte {
	return append(append(request, byte(len(text))), text...)
}

func appendBool(request []byte, on bool) []byte {
	if on {
		return append(request, 1)
	}
	return append(request, 0)
}
