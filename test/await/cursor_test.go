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

// stored takes a waiter's cursor through its text, as a database would.
func stored(t *testing.T, w *await.Waiter) await.Cursor {
	t.Helper()
	return parse(t, string(expect.Must(w.Cursor().MarshalText())(t)))
}

func TestWaitsResumeAfterARestart(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	h := b.open(nil)
	b.put("a", "before the wait")
	b.sync(h)
	pending, answered := b.register(h, await.Wait{Key: "a"}), b.register(h, await.Wait{Key: "b"})
	atStart := stored(t, pending)
	b.put("b", "answer")
	b.expect(answered, "answer")
	b.sync(h)
	expect.OK(t, h.Close(b.ctx))
	if fmt.Sprint(stored(t, pending)) == fmt.Sprint(atStart) {
		t.Fatal("the cursor didn't follow the reader")
	}

	b.put("a", "while down", "second")
	b.put("c", "too early")
	h = b.open(nil)
	fresh := b.register(h, await.Wait{Key: "c"})
	for _, cursor := range []await.Cursor{stored(t, pending), atStart} {
		b.expect(b.register(h, await.Wait{Key: "a", From: cursor}), "while down")
	}
	// A caller who died before acting on its match gets it again.
	b.expect(b.register(h, await.Wait{Key: "b", From: stored(t, answered)}), "answer")

	// Reading again for others gives a new wait nothing old.
	b.put("c", "in time")
	b.expect(fresh, "in time")
}

// eventful calls asked whenever the hub asks for the ends, as it does to take up
// cursors. Its readers fetch one message at a time, as if the log were long.
type eventful struct {
	broker.Broker
	asked *atomic.Pointer[func()]
}

func (e eventful) Bounds(ctx context.Context, topics ...string) (map[broker.Partition]broker.Bounds, error) {
	if asked := e.asked.Load(); asked != nil {
		(*asked)()
	}
	return e.Broker.Bounds(ctx, topics...)
}

func (e eventful) Subscribe(ctx context.Context, sub broker.Subscription) (broker.Reader, error) {
	reader, err := e.Broker.Subscribe(ctx, sub)
	return &trickle{Reader: reader}, err
}

type trickle struct {
	broker.Reader
	held []broker.Chunk
}

func (r *trickle) Fetch(ctx context.Context, wait time.Duration) (fetched broker.Fetched, err error) {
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
	b := newBed(t)
	b.put("other", "1", "2", "3")
	b.put("old", "a")
	asked := new(atomic.Pointer[func()])
	b.broker = eventful{b.broker, asked}
	h, first := b.open(nil), parse(t, `{"version":1}`)
	asked.Store(new(func() { _, _ = h.Register(await.Wait{Key: "never", From: first}) }))

	b.expect(b.register(h, await.Wait{Key: "old", From: first}), "a")
	fresh := b.register(h, await.Wait{Key: "new"})
	b.put("new", "b")
	b.expect(fresh, "b")
}

func TestAWaitNeverGetsTheReplyToTheOneBeforeIt(t *testing.T) {
	t.Parallel()
	b := newBed(t)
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
	b.expect(w, "first reply")

	b.expect(b.register(h, await.Wait{Key: "k", From: parse(t, `{"version":1}`)}), "first reply")
	b.put("k", "second reply")
	b.expect(expect.Receive(t, next), "second reply")
}

func TestACursorFromALostLogSkipsNothing(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.put("k", "a")
	cursor := parse(t, fmt.Sprintf(`{"version":1,"offsets":{%q:[0,500]}}`, b.topic))
	b.expect(b.register(b.open(nil), await.Wait{Key: "k", From: cursor}), "a")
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
