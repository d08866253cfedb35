// Package wait has blocking operations that a context can cut short.
package wait

import (
	"context"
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
