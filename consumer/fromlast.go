package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

// FromLast starts at the nth message from the end, or at the oldest one kept if
// there are fewer. Transactions and compaction leave offsets without a message,
// so Open reads the end of the log to count.
func FromLast(n int64) Start { return fromLast(max(n, 0)) }

type fromLast int64

func (n fromLast) resolve(ctx context.Context, b broker.Broker, bounds partitionBounds) (broker.Offsets, error) {
	starts, windows := broker.Offsets{}, map[broker.Partition]*searchWindow{}
	for p, ends := range bounds {
		starts[p] = max(ends.End-int64(n), ends.First)
		if n > 0 && starts[p] > ends.First {
			windows[p] = &searchWindow{first: ends.First, from: starts[p], to: ends.End, need: int64(n)}
		}
	}
	for len(windows) > 0 {
		if err := countWindows(ctx, b, windows); err != nil {
			return nil, fmt.Errorf("count the last %d messages: %w", n, err)
		}
		for p, w := range windows {
			if w.adjust() {
				starts[p] = w.from
				delete(windows, p)
			}
		}
	}
	return starts, nil
}

// A searchWindow is the state of FromLast's search in one partition. The search counts the
// messages from offset from up to to. With too few, it counts an earlier range, and with
// too many it reads the range again to drop the excess. Its memory doesn't depend on n.
type searchWindow struct {
	first    int64 // the oldest offset kept
	from, to int64
	need     int64 // how many messages are wanted before to
	count    int64 // how many the last read found
	excess   int64 // how many the next read drops from the front
}

// adjust reports whether w.from is the answer. If not, it prepares the next read.
func (w *searchWindow) adjust() (found bool) {
	w.excess = 0
	switch {
	case w.count > w.need:
		w.excess = w.count - w.need
	case w.count == w.need || w.from <= w.first:
		w.from = max(w.from, w.first)
		return true
	default:
		// Each range is four times the last, so a large aborted transaction takes few reads.
		w.from, w.to, w.need = max(w.from-4*max(w.to-w.from, w.need), w.first), w.from, w.need-w.count
	}
	w.count = 0
	return false
}

// add counts the messages that a read has returned.
func (w *searchWindow) add(messages []broker.Message) {
	for i := range messages {
		switch offset := messages[i].Offset; {
		case offset >= w.to:
		case w.excess > 0:
			w.from, w.excess = offset+1, w.excess-1
		default:
			w.count++
		}
	}
}

// countTimeout is how long counting may go without progress.
const countTimeout = 30 * time.Second

// countWindows reads every window once, with one reader.
func countWindows(ctx context.Context, b broker.Broker, windows map[broker.Partition]*searchWindow) error {
	sub := broker.Subscription{Start: broker.Offsets{}, MaxBufferedBytes: 16 << 20}
	unread := map[broker.Partition]bool{}
	for p, w := range windows {
		sub.Partitions, sub.Start[p], unread[p] = append(sub.Partitions, p), w.from, true
	}
	reader, err := b.Subscribe(ctx, sub)
	if err != nil {
		return err
	}
	defer reader.Close(ctx)

	progress := time.Now()
	reached := func(p broker.Partition, next int64) {
		if unread[p] {
			progress = time.Now()
		}
		if next >= windows[p].to {
			delete(unread, p)
		}
	}
	for len(unread) > 0 {
		fetched, err := reader.Fetch(ctx, time.Second)
		if err != nil && !errors.Is(err, broker.ErrGap) && !errors.Is(err, broker.ErrUnavailable) {
			return err
		}
		for _, gap := range fetched.Gaps {
			if gap.Lease.Revoked() {
				return fmt.Errorf("%s was truncated or recreated meanwhile", gap.Lease.Partition)
			}
			windows[gap.Lease.Partition].first = gap.To
			reached(gap.Lease.Partition, gap.To)
		}
		for _, chunk := range fetched.Chunks {
			windows[chunk.Lease.Partition].add(chunk.Messages)
			reached(chunk.Lease.Partition, chunk.Next)
		}
		if time.Since(progress) > countTimeout {
			return errors.Join(fmt.Errorf("%w: no messages in %v", broker.ErrUnavailable, countTimeout), err)
		}
		if len(fetched.Chunks) == 0 {
			if err := wait.Sleep(ctx, 5*time.Millisecond); err != nil {
				return err
			}
		}
	}
	return nil
}
