package expect

import (
	"context"
	"testing"
	"time"
)

// Receive returns the next value from ch.
func Receive[T any](t testing.TB, ch <-chan T) T {
	t.Helper()
	select {
	case value := <-ch:
		return value
	case <-time.After(Patience):
		t.Fatal("nothing arrived")
		panic("unreachable")
	}
}

// Go runs f aside, and returns where its result will be.
func Go[T any](f func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- f() }()
	return result
}

// Eventually returns once holds does.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened:", what)
		}
	}
}

// Patience is how long a test waits for what should take a moment.
const Patience = time.Minute

// Context ends with the test, or after Patience.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Within returns a context that ends after d.
func Within(t testing.TB, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// KeepsDeadline gives f a context that ends after d, and ends the test if f
// returns more than a quarter of a second after that.
func KeepsDeadline(t testing.TB, d time.Duration, f func(context.Context)) {
	t.Helper()
	Sooner(t, d+250*time.Millisecond, func() { f(Within(t, d)) })
}

// Sooner ends the test unless f returns within limit. It counts ticks in place of
// reading the clock, so time in which a loaded machine didn't run the test is left out.
func Sooner(t testing.TB, limit time.Duration, f func()) {
	t.Helper()
	const tick = 5 * time.Millisecond
	running, stop := context.WithCancel(context.Background())
	defer stop()
	took := Go(func() (took time.Duration) {
		for ; running.Err() == nil; took += tick {
			time.Sleep(tick)
		}
		return took - tick
	})
	f()
	stop()
	if took := <-took; took > limit {
		t.Fatalf("took %v, and the limit is %v", took, limit)
	}
}
