// Package cluster carries kafka-go's protocol messages to a cluster's servers.
//
// It stands in for kafka-go's Transport, which answers metadata requests from
// a cache even in an outage, keeps a cancelled request's connection busy, and
// doesn't say whether a request that failed had been written.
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
	life    context.Context
	stop    context.CancelFunc
	readers sync.WaitGroup

	mu           sync.Mutex
	idle         map[string][]*conn      // by address, the last used last
	servers      []string                // whom to ask about the cluster, in order
	nodes        map[int32]string        // the servers' addresses
	coordinators map[string]string       // by group
	throttles    map[throttled]time.Time // when each ends
}

// New connects to nothing yet.
func New(cfg Config) *Cluster {
	c := &Cluster{cfg: cfg, idle: map[string][]*conn{}, servers: cfg.Seeds, coordinators: map[string]string{}, throttles: map[throttled]time.Time{}}
	c.life, c.stop = context.WithCancel(context.Background())
	return c
}

// Close cuts every connection, and waits for their goroutines.
func (c *Cluster) Close() {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.readers.Wait()
}

// Call waits out any throttle time, sends a request once, and returns its reply. The server may
// wait for up to hold before it answers. The error is ErrNoReply if the request may have arrived.
func Call[Reply any](ctx context.Context, c *Cluster, address string, request protocol.Message, hold time.Duration) (*Reply, error) {
	if address == "" {
		return nil, errNoLeader
	}
	kind := throttled{address, request.ApiKey()}
	if err := c.awaitThrottle(ctx, kind); err != nil {
		return nil, c.explain(ctx, address, err)
	}
	conn, err := c.take(ctx, address)
	if err != nil {
		return nil, c.explain(ctx, "connect to "+address, err)
	}
	limited, cancel := context.WithTimeoutCause(ctx, hold+c.cfg.RequestTimeout, errSilent)
	defer cancel()
	reply, err := exchange[Reply](limited, conn, request)
	if err != nil {
		conn.close()
		return nil, c.explain(ctx, address, err)
	}
	c.release(kind, conn)
	return reply, nil
}

// explain tells our own reasons for a failure from the server's.
func (c *Cluster) explain(ctx context.Context, where string, err error) error {
	switch {
	case c.life.Err() != nil:
		return fmt.Errorf("broker %w: %w", broker.ErrClosed, err)
	case ctx.Err() != nil:
		return fmt.Errorf("%w: %w", ctx.Err(), err)
	}
	return fmt.Errorf("%w: %s: %w", kindOfFailure(err), where, err)
}

func (c *Cluster) take(ctx context.Context, address string) (*conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c.mu.Lock()
	now := time.Now()
	idle := slices.DeleteFunc(c.idle[address], func(conn *conn) bool {
		stale := conn.life.Err() != nil || now.Sub(conn.used) > c.cfg.IdleTimeout || conn.loginExpired(now)
		if stale {
			conn.close()
		}
		return stale
	})
	var last *conn
	for i, conn := range slices.Backward(idle) {
		if !conn.mutedUntil.After(now) {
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

func (c *Cluster) release(kind throttled, conn *conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	conn.used = time.Now()
	c.idle[kind.address] = append(c.idle[kind.address], conn)
	if conn.mutedUntil.After(c.throttles[kind]) {
		c.throttles[kind] = conn.mutedUntil
	}
}

func (c *Cluster) connect(ctx context.Context, address string) (*conn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.cfg.DialTimeout, errSilent)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()
	socket, err := c.cfg.Dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	conn := newConn(c.life, socket, c.cfg.ClientID)
	c.mu.Lock()
	if err = c.life.Err(); err == nil {
		c.readers.Go(func() { conn.read(c.cfg.MaxReplyBytes) })
	}
	c.mu.Unlock()
	if err == nil {
		err = conn.greet(ctx, address, c.cfg.SASL)
	}
	if err != nil {
		conn.close()
		return nil, greetingError{err}
	}
	return conn, nil
}
