package await_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/expect"
)

func parse(t *testing.T, text string) (cursor await.Cursor) {
	t.Helper()
	expect.OK(t, cursor.UnmarshalText([]byte(text)))
	return cursor
}

// storedCursor takes a waiter's cursor through its text, as a database would.
func storedCursor(t *testing.T, w *await.Waiter) await.Cursor {
	t.Helper()
	return parse(t, string(expect.Must(w.Cursor().MarshalText())(t)))
}

func TestWaitsResumeAfterARestart(t *testing.T) {
	t.Parallel()
	b := newFixture(t)
	h := b.open(nil)
	b.put("a", "before the wait")
	b.sync(h)
	pending, answered := b.register(h, await.Wait{Key: "a"}), b.register(h, await.Wait{Key: "b"})
	atStart := storedCursor(t, pending)
	b.put("b", "answer")
	b.expectReply(answered, "answer")
	b.sync(h)
	expect.OK(t, h.Close(b.ctx))
	if fmt.Sprint(storedCursor(t, pending)) == fmt.Sprint(atStart) {
		t.Fatal("the cursor didn't follow the reader")
	}

	b.put("a", "while down", "second")
	b.put("c", "too early")
	h = b.open(nil)
	fresh := b.register(h, await.Wait{Key: "c"})
	for _, cursor := range []await.Cursor{storedCursor(t, pending), atStart} {
		b.expectReply(b.register(h, await.Wait{Key: "a", From: cursor}), "while down")
	}
	// A caller who died before acting on its match gets it again.
	b.expectReply(b.register(h, await.Wait{Key: "b", From: storedCursor(t, answered)}), "answer")

	// Reading again for others gives a new wait nothing old.
	b.put("c", "in time")
	b.expectReply(fresh, "in time")
}

// A boundsHook calls a function whenever the hub asks for the end offsets, as it does
// to resume waits and to time them out.
type boundsHook struct {
	broker.Wrapper
	hook *atomic.Pointer[func()]
}

// hookBounds wraps the broker, and returns where to store the function.
func (b *fixture) hookBounds() *atomic.Pointer[func()] {
	hook := new(atomic.Pointer[func()])
	b.broker = boundsHook{broker.Wrapper{Broker: b.broker}, hook}
	return hook
}

func (b boundsHook) Bounds(ctx context.Context, topics ...string) (map[broker.Partition]broker.Bounds, error) {
	if hook := b.hook.Load(); hook != nil {
		(*hook)()
	}
	return b.Broker.Bounds(ctx, topics...)
}

// The readers of a oneByOneBroker fetch one message at a time, as if the log were long.
type oneByOneBroker struct{ broker.Wrapper }

func (b oneByOneBroker) Subscribe(ctx context.Context, sub broker.Subscription) (broker.Reader, error) {
	reader, err := b.Broker.Subscribe(ctx, sub)
	return &oneByOneReader{ReaderWrapper: broker.ReaderWrapper{Reader: reader}}, err
}

type oneByOneReader struct {
	broker.ReaderWrapper
	held []broker.Chunk
}

func (r *oneByOneReader) Fetch(ctx context.Context, wait time.Duration) (fetched broker.Fetched, err error) {
	if len(r.held) == 0 {
		fetched, err = r.Reader.Fetch(ctx, wait)
		for _, chunk := range fetched.Chunks {
			for one := range slices.Chunk(chunk.Messages, 1) {
				r.held = append(r.held, broker.Chunk{Lease: chunk.Lease, Messages: one, Next: one[0].Offset + 1, End: chunk.End})
			}
		}
	}
	n := min(len(r.held), 1)
	fetched.Chunks, r.held = r.held[:n], r.held[n:]
	return fetched, err
}

func TestAStreamOfResumedWaitsStarvesNone(t *testing.T) {
	t.Parallel()
	b := newFixture(t)
	b.put("other", "1", "2", "3")
	b.put("old", "a")
	b.broker = oneByOneBroker{broker.Wrapper{Broker: b.broker}}
	onBounds := b.hookBounds()
	h, first := b.open(nil), parse(t, `{"version":1}`)
	onBounds.Store(new(func() { _, _ = h.Register(await.Wait{Key: "never", From: first}) }))

	b.expectReply(b.register(h, await.Wait{Key: "old", From: first}), "a")
	fresh := b.register(h, await.Wait{Key: "new"})
	b.put("new", "b")
	b.expectReply(fresh, "b")
}

func TestAWaitNeverGetsTheReplyToTheOneBeforeIt(t *testing.T) {
	t.Parallel()
	b := newFixture(t)
	h := b.open(nil)
	// A matcher runs while the hub is in the middle of a chunk, as can the caller whose wait it has just ended.
	next := make(chan *await.Waiter, 1)
	again := matchers.Func(func(*broker.Message, any) (matchers.Verdict, error) {
		w, err := h.Register(await.Wait{Key: "k"})
		next <- w
		return matchers.Verdict{Match: true}, err
	})
	w := b.register(h, await.Wait{Key: "k", Matcher: again})
	b.put("k", "first reply")
	b.expectReply(w, "first reply")

	b.expectReply(b.register(h, await.Wait{Key: "k", From: parse(t, `{"version":1}`)}), "first reply")
	b.put("k", "second reply")
	b.expectReply(expect.Receive(t, next), "second reply")
}

func TestACursorFromALostLogSkipsNothing(t *testing.T) {
	t.Parallel()
	b := newFixture(t)
	b.put("k", "a")
	cursor := parse(t, fmt.Sprintf(`{"version":1,"offsets":{%q:[0,500]}}`, b.topic))
	b.expectReply(b.register(b.open(nil), await.Wait{Key: "k", From: cursor}), "a")
}

// Cursors wait in users' databases, so every later release must read this one.
func TestCursorFormatVersion1(t *testing.T) {
	const text = `{"version":1,"offsets":{"a":[3,0,9007199254740993],"b":[1]}}`
	expect.Equal(t, string(expect.Must(parse(t, text).MarshalText())(t)), text)
	expect.Equal(t, []bool{parse(t, "").IsZero(), parse(t, `{"version":1}`).IsZero()}, []bool{true, false})
	for bad, want := range map[string]string{`{"version":3}`: "version 3", `{"version":1,"offsets":{"a":[-1]}}`: "negative", `{`: "cursor"} {
		expect.Says(t, new(await.Cursor).UnmarshalText([]byte(bad)), want)
	}
}

func TestCursorFormatVersion2(t *testing.T) {
	const text = `{"version":2,"offsets":{"a":[3,0,7],"b":[1]},"logs":{"a":{"id":"NG7xkeSPK6Zy5u0Bfizd1g","epochs":[1,0,4]}}}`
	expect.Equal(t, string(expect.Must(parse(t, text).MarshalText())(t)), text)
	expect.Says(t, new(await.Cursor).UnmarshalText([]byte(`{"version":2,"offsets":{"a":[1]},"logs":{"a":{"epochs":[-1]}}}`)), "negative")
}

func FuzzCursor(f *testing.F) {
	f.Add(`{"version":2,"offsets":{"a":[3,0,7],"b":[1]},"logs":{"a":{"id":"x","epochs":[1,0,4,5]}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var cursor await.Cursor
		if cursor.UnmarshalText([]byte(text)) != nil {
			return
		}
		first := expect.Must(cursor.MarshalText())(t)
		expect.Equal(t, string(expect.Must(parse(t, string(first)).MarshalText())(t)), string(first))
	})
}
