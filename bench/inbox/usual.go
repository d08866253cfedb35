package main

import (
	"context"
	"hash/maphash"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/waybill-go/waybill/bench/internal/effects"
	"github.com/waybill-go/waybill/bench/internal/rig"
)

const usualWorkers = 32

// A message's place is its id, which is the cheapest to index.
const (
	createIDs = `CREATE TABLE ids (partition int, position bigint, PRIMARY KEY (partition, position))`
	insertID  = `INSERT INTO ids VALUES ($1, $2)`
)

// usualInbox is the inbox that teams write themselves: a transaction and an id row for each message.
// A key always goes to the same worker, which has a connection of its own, and no worker waits for another.
func usualInbox(apply func(*pgx.Conn, *kgo.Record) error) service {
	type job struct {
		record *kgo.Record
		poll   *sync.WaitGroup
	}
	return func(running context.Context, s *site, l *load, w *stopwatch) error {
		rig.Must(s.Pool.Exec(ctx, createIDs))
		client := rig.Franz(kgo.ConsumeTopics(l.topic), kgo.ConsumerGroup(s.Name), kgo.AutoCommitMarks())
		defer client.Close()
		var workers sync.WaitGroup
		defer workers.Wait()
		var queues [usualWorkers]chan job
		for i := range queues {
			queues[i] = make(chan job, 1000)
			defer close(queues[i])
			workers.Go(func() {
				conn := rig.Must(s.Pool.Acquire(ctx))
				defer conn.Release()
				for j := range queues[i] {
					w.handling(j.record.Value)
					rig.OK(apply(conn.Conn(), j.record))
					j.poll.Done()
				}
			})
		}

		seed, previous := maphash.MakeSeed(), new(sync.WaitGroup)
		for {
			fetches := client.PollFetches(running)
			if running.Err() != nil {
				return nil
			}
			rig.OK(fetches.Err())
			records, before, poll, marked := fetches.Records(), previous, new(sync.WaitGroup), new(sync.WaitGroup)
			poll.Add(len(records))
			for _, r := range records {
				queues[maphash.Bytes(seed, r.Key)%usualWorkers] <- job{r, poll}
			}
			// A poll's offsets may be committed when it and all before it are done.
			marked.Go(func() {
				before.Wait()
				poll.Wait()
				client.MarkCommitRecords(records...)
			})
			previous = marked
		}
	}
}

// applyInSteps takes the three round trips that a handler of its own needs, as ours is:
// the id goes with BEGIN, the handler runs if the id is new, and then comes COMMIT.
func applyInSteps(conn *pgx.Conn, r *kgo.Record) error {
	var (
		begin pgx.Batch
		isNew bool
	)
	begin.Queue("BEGIN")
	begin.Queue(insertID+" ON CONFLICT DO NOTHING", r.Partition, r.Offset).Exec(func(tag pgconn.CommandTag) error {
		isNew = tag.RowsAffected() == 1
		return nil
	})
	if err := conn.SendBatch(ctx, &begin).Close(); err != nil {
		return err
	}
	if isNew {
		key, seq := decode(r.Value)
		if _, err := conn.Exec(ctx, effects.Upsert, key, seq); err != nil {
			return err
		}
	}
	_, err := conn.Exec(ctx, "COMMIT")
	return err
}

// applyInOneTrip suits a handler that needs no answer. A pipeline is a transaction, and a repeated id would abort it.
func applyInOneTrip(conn *pgx.Conn, r *kgo.Record) error {
	var statements pgx.Batch
	key, seq := decode(r.Value)
	statements.Queue(insertID, r.Partition, r.Offset)
	statements.Queue(effects.Upsert, key, seq)
	return conn.SendBatch(ctx, &statements).Close()
}
