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

// A socket is a network connection with deadlines, which makes one request at a time. Both transports
// are built on it.
type socket struct {
	server         *Server
	conn           net.Conn
	dialGeneration int64 // the Server's generation when it was dialed
	broken         bool
	idleRead       chan error // the result of the read that watches an idle connection
}

// Close ends the connection, and with it any membership of a group.
func (sock *socket) Close() {
	sock.broken = true
	sock.abort()
}

// Broken reports whether the connection has been closed, by Close or after a failure.
func (sock *socket) Broken() bool { return sock.broken }

func (sock *socket) generation() int64 { return sock.dialGeneration }

// abort closes the connection. Unlike Close, it may be called while a request is running.
func (sock *socket) abort() { sock.conn.Close() }

// startIdle starts a read that ends if the server closes the connection.
func (sock *socket) startIdle() bool {
	if sock.broken || sock.conn.SetDeadline(time.Time{}) != nil {
		return false
	}
	sock.idleRead = make(chan error, 1)
	go func() {
		_, err := sock.conn.Read(make([]byte, 1))
		sock.idleRead <- err
	}()
	return true
}

// endIdle interrupts that read. Any result but a timeout means that the connection is dead.
func (sock *socket) endIdle() bool {
	if sock.conn.SetReadDeadline(time.Unix(1, 0)) != nil {
		sock.abort()
	}
	return errors.Is(<-sock.idleRead, os.ErrDeadlineExceeded)
}

// exchange runs one round trip, and interrupts it when ctx ends or the server stays silent.
// It closes the connection unless that is known to be fit for the next request.
func (sock *socket) exchange(ctx context.Context, timeout time.Duration, roundTrip func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, sock.abort)
	err := sock.conn.SetDeadline(time.Now().Add(timeout))
	if err == nil {
		err = roundTrip()
	}
	if _, answered := errors.AsType[*serverError](err); err != nil && !answered {
		sock.Close()
		err = networkError(ctx, err)
	}
	interrupted := !stop()
	if interrupted || errors.Is(err, broker.ErrUnavailable) {
		sock.Close()
	}
	return err
}

// connect dials, and does the TLS handshake if TLS is on.
func (s *Server) connect(ctx context.Context) (*socket, error) {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	conn, err := s.Dial(ctx, "tcp", s.Address)
	if err != nil {
		return nil, err
	}
	generation := s.generation.Add(1)
	if conn, err = connect.Secure(ctx, conn, s.Address, s.TLS); err != nil {
		return nil, err
	}
	if secure, ok := conn.(*tls.Conn); ok {
		conn = hardCloseConn{secure}
	}
	return &socket{server: s, conn: conn, dialGeneration: generation}, nil
}

// A hardCloseConn closes without sending TLS's close_notify, which can wait seconds for a silent peer.
type hardCloseConn struct{ *tls.Conn }

func (a hardCloseConn) Close() error { return a.NetConn().Close() }
