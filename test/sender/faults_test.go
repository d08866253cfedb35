package sender_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/backends"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/faultnet"
	"github.com/waybill-go/waybill/test/testbed"
)

// openFaulty returns a sender that has already stored "first", on a network that the test can break.
func openFaulty(t *testing.T, cfg sender.Config) (*sender.Sender, *faultnet.Net, func() []string) {
	t.Helper()
	b, network := testbed.FaultyKafka(t, testbed.KafkaURL(t))
	s, read := open(t, b, 1, cfg)
	expect.Must(s.Send(expect.Context(t), text("first")))(t)
	return s, network, func() []string { return testbed.Values(read())[1:] }
}

func TestALostReplyLeavesOneCopy(t *testing.T) {
	t.Parallel()
	s, network, read := openFaulty(t, sender.Config{})
	network.LoseReplyTo([]byte("only once"))
	expect.Equal(t, expect.Must(s.Send(expect.Context(t), text("only once")))(t).Offset, 1)
	expect.Equal(t, []any{network.Lost(), read()}, []any{1, []string{"only once"}})
}

// Any linger, even the 10 ms that franz-go has by default, would hold up every one of them.
func TestALoneSendWaitsForNoTimer(t *testing.T) {
	s, _ := open(t, backends.Broker(t), 1, sender.Config{})
	fastest := time.Hour
	for range 100 {
		start := time.Now()
		expect.Must(s.Send(expect.Context(t), text("x")))(t)
		fastest = min(fastest, time.Since(start))
	}
	if fastest >= 10*time.Millisecond {
		t.Fatal("the fastest of 100 sends took", fastest)
	}
}

func TestAWithheldReplyIsUnknownOnTimeAndTheOriginalBytesArrive(t *testing.T) {
	t.Parallel()
	s, network, read := openFaulty(t, sender.Config{})
	network.Withhold()
	buffers := []sender.Message{text("one"), text("two"), text("six")}
	expect.KeepsDeadline(t, 200*time.Millisecond, func(ctx context.Context) {
		_, err := s.Send(ctx, buffers[0])
		expect.Is(t, err, broker.ErrOutcomeUnknown, context.DeadlineExceeded)
	})
	expect.KeepsDeadline(t, 200*time.Millisecond, func(ctx context.Context) {
		results, err := s.SendBatch(ctx, buffers[1:])
		expect.Says(t, err, "0 not stored, 2 unknown")
		expect.Is(t, results[1].Err, broker.ErrOutcomeUnknown)
	})
	for _, m := range buffers {
		copy(m.Value, "XXX")
	}
	network.Down() // so that they are written again, after the change
	network.Heal()
	expect.OK(t, s.Flush(expect.Context(t)))
	expect.Equal(t, read(), []string{"one", "two", "six"})
}

func TestAContextCoversOnlyQueueing(t *testing.T) {
	t.Parallel()
	s, network, read := openFaulty(t, sender.Config{})
	network.Down()
	ctx, cancel := context.WithCancel(t.Context())
	expect.OK(t, s.SendAsync(ctx, text("a"), nil))
	expect.OK(t, s.SendAsync(t.Context(), text("b"), nil))
	cancel()
	_, err := s.Send(ctx, text("too late"))
	expect.Equal(t, broker.OutcomeOf(err), broker.NotStored)
	network.Heal()
	expect.OK(t, s.Flush(expect.Context(t)))
	expect.Equal(t, read(), []string{"a", "b"})
}

func TestTheQueueIsBoundedWhileTheBrokerIsDown(t *testing.T) {
	t.Parallel()
	for name, cfg := range map[string]sender.Config{"count": {MaxQueuedMessages: 10}, "bytes": {MaxQueuedBytes: 10_000}} {
		t.Run(name, func(t *testing.T) {
			s, network, read := openFaulty(t, cfg)
			network.Down()
			m := sender.Message{Value: make([]byte, 1000)}
			for range 10 {
				expect.OK(t, s.SendAsync(expect.Context(t), m, nil))
			}
			err := s.SendAsync(expect.Within(t, 100*time.Millisecond), m, nil)
			expect.Is(t, err, sender.ErrQueueFull, context.DeadlineExceeded)
			expect.Equal(t, broker.OutcomeOf(err), broker.NotStored)

			// One above the byte limit goes when it has the queue to itself.
			waiting := expect.Go(func() error { return s.SendAsync(t.Context(), sender.Message{Value: make([]byte, 20_000)}, nil) })
			network.Heal()
			expect.OK(t, expect.Receive(t, waiting))
			expect.OK(t, s.Flush(expect.Context(t)))
			expect.Equal(t, len(read()), 11)
		})
	}
}

func TestAFailureWithoutACallbackReachesFlushOnce(t *testing.T) {
	t.Parallel()
	ctx := expect.Context(t)
	s, read := open(t, backends.Broker(t), 1, sender.Config{})
	misrouted, reported := sender.Message{Value: []byte("x"), Partition: new(int32(9))}, make(chan error, 1)
	expect.OK(t, s.SendAsync(ctx, misrouted, nil))
	expect.OK(t, s.SendAsync(ctx, misrouted, func(_ sender.Receipt, err error) { reported <- err }))
	expect.OK(t, s.SendAsync(ctx, text("good"), nil))
	expect.OK(t, s.SendAsync(ctx, misrouted, nil))

	err := s.Flush(ctx)
	expect.Is(t, err, broker.ErrUnknownPartition)
	undelivered, _ := errors.AsType[*sender.UndeliveredError](err)
	expect.Equal(t, []int{undelivered.NotStored, undelivered.Unknown, len(reported)}, []int{2, 0, 1})
	expect.OK(t, s.Flush(ctx))
	expect.Equal(t, testbed.Values(read()), []string{"good"})
}

func TestCloseAgainstASilentPeerReportsWhatIsUndelivered(t *testing.T) {
	t.Parallel()
	ctx := expect.Context(t)
	s, network, read := openFaulty(t, sender.Config{MaxQueuedMessages: 3})
	network.Withhold()
	results := make(chan error, 10)
	expect.OK(t, s.SendAsync(ctx, text("a"), func(_ sender.Receipt, err error) { results <- err }))
	expect.OK(t, s.SendAsync(ctx, text("b"), nil))
	sending := expect.Go(func() error { _, err := s.Send(ctx, text("c")); return err })
	expect.Eventually(t, "three are queued", func() bool { return s.Stats().Queued == 3 })
	blocked := expect.Go(func() error { return s.SendAsync(ctx, text("d"), nil) })

	expect.KeepsDeadline(t, 100*time.Millisecond, func(ctx context.Context) { expect.Says(t, s.Flush(ctx), "3 queued messages") })
	expect.KeepsDeadline(t, 100*time.Millisecond, func(ctx context.Context) { expect.Says(t, s.Close(ctx), "0 not stored, 3 unknown") })
	expect.Is(t, expect.Receive(t, results), broker.ErrOutcomeUnknown)
	expect.Is(t, expect.Receive(t, sending), broker.ErrOutcomeUnknown)
	expect.Is(t, expect.Receive(t, blocked), broker.ErrClosed)
	expect.OK(t, s.Close(ctx))

	// The true answers come late, and nobody hears of a message twice.
	network.Heal()
	expect.Eventually(t, "they are stored", func() bool { return len(read()) == 3 })
	expect.Equal(t, len(results), 0)
}

// Were the refusal to come later, the key's next message would be stored in its place.
func TestATooLargeMessageIsRefusedBeforeTheNextIsSent(t *testing.T) {
	t.Parallel()
	ctx := expect.Context(t)
	s, read := open(t, backends.Broker(t), 1, sender.Config{Key: "k"})
	large := sender.Message{Value: make([]byte, 65<<20)}
	err := s.SendAsync(ctx, large, func(sender.Receipt, error) { t.Error("a callback after an error") })
	expect.Is(t, err, broker.ErrTooLarge)
	expect.Equal(t, broker.OutcomeOf(err), broker.NotStored)

	results, err := s.SendBatch(ctx, []sender.Message{text("a"), large, text("b")})
	expect.Is(t, err, broker.ErrTooLarge)
	expect.OK(t, results[0].Err)
	expect.Is(t, results[1].Err, broker.ErrTooLarge)
	expect.Says(t, results[2].Err, "another message")
	expect.Equal(t, broker.OutcomeOf(err), broker.Unknown) // to send the batch again would double a

	expect.OK(t, s.Close(ctx))
	expect.Equal(t, s.Stats(), sender.Stats{Stored: 1, NotStored: 3})
	expect.Equal(t, testbed.Values(read()), []string{"a"})
}

// racing answers from another goroutine, so that its answers race with Produce's return.
type racing struct{ broker.Broker }

func (racing) Produce(m *broker.Message, _ broker.Route, done func(error)) {
	go done(map[string]error{"large": broker.ErrTooLarge}[string(m.Value)])
	runtime.Gosched()
}

func TestEachMessageHasOneResultHoweverEarlyItsAnswer(t *testing.T) {
	ctx := expect.Context(t)
	s := expect.Must(sender.New(racing{}, sender.Config{Topic: "t", MaxQueuedMessages: 8}))(t)
	var results atomic.Int64
	var senders sync.WaitGroup
	for _, value := range []string{"small", "large", "small", "large"} {
		senders.Go(func() {
			check := func(_ sender.Receipt, err error) {
				results.Add(1)
				if errors.Is(err, broker.ErrTooLarge) != (value == "large") {
					t.Errorf("%s: %v", value, err)
				}
			}
			for range 2000 {
				if err := s.SendAsync(ctx, text(value), check); err != nil {
					check(sender.Receipt{}, err)
				}
			}
		})
	}
	senders.Wait()
	expect.OK(t, s.Close(ctx))
	expect.Equal(t, []any{results.Load(), s.Stats()}, []any{int64(8000), sender.Stats{Stored: 4000, NotStored: 4000}})
}
