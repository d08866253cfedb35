// Package wait has blocking operations that a context can cut short.
package wait

import (
	"context"
	"math/rand/v2"
	"time"
)

// Sleep sleeps for d. If ctx ends first, it returns the context's error.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// For receives from ch, or returns the context's error. If both are ready, ch wins.
func For[T any](ctx context.Context, ch <-chan T) (value T, err error) {
	select {
	case value = <-ch:
	case <-ctx.Done():
		select {
		case value = <-ch:
		default:
			err = ctx.Err()
		}
	}
	return value, err
}

// Signal wakes whoever waits on ch, which has a buffer of one, or the next to do so.
func Signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// Doubled returns a pause that has doubled some times, up to a limit.
func Doubled(pause time.Duration, times int, limit time.Duration) time.Duration {
	times = max(times, 0)
	if pause <= limit>>times {
		return pause << times
	}
	return limit
}

// Backoff is Doubled, shortened at random by up to a fifth so that retries spread out.
func Backoff(pause time.Duration, times int, limit time.Duration) time.Duration {
	pause = Doubled(pause, times, limit)
	return pause - rand.N(pause/5+1)
}

// A Mutex is a lock that a caller can give up waiting for.
type Mutex chan struct{}

// NewMutex returns an unlocked Mutex.
func NewMutex() Mutex { return make(Mutex, 1) }

// Do runs f under the lock, unless ctx ends first.
func (m Mutex) Do(ctx context.Context, f func() error) error {
	select {
	case m <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-m }()
	return f()
}

// Outlast returns a context that is cancelled grace after ctx ends. It is for cleanup
// that should get a little time at shutdown, such as a last commit.
func Outlast(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	late, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(grace):
			cancel()
		case <-late.Done():
		}
	})
	return late, func() { stop(); cancel() }
}
