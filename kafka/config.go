package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/waybill-go/waybill/internal/urlconfig"
)

// Config says how to reach a cluster. Only Brokers is required.
type Config struct {
	// Brokers are the addresses to try first, as host or host:port.
	Brokers []string
	// ClientID names this application in the server's logs and quotas. Default "waybill".
	ClientID string

	// TLS, if set, encrypts every connection. The empty tls.Config verifies the
	// server against the system's roots; its Certificates are client certificates.
	TLS  *tls.Config
	SASL SASL
	// Dial replaces the TCP dialer, for a proxy or a tunnel. TLS goes on top.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// DialTimeout bounds one attempt to connect, with its TLS handshake. Default 10 s.
	DialTimeout time.Duration
	// RequestTimeout is how long the server may take over a request. Default 10 s.
	RequestTimeout time.Duration
	// RetryBackoff is the least pause before a retry. Pauses grow to about 1 s.
	RetryBackoff time.Duration

	// Acks is who must have a message before it counts as stored. Default AllReplicas.
	Acks Acks
	// DisableIdempotence is for servers that refuse idempotent writes. Acks set to Leader implies it.
	// Transactions ignore it, and are always idempotent.
	DisableIdempotence bool
	// Retries is how often a send is tried again. By default an idempotent send is retried until
	// DeliveryTimeout, and any other send isn't retried, since it could be stored twice.
	Retries *int
	// Compression applies to what is sent. Default none.
	Compression Compression
	// Linger is how long a batch waits for more messages. With the default of 0,
	// a batch is what piled up while earlier requests were in flight.
	Linger time.Duration
	// MaxMessageBytes limits a message and a batch, and once set also a request, as Java's
	// max.request.size does. Batches also shrink to what each topic takes. Default 1,048,588, as on the server.
	MaxMessageBytes int
	// DeliveryTimeout is when a queued message is given up. One whose reply was
	// lost is retried beyond it, until the server says what happened. Default 2 min.
	DeliveryTimeout time.Duration

	// GroupProtocol is how a reader takes part in its group. Default ClassicProtocol. With ConsumerProtocol
	// the server sets the session time-out and the heartbeat interval, so leave those two at 0.
	GroupProtocol GroupProtocol
	// Assignor divides partitions among a group's members. With ClassicProtocol they must all have the
	// same one, and the default is CooperativeSticky. ConsumerProtocol takes Uniform, its default, or Range.
	Assignor Assignor
	// SessionTimeout is how long a group waits for a member that died. Default 45 s.
	SessionTimeout time.Duration
	// HeartbeatInterval is also how late a member may hear of a rebalance.
	// Default 500 ms, or a third of SessionTimeout if that is less.
	HeartbeatInterval time.Duration
	// InstanceID makes a member static: if it is back within SessionTimeout, it
	// has its partitions again without a rebalance. Each member needs its own.
	InstanceID string
	// RefreshInterval is how often new topics and partitions are looked for. Default 3 s.
	RefreshInterval time.Duration

	// FetchMinBytes is how much the server gathers before it answers a fetch,
	// unless the fetch's wait is over. Default 1.
	FetchMinBytes int
	// FetchMaxBytes limits a fetch, and FetchPartitionBytes what it gets of one partition. A larger message is
	// still read. Defaults 50 MiB and 1 MiB. A reader's fetches together also stay within a quarter of its
	// MaxBufferedBytes.
	FetchMaxBytes, FetchPartitionBytes int
	// Rack is where this client runs, so that it can read from a replica nearby.
	Rack string

	// Logger defaults to slog.Default().
	Logger *slog.Logger

	// ClientOptions are further franz-go options, such as kgo.WithHooks. They apply to every
	// client that the Broker makes: one for sending, one for each reader, two for each
	// transactional id, and the one that [Broker.Client] returns. Open also tries each option on
	// a client that never connects. So a hook must be safe to share among clients.
	//
	// Open takes SoftwareNameAndVersion, WithLogger, ConnIdleTimeout, MinVersions,
	// OnRebootstrapRequired, AlwaysRetryEOF, DisableClientMetrics, WithCompressor,
	// ProducerOnDataLossDetected, and WithHooks for hooks that aren't given records. Any other
	// option would void a guarantee, repeat a field of Config, or do nothing. For those Open
	// returns errors.ErrUnsupported, with the option's name and what to use in its place.
	ClientOptions []kgo.Opt
}

// Acks says who must acknowledge a message. Kafka's acks=0 isn't offered, because a receipt could then not say
// "stored".
type Acks string

const (
	// AllReplicas waits for every replica that is in sync.
	AllReplicas Acks = "all"
	// Leader waits for the partition's leader alone, so a message is lost if that
	// fails before its followers have caught up.
	Leader Acks = "leader"
)

// A Compression is a codec for batches.
type Compression string

// The codecs.
const (
	NoCompression Compression = "none"
	Gzip          Compression = "gzip"
	Snappy        Compression = "snappy"
	LZ4           Compression = "lz4"
	Zstd          Compression = "zstd"
)

const defaultMaxMessageBytes = 1_048_588

// WithDefaults checks the settings, and returns them with each default filled in.
func (c Config) WithDefaults() (Config, error) {
	c.ClientID = cmp.Or(c.ClientID, "waybill")
	c.DialTimeout = cmp.Or(c.DialTimeout, 10*time.Second)
	c.RequestTimeout = cmp.Or(c.RequestTimeout, 10*time.Second)
	c.Acks = cmp.Or(c.Acks, AllReplicas)
	c.DisableIdempotence = c.DisableIdempotence || c.Acks != AllReplicas
	if c.DisableIdempotence && c.Retries == nil {
		c.Retries = new(0)
	}
	c.Compression = cmp.Or(c.Compression, NoCompression)
	c.MaxMessageBytes = cmp.Or(c.MaxMessageBytes, defaultMaxMessageBytes)
	c.DeliveryTimeout = cmp.Or(c.DeliveryTimeout, 2*time.Minute)
	c.setGroupDefaults()
	c.RefreshInterval = cmp.Or(c.RefreshInterval, 3*time.Second)
	c.FetchMinBytes = cmp.Or(c.FetchMinBytes, 1)
	c.FetchMaxBytes = cmp.Or(c.FetchMaxBytes, 50<<20)
	c.FetchPartitionBytes = cmp.Or(c.FetchPartitionBytes, 1<<20)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.Dial == nil {
		c.Dial = new(net.Dialer).DialContext
	}
	switch {
	case len(c.Brokers) == 0:
		return c, errors.New("no broker address")
	case min(c.DialTimeout, c.RequestTimeout, c.RetryBackoff, c.Linger, c.DeliveryTimeout,
		c.SessionTimeout, c.HeartbeatInterval, c.RefreshInterval) < 0:
		return c, errors.New("a duration is negative")
	case c.Retries != nil && *c.Retries < 0:
		return c, errors.New("retries is negative")
	case min(c.FetchMinBytes, c.FetchMaxBytes, c.FetchPartitionBytes) < 0 ||
		max(c.FetchMinBytes, c.FetchMaxBytes, c.FetchPartitionBytes) > math.MaxInt32:
		return c, fmt.Errorf("a fetch size is not from 1 to %d", math.MaxInt32)
	case c.MaxMessageBytes < 512 || c.MaxMessageBytes > 1<<29:
		return c, fmt.Errorf("max message bytes is %d, want 512 to %d", c.MaxMessageBytes, 1<<29)
	}
	return c, errors.Join(
		urlconfig.OneOf("acks", c.Acks, AllReplicas, Leader),
		urlconfig.OneOf("compression", c.Compression, NoCompression, Gzip, Snappy, LZ4, Zstd),
		c.checkGroup(),
		c.checkSASL(),
	)
}
