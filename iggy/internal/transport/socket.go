package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// The commands that we write ourselves. The official client has no flush, its
// login prints through the global logger, its send copies each batch twice, and
// its poll holds a whole reply, however large.
const (
	commandLogin      = 38
	commandTokenLogin = 44
	commandPoll       = 100
	commandSend       = 101
	commandFlush      = 102
)

// loginTimeout is short, because a newer server never answers this protocol's login.
const loginTimeout = 10 * time.Second

// A socket is a TCP connection on which requests take turns.
type socket struct {
	server *Server
	conn   net.Conn
	born   int64 // its era
	broken bool
	idle   chan error // the result of the read that watches an idle connection
}

// dial connects and logs in.
func dial(ctx context.Context, s *Server) (*socket, error) {
	k, err := s.connect(ctx)
	if err != nil {
		return nil, unanswered(ctx, err)
	}
	short := func(text string) []byte { return append([]byte{byte(len(text))}, text...) }
	code, request := uint32(commandTokenLogin), short(s.Token)
	if s.Token == "" {
		const noVersionOrContext = "\x00\x00\x00\x00\x00\x00\x00\x00"
		code, request = commandLogin, append(append(short(s.User), short(s.Password)...), noVersionOrContext...)
	}
	err = k.exchange(ctx, min(s.Timeout, loginTimeout), func() error { return k.command(code, request) })
	if err == nil {
		return k, nil
	}
	k.Close()
	if _, answered := errors.AsType[*refusal](err); !answered {
		err = fmt.Errorf("%w (iggy:// speaks the TCP protocol of Iggy 0.8: for a newer server use iggy+http://, "+
			"and check the port and the tls setting)", err)
	}
	return nil, refusedLogin(err)
}

// Close ends the connection, and with it any membership of a group.
func (k *socket) Close() {
	k.broken = true
	k.cut()
}

// Broken reports whether the connection is of no more use.
func (k *socket) Broken() bool { return k.broken }

func (k *socket) era() int64 { return k.born }

func (k *socket) cut() { k.conn.Close() }

func (k *socket) rest() bool {
	if k.broken || k.conn.SetDeadline(time.Time{}) != nil {
		return false
	}
	k.idle = make(chan error, 1)
	go func() {
		_, err := k.conn.Read(make([]byte, 1))
		k.idle <- err
	}()
	return true
}

func (k *socket) wake() bool {
	if k.conn.SetReadDeadline(time.Unix(1, 0)) != nil {
		k.cut()
	}
	return errors.Is(<-k.idle, os.ErrDeadlineExceeded)
}

// exchange runs one round trip, and cuts it short when ctx ends or the server stays silent.
func (k *socket) exchange(ctx context.Context, timeout time.Duration, roundTrip func() error) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, k.cut)
	defer func() {
		if recover() != nil { // the official client panics on a short reply
			err = errMalformed
		}
		_, refused := errors.AsType[*refusal](err)
		if err != nil && !refused {
			err = unanswered(ctx, err)
		}
		if !stop() || err != nil && (!refused || errors.Is(err, broker.ErrUnavailable)) {
			k.Close()
		}
	}()
	if err := k.conn.SetDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	return roundTrip()
}

// command sends one request and drops the body of its reply.
func (k *socket) command(code uint32, request []byte) error {
	if err := k.write(code, request); err != nil {
		return err
	}
	return k.reply()
}

func (k *socket) write(code uint32, request []byte) error {
	frame := le.AppendUint32(nil, uint32(4+len(request)))
	_, err := k.conn.Write(append(le.AppendUint32(frame, code), request...))
	return err
}

// reply reads a reply and drops its body.
func (k *socket) reply() error {
	body, err := k.body()
	if err != nil {
		return err
	}
	return discard(body, body.N)
}

// body reads the head of a reply. The caller must read the rest to its end.
func (k *socket) body() (*io.LimitedReader, error) {
	var head [8]byte
	if _, err := io.ReadFull(k.conn, head[:]); err != nil {
		return nil, err
	}
	switch status := le.Uint32(head[:]); {
	case status > 0xffff:
		return nil, errMalformed // no Iggy code is so high
	case status > 0:
		return nil, refusalOfStatus(status)
	}
	return &io.LimitedReader{R: k.conn, N: int64(le.Uint32(head[4:]))}, nil
}

var sinks = sync.Pool{New: func() any { return new([128 << 10]byte) }}

// discard drops n bytes, in far fewer reads than io.Discard would take.
func discard(r io.Reader, n int64) error {
	sink := sinks.Get().(*[128 << 10]byte)
	defer sinks.Put(sink)
	for n > 0 {
		read, err := io.ReadFull(r, sink[:min(n, int64(len(sink)))])
		if err != nil {
			return err
		}
		n -= int64(read)
	}
	return nil
}
