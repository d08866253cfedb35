package sender_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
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

// log returns the stored values, sorted.
func (p *unguarded) log() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return strings.Join(slices.Sorted(slices.Values(p.stored)), " ")
}

func keyed(key, value string) sender.Message {
	return sender.Message{Key: []byte(key), Value: []byte(value)}
}

// withUnguarded runs test in a synctest bubble, with a sender on an unguarded backend.
func withUnguarded(t *testing.T, cfg sender.Config, test func(*testing.T, context.Context, *unguarded, *sender.Sender)) {
	synctest.Test(t, func(t *testing.T) {
		p := newUnguarded(t)
		cfg.Topic = "t"
		s := expect.Must(sender.New(p, cfg))(t)
		test(t, expect.Context(t), p, s)
		expect.OK(t, s.Close(expect.Context(t)))
	})
}

func ignore(sender.Receipt, error) {}

func TestAFailureStopsItsKeyForTheRestOfABatch(t *testing.T) {
	withUnguarded(t, sender.Config{}, func(t *testing.T, ctx context.Context, p *unguarded, s *sender.Sender) {
		results, err := s.SendBatch(ctx, []sender.Message{keyed("k", "a"), keyed("k", "bad"), keyed("other", "b"), keyed("k", "lost")})
		expect.Says(t, err, "message 1: ")
		expect.Is(t, results[3].Err, broker.ErrEarlierFailed)
		expect.Equal(t, []any{broker.OutcomeOf(results[3].Err), errors.Is(results[3].Err, errBad)}, []any{broker.NotStored, false})
		expect.Must(s.Send(ctx, keyed("k", "c")))(t)
		expect.Equal(t, p.log(), "a b c")
	})
}

func TestAKeyStaysStoppedWhileItsFailureWaitsForAnEarlierCallback(t *testing.T) {
	withUnguarded(t, sender.Config{}, func(t *testing.T, ctx context.Context, p *unguarded, s *sender.Sender) {
		slow, results := make(chan struct{}), make(chan error, 2)
		report := func(_ sender.Receipt, err error) { results <- err }
		expect.OK(t, s.SendAsync(ctx, keyed("other", "a"), func(sender.Receipt, error) { <-slow }))
		expect.OK(t, s.SendAsync(ctx, keyed("k", "bad"), report))
		synctest.Wait()
		expect.Equal(t, s.Stats().NotStored, 1)
		expect.OK(t, s.SendAsync(ctx, keyed("k", "lost"), report))
		close(slow)
		expect.Is(t, expect.Receive(t, results), errBad)
		expect.Must(s.Send(ctx, keyed("k", "b")))(t)
		expect.Is(t, expect.Receive(t, results), broker.ErrEarlierFailed)
		expect.Equal(t, p.log(), "a b")
	})
}

func TestCallbacksCanSendTheFailedMessagesAgainInOrder(t *testing.T) {
	withUnguarded(t, sender.Config{}, func(t *testing.T, ctx context.Context, p *unguarded, s *sender.Sender) {
		unblock := p.block()
		for i, again := range []string{"a", "b", "c"} {
			expect.OK(t, s.SendAsync(ctx, keyed("k", []string{"bad", "b", "c"}[i]), func(sender.Receipt, error) {
				if err := s.SendAsync(ctx, keyed("k", again), nil); err != nil {
					t.Error(err)
				}
			}))
		}
		unblock()
		expect.OK(t, errors.Join(s.Flush(ctx), s.Flush(ctx)))
		expect.Equal(t, p.stored, []string{"a", "b", "c"})
	})
}

func TestWithoutACallbackAKeyStaysStoppedUntilFlushOrASendSaysSo(t *testing.T) {
	withUnguarded(t, sender.Config{}, func(t *testing.T, ctx context.Context, p *unguarded, s *sender.Sender) {
		unblock := p.block()
		for _, m := range []sender.Message{keyed("j", "bad"), keyed("k", "bad"), keyed("k", "lost")} {
			expect.OK(t, s.SendAsync(ctx, m, nil))
		}
		unblock()
		synctest.Wait()
		expect.Equal(t, s.Stats().NotStored, 3)
		expect.Is(t, s.SendAsync(ctx, keyed("j", "lost"), nil), broker.ErrEarlierFailed)
		expect.OK(t, s.SendAsync(ctx, keyed("j", "a"), nil))
		expect.Is(t, s.Flush(ctx), errBad)
		expect.OK(t, s.SendAsync(ctx, keyed("k", "b"), nil))
		expect.OK(t, s.Flush(ctx))
		expect.Equal(t, p.log(), "a b")
	})
}

func TestASendThatWaitedForSpaceDuringAFailureIsStopped(t *testing.T) {
	withUnguarded(t, sender.Config{MaxQueuedMessages: 1}, func(t *testing.T, ctx context.Context, p *unguarded, s *sender.Sender) {
		results := make(chan error, 2)
		time.AfterFunc(time.Second, p.block())
		for _, value := range []string{"bad", "lost"} {
			expect.OK(t, s.SendAsync(ctx, keyed("k", value), func(_ sender.Receipt, err error) { results <- err }))
		}
		expect.Is(t, <-results, errBad)
		expect.Is(t, <-results, broker.ErrEarlierFailed)
		expect.Equal(t, p.log(), "")
	})
}

func TestAKeyWorksAfterItsFailuresAreForgotten(t *testing.T) {
	withUnguarded(t, sender.Config{}, func(t *testing.T, _ context.Context, _ *unguarded, s *sender.Sender) {
		for range 3 {
			_, err := s.Send(t.Context(), keyed("k", "bad"))
			expect.Is(t, err, errBad)
			time.Sleep(time.Hour)
		}
		expect.Must(s.Send(t.Context(), keyed("k", "a")))(t)
	})
}

// failSlowly sends "bad" under the key k. It returns once the callback has started, which runs then 50 ms later.
func failSlowly(ctx context.Context, t *testing.T, s *sender.Sender, then func()) {
	called := make(chan struct{})
	expect.OK(t, s.SendAsync(ctx, keyed("k", "bad"), func(sender.Receipt, error) {
		close(called)
		time.Sleep(50 * time.Millisecond)
		then()
	}))
	<-called
}

func TestASendDuringAFailuresCallbackSeesItsCancellation(t *testing.T) {
	withUnguarded(t, sender.Config{}, func(t *testing.T, ctx context.Context, p *unguarded, s *sender.Sender) {
		loop, stop := context.WithCancel(ctx)
		defer stop()
		failSlowly(loop, t, s, func() {
			stop()
			if _, err := s.Send(ctx, keyed("k", "amended")); err != nil {
				t.Error(err)
			}
		})
		start := time.Now()
		expect.OK(t, s.SendAsync(loop, keyed("other", "not delayed"), nil))
		expect.Equal(t, time.Since(start), 0)

		own, cancel := context.WithTimeout(loop, time.Second)
		defer cancel()
		expect.Is(t, s.SendAsync(own, keyed("k", "past the hole"), ignore), context.Canceled)
		expect.OK(t, s.Flush(ctx))
		expect.Equal(t, p.log(), "amended not delayed")

		loop, stop = context.WithCancel(ctx)
		defer stop()
		failSlowly(loop, t, s, stop)
		_, err := s.Send(loop, keyed("k", "past the hole"))
		expect.Is(t, err, context.Canceled)
		expect.Equal(t, broker.OutcomeOf(err), broker.NotStored)
	})
}

func TestACallbacksRepeatGoesBeforeTheLoopsNextMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tried []string
		ctx := t.Context()
		s := expect.Must(sender.New(answering(func(value string) error {
			tried = append(tried, value)
			if len(tried) == 1 {
				return errBad
			}
			return nil
		}), sender.Config{Topic: "t"}))(t)
		failSlowly(ctx, t, s, func() {
			if err := s.SendAsync(ctx, keyed("k", "bad"), nil); err != nil {
				t.Error(err)
			}
		})
		expect.OK(t, s.SendAsync(ctx, keyed("k", "next"), nil))
		expect.OK(t, s.Close(ctx))
		expect.Equal(t, tried, []string{"bad", "bad", "next"})
	})
}

func TestABusyLoopSeesTheFlagThatACallbackSets(t *testing.T) {
	withUnguarded(t, sender.Config{}, func(t *testing.T, ctx context.Context, p *unguarded, s *sender.Sender) {
		var failed atomic.Bool
		done := func(sender.Receipt, error) {
			time.Sleep(10 * time.Millisecond)
			failed.Store(true)
		}
		for value := "bad"; !failed.Load(); value = "past the hole" {
			time.Sleep(time.Millisecond) // between its look at the flag and its send
			expect.OK(t, s.SendAsync(ctx, keyed("k", value), done))
		}
		expect.OK(t, s.Flush(ctx))
		expect.Equal(t, p.log(), "")
	})
}

func TestOnResultStopsALoopHoweverSlowTheCallback(t *testing.T) {
	var stop context.CancelFunc
	stopping := around(func(m *sender.Outgoing) error {
		m.OnResult(func(sender.Receipt, error) { stop() })
		return nil
	})
	withUnguarded(t, sender.Config{Middleware: stopping}, func(t *testing.T, ctx context.Context, p *unguarded, s *sender.Sender) {
		var loop context.Context
		loop, stop = context.WithCancel(ctx)
		defer stop()
		failSlowly(loop, t, s, func() { time.Sleep(time.Second) })
		expect.Is(t, s.SendAsync(loop, keyed("k", "past the hole"), ignore), context.Canceled)
		expect.Equal(t, p.log(), "")
	})
}

func TestAFailuresCallbackSendsInOrderInEveryWayAndWithAnyContext(t *testing.T) {
	withUnguarded(t, sender.Config{}, func(t *testing.T, ctx context.Context, p *unguarded, s *sender.Sender) {
		result, start := make(chan error, 1), time.Now()
		expect.OK(t, s.SendAsync(ctx, keyed("k", "bad"), func(sender.Receipt, error) {
			own, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			err := errors.Join(s.SendAsync(own, keyed("k", "a"), nil), s.SendAsync(ctx, keyed("k", "b"), nil))
			_, sendErr := s.Send(ctx, keyed("k", "c"))
			result <- errors.Join(err, sendErr, s.SendAsync(ctx, keyed("k", "d"), nil), s.SendAsync(own, keyed("k", "e"), nil))
		}))
		expect.OK(t, <-result)
		expect.OK(t, s.Flush(ctx))
		expect.Equal(t, p.stored, []string{"a", "b", "c", "d", "e"})
		expect.Equal(t, time.Since(start), 105*time.Millisecond) // only the first has waited
	})
}

// connecting has guards once it is connected.
type connecting struct {
	holding
	connected bool
}

func (c *connecting) Caps() broker.Caps { return broker.Caps{Guards: c.connected} }

func TestABackendThatGainsGuardsGetsMessagesAtOnceButInOrder(t *testing.T) {
	b := new(connecting)
	s := expect.Must(sender.New(b, sender.Config{Topic: "t"}))(t)
	for _, key := range []string{"early", "early", "late", "late"} {
		expect.OK(t, s.SendAsync(t.Context(), keyed(key, ""), nil))
		b.connected = true
	}
	expect.Equal(t, len(b.messages), 3)
}
