package client

import (
	"context"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/chaos/history"
)

// A recordingBroker records what its readers know of the log, and so must report if it is cut.
type recordingBroker struct {
	broker.Wrapper
	recorder *history.Recorder
}

// source is the broker to read from.
func (c *client) source() broker.Broker {
	if c.HideIDs > 0 {
		return idHider{broker.Wrapper{Broker: c.broker}, c.HideIDs}
	}
	if c.Gaps == "" || c.Role == Copier { // the checker knows a copier only by its copies
		return c.broker
	}
	return recordingBroker{broker.Wrapper{Broker: c.broker}, c.Recorder}
}

func (b recordingBroker) Subscribe(ctx context.Context, sub broker.Subscription) (broker.Reader, error) {
	r, err := b.Broker.Subscribe(ctx, sub)
	if err != nil {
		return nil, err
	}
	return &recordingReader{broker.ReaderWrapper{Reader: r}, b.recorder, map[int32]bool{}}, nil
}

type recordingReader struct {
	broker.ReaderWrapper
	recorder *history.Recorder
	granted  map[int32]bool // the partitions that it has been granted
}

func (r *recordingReader) Fetch(ctx context.Context, wait time.Duration) (broker.Fetched, error) {
	fetched, err := r.Reader.Fetch(ctx, wait)
	assigned := history.Event{Kind: history.Assigned, Offsets: map[int32]int64{}}
	for _, l := range fetched.Granted {
		if !r.granted[l.Partition.ID] {
			assigned.Offsets[l.Partition.ID] = l.Start
		}
		r.granted[l.Partition.ID] = true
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
