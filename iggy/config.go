package iggy

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/waybill-go/waybill/iggy/internal/transport"
	"github.com/waybill-go/waybill/internal/connect"
	"github.com/waybill-go/waybill/internal/urlconfig"
)

// Config says how to reach one stream of a server. It needs Address, Stream,
// and either User and Password or Token.
type Config struct {
	// Address is host or host:port. The default port is 8090 for TCP and 3000 for HTTP.
	Address string
	// Transport defaults to TCP.
	Transport Transport
	// Stream holds the topics. CreateTopic creates it if it is missing.
	Stream string

	User, Password string
	// Token is a personal access token.
	Token string
	// TLS, if set, encrypts every connection. The empty tls.Config verifies the
	// server against the system's roots.
	TLS *tls.Config
	// AllowCleartext lets the password or token go to another machine without TLS.
	AllowCleartext bool
	// Dial replaces the TCP dialer, for a proxy or a tunnel. Its connections
	// must support deadlines. TLS goes on top.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)

	// Durability says when a message is reported as stored. Default Written.
	Durability Durability
	// MaxMessageBytes limits a message as it is sent, which over HTTP is in
	// base64. Default 64,000,000 for TCP and 2,000,000 for HTTP, as on the server.
	MaxMessageBytes int
	// DeliveryTimeout is how long a queued message may wait before it fails. Default 2 min.
	DeliveryTimeout time.Duration
	// RequestTimeout is how long the server may take to answer before the connection is closed.
	// Default 30 s.
	RequestTimeout time.Duration

	// Groups says how a consumer group is kept in Iggy. Default Balanced for TCP, and Single for HTTP.
	Groups Groups
	// SessionTimeout is how long the reader of a Single group may be silent before
	// a standby takes over. Default 10 s.
	SessionTimeout time.Duration
	// RefreshInterval is how often a sender looks for new partitions, and a
	// pattern for new topics. Default 3 s.
	RefreshInterval time.Duration

	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// A Transport is a protocol that the server speaks.
type Transport string

const (
	// TCP is the faster, and has consumer groups. It needs Iggy 0.8.
	TCP Transport = "tcp"
	// HTTP works with Iggy 0.8 and 0.9.
	HTTP Transport = "http"
)

// A Durability says what a message must survive before it is reported as stored.
type Durability string

const (
	// Memory accepts the server's own acknowledgement. A crash of the server loses the message.
	Memory Durability = "memory"
	// Written survives a crash of the server's process.
	Written Durability = "written"
	// Fsync also survives a crash of its machine.
	Fsync Durability = "fsync"
)

// Groups is a way to map Waybill's groups to Iggy. Each has stored offsets of its own.
type Groups string

const (
	// Balanced makes a group a consumer group, whose members share the partitions. It needs TCP.
	Balanced Groups = "balanced"
	// Single makes a group a consumer id, which takes one reader at a time. Others stand by.
	Single Groups = "single"
)

// withDefaults checks the settings, and returns them with each default filled in.
func (c Config) withDefaults() (Config, error) {
	port, groups, limit := "8090", Balanced, 64_000_000
	c.Transport = cmp.Or(c.Transport, TCP)
	if c.Transport == HTTP {
		port, groups, limit = "3000", Single, 2_000_000
	}
	if c.Address == "" {
		return c, errors.New("no server address")
	}
	c.Address = connect.WithPort(c.Address, port)
	c.Durability = cmp.Or(c.Durability, Written)
	c.MaxMessageBytes = cmp.Or(c.MaxMessageBytes, limit)
	c.DeliveryTimeout = cmp.Or(c.DeliveryTimeout, 2*time.Minute)
	c.RequestTimeout = cmp.Or(c.RequestTimeout, 30*time.Second)
	c.Groups = cmp.Or(c.Groups, groups)
	c.SessionTimeout = cmp.Or(c.SessionTimeout, 10*time.Second)
	c.RefreshInterval = cmp.Or(c.RefreshInterval, 3*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.Dial == nil {
		c.Dial = new(net.Dialer).DialContext
	}
	switch {
	case c.DeliveryTimeout < 0 || c.RequestTimeout < 0 || c.RefreshInterval < 0:
		return c, errors.New("a duration is negative")
	case c.SessionTimeout < time.Second:
		return c, fmt.Errorf("the session timeout is %v, want at least 1s", c.SessionTimeout)
	case c.MaxMessageBytes < 512 || c.MaxMessageBytes > 1<<29:
		return c, fmt.Errorf("max message bytes is %d, want 512 to %d", c.MaxMessageBytes, 1<<29)
	case c.Groups == Balanced && c.Transport == HTTP:
		return c, fmt.Errorf("balanced groups need the TCP transport: %w", errors.ErrUnsupported)
	}
	return c, errors.Join(
		urlconfig.OneOf("transport", c.Transport, TCP, HTTP),
		urlconfig.OneOf("durability", c.Durability, Memory, Written, Fsync),
		urlconfig.OneOf("groups", c.Groups, Balanced, Single),
		transport.CheckName("stream", c.Stream),
		c.checkLogin(),
	)
}

func (c Config) checkLogin() error {
	switch {
	case c.Token != "" && c.User+c.Password != "":
		return errors.New("give a user and a password, or a token, but not both")
	case c.Token == "" && (c.User == "" || c.Password == ""):
		return errors.New("a login needs a user and a password, or a token")
	case max(len(c.User), len(c.Password), len(c.Token)) > 255:
		return errors.New("the user, password or token is longer than 255 bytes")
	case c.TLS == nil && !c.AllowCleartext && urlconfig.Remote(c.Address):
		return errors.New("the login would send its secret unencrypted: turn TLS on, " +
			"or accept that with tls=false in the URL or Config.AllowCleartext")
	}
	return nil
}
