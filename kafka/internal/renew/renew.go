// Package renew keeps a login's short-lived credential, such as a ticket, for all the connections that need it.
package renew

import (
	"context"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

const (
	// fetchTimeout is needed because franz-go logs in under a context that has no deadline.
	fetchTimeout = 20 * time.Second
	// failurePause keeps many connections from each waiting for a dead server, or each trying a wrong key.
	failurePause = time.Second
	// retryPause is the longest wait between tries to replace a credential that still works.
	retryPause = 30 * time.Second
)

// A Fetch gets a new credential. Its error wraps broker.ErrAuth or broker.ErrUnavailable.
type Fetch[T any] func(context.Context) (value T, expires time.Time, err error)

// A Cache holds one credential. It fetches the next when it is asked after half of the credential's life, so that
// an outage of the issuer shorter than the other half goes unnoticed. It has no goroutine, and needs no closing.
type Cache[T any] struct {
	maxAge time.Duration

	lock               wait.Mutex
	value              T
	expires, nextFetch time.Time
	err                error // of the last fetch
}

// New returns an empty Cache that replaces a credential after maxAge at the latest.
func New[T any](maxAge time.Duration) *Cache[T] {
	return &Cache[T]{maxAge: maxAge, lock: wait.NewMutex()}
}

// Get returns a credential that hasn't expired. It is safe for concurrent use, and runs one fetch at a time.
func (c *Cache[T]) Get(ctx context.Context, fetch Fetch[T]) (value T, err error) {
	err = c.lock.Do(ctx, func() error {
		if !now().Before(c.nextFetch) {
			c.refresh(ctx, fetch)
		}
		if c.err != nil && !now().Before(c.expires) {
			return c.err
		}
		value = c.value
		return nil
	})
	return value, err
}

func (c *Cache[T]) refresh(ctx context.Context, fetch Fetch[T]) {
	// The caller's own wait for the broker has to fit in its deadline too.
	limit := fetchTimeout
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)*3/4)
	}
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	value, expires, err := fetch(limited)
	c.err = err
	switch left := c.expires.Sub(now()); {
	case err == nil:
		c.value, c.expires = value, expires
		c.nextFetch = now().Add(min(expires.Sub(now())/2, c.maxAge))
	case ctx.Err() != nil: // this caller gave up, which says nothing to the next
		c.err = ctx.Err()
	default:
		c.nextFetch = now().Add(max(failurePause, min(left/2, retryPause)))
	}
}

// now has no monotonic reading, which would stand still while the machine sleeps and the credential expires.
func now() time.Time { return time.Now().Round(0) }

// Outage returns broker.ErrUnavailable for an issuer that can't answer. It keeps only the text of the cause, so
// that the clients don't take a failed dial or a time-out in it for their own.
func Outage(format string, args ...any) error {
	return fmt.Errorf("%w: %s", broker.ErrUnavailable, fmt.Sprintf(format, args...))
}

// Refusal returns broker.ErrAuth for credentials that are missing or wrong.
func Refusal(format string, args ...any) error {
	return fmt.Errorf("%w: %s", broker.ErrAuth, fmt.Sprintf(format, args...))
}
