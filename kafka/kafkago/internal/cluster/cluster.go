// Package cluster sends Kafka requests to a cluster's servers, over a pool of connections.
//
// It replaces kafka-go's Transport, which answers metadata requests from a cache even in an outage, keeps a
// cancelled request's connection busy, and doesn't say whether a request that failed had been written.
//
// cluster.go has the pool, conn.go one connection, and login.go its handshake. metadata.go finds leaders and
// coordinators, and throttle.go respects quotas. Requests are kafka-go's types, kmsg's (transport.go), or our
// own (produce.go).
package cluster

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/sasl"

	"github.com/waybill-go/waybill/broker"
)

// Config says how to connect. Only SASL is optional.
type Config struct {
	Seeds    []string // host:port
	ClientID string
	Dial     func(ctx context.Context, network, address string) (net.Conn, error)
	SASL     sasl.Mechanism
	// DialTimeout covers the login too.
	DialTimeout time.Duration
	// RequestTimeout is how long a server may take, beyond the time that a request lets it wait.
	RequestTimeout time.Duration
	// IdleTimeout is how long an unused connection is trusted to be alive.
	IdleTimeout   time.Duration
	MaxReplyBytes int
}

// A Cluster is a pool of connections, each of which carries one request at a
// time. It is safe for concurrent use.
type Cluster struct {
	cfg     Config
	ctx     context.Context
	stop    context.CancelFunc
	readers sync.WaitGroup

	mu           sync.Mutex
	idle         map[string][]*conn        // by address, with the most recently used at the end
	servers      []string                  // whom to ask about the cluster, in order
	nodes        map[int32]string          // the servers' addresses
	coordinators map[string]string         // by group
	throttles    map[throttleKey]time.Time // when each ends
}

// New connects to nothing yet.
func New(cfg Config) *Cluster {
	c := &Cluster{cfg: cfg, idle: map[string][]*conn{}, servers: cfg.Seeds, coordinators: map[string]string{}, throttles: map[throttleKey]time.Time{}}
	c.ctx, c.stop = context.WithCancel(context.Background())
	return c
}

// Close cuts every connection, and waits for their goroutines.
func (c *Cluster) Close() {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.readers.Wait()
}

// Call waits out any throttle time, sends a request once, and returns its reply, of kmsg's type Reply. maxWait
// is how long the request itself lets the server wait. The error is ErrNoReply if the request may have
// arrived.
func Call[Reply any](ctx context.Context, c *Cluster, address string, request protocol.Message, maxWait time.Duration) (*Reply, error) {
	if address == "" {
		return nil, errNoLeader
	}
	kind := throttleKey{address, request.ApiKey()}
	if err := c.awaitThrottle(ctx, kind); err != nil {
		return nil, c.classify(ctx, address, err)
	}
	conn, err := c.acquire(ctx, address)
	if err != nil {
		return nil, c.classify(ctx, "connect to "+address, err)
	}
	limited, cancel := context.WithTimeoutCause(ctx, maxWait+c.cfg.RequestTimeout, errTimeout)
	defer cancel()
	reply, err := roundTrip[Reply](limited, conn, request)
	if err != nil {
		conn.close()
		return nil, c.classify(ctx, address, err)
	}
	c.release(kind, conn)
	return reply, nil
}

// classify wraps a failed call's error. Our own Close or cancellation isn't reported as the server's fault.
func (c *Cluster) classify(ctx context.Context, where string, err error) error {
	switch {
	case c.ctx.Err() != nil:
		return fmt.Errorf("broker %w: %w", broker.ErrClosed, err)
	case ctx.Err() != nil:
		return fmt.Errorf("%w: %w", ctx.Err(), err)
	}
	return fmt.Errorf("%w: %s: %w", kindOfFailure(err), where, err)
}

// acquire returns an idle connection that is fit for use, or else a new one.
func (c *Cluster) acquire(ctx context.Context, address string) (*conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c.mu.Lock()
	now := time.Now()
	idle := slices.DeleteFunc(c.idle[address], func(conn *conn) bool {
		stale := conn.ctx.Err() != nil || now.Sub(conn.lastUsed) > c.cfg.IdleTimeout || conn.loginExpired(now)
		if stale {
			conn.close()
		}
		return stale
	})
	var last *conn
	for i, conn := range slices.Backward(idle) {
		if !conn.throttledUntil.After(now) {
			last, idle = conn, slices.Delete(idle, i, i+1)
			break
		}
	}
	c.idle[address] = idle
	c.mu.Unlock()
	if last != nil {
		return last, nil
	}
	return c.connect(ctx, address)
}

func (c *Cluster) release(kind throttleKey, conn *conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	conn.lastUsed = time.Now()
	c.idle[kind.address] = append(c.idle[kind.address], conn)
	if conn.throttledUntil.After(c.throttles[kind]) {
		c.throttles[kind] = conn.throttledUntil
	}
}

func (c *Cluster) connect(ctx context.Context, address string) (*conn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.cfg.DialTimeout, errTimeout)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	socket, err := c.cfg.Dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	conn := newConn(c.ctx, socket, c.cfg.ClientID)
	c.mu.Lock()
	err = c.ctx.Err()
	if err == nil {
		c.readers.Go(func() { conn.read(c.cfg.MaxReplyBytes) })
	}
	c.mu.Unlock()
	if err == nil {
		err = conn.handshake(ctx, address, c.cfg.SASL)
	}
	if err != nil {
		conn.close()
		return nil, handshakeError{err}
	}
	return conn, nil
}
