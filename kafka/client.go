package kafka

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/waybill-go/waybill/internal/connect"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
)

// A client is a franz-go client that can be closed by a deadline.
type client struct {
	*kgo.Client
	abort context.CancelFunc // cuts the connections at once
}

// newClient makes every franz-go client of this package. extra has the options for its role.
func newClient(cfg Config, extra ...kgo.Opt) (*client, error) {
	ctx, abort := context.WithCancel(context.Background())
	ours := []kgo.Opt{
		kgo.WithContext(ctx),
		kgo.SeedBrokers(cfg.Brokers...),
		kgo.ClientID(cfg.ClientID),
		kgo.Dialer(cfg.dial),
		kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(min(100*time.Millisecond, cfg.RefreshInterval)),
		kgo.MetadataMaxAge(cfg.RefreshInterval),
		kgo.RetryBackoffFn(func(failures int) time.Duration { return max(rpc.Backoff(failures), cfg.RetryBackoff) }),
		kgo.RequestTimeoutOverhead(cfg.RequestTimeout),
		kgo.BrokerMaxWriteBytes(int32(max(100<<20, 2*cfg.MaxMessageBytes))),
	}
	if mechanism := cfg.SASL.mechanism(); mechanism != nil {
		ours = append(ours, kgo.SASL(mechanism))
	}
	// The last option wins, so the application's can replace the logger and nothing else of ours.
	cl, err := kgo.NewClient(slices.Concat([]kgo.Opt{kgo.WithLogger(clientLog{cfg.Logger})}, cfg.ClientOptions, ours, extra)...)
	if err != nil {
		abort()
		return nil, err
	}
	return &client{cl, abort}, nil
}

// close leaves the client's group, if it has one, and closes its connections. When ctx ends it stops waiting for the server.
func (c *client) close(ctx context.Context) {
	defer c.abort()
	defer context.AfterFunc(ctx, c.abort)()
	c.CloseAllowingRebalance()
}

// Client returns a franz-go client with the Broker's addresses, TLS, login and
// Config.ClientOptions. Use it for requests that Waybill has no method for, such as those of
// kadm.NewClient(client): deleting topics, changing their settings, or managing ACLs.
//
// It is a separate client, so it can't disturb the Broker's sends and reads, and what you
// produce or consume with it has franz-go's defaults and none of Waybill's guarantees.
// Every call returns the same one. Don't close it: the Broker's Close does, after which
// Client returns broker.ErrClosed.
//
// broker.As[*kafka.Broker] finds the Broker behind broker.Open's result or a wrapper.
func (b *Broker) Client() (*kgo.Client, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.children == nil {
		return nil, errClosed
	}
	if b.userClient == nil {
		cl, err := newClient(b.cfg)
		if err != nil {
			return nil, fmt.Errorf("kafka: %w", err)
		}
		b.userClient = cl
	}
	return b.userClient.Client, nil
}

// dial connects and shakes hands for TLS, both within DialTimeout.
func (c Config) dial(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, c.DialTimeout)
	defer cancel()
	conn, err := c.Dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return connect.Secure(ctx, conn, address, c.TLS)
}

// clientLog passes franz-go's warnings and errors to slog at debug level. Anything that a caller must know
// reaches it as an error anyway.
type clientLog struct{ log *slog.Logger }

func (l clientLog) Level() kgo.LogLevel {
	if l.log.Enabled(context.Background(), slog.LevelDebug) {
		return kgo.LogLevelWarn
	}
	return kgo.LogLevelNone
}

func (l clientLog) Log(_ kgo.LogLevel, msg string, keyvals ...any) {
	l.log.Debug("kafka: "+msg, keyvals...)
}
