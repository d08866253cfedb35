package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/waybill-go/waybill/bench/internal/rig"
)

// franz copies in transactions of size orders, and runs no guest.
func franz(size, count int) mover {
	return mover{name: fmt.Sprint("franz-go, transactions of ", size), transactional: true, start: func(r route) (stop func()) {
		return rig.Background(func(context.Context) error {
			session := rig.Must(kgo.NewGroupTransactSession(rig.FranzOptions(
				kgo.ConsumeTopics(r.from), kgo.ConsumerGroup(r.group), kgo.TransactionalID(r.group),
			)...))
			defer session.Close()
			for left := count; left > 0; left -= size {
				if err := copyInTransaction(session, r.to, min(size, left)); err != nil {
					return err
				}
			}
			return nil
		})
	}}
}

// copyInTransaction sends the records of each poll at once, and waits for them only at the end.
func copyInTransaction(session *kgo.GroupTransactSession, to string, size int) error {
	if err := session.Begin(); err != nil {
		return err
	}
	sent := kgo.AbortingFirstErrPromise(session.Client())
	for size > 0 {
		fetches := session.PollRecords(ctx, size)
		if err := fetches.Err(); err != nil {
			return err
		}
		fetches.EachRecord(func(r *kgo.Record) {
			r.Topic = to
			session.Produce(ctx, r, sent.Promise())
		})
		size -= fetches.NumRecords()
	}
	if err := session.Client().Flush(ctx); err != nil {
		return err
	}
	if err := sent.Err(); err != nil {
		return err
	}
	committed, err := session.End(ctx, kgo.TryCommit)
	if err == nil && !committed {
		return errors.New("a transaction was aborted")
	}
	return err
}
