package cluster

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A conn is one connection. Its goroutine reads even while it is idle, to notice when the server closes it. A
// message written to such a connection would have an unknown outcome.
type conn struct {
	socket   net.Conn
	clientID string
	ctx      context.Context // its cause says why the connection ended
	cancel   context.CancelCauseFunc
	frames   chan []byte // whole replies

	// Whoever has acquired the conn owns these.
	versions       map[protocol.ApiKey]int16
	requestID      int32
	lastUsed       time.Time
	loginEnds      time.Time // zero if never
	throttledUntil time.Time // the end of the last throttle time
}

// A frame starts with its size and its request's ID.
const sizeField, framePrefix = 4, 8

func newConn(parent context.Context, socket net.Conn, clientID string) *conn {
	c := &conn{socket: socket, clientID: clientID, frames: make(chan []byte, 1)}
	c.ctx, c.cancel = context.WithCancelCause(parent)
	context.AfterFunc(c.ctx, func() { socket.Close() })
	return c
}

func (c *conn) close() { c.cancel(net.ErrClosed) }

func (c *conn) loginExpired(now time.Time) bool {
	return !c.loginEnds.IsZero() && now.After(c.loginEnds)
}

func (c *conn) read(maxBytes int) {
	defer close(c.frames)
	for r := bufio.NewReader(c.socket); c.ctx.Err() == nil; {
		f, err := readFrame(r, maxBytes)
		if err != nil {
			c.cancel(err)
			return
		}
		select {
		case c.frames <- f:
		default:
			c.cancel(errNotKafka)
		}
	}
}

func readFrame(r *bufio.Reader, maxBytes int) ([]byte, error) {
	prefix, err := r.Peek(sizeField)
	if err != nil {
		return nil, err
	}
	size := sizeField + int64(binary.BigEndian.Uint32(prefix))
	if size < framePrefix || size > int64(maxBytes) {
		return nil, errNotKafka
	}
	frame := make([]byte, size)
	_, err = io.ReadFull(r, frame)
	return frame, err
}

// roundTrip writes a request and reads its reply. After an error, c must not be used again.
func roundTrip[Reply any](ctx context.Context, c *conn, request protocol.Message) (*Reply, error) {
	version, known := c.versions[request.ApiKey()]
	if !known && request.ApiKey() != protocol.ApiVersions {
		return nil, fmt.Errorf("the server takes no %s request that kafka-go has: %w", request.ApiKey(), errors.ErrUnsupported)
	}
	stop := context.AfterFunc(ctx, func() { c.cancel(context.Cause(ctx)) })
	defer func() {
		if !stop() {
			c.close() // ctx has ended, and must not cut the connection during another caller's request
		}
	}()
	c.requestID++
	if err := c.write(request, version); err != nil {
		c.cancel(err)
	}
	f, answered := <-c.frames
	if !answered {
		return nil, fmt.Errorf("%w: %w", ErrNoReply, context.Cause(c.ctx))
	}
	reply, err := decode[Reply](c, f, request, version)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoReply, err)
	}
	return reply, nil
}

func (c *conn) write(request protocol.Message, version int16) error {
	if own, ok := request.(interface{ write(*conn, int16) error }); ok {
		return own.write(c, version)
	}
	return protocol.WriteRequest(c.socket, version, c.requestID, c.clientID, request)
}

// decode reads a reply with kmsg, and notes its throttle time. Reply is kmsg's type for it, or
// kmsg.Response. kafka-go's decoder has no common way to tell the throttle time, and has the two
// fields of a heartbeat's reply the wrong way round, so that it never shows a rebalance.
func decode[Reply any](c *conn, frame []byte, request protocol.Message, version int16) (*Reply, error) {
	key, body := request.ApiKey(), frame[framePrefix:]
	if viaKmsg, ok := request.(kmsgRequest); ok {
		version = viaKmsg.GetVersion()
	}
	reply := kmsg.ResponseForKey(int16(key))
	reply.SetVersion(version)
	if reply.IsFlexible() && key != protocol.ApiVersions {
		body = bytes.TrimPrefix(body, []byte{0}) // the header's count of tags
	}
	if int32(binary.BigEndian.Uint32(frame[sizeField:])) != c.requestID || reply.ReadFrom(body) != nil {
		return nil, errNotKafka
	}
	if pause := throttleTime(reply); pause > 0 {
		c.throttledUntil = time.Now().Add(pause)
	}
	if typed, ok := any(reply).(*Reply); ok {
		return typed, nil
	}
	return any(&reply).(*Reply), nil
}
