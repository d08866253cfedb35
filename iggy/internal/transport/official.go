package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"reflect"

	"github.com/apache/iggy/foreign/go/client/tcp"
	iggcon "github.com/apache/iggy/foreign/go/contracts"
	ierror "github.com/apache/iggy/foreign/go/errors"
)

// A TCP is the official client on a socket of ours. Calls must not overlap.
// This file, tcp.go, poll.go and send.go hold all that depends on that client's version.
type TCP struct {
	*socket
	client  *tcp.IggyTcpClient
	stream  iggcon.Identifier
	scratch scratch
}

// DialTCP returns a connection that is logged in.
func DialTCP(ctx context.Context, s *Server) (*TCP, error) {
	// The client's constructor dials by itself and retries for ever, and its calls can't
	// be interrupted. Only with the socket in our hands can we keep a deadline, take a
	// tls.Config and leave no goroutine. It has no option for that, so we set its field.
	client := new(tcp.IggyTcpClient)
	field := reflect.ValueOf(client).Elem().FieldByName("conn")
	if !field.IsValid() || field.Type() != reflect.TypeFor[net.Conn]() {
		return nil, fmt.Errorf("iggy:// needs github.com/apache/iggy/foreign/go at v0.8.0: %w", errors.ErrUnsupported)
	}
	k, err := dial(ctx, s)
	if err != nil {
		return nil, err
	}
	*(*net.Conn)(field.Addr().UnsafePointer()) = k.conn
	return &TCP{socket: k, client: client, stream: named(s.Stream)}, nil
}

// call runs one of the client's methods.
func (c *TCP) call(ctx context.Context, method func() error) error {
	return c.exchange(ctx, c.server.Timeout, func() error {
		err := method()
		if known, ok := err.(ierror.IggyError); ok { //nolint:errorlint // a wrapped one is a failure to read the reply
			return refusalOfStatus(uint32(known.Code()))
		}
		return err
	})
}

// callOn is call for a method that names a topic.
func (c *TCP) callOn(ctx context.Context, topic string, method func(topic iggcon.Identifier) error) error {
	if err := CheckName("topic", topic); err != nil {
		return err
	}
	return c.call(ctx, func() error { return method(named(topic)) })
}

func refusalOfStatus(status uint32) *refusal {
	return refusalOf(int(status), ierror.FromCode(ierror.Code(status)).Error())
}

// named takes a name whose length has been checked.
func named(name string) iggcon.Identifier {
	return iggcon.Identifier{Kind: iggcon.StringId, Length: len(name), Value: []byte(name)}
}

func (c Consumer) official() iggcon.Consumer {
	if c.Group {
		return iggcon.NewGroupConsumer(named(c.Name))
	}
	if n, ok := number(c.Name); ok { // as over HTTP, so that both find the same offsets
		id, _ := iggcon.NewIdentifier(n) // a number can't fail
		return iggcon.NewSingleConsumer(id)
	}
	return iggcon.NewSingleConsumer(named(c.Name))
}
