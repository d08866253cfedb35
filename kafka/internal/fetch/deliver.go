package fetch

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/lease"
	"github.com/waybill-go/waybill/kafka/internal/records"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
)

// Raw replies may take a quarter of MaxBufferedBytes, and the deliveries decoded from them an eighth.
const (
	replyDivisor    = 4
	deliveryDivisor = 8
)

// minChunkBytes is the least that is decoded of one partition at a time, so that chunks don't get tiny.
const minChunkBytes = 256 << 10

// turnTimeout is how long a worker's first delivery waits for that of a slower server's worker.
const turnTimeout = 250 * time.Millisecond

// memoryBudget returns this worker's equal part of MaxBufferedBytes/divisor.
func (w *worker) memoryBudget(divisor int) int {
	return max(w.sub.MaxBufferedBytes/divisor/int(w.workerCount.Load()), 1)
}

// A partitionReply decodes what a fetch's reply has for one partition.
type partitionReply struct {
	records.Decoder
	cursor *cursor
}

func (w *worker) newPartitionReply(c *cursor, fetched *kmsg.FetchResponseTopicPartition) *partitionReply {
	return &partitionReply{cursor: c, Decoder: records.Decoder{
		Partition: c.partition, Next: c.position.Offset, Batches: fetched.RecordBatches, Aborted: fetched.AbortedTransactions,
		MaxMessageBytes: w.cfg.MaxMessageBytes,
	}}
}

// deliverAll decodes a reply and hands it to Fetch, one delivery at a time, so that a highly compressed reply
// doesn't fill the memory. The partitions take turns.
func (w *worker) deliverAll(ctx context.Context, waiting []*partitionReply) (delivered bool, failure error) {
	defer func() {
		for _, part := range waiting {
			part.Close()
		}
	}()
	for waiting = withoutPaused(shuffled(waiting), w.leases.Paused()); len(waiting) > 0; {
		var d delivery
		budget := w.memoryBudget(deliveryDivisor)
		step := max(budget/len(waiting), minChunkBytes)
		for turns := len(waiting); turns > 0 && budget > 0; {
			part := waiting[0]
			from := part.Next
			messages, size, err := part.Read(min(step, budget))
			budget -= size
			if err != nil {
				failure = rpc.WorseError(failure, fmt.Errorf("read %s: %w", part.Partition, err))
			}
			if part.Next > from {
				d.chunks = append(d.chunks, broker.Chunk{Lease: part.cursor.lease, Messages: messages, Next: part.Next, End: max(part.cursor.end, part.Next)})
				d.cursors = append(d.cursors, part.cursor)
			}
			// Stay with a batch that is partly decompressed, so that only one decompressor's buffers are in
			// use.
			if part.Decompressing() {
				continue
			}
			turns, waiting = turns-1, waiting[1:]
			if !part.Done() {
				waiting = append(waiting, part)
			}
		}
		if len(d.chunks) == 0 {
			continue
		}
		refused, ok := w.deliver(ctx, d)
		if !ok {
			break
		}
		waiting, delivered = withoutPaused(waiting, refused), true
	}
	return delivered, failure
}

// withoutPaused drops what is unread of paused partitions. It is fetched again when they are resumed.
func withoutPaused(parts []*partitionReply, paused lease.Pauses) []*partitionReply {
	return slices.DeleteFunc(parts, func(part *partitionReply) bool {
		if !paused.Has(part.cursor.lease) {
			return false
		}
		part.Close()
		return true
	})
}

// deliver waits until a Fetch takes the delivery, and moves the cursors over what it has taken. It returns the
// leases that Fetch found paused, or false if ctx ends first.
func (w *worker) deliver(ctx context.Context, d delivery) (refused lease.Pauses, ok bool) {
	w.awaitTurn(ctx)
	d.refused = w.refused
	select {
	case w.deliveries <- d:
	case <-ctx.Done():
		return nil, false
	}
	refused = <-w.refused
	for i, chunk := range d.chunks {
		if !refused.Has(chunk.Lease) {
			d.cursors[i].position.Offset = chunk.Next
		}
	}
	w.passTurn(ctx)
	return refused, true
}

// awaitTurn waits, the first time only, for the worker that was started before this one.
func (w *worker) awaitTurn(ctx context.Context) {
	if w.turn == nil {
		return
	}
	select {
	case <-w.turn:
	case <-time.After(turnTimeout):
	case <-ctx.Done():
	}
	w.turn = nil
}

// passTurn lets the next worker deliver.
func (w *worker) passTurn(ctx context.Context) {
	w.awaitTurn(ctx)
	select {
	case <-w.turnOver:
	default:
		close(w.turnOver)
	}
}
