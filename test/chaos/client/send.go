package client

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/chaos/history"
)

// A Sender records each message before it is sent, and its outcome after.
type Sender struct {
	*sender.Sender
	recorder     *history.Recorder
	failuresSeen *atomic.Int64 // failures recorded
}

// NewSender returns a Sender that takes its keys from the XML.
func NewSender(b broker.Broker, topic string, recorder *history.Recorder) (Sender, error) {
	s, err := sender.New(b, sender.Config{Topic: topic, KeyXPath: "/Order/@Customer"})
	return Sender{s, recorder, new(atomic.Int64)}, err
}

// Queue sends the messages asynchronously.
func (s Sender) Queue(ctx context.Context, entries ...history.Entry) {
	failuresSeen := s.failuresSeen.Load()
	for i, m := range s.begin(entries, false) {
		done := func(receipt sender.Receipt, err error) { s.end(entries[i:i+1], []sender.Receipt{receipt}, err) }
		if err := s.SendAsync(ctx, m, done); err != nil {
			done(sender.Receipt{}, err)
		}
	}
	// Every failure so far had been heard of before the first of them was sent.
	if stats := s.Stats(); stats.NotStored+stats.Unknown == failuresSeen {
		s.queued(entries, failuresSeen)
	}
}

func (s Sender) queued(entries []history.Entry, window int64) {
	ids := make([]history.Entry, len(entries)) // callbacks are writing the places
	for i := range entries {
		ids[i].ID = entries[i].ID
	}
	s.recorder.Record(history.Event{Kind: history.Queued, Messages: ids, Window: window})
}

func (s Sender) begin(entries []history.Entry, atomic bool) (messages []sender.Message) {
	s.recorder.Record(history.Event{Kind: history.Send, Messages: entries, Atomic: atomic})
	for _, e := range entries {
		messages = append(messages, sender.Message{Value: e.ID.Value()})
	}
	return messages
}

var errRollback = errors.New("rolled back on purpose")

func (s Sender) end(entries []history.Entry, receipts []sender.Receipt, err error) {
	e := history.Event{Kind: history.Done, Messages: entries}
	switch {
	case err == nil:
		for i := range entries {
			entries[i].Partition, entries[i].Offset = receipts[i].Partition, receipts[i].Offset
		}
	case errors.Is(err, errRollback):
		e.Kind = history.RolledBack
	case broker.OutcomeOf(err) == broker.NotStored:
		e.Kind, e.Text = history.Failed, err.Error()
	default:
		e.Kind, e.Text = history.Unknown, err.Error()
	}
	s.recorder.Record(e)
	if err != nil {
		s.failuresSeen.Add(1)
	}
}

// sendAtRate calls send with fresh messages at the client's rate, and makes up for short delays only.
func (c *client) sendAtRate(ctx context.Context, send func(Sender, []history.Entry) error) error {
	s, err := NewSender(c.broker, c.Orders, c.Recorder)
	if err != nil {
		return err
	}
	defer closeAndLog(s)
	for last := time.Now(); err == nil && wait.Sleep(ctx, tick) == nil; {
		entries := make([]history.Entry, 2+int(c.Rate*min(time.Since(last), time.Second).Seconds()))
		last = time.Now()
		for i := range entries {
			entries[i].ID = c.next
			c.next++
		}
		err = send(s, entries)
		c.round++
	}
	return err
}

// sometimesShortContext returns a context that mostly lasts, and otherwise ends before or during a request.
func (c *client) sometimesShortContext(ctx context.Context) (context.Context, context.CancelFunc) {
	timeouts := []time.Duration{0, time.Millisecond, time.Second, 10 * time.Second}
	return context.WithTimeout(ctx, timeouts[min(c.round%15, len(timeouts)-1)])
}

func (c *client) sendAsync(ctx context.Context) error {
	return c.sendAtRate(ctx, func(s Sender, entries []history.Entry) error {
		s.Queue(ctx, entries...)
		return nil
	})
}

func (c *client) sendPlain(ctx context.Context) error {
	return c.sendAtRate(ctx, func(s Sender, entries []history.Entry) error {
		ctx, cancel := c.sometimesShortContext(ctx)
		defer cancel()
		one, rest := entries[:1], entries[1:]
		receipt, err := s.Send(ctx, s.begin(one, false)[0])
		s.end(one, []sender.Receipt{receipt}, err)

		results, _ := s.SendBatch(ctx, s.begin(rest, false)) // the results have the errors
		for i := range rest {
			s.end(rest[i:i+1], []sender.Receipt{results[i].Receipt}, results[i].Err)
		}
		return nil
	})
}
