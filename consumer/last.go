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

func (n fromLast) resolve(ctx context.Context, b broker.Broker, bounds extents) (broker.Offsets, error) {
	starts, windows := broker.Offsets{}, map[broker.Partition]*window{}
	for p, ends := range bounds {
		starts[p] = max(ends.End-int64(n), ends.First)
		if n > 0 && starts[p] > ends.First {
			windows[p] = &window{first: ends.First, from: starts[p], to: ends.End, need: int64(n)}
		}
	}
	for len(windows) > 0 {
		if err := countWindows(ctx, b, windows); err != nil {
			return nil, fmt.Errorf("count the last %d messages: %w", n, err)
		}
		for p, w := range windows {
			if w.advance() {
				starts[p] = w.from
				delete(windows, p)
			}
		}
	}
	return starts, nil
}

// A window is the offsets from from to to-1, in which the search of one partition
// has got to. It keeps counts and no offsets, so its size doesn't depend on n.
type window struct {
	first    int64 // the oldest offset kept
	from, to int64
	need     int64 // how many messages are wanted below to
	count    int64 // how many the last reading found
	surplus  int64 // how many the next reading cuts off the front
}

// advance reports whether from is the start, and otherwise prepares the next reading.
func (w *window) advance() (found bool) {
	w.surplus = 0
	switch {
	case w.count > w.need:
		w.surplus = w.count - w.need
	case w.count == w.need || w.from <= w.first:
		w.from = max(w.from, w.first)
		return true
	default:
		// Growing keeps the number of readings small behind a large rollback.
		w.from, w.to, w.need = max(w.from-4*max(w.to-w.from, w.need), w.first), w.from, w.need-w.count
	}
	w.count = 0
	return false
}

func (w *window) add(messages []broker.Message) {
	for i := range messages {
		switch offset := messages[i].Offset; {
		case offset >= w.to:
		case w.surplus > 0:
			w.from, w.surplus = offset+1, w.surplus-1
		default:
			w.count++
		}
	}
}

// countPatience is how long counting may go without progress.
const countPatience = 30 * time.Second

// countWindows reads every window once, with one reader.
func countWindows(ctx context.Context, b broker.Broker, windows map[broker.Partition]*window) error {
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
				return fmt.Errorf("%s was truncated or made anew meanwhile", gap.Lease.Partition)
			}
			windows[gap.Lease.Partition].first = gap.To
			reached(gap.Lease.Partition, gap.To)
		}
		for _, chunk := range fetched.Chunks {
			windows[chunk.Lease.Partition].add(chunk.Messages)
			reached(chunk.Lease.Partition, chunk.Next)
		}
		if time.Since(progress) > countPatience {
			return errors.Join(fmt.Errorf("%w: no messages in %v", broker.ErrUnavailable, countPatience), err)
		}
		if len(fetched.Chunks) == 0 {
			if err := wait.Sleep(ctx, 5*time.Millisecond); err != nil {
				return err
			}
		}
	}
	return nil
}
