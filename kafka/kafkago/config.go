package kafkago

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	segmentio "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/compress"

	"github.com/waybill-go/waybill/internal/connect"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
	"github.com/waybill-go/waybill/kafka/kafkago/internal/cluster"
)

// Config says how to reach a cluster. Only Brokers is required.
//
// The settings are those of package kafka. Linger, Retries above 0, InstanceID,
// Rack, ClientOptions, ConsumerProtocol and the sticky assignors are unsupported.
// With no Assignor a member offers Range and then RoundRobin, as kafka-go's Reader does.
type Config struct {
	kafka.Config

	// Dialer or Transport, if one is set, supplies the dial function, resolver,
	// TLS, SASL mechanism, client ID and time-outs. It isn't changed, and its
	// connections aren't shared. A dial function, TLS or SASL that is set both
	// there and in Config is an error; otherwise Config wins.
	Dialer    *segmentio.Dialer
	Transport *segmentio.Transport
}

// settings is a Config that is checked, complete and in kafka-go's terms.
type settings struct {
	kafka.Config
	cluster     cluster.Config
	acks        segmentio.RequiredAcks
	compression compress.Compression
	assignors   []kafka.Assignor // those on offer, the preferred one first
}

func (c Config) settings() (s settings, err error) {
	own, err := c.transport()
	if err != nil {
		return s, err
	}
	if s.Config, err = mergeTransport(c.Config, own); err != nil {
		return s, err
	}
	if s.Config, err = s.WithDefaults(); err != nil {
		return s, err
	}
	if what := c.unsupported(); what != "" {
		return s, fmt.Errorf("%w on this backend: %s", errors.ErrUnsupported, what)
	}
	s.assignors, s.acks = []kafka.Assignor{c.Assignor}, segmentio.RequireAll
	if c.Assignor == "" {
		s.assignors = []kafka.Assignor{kafka.Range, kafka.RoundRobin}
	}
	if s.Acks == kafka.Leader {
		s.acks = segmentio.RequireOne
	}
	s.FetchMaxBytes = min(s.FetchMaxBytes, 1<<29)
	s.cluster = cluster.Config{
		ClientID:       s.ClientID,
		Dial:           s.dial,
		SASL:           own.SASL,
		DialTimeout:    s.DialTimeout,
		RequestTimeout: s.RequestTimeout,
		IdleTimeout:    cmp.Or(own.IdleTimeout, 30*time.Second),
		MaxReplyBytes:  max(100<<20, 2*s.FetchMaxBytes, 2*s.MaxMessageBytes),
	}
	for _, address := range s.Brokers {
		s.cluster.Seeds = append(s.cluster.Seeds, withPort(address))
	}
	if own.SASL == nil {
		s.cluster.SASL = mechanism(s.SASL)
	}
	return s, s.compression.UnmarshalText([]byte(s.Compression))
}

func (c Config) unsupported() string {
	switch {
	case c.GroupProtocol == kafka.ConsumerProtocol:
		return "the group protocol consumer; use classic, whose members a group of either type admits, or package kafka"
	case c.Assignor != "" && assignors[c.Assignor] == nil:
		return fmt.Sprintf("assignor %s; use %s or %s", c.Assignor, kafka.Range, kafka.RoundRobin)
	case c.Linger != 0:
		return "linger; a batch is what piled up during the last request"
	case c.Retries != nil && *c.Retries > 0:
		return "retries; a send that may be stored is never repeated"
	case c.InstanceID != "":
		return "an instance ID"
	case c.Rack != "":
		return "a rack; it reads from leaders"
	case len(c.ClientOptions) > 0:
		return "ClientOptions; they are franz-go's, so use package kafka"
	}
	return ""
}

// backOff waits before another try.
func (s *settings) backOff(ctx context.Context, failures int) error {
	return wait.Sleep(ctx, max(rpc.Backoff(failures), s.RetryBackoff))
}

func (s *settings) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := s.Dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return connect.Secure(ctx, conn, address, s.TLS)
}

func withPort(address string) string { return connect.WithPort(address, "9092") }
