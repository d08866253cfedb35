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
	"slices"
	"time"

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
	// DisableIdempotence is for servers that refuse idempotent writes, and
	// follows from Leader. It rules out transactions.
	DisableIdempotence bool
	// Retries is how often a send is tried again. By default an idempotent one is
	// retried until DeliveryTimeout. Any other is not, since it could be stored twice.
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

	// Assignor shares partitions among a group's members, who must all have the
	// same one. Default CooperativeSticky.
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
	// FetchMaxBytes and FetchPartitionBytes limit a fetch and its share of one
	// partition. A larger message is still read. Defaults 50 MiB and 1 MiB. A reader's
	// fetches together also stay within a quarter of its MaxBufferedBytes.
	FetchMaxBytes, FetchPartitionBytes int
	// Rack is where this client runs, so that it can read from a replica nearby.
	Rack string

	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// SASL holds credentials. The zero SASL sends none.
type SASL struct {
	Mechanism      Mechanism
	User, Password string
	// DelegationToken says that User and Password are the id and the HMAC of a
	// delegation token. It needs a SCRAM mechanism.
	DelegationToken bool
	// Token returns a bearer token for OAuthBearer. It is called for each new
	// connection and each re-authentication, so it can renew the token.
	Token func(context.Context) (string, error)
	// Extensions go to the server with each token.
	Extensions map[string]string
	// AllowCleartext lets Plain and OAuthBearer send their secret to another
	// machine without TLS.
	AllowCleartext bool
}

// A Mechanism is a way of SASL authentication.
type Mechanism string

// The SASL mechanisms.
const (
	Plain       Mechanism = "plain"
	ScramSHA256 Mechanism = "scram-sha-256"
	ScramSHA512 Mechanism = "scram-sha-512"
	OAuthBearer Mechanism = "oauthbearer"
)

// Acks says who acknowledges a message. There is no choice of nobody, because a
// receipt could then not say "stored".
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

// An Assignor is a group's way of sharing out partitions.
type Assignor string

// The assignors. Only CooperativeSticky lets members keep their partitions
// through a rebalance.
const (
	CooperativeSticky Assignor = "cooperative-sticky"
	Sticky            Assignor = "sticky"
	Range             Assignor = "range"
	RoundRobin        Assignor = "roundrobin"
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
	c.Assignor = cmp.Or(c.Assignor, CooperativeSticky)
	c.SessionTimeout = cmp.Or(c.SessionTimeout, 45*time.Second)
	c.HeartbeatInterval = cmp.Or(c.HeartbeatInterval, min(500*time.Millisecond, c.SessionTimeout/3))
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
	case c.HeartbeatInterval >= c.SessionTimeout:
		return c, fmt.Errorf("a heartbeat every %v misses the session time-out of %v", c.HeartbeatInterval, c.SessionTimeout)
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
		urlconfig.OneOf("assignor", c.Assignor, CooperativeSticky, Sticky, Range, RoundRobin),
		c.checkSASL(),
	)
}

func (c Config) checkSASL() error {
	s := c.SASL
	if s.Mechanism == "" && s.User == "" && s.Password == "" && s.Token == nil {
		return nil
	}
	if err := urlconfig.OneOf("SASL mechanism", s.Mechanism, Plain, ScramSHA256, ScramSHA512, OAuthBearer); err != nil {
		return err
	}
	exposed := (s.Mechanism == Plain || s.Mechanism == OAuthBearer) && c.TLS == nil && slices.ContainsFunc(c.Brokers, urlconfig.Remote)
	switch {
	case s.Mechanism == OAuthBearer && s.Token == nil:
		return errors.New("SASL oauthbearer needs a token")
	case s.Mechanism != OAuthBearer && (s.User == "" || s.Password == ""):
		return fmt.Errorf("SASL %s needs a user and a password", s.Mechanism)
	case s.DelegationToken && s.Mechanism != ScramSHA256 && s.Mechanism != ScramSHA512:
		return errors.New("a delegation token needs a SCRAM mechanism")
	case exposed && !s.AllowCleartext:
		return fmt.Errorf("SASL %s would send its secret unencrypted: turn TLS on, "+
			"or accept that with tls=false in the URL or SASL.AllowCleartext", s.Mechanism)
	}
	return nil
}
