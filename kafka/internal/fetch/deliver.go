package fetch

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka/internal/logs"
	"github.com/waybill-go/waybill/kafka/internal/records"
)

// The parts of MaxBufferedBytes for the replies as they came, and for the portions unpacked from them.
const (
	replyShare   = 4
	portionShare = 8
)

// leastStep is the least that a partition adds to a portion, so that chunks don't get tiny.
const leastStep = 256 << 10

// turnTimeout is how long a source's first portion waits for a slower server's.
const turnTimeout = 250 * time.Millisecond

// allowance is this source's part of a share of the memory.
func (s *source) allowance(share int) int {
	return max(s.sub.MaxBufferedBytes/share/int(s.sources.Load()), 1)
}

// A stretch is what a reply has of one partition.
type stretch struct {
	records.Decoder
	cursor *cursor
}

func (s *source) newStretch(c *cursor, fetched *kmsg.FetchResponseTopicPartition) *stretch {
	return &stretch{cursor: c, Decoder: records.Decoder{
		Partition: c.partition, Next: c.at.Offset, Batches: fetched.RecordBatches, Aborted: fetched.AbortedTransactions,
		MaxMessageBytes: s.cfg.MaxMessageBytes,
	}}
}

// deliverAll unpacks a reply one portion at a time. The partitions take turns.
func (s *source) deliverAll(ctx context.Context, waiting []*stretch) (delivered bool, failure error) {
	defer func() {
		for _, st := range waiting {
			st.Close()
		}
	}()
	for shuffled(waiting); len(waiting) > 0; {
		var p portion
		room := s.allowance(portionShare)
		step := max(room/len(waiting), leastStep)
		for turns := len(waiting); turns > 0 && room > 0; {
			st := waiting[0]
			from := st.Next
			messages, size, err := st.Read(min(step, room))
			if room -= size; err != nil {
				failure = logs.Worse(failure, fmt.Errorf("read %s: %w", st.Partition, err))
			}
			if st.Next > from {
				p.chunks = append(p.chunks, broker.Chunk{Lease: st.cursor.lease, Messages: messages, Next: st.Next, End: max(st.cursor.end, st.Next)})
				p.of = append(p.of, st.cursor)
			}
			// Only one codec's buffers are held at a time.
			if st.Unpacking() {
				continue
			}
			if turns, waiting = turns-1, waiting[1:]; !st.Done() {
				waiting = append(waiting, st)
			}
		}
		if len(p.chunks) == 0 {
			continue
		}
		if !s.deliver(ctx, p) {
			break
		}
		// The cursors move only over what Fetch has taken.
		for i, c := range p.of {
			c.at.Offset = p.chunks[i].Next
		}
		delivered = true
	}
	return delivered, failure
}

// deliver reports whether a Fetch has taken the portion.
func (s *source) deliver(ctx context.Context, p portion) bool {
	s.awaitTurn(ctx)
	select {
	case s.portions <- p:
		s.passTurn(ctx)
		return true
	case <-ctx.Done():
		return false
	}
}

func (s *source) awaitTurn(ctx context.Context) {
	if s.turn == nil {
		return
	}
	select {
	case <-s.turn:
	case <-time.After(turnTimeout):
	case <-ctx.Done():
	}
	s.turn = nil
}

func (s *source) passTurn(ctx context.Context) {
	s.awaitTurn(ctx)
	select {
	case <-s.turnOver:
	default:
		close(s.turnOver)
	}
}
