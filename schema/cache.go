package schema

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

const (
	// maxCached bounds what made-up ids can take. A cache that is full forgets its failures first.
	maxCached = 10_000
	// retryAfter is how long a failure is remembered.
	retryAfter = 250 * time.Millisecond
	// unreadLasts is how long a failure that is no outage waits for its first reader.
	unreadLasts = time.Minute
	// outageLasts is how long after a failure the next attempt is expected to fail too.
	outageLasts = 2 * time.Second
)

// A cache loads each value once, however many callers ask. A load runs on its own goroutine, so a
// reader can go on with other partitions, and come back for the result.
type cache[K comparable, V any] struct {
	lifetime context.Context
	load     func(context.Context, K) (V, error)

	mu      sync.RWMutex
	entries map[K]*entry[V]
}

// An entry is one load. Its result and its end are set under the cache's lock.
type entry[V any] struct {
	done    chan struct{}
	earlier error // the outage that has failed the load before this one
	value   V
	err     error
	end     time.Time
	read    atomic.Bool
}

func (e *entry[V]) result() (V, error) {
	e.read.Store(true)
	return e.value, e.err
}

// holds reports whether there is no need for another load.
func (e *entry[V]) holds(anew bool) bool {
	switch age := time.Since(e.end); {
	case e.end.IsZero():
		return true
	case e.err == nil:
		return !anew
	case anew || e.read.Load() || errors.Is(e.err, broker.ErrUnavailable):
		return age < retryAfter
	default: // or a reader that comes back seldom would never learn a slow registry's answer
		return age < unreadLasts
	}
}

func newCache[K comparable, V any](lifetime context.Context, load func(context.Context, K) (V, error)) *cache[K, V] {
	return &cache[K, V]{lifetime: lifetime, load: load, entries: map[K]*entry[V]{}}
}

// get returns a known value even if ctx has ended.
func (c *cache[K, V]) get(ctx context.Context, key K) (V, error) {
	c.mu.RLock()
	e := c.entries[key]
	known := e != nil && !e.end.IsZero() && e.err == nil
	c.mu.RUnlock()
	if known {
		return e.value, nil
	}
	return c.await(ctx, c.start(key, false))
}

// refresh is get for a value that may have changed.
func (c *cache[K, V]) refresh(ctx context.Context, key K) (V, error) {
	return c.await(ctx, c.start(key, true))
}

// await doesn't wait during an outage, when each attempt could take a whole time-out.
func (c *cache[K, V]) await(ctx context.Context, e *entry[V]) (none V, err error) {
	select {
	case <-e.done:
		return e.result()
	default:
	}
	if e.earlier != nil {
		return none, e.earlier
	}
	if _, err := wait.For(ctx, e.done); err != nil {
		return none, err
	}
	return e.result()
}

// start returns the key's entry, which is a new load unless one is running or its result still holds.
func (c *cache[K, V]) start(key K, anew bool) *entry[V] {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.entries[key]
	if last != nil && last.holds(anew) {
		return last
	}
	e := &entry[V]{done: make(chan struct{})}
	if last != nil && errors.Is(last.err, broker.ErrUnavailable) && time.Since(last.end) < outageLasts {
		e.earlier = last.err
	}
	c.makeRoom()
	c.entries[key] = e
	go func() {
		value, err := c.load(c.lifetime, key)
		if err != nil && c.lifetime.Err() != nil {
			err = errClosed
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		e.value, e.err, e.end = value, err, time.Now()
		close(e.done)
	}()
	return e
}

func (c *cache[K, V]) makeRoom() {
	if len(c.entries) < maxCached {
		return
	}
	for key, e := range c.entries {
		if e.err != nil {
			delete(c.entries, key)
		}
	}
	if len(c.entries) >= maxCached/2 {
		clear(c.entries)
	}
}
