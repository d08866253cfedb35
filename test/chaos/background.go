package main

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/test/chaos/client"
	"github.com/waybill-go/waybill/test/chaos/history"
)

// startBackground answers the hub's waits and observes the groups, until stopBackground.
func (t *trial) startBackground(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	var tasks errgroup.Group
	tasks.Go(func() error { return t.answerWaits(ctx) })
	for group := range t.groups {
		tasks.Go(func() error {
			for wait.Sleep(ctx, 2*tick) == nil {
				_, _ = t.recordCommitted(ctx, group) // it fails in an outage
			}
			return nil
		})
	}
	t.stopBackground = func() error {
		cancel()
		return tasks.Wait()
	}
}

// answerWaits sends the messages that the hub awaits, also while it is dead.
func (t *trial) answerWaits(ctx context.Context) error {
	return t.send(func(s client.Sender) {
		for wait.Sleep(ctx, tick) == nil {
			if entries := t.progress.dueAnswers(); len(entries) > 0 {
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

// recordCommitted records where a group stands in the orders.
func (t *trial) recordCommitted(ctx context.Context, group string) (map[int32]int64, error) {
	offsets, err := t.committed(ctx, group, t.orders)
	if len(offsets) > 0 {
		t.recorder.Record(history.Event{Kind: history.Committed, Group: group, Offsets: offsets})
	}
	return offsets, err
}

func (t *trial) committed(ctx context.Context, group string, in *topicCopy) (map[int32]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	committed, err := t.broker.Committed(ctx, client.GroupID(t.orders.topic, group), in.topic)
	offsets := map[int32]int64{}
	for p, next := range committed {
		offsets[p.ID] = next
	}
	return offsets, err
}
