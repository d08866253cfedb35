package client

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/chaos/history"
)

// A hubClient waits for single orders among all the others of their key. The history
// is where it saves its cursors, and where the run learns what to send.
type hubClient struct {
	*client
	hub     *await.Hub
	matcher matchers.Matcher
	waiters map[history.ID]*await.Waiter
}

func (c *client) hub(ctx context.Context) (err error) {
	s := hubClient{client: c, waiters: map[history.ID]*await.Waiter{}}
	if s.matcher, err = matchers.XPathValue("/Order/@OrderNo", nil, matchers.Arg("@this")); err != nil {
		return err
	}
	s.matcher = slowMatcher{s.matcher, c}
	s.hub, err = Retry(ctx, func(ctx context.Context) (*await.Hub, error) {
		return await.Open(ctx, c.source(), await.Config{Topics: []string{c.Orders}, MaxIdleSleep: 2 * tick})
	})
	if err != nil {
		return err
	}
	defer closeAndLog(s.hub)
	c.Record(history.Event{Kind: history.Opened})
	for id, saved := range c.Waits {
		if err := s.register(id, saved); err != nil {
			return err
		}
		c.Record(history.Event{Kind: history.Resumed, Wait: id})
	}
	for ; err == nil && wait.Sleep(ctx, tick) == nil; c.next++ {
		err = s.register(c.next, "")
		if err == nil {
			err = s.checkWaiters(ctx)
		}
	}
	return err
}

// A slowMatcher holds up the hub of a slow client.
type slowMatcher struct {
	matchers.Matcher
	client *client
}

func (m slowMatcher) Match(ctx context.Context, req matchers.Request) ([]matchers.Hit, error) {
	m.client.pauseIfSlow()
	return m.Matcher.Match(ctx, req)
}

func (s hubClient) register(id history.ID, saved string) (err error) {
	w := await.Wait{Key: id.Key(), Matcher: s.matcher, Args: strconv.FormatInt(int64(id), 10)}
	if err := w.From.UnmarshalText([]byte(saved)); err != nil {
		return err
	}
	s.waiters[id], err = s.hub.Register(w)
	return err
}

// checkWaiters saves each wait's cursor, at first and then once a second, and records how the waits end.
func (s hubClient) checkWaiters(ctx context.Context) error {
	for id, w := range s.waiters {
		if (s.next-id)%10 == 0 {
			cursor, err := w.Cursor().MarshalText()
			if err != nil {
				return err
			}
			s.Record(history.Event{Kind: history.Await, Wait: id, Text: string(cursor)})
		}
		select {
		case <-w.Done():
			reply, err := w.Wait(ctx)
			switch gap, found := errors.AsType[*broker.GapError](err); {
			case err == nil:
				s.Record(history.Event{Kind: history.Matched, Wait: id, Messages: history.Entries(reply.Message)})
			case found:
				s.recordGap(history.Stopped, gap, id)
			default:
				return fmt.Errorf("the wait for %d: %w", id, err)
			}
			delete(s.waiters, id)
		default:
		}
	}
	return nil
}
