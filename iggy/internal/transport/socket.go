package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/connect"
)

// A socket is a TCP connection on which requests take turns.
type socket struct {
	server *Server
	conn   net.Conn
	born   int64 // its era
	broken bool
	idle   chan error // the result of the read that watches an idle connection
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

// exchange runs one round trip, and interrupts it when ctx ends or the server stays silent.
// It closes the connection unless that is known to be fit for the next request.
func (k *socket) exchange(ctx context.Context, timeout time.Duration, roundTrip func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, k.cut)
	err := k.conn.SetDeadline(time.Now().Add(timeout))
	if err == nil {
		err = roundTrip()
	}
	if _, answered := errors.AsType[*refusal](err); err != nil && !answered {
		k.Close()
		err = unanswered(ctx, err)
	}
	interrupted := !stop()
	if interrupted || errors.Is(err, broker.ErrUnavailable) {
		k.Close()
	}
	return err
}

// connect dials, and shakes hands for TLS.
func (s *Server) connect(ctx context.Context) (*socket, error) {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	conn, err := s.Dial(ctx, "tcp", s.Address)
	if err != nil {
		return nil, err
	}
	era := s.era.Add(1)
	if conn, err = connect.Secure(ctx, conn, s.Address, s.TLS); err != nil {
		return nil, err
	}
	if secure, ok := conn.(*tls.Conn); ok {
		conn = abrupt{secure}
	}
	return &socket{server: s, conn: conn, born: era}, nil
}

// abrupt closes without TLS's goodbye, which can wait seconds for a silent peer.
type abrupt struct{ *tls.Conn }

func (a abrupt) Close() error { return a.NetConn().Close() }
