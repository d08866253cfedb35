package sender_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/backends"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// unguarded is a backend without guards. It refuses the value "bad", and would store what follows.
type unguarded struct {
	broker.Broker
	queue chan func()

	mu     sync.Mutex
	stored []string
}

func newUnguarded(t *testing.T) *unguarded {
	p := &unguarded{queue: make(chan func(), 100_000)}
	t.Cleanup(func() { close(p.queue) })
	go func() {
		for store := range p.queue {
			store()
		}
	}()
	return p
}

var errBad = errors.New("bad value")

func (*unguarded) Caps() broker.Caps { return broker.Caps{} }

func (p *unguarded) Produce(m *broker.Message, _ broker.Route, done func(error)) {
	p.queue <- func() {
		if string(m.Value) == "bad" {
			done(errBad)
			return
		}
		p.mu.Lock()
		p.stored = append(p.stored, string(m.Value))
		p.mu.Unlock()
		done(nil)
	}
}

// block keeps the backend from answering until the result is called.
func (p *unguarded) block() (unblock func()) {
	blocked := make(chan struct{})
	p.queue <- func() { <-blocked }
	return func() { close(blocked) }
}

func (p *unguarded) log() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return strings.Join(slices.Sorted(slices.Values(p.stored)), " ")
}

func keyed(key, value string) sender.Message {
	return sender.Message{Key: []byte(key), Value: []byte(value)}
}

func openUnguarded(t *testing.T) (context.Context, *unguarded, *sender.Sender) {
	t.Parallel()
	p := newUnguarded(t)
	return expect.Context(t), p, testbed.Closing(t, expect.Must(sender.New(p, sender.Config{Topic: "t"}))(t))
}

func TestAFailureStopsItsKeyForTheRestOfABatch(t *testing.T) {
	ctx, p, s := openUnguarded(t)
	results, err := s.SendBatch(ctx, []sender.Message{keyed("k", "a"), keyed("k", "bad"), keyed("other", "b"), keyed("k", "lost")})
	expect.Says(t, err, "message 1: ")
	expect.Is(t, results[3].Err, broker.ErrEarlierFailed)
	expect.Equal(t, []any{broker.OutcomeOf(results[3].Err), errors.Is(results[3].Err, errBad)}, []any{broker.NotStored, false})
	expect.Must(s.Send(ctx, keyed("k", "c")))(t)
	expect.Equal(t, p.log(), "a b c")
}

func TestAKeyStaysStoppedWhileItsFailureWaitsForAnEarlierCallback(t *testing.T) {
	ctx, p, s := openUnguarded(t)
	slow, results := make(chan struct{}), make(chan error, 2)
	report := func(_ sender.Receipt, err error) { results <- err }
	expect.OK(t, s.SendAsync(ctx, keyed("other", "a"), func(sender.Receipt, error) { <-slow }))
	expect.OK(t, s.SendAsync(ctx, keyed("k", "bad"), report))
	expect.Eventually(t, "it has failed", func() bool { return s.Stats().NotStored == 1 })
	expect.OK(t, s.SendAsync(ctx, keyed("k", "lost"), report))
	close(slow)
	expect.Is(t, expect.Receive(t, results), errBad)
	expect.Must(s.Send(ctx, keyed("k", "b")))(t)
	expect.Is(t, expect.Receive(t, results), broker.ErrEarlierFailed)
	expect.Equal(t, p.log(), "a b")
}

func TestCallbacksCanSendTheFailedMessagesAgainInOrder(t *testing.T) {
	ctx, p, s := openUnguarded(t)
	unblock := p.block()
	for value, again := range slices.All([]string{"a", "b", "c"}) {
		expect.OK(t, s.SendAsync(ctx, keyed("k", []string{"bad", "b", "c"}[value]), func(sender.Receipt, error) {
			if err := s.SendAsync(ctx, keyed("k", again), nil); err != nil {
				t.Error(err)
			}
		}))
	}
	unblock()
	expect.OK(t, errors.Join(s.Flush(ctx), s.Flush(ctx)))
	expect.Equal(t, p.stored, []string{"a", "b", "c"})
}

func TestWithoutACallbackAKeyStaysStoppedUntilFlushOrASendSaysSo(t *testing.T) {
	ctx, p, s := openUnguarded(t)
	unblock := p.block()
	for _, m := range []sender.Message{keyed("j", "bad"), keyed("k", "bad"), keyed("k", "lost")} {
		expect.OK(t, s.SendAsync(ctx, m, nil))
	}
	unblock()
	expect.Eventually(t, "they have failed", func() bool { return s.Stats().NotStored == 3 })
	expect.Is(t, s.SendAsync(ctx, keyed("j", "lost"), nil), broker.ErrEarlierFailed)
	expect.OK(t, s.SendAsync(ctx, keyed("j", "a"), nil))
	expect.Is(t, s.Flush(ctx), errBad)
	expect.OK(t, s.SendAsync(ctx, keyed("k", "b"), nil))
	expect.OK(t, s.Flush(ctx))
	expect.Equal(t, p.log(), "a b")
}

func TestASendThatWaitedForRoomIsStoppedAndReturnsAfterTheFailuresCallback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, results := newUnguarded(t), make(chan error, 2)
		s := expect.Must(sender.New(p, sender.Config{Topic: "t", MaxQueuedMessages: 1}))(t)
		time.AfterFunc(time.Second, p.block())
		for _, value := range []string{"bad", "lost"} {
			expect.OK(t, s.SendAsync(t.Context(), keyed("k", value), func(_ sender.Receipt, err error) {
				time.Sleep(time.Millisecond)
				results <- err
			}))
		}
		expect.Equal(t, len(results), 1)
		expect.OK(t, s.Close(t.Context()))
		expect.Is(t, <-results, errBad)
		expect.Is(t, <-results, broker.ErrEarlierFailed)

		// The failure is forgotten in the end, and the key is none the worse.
		s = expect.Must(sender.New(p, sender.Config{Topic: "t"}))(t)
		for range 3 {
			_, err := s.Send(t.Context(), keyed("k", "bad"))
			expect.Is(t, err, errBad)
			time.Sleep(time.Hour)
		}
	})
}

// connecting has guards once it is connected.
type connecting struct {
	holding
	connected bool
}

func (c *connecting) Caps() broker.Caps { return broker.Caps{Guards: c.connected} }

func TestASendDuringTheFailuresCallbackSeesTheContextThatItCancels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, called := newUnguarded(t), make(chan struct{})
		s := expect.Must(sender.New(b, sender.Config{Topic: "orders"}))(t)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		expect.OK(t, s.SendAsync(ctx, keyed("a", "bad"), func(sender.Receipt, error) {
			close(called)
			time.Sleep(20 * time.Millisecond) // to log it, say
			cancel()
		}))
		<-called
		expect.Is(t, s.SendAsync(ctx, keyed("a", "past the hole"), nil), context.Canceled)
		expect.OK(t, s.Close(t.Context()))
		expect.Equal(t, b.log(), "")
	})
}

func TestABackendThatGainsGuardsGetsMessagesAtOnceButInOrder(t *testing.T) {
	b := new(connecting)
	s := expect.Must(sender.New(b, sender.Config{Topic: "t"}))(t)
	for _, key := range []string{"early", "early", "late", "late"} {
		expect.OK(t, s.SendAsync(t.Context(), keyed(key, ""), nil))
		b.connected = true
	}
	expect.Equal(t, len(b.messages), 3)
}

func TestACallbackCanCloseAnotherSender(t *testing.T) {
	t.Parallel()
	ctx, b := expect.Context(t), backends.Broker(t)
	first, _ := open(t, b, 1, sender.Config{})
	second, read := open(t, b, 1, sender.Config{})
	var called atomic.Int64
	closed := make(chan []any, 1)
	expect.OK(t, first.SendAsync(ctx, text("x"), func(sender.Receipt, error) {
		for range 100 {
			_ = second.SendAsync(ctx, text("y"), func(sender.Receipt, error) { called.Add(1) }) // the count shows a failure
		}
		closed <- []any{second.Close(ctx), called.Load()}
	}))
	expect.Equal(t, expect.Receive(t, closed), []any{nil, int64(100)})
	expect.Equal(t, len(read()), 100)
}

func TestACallbackThatClosesItsOwnSenderStillFlushes(t *testing.T) {
	ctx, p, s := openUnguarded(t)
	closed := make(chan string, 1)
	expect.OK(t, s.SendAsync(ctx, text("a"), func(sender.Receipt, error) {
		time.AfterFunc(200*time.Millisecond, p.block())
		err := s.SendAsync(ctx, text("b"), nil)
		closed <- fmt.Sprint(err, s.Close(ctx), p.log())
	}))
	expect.Says(t, errors.New(expect.Receive(t, closed)), "can't wait for those that are lefta b")
}
