package sender_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
)

// instant is a backend that answers before Produce returns.
type instant struct {
	broker.Broker
	answer func(value string) error
}

// answering returns an instant backend. With a nil answer it stores everything.
func answering(answer func(value string) error) instant { return instant{answer: answer} }

func (instant) Caps() broker.Caps { return broker.Caps{Guards: true} }

func (b instant) Produce(m *broker.Message, route broker.Route, done func(error)) {
	var err error
	if route.Guard != nil {
		err = route.Guard.Check()
	}
	if err == nil && b.answer != nil {
		err = b.answer(string(m.Value))
	}
	done(err)
}

// delayed is a backend that stores each message after a second.
type delayed struct{ instant }

func (delayed) Produce(_ *broker.Message, _ broker.Route, done func(error)) {
	time.AfterFunc(time.Second, func() { done(nil) })
}

// The contexts never end, so synctest reports any deadlock.
func TestCallbacksThatSendToFullQueuesNeitherDeadlockNorFail(t *testing.T) {
	for name, b := range map[string]broker.Broker{"a broker that is instant": answering(nil), "one that is slow": delayed{}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx := context.Background()
				var senders [2]*sender.Sender
				for i := range senders {
					senders[i] = expect.Must(sender.New(b, sender.Config{Topic: "t", MaxQueuedMessages: 4}))(t)
				}
				var results atomic.Int64
				var send func(to, depth int)
				send = func(to, depth int) {
					err := senders[to].SendAsync(ctx, text("x"), func(sender.Receipt, error) {
						defer results.Add(1)
						if _, err := senders[to].Send(ctx, text("y")); err != nil {
							t.Error(err)
						}
						if depth < 3 {
							send(0, depth+1)
							send(1, depth+1)
						}
					})
					if err != nil {
						t.Error(err)
					}
				}
				for range 50 {
					send(0, 0)
				}
				time.Sleep(24 * time.Hour)
				expect.Equal(t, []int64{results.Load(), senders[0].Stats().Queued, senders[1].Stats().Queued}, []int64{50 * 15, 0, 0})
			})
		})
	}
}

func TestACallbackCanSendAMessageThatNeedsTheWholeQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, result := context.Background(), make(chan error)
		s := expect.Must(sender.New(delayed{}, sender.Config{Topic: "t", MaxQueuedBytes: 1 << 20}))(t)
		expect.OK(t, s.SendAsync(ctx, text("small"), nil))
		expect.OK(t, s.SendAsync(ctx, text("small"), func(sender.Receipt, error) {
			_, err := s.Send(ctx, sender.Message{Value: make([]byte, 2<<20)})
			result <- err
		}))
		expect.OK(t, <-result)
	})
}

func TestSlowCallbacksSlowSending(t *testing.T) {
	const limit = 100
	for name, resend := range map[string]bool{"callbacks that don't send": false, "callbacks that send": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := expect.Must(sender.New(answering(nil), sender.Config{Topic: "t", MaxQueuedMessages: limit}))(t)
				slow := func(sender.Receipt, error) {
					time.Sleep(9700 * time.Microsecond) // no whole number of milliseconds, so that no two timers tie
					if !resend {
						return
					}
					if err := s.SendAsync(t.Context(), text("y"), ignore); err != nil {
						t.Error(err)
					}
				}
				var most int64
				for range 30 * limit {
					expect.OK(t, s.SendAsync(t.Context(), text("x"), slow))
					most = max(most, s.Stats().Queued)
				}
				if most > 2*limit+15 { // one more gets in for each millisecond of the running callback
					t.Fatalf("up to %d were queued", most)
				}
				time.Sleep(time.Hour)
				expect.Equal(t, s.Stats().Queued, 0)
			})
		})
	}
}

func TestAStuckCallbackAlmostStopsSending(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, stuck := expect.Must(sender.New(answering(nil), sender.Config{Topic: "t", MaxQueuedMessages: 10}))(t), make(chan struct{})
		expect.OK(t, s.SendAsync(t.Context(), text("x"), func(sender.Receipt, error) { <-stuck }))
		synctest.Wait()
		ctx := expect.Within(t, time.Minute)
		var err error
		for err == nil {
			err = s.SendAsync(ctx, text("x"), ignore)
		}
		expect.Is(t, err, sender.ErrQueueFull, context.DeadlineExceeded)
		expect.Equal(t, s.Stats().Queued, 1+2*10+10+(10+10+9)) // after the first ten, ten wait 1 s each, ten 2 s, and nine 3 s
		close(stuck)
		expect.OK(t, s.Close(t.Context()))
	})
}

func TestACallbackCanFlushAndCloseAnotherSender(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := expect.Must(sender.New(delayed{}, sender.Config{Topic: "t"}))(t)
		second := expect.Must(sender.New(delayed{}, sender.Config{Topic: "t"}))(t)
		called, closed := 0, make(chan []any)
		expect.OK(t, first.SendAsync(t.Context(), text("x"), func(sender.Receipt, error) {
			for range 100 {
				_ = second.SendAsync(t.Context(), text("y"), func(sender.Receipt, error) { // the count shows a failure
					time.Sleep(time.Second)
					called++
				})
			}
			closed <- []any{second.Flush(t.Context()), second.Close(t.Context()), called}
		}))
		expect.Equal(t, <-closed, []any{nil, nil, 100})
	})
}

func TestACallbackThatClosesItsOwnSenderWaitsForItsContext(t *testing.T) {
	withUnguarded(t, sender.Config{}, func(t *testing.T, ctx context.Context, p *unguarded, s *sender.Sender) {
		closed := make(chan error)
		expect.OK(t, s.SendAsync(ctx, text("a"), func(sender.Receipt, error) {
			_ = s.SendAsync(ctx, text("b"), nil) // the log shows a failure
			closed <- s.Close(expect.Within(t, time.Second))
		}))
		expect.Says(t, <-closed, "callbacks are still running")
		expect.Equal(t, p.log(), "a b")
	})
}
