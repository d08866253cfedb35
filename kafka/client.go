package kafka

import (
	"context"
	"log/slog"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/waybill-go/waybill/internal/connect"
	"github.com/waybill-go/waybill/kafka/internal/common"
)

// A client is a franz-go client that can be closed by a deadline.
type client struct {
	*kgo.Client
	abort context.CancelFunc
}

func newClient(cfg Config, extra ...kgo.Opt) (*client, error) {
	life, abort := context.WithCancel(context.Background())
	opts := []kgo.Opt{
		kgo.WithContext(life),
		kgo.SeedBrokers(cfg.Brokers...),
		kgo.ClientID(cfg.ClientID),
		kgo.Dialer(cfg.dial),
		kgo.WithLogger(clientLog{cfg.Logger}),
		kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(min(100*time.Millisecond, cfg.RefreshInterval)),
		kgo.MetadataMaxAge(cfg.RefreshInterval),
		kgo.RetryBackoffFn(func(failures int) time.Duration { return max(common.Backoff(failures), cfg.RetryBackoff) }),
		kgo.RequestTimeoutOverhead(cfg.RequestTimeout),
		kgo.BrokerMaxWriteBytes(int32(max(100<<20, 2*cfg.MaxMessageBytes))),
	}
	if cfg.SASL.Mechanism != "" {
		opts = append(opts, kgo.SASL(cfg.SASL.mechanism()))
	}
	cl, err := kgo.NewClient(append(opts, extra...)...)
	if err != nil {
		abort()
		return nil, err
	}
	return &client{cl, abort}, nil
}

// close says its goodbyes to the server until ctx ends, then cuts the connections.
func (c *client) close(ctx context.Context) {
	defer c.abort()
	defer context.AfterFunc(ctx, c.abort)()
	c.CloseAllowingRebalance()
}

func (c Config) dial(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, c.DialTimeout)
	defer cancel()
	conn, err := c.Dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return connect.Secure(ctx, conn, address, c.TLS)
}

func (s SASL) mechanism() sasl.Mechanism {
	switch s.Mechanism {
	case ScramSHA256:
		return scram.Auth{User: s.User, Pass: s.Password, IsToken: s.DelegationToken}.AsSha256Mechanism()
	case ScramSHA512:
		return scram.Auth{User: s.User, Pass: s.Password, IsToken: s.DelegationToken}.AsSha512Mechanism()
	case OAuthBearer:
		return oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
			token, err := s.Token(ctx)
			return oauth.Auth{Token: token, Extensions: s.Extensions}, err
		})
	default:
		return plain.Auth{User: s.User, Pass: s.Password}.AsMechanism()
	}
}

// clientLog passes franz-go's log on at debug level: what a caller must know
// reaches it as an error.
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
