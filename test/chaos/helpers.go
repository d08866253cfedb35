package main

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/test/chaos/client"
	"github.com/waybill-go/waybill/test/chaos/history"
)

// startHelpers answers the hub's waits and observes the groups, until stopHelpers.
func (t *trial) startHelpers(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	var helpers errgroup.Group
	helpers.Go(func() error { return t.answer(ctx) })
	for group := range t.groups {
		helpers.Go(func() error {
			for wait.Sleep(ctx, 2*tick) == nil {
				_, _ = t.observe(ctx, group) // it fails in an outage
			}
			return nil
		})
	}
	t.stopHelpers = func() error {
		cancel()
		return helpers.Wait()
	}
}

// answer sends the messages that the hub awaits, also while it is dead.
func (t *trial) answer(ctx context.Context) error {
	return t.send(func(s client.Sender) {
		for wait.Sleep(ctx, tick) == nil {
			if entries := t.progress.due(); len(entries) > 0 {
				s.Queue(ctx, entries...)
			}
		}
	})
}

// send returns when all that queue has sent has its outcome.
func (t *trial) send(queue func(client.Sender)) error {
	s, err := client.NewSender(t.broker, t.orders.topic, t.recorder)
	if err != nil {
		return err
	}
	queue(s)
	closing, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_ = s.Close(closing) // the callbacks record each outcome
	return nil
}

// observe records where a group stands.
func (t *trial) observe(ctx context.Context, group string) (map[int32]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	committed, err := t.broker.Committed(ctx, client.GroupID(t.orders.topic, group), t.orders.topic)
	offsets := map[int32]int64{}
	for p, next := range committed {
		offsets[p.ID] = next
	}
	if len(offsets) > 0 {
		t.recorder.Record(history.Event{Kind: history.Committed, Group: group, Offsets: offsets})
	}
	return offsets, err
}
