// Package expect has the assertions, deadlines and skips that all tests share.
// It imports only the standard library, so it adds nothing to a go.sum.
package expect

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"
)

// OK ends the test if err isn't nil.
func OK(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must is OK for a call with a result: Must(f())(t).
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		OK(t, err)
		return value
	}
}

// Equal ends the test unless got and want are deeply equal.
func Equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

// Is ends the test unless err wraps each of the targets.
func Is(t testing.TB, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("got error %v, want %v", err, target)
		}
	}
}

// Says ends the test unless err's text contains want.
func Says(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got error %v, want one with %q", err, want)
	}
}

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

// Promptly ends the test if f takes so long that it can't have kept a deadline of
// a second or less. The margin is for a loaded machine.
func Promptly(t testing.TB, f func()) {
	t.Helper()
	start := time.Now()
	if f(); time.Since(start) > 4*time.Second {
		t.Fatalf("took %v", time.Since(start))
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
