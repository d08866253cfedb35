package iggy

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"sync"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
	"github.com/waybill-go/waybill/internal/batcher"
)

// A Broker is a client of one stream of an Iggy server. Its senders and readers share a pool of
// connections, and each member of a Balanced group has a connection of its own. It is safe for
// concurrent use.
type Broker struct {
	cfg     Config
	server  *transport.Server
	pool    *transport.Pool
	batcher *batcher.Batcher

	// flushWarning logs the lack of the right to flush only once.
	flushWarning  sync.Once
	topicIDs      sync.Map // topic name to cachedID
	oldestOffsets sync.Map // broker.Partition to its oldest offset, as last read

	mu      sync.Mutex
	readers map[*reader]struct{} // nil once closed
}

var (
	_ broker.Broker       = (*Broker)(nil)
	_ broker.Locator      = (*Broker)(nil)
	_ broker.TopicCreator = (*Broker)(nil)
	_ broker.TopicLister  = (*Broker)(nil)
)

// Open connects and logs in, so that a wrong address or password fails here.
func Open(ctx context.Context, cfg Config) (*Broker, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, fmt.Errorf("iggy: %w", err)
	}
	b := &Broker{cfg: cfg, readers: map[*reader]struct{}{}, server: &transport.Server{
		Address: cfg.Address, Stream: cfg.Stream, User: cfg.User, Password: cfg.Password, Token: cfg.Token,
		TLS: cfg.TLS, Dial: cfg.Dial, Timeout: cfg.RequestTimeout,
	}}
	if cfg.Transport == HTTP {
		b.pool, b.batcher = transport.NewHTTP(b.server), b.newBatcher(transport.SizeOverHTTP)
	} else {
		b.pool, b.batcher = transport.NewTCP(b.server), b.newBatcher(transport.SizeOverTCP)
	}
	if err := b.pool.Do(ctx, func(transport.Conn) error { return nil }); err != nil {
		return nil, errors.Join(fmt.Errorf("iggy: connect to %s: %w", cfg.Address, err), b.Close(ctx))
	}
	return b, nil
}

// Caps implements broker.Broker.
func (b *Broker) Caps() broker.Caps {
	caps := broker.Caps{Balanced: b.cfg.Groups == Balanced, Guards: true, MaxMessageBytes: b.cfg.MaxMessageBytes, Cluster: b.cfg.Address + "/" + b.cfg.Stream}
	caps.System, caps.Server = "iggy", b.cfg.Address
	if b.cfg.Transport == HTTP {
		caps.MaxMessageBytes = base64.StdEncoding.DecodedLen(caps.MaxMessageBytes)
	}
	return caps
}

// Subscribe implements broker.Broker.
func (b *Broker) Subscribe(ctx context.Context, sub broker.Subscription) (broker.Reader, error) {
	r, err := newReader(b, sub)
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	if b.readers == nil {
		err = fmt.Errorf("broker %w", broker.ErrClosed)
	} else {
		b.readers[r] = struct{}{}
	}
	b.mu.Unlock()
	if err == nil {
		err = r.start(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("subscribe: %w", err), r.Close(ctx))
	}
	return r, nil
}

// Close implements broker.Broker.
func (b *Broker) Close(ctx context.Context) error {
	b.mu.Lock()
	readers := b.readers
	b.readers = nil
	b.mu.Unlock()

	err := b.batcher.Close(ctx)
	if err != nil {
		err = fmt.Errorf("iggy: %w", err)
	}
	for r := range readers {
		err = errors.Join(err, r.Close(ctx))
	}
	ctx, stop := leaveContext(ctx)
	defer stop()
	b.pool.Close(ctx)
	return err
}
