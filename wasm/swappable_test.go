package wasm_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/wasmtest"
	"github.com/waybill-go/waybill/transforms"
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
				expect.Equal(t, s.SHA256(), next.SHA256())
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

// A swapLog keeps the lines that a Swappable logs.
type swapLog struct {
	mu    sync.Mutex
	lines []string
}

func (l *swapLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, string(line))
	return len(line), nil
}

func (l *swapLog) config() wasm.Config {
	return wasm.Config{Logger: slog.New(slog.NewTextHandler(l, nil)), Timeout: longTimeout}
}

// want checks that one line with all the parts has been logged since the last check. With no parts, it wants none.
func (l *swapLog) want(t *testing.T, parts ...string) {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.lines) != min(1, len(parts)) || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(l.lines[0], part) }) {
		t.Fatalf("got the log %q, want a line with %q", l.lines, parts)
	}
	l.lines = nil
}

// runningVersion returns the version of the wasmtest.Stamp that transforms a message with args.
func runningVersion(t *testing.T, s *wasm.Swappable, args string) int {
	t.Helper()
	results := expect.Must(s.Transform(t.Context(), transforms.Request{Messages: messagesFrom("k:value"), Args: []byte(args)}))(t)
	expect.OK(t, results[0].Err)
	return wasmtest.StampOf(results[0].Outputs[0].Headers)
}

func wantSwaps(t *testing.T, s *wasm.Swappable, replaced, refused int64) {
	t.Helper()
	gotReplaced, gotRefused := s.Swaps()
	expect.Equal(t, []int64{gotReplaced, gotRefused}, []int64{replaced, refused})
}

func TestANewModuleMustFitItsCallers(t *testing.T) {
	t.Parallel()
	const inUse, wrong = `""`, `12345`
	ctx, log := t.Context(), new(swapLog)
	first := load(t, wasmtest.PickyStamp(1, len(wrong)), log.config())
	s := wasm.NewSwappable(first)
	expect.Equal(t, runningVersion(t, s, inUse), 1)
	_, err := s.Transform(ctx, transforms.Request{Args: []byte(wrong)})
	expect.Says(t, err, "not for this version")

	for says, module := range map[string][]byte{
		"a matcher can't replace a transform": readFile(t, "testdata/status.wasm"),
		"which are in use":                    wasmtest.PickyStamp(2, len(inUse)),
	} {
		next := load(t, module, log.config())
		refusal := s.Swap(ctx, next)
		expect.Says(t, refusal, says)
		expect.Equal(t, strings.Contains(refusal.Error(), inUse), false)
		log.want(t, "refused", says, "old_sha256="+first.SHA256(), "new_sha256="+next.SHA256())
		expect.Equal(t, runningVersion(t, s, inUse), 1)
		expect.Is(t, s.Swap(ctx, next), wasm.ErrClosed)
	}

	next := load(t, wasmtest.PickyStamp(3, len(wrong)), log.config())
	expect.OK(t, s.Swap(ctx, next))
	log.want(t, "replaced", "old_sha256="+first.SHA256(), "new_sha256="+next.SHA256())
	expect.Equal(t, runningVersion(t, s, inUse), 3)
	wantSwaps(t, s, 1, 2)
}

// A guest that traps on its arguments fails each message, and not the call.
func TestArgumentsThatAreWrongAlreadyBlockNoSwap(t *testing.T) {
	t.Parallel()
	guest := bytes.Replace(readFile(t, "testdata/status.wasm"), []byte("\x41\x03\x0f"), []byte("\x00\x00\x00"), 1) // "return 3" becomes a trap
	s := wasm.NewSwappable(load(t, guest, wasm.Config{}))
	wantError(t, wantHits(t, s, "0 error", "k:<Order/>")[0].Err, "unreachable")
	expect.OK(t, s.Swap(t.Context(), load(t, guest, wasm.Config{})))
}

func TestOnlyRecentArgumentsAreChecked(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ size, kept, forgotten int }{"many": {10, 256, 512}, "large": {300_000, 3, 9}} {
		t.Run(name, func(t *testing.T) {
			const old = `"old"`
			s := wasm.NewSwappable(load(t, wasmtest.Stamp(1), wasm.Config{}))
			check := func(args string) { expect.Must(s.Transform(t.Context(), transforms.Request{Args: []byte(args)}))(t) }
			swap := func() error { return s.Swap(t.Context(), load(t, wasmtest.PickyStamp(2, len(old)), wasm.Config{})) }
			check(old)
			for i := range c.forgotten {
				if i == c.kept {
					expect.Says(t, swap(), "rejects arguments")
				}
				check(fmt.Sprintf(`"%0*d"`, c.size, i))
			}
			expect.OK(t, swap())
		})
	}
}
