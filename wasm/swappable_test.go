package wasm_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/wasm"
)

// slowGuest sleeps for an hour on each message with the key "bad".
func slowGuest(t *testing.T) []byte {
	return badGuest{imports: importWrite + importPoll, attack: logOneLine + sleeping(int64(time.Hour))}.assemble(t)
}

// startSlowCall starts a call that takes two batches, and returns once it sleeps or waits for an instance.
func startSlowCall(t *testing.T, m matchers.Matcher) <-chan error {
	steps := slices.Concat([]string{"bad"}, slices.Repeat([]string{"no"}, 300), []string{"match"})
	result := expect.Go(func() error {
		hits, err := m.Match(t.Context(), matchers.Request{Messages: messagesFrom(steps...)})
		if got := summary(hits); err == nil && got != "0 match, 301 match" {
			return errors.New("got the hits " + got)
		}
		return err
	})
	synctest.Wait()
	return result
}

func TestCloseLetsCallsFinish(t *testing.T) {
	guest := slowGuest(t)
	synctest.Test(t, func(t *testing.T) {
		m := load(t, guest, wasm.Config{MaxInstances: 1, Timeout: 2 * time.Hour})
		running, queued := startSlowCall(t, m), startSlowCall(t, m)
		closed := expect.Go(func() error { return m.Close(t.Context()) })
		synctest.Wait()
		expect.Is(t, <-startSlowCall(t, m), wasm.ErrClosed)
		expect.Equal(t, len(closed), 0)
		expect.OK(t, errors.Join(<-running, <-queued, <-closed))
	})
}

func TestASwapFailsNoCall(t *testing.T) {
	slow, quick := slowGuest(t), badGuest{}.assemble(t)
	for name, c := range map[string]struct{ patience, took time.Duration }{
		"the call finishes on the old module": {2 * time.Hour, time.Hour},
		"the call runs again on the new one":  {time.Millisecond, time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				old, next := load(t, slow, wasm.Config{Timeout: 2 * time.Hour}), load(t, quick, wasm.Config{})
				s, start := wasm.NewSwappable(old), time.Now()
				call := startSlowCall(t, s)
				ctx, cancel := context.WithTimeout(t.Context(), c.patience)
				defer cancel()
				expect.OK(t, errors.Join(s.Swap(ctx, next), <-call))
				expect.Equal(t, time.Since(start), c.took)
				expect.Is(t, <-startSlowCall(t, old), wasm.ErrClosed)
				got, _ := s.Describe()
				want, _ := next.Describe()
				expect.Equal(t, got, want)
			})
		})
	}
}

func TestABadSwapChangesNothing(t *testing.T) {
	ctx, guest := t.Context(), badGuest{}.assemble(t)
	first, closed, late := load(t, guest, wasm.Config{}), load(t, guest, wasm.Config{}), load(t, guest, wasm.Config{})
	s := wasm.NewSwappable(first)
	expect.OK(t, errors.Join(closed.Close(ctx), s.Swap(ctx, first)))
	expect.Is(t, s.Swap(ctx, closed), wasm.ErrClosed)
	expect.Says(t, s.Swap(ctx, nil), "nil")
	wantHits(t, s, "0 match", "match")

	expect.OK(t, s.Close(ctx))
	expect.Is(t, s.Swap(ctx, late), wasm.ErrClosed)
	for _, m := range []matchers.Matcher{s, late} {
		_, err := m.Match(ctx, matchers.Request{})
		expect.Is(t, err, wasm.ErrClosed)
	}
}
