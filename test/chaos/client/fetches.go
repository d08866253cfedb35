package client

import (
	"context"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/chaos/history"
)

type locatingBroker interface {
	broker.Broker
	broker.Locator
}

// A watchedBroker records what its readers know of the log, and so must report if it is cut.
type watchedBroker struct {
	locatingBroker
	recorder *history.Recorder
}

// source is the broker to read from.
func (c *client) source() broker.Broker {
	b, locates := c.broker.(locatingBroker)
	if !locates || c.Gaps == "" || c.Role == Copier { // a transaction needs the backend's own reader
		return c.broker
	}
	return watchedBroker{b, c.Recorder}
}

func (b watchedBroker) Subscribe(ctx context.Context, sub broker.Subscription) (broker.Reader, error) {
	r, err := b.locatingBroker.Subscribe(ctx, sub)
	if err != nil {
		return nil, err
	}
	return &watchedReader{r, b.recorder, map[int32]bool{}}, nil
}

type watchedReader struct {
	broker.Reader
	recorder *history.Recorder
	had      map[int32]bool // the partitions that it has been granted
}

func (r *watchedReader) Fetch(ctx context.Context, wait time.Duration) (broker.Fetched, error) {
	fetched, err := r.Reader.Fetch(ctx, wait)
	assigned := history.Event{Kind: history.Assigned, Offsets: map[int32]int64{}}
	for _, l := range fetched.Granted {
		if !r.had[l.Partition.ID] {
			assigned.Offsets[l.Partition.ID] = l.Start
		}
		r.had[l.Partition.ID] = true
	}
	if len(assigned.Offsets) > 0 {
		r.recorder.Record(assigned)
	}
	seen := history.Event{Kind: history.Fetched, Ends: map[int32]int64{}}
	for _, chunk := range fetched.Chunks {
		seen.Messages = append(seen.Messages, history.Entries(chunk.Messages[max(len(chunk.Messages)-1, 0):]...)...)
		seen.Ends[chunk.Lease.Partition.ID] = chunk.End
	}
	if len(seen.Messages) > 0 {
		r.recorder.Record(seen)
	}
	return fetched, err
}
