package iggy

import (
	"context"
	"fmt"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
)

// Locate implements broker.Locator.
func (b *Broker) Locate(ctx context.Context, positions broker.Positions) (broker.Positions, error) {
	located := broker.Positions{}
	err := b.eachTopic(ctx, topicsOf(positions), func(conn transport.Conn, name string, topic topicInfo) error {
		for p, position := range positions {
			if p.Topic != name || !topic.has(p) {
				continue
			}
			position, _, err := locate(ctx, conn, p, topic.id, position)
			if err != nil {
				return err
			}
			located[p] = position
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return located, nil
}

// locate returns where a position lies in the topic with the given ID, and the
// time of the message before it, which is 0 if there is none.
//
// A purge or a crash leaves the topic's ID as it is, and gives offsets out again.
// The messages that get them are newer than the position's epoch.
func locate(ctx context.Context, conn transport.Conn, p broker.Partition, id string, from broker.Position) (at broker.Position, stamp int64, err error) {
	beginning := broker.Position{Log: broker.Log{ID: id}}
	if from.Log.ID != "" && from.Log.ID != id {
		return beginning, 0, nil
	}
	if at = from; at.Offset <= 0 {
		beginning.Log.Epoch = from.Log.Epoch
		return beginning, 0, nil
	}
	at.Log.ID = id
	before, end, err := predecessor(ctx, conn, p, at.Offset)
	switch epoch := at.Log.Epoch; {
	case err != nil || before == nil && end >= at.Offset: // all has expired
		return at, 0, err
	case before != nil && before.Blank && before.Offset < at.Offset: // it has no time to go by
		return at, 0, nil
	case before != nil && before.Offset >= at.Offset: // it has expired
		if epoch == 0 && !before.Blank {
			at.Log.Epoch = before.Time - 1
		}
		return at, 0, nil
	case before != nil && (epoch == 0 || before.Time <= epoch):
		at.Log.Epoch = max(epoch, before.Time)
		return at, before.Time, nil
	case epoch == 0: // past the end, so from a log that has been lost
		return beginning, 0, nil
	}

	if at.Offset, err = search(ctx, conn, p, end, at.Log.Epoch+1); err != nil || at.Offset == 0 {
		return at, 0, err
	}
	if before, err = peek(ctx, conn, p, at.Offset-1); before == nil || before.Offset >= at.Offset {
		at.Offset = 0 // what has expired may have been new too
		return at, 0, err
	}
	if before.Blank {
		return at, 0, nil
	}
	return at, before.Time, nil
}

// predecessor returns the message before an offset, or the oldest if that has been
// deleted. end is the lower of the offset and the partition's end.
func predecessor(ctx context.Context, conn transport.Conn, p broker.Partition, offset int64) (m *transport.Stamp, end int64, err error) {
	if m, err = peek(ctx, conn, p, offset-1); m != nil || err != nil {
		return m, offset, err
	}
	ends, err := transport.BoundsOf(ctx, conn, p)
	if err != nil || ends.End < offset {
		return nil, ends.End, err
	}
	// It may have come since the first look.
	if m, err = peek(ctx, conn, p, offset-1); m == nil && err == nil && ends.First < offset {
		err = fmt.Errorf("%w: offset %d can't be read yet", broker.ErrUnavailable, offset-1)
	}
	return m, offset, err
}

// peek returns the stamp of the message at an offset, or of the oldest if that has been deleted. It may be nil.
func peek(ctx context.Context, conn transport.Conn, p broker.Partition, offset int64) (*transport.Stamp, error) {
	page, err := conn.Poll(ctx, transport.Anyone, p, transport.Query{From: offset, Count: 1})
	return page.First, err
}

// search returns the offset of the first message at or after a time in microseconds,
// or end. It bisects, because the server's own poll by time can begin too early.
func search(ctx context.Context, conn transport.Conn, p broker.Partition, end, micros int64) (int64, error) {
	found := end
	for low, high := int64(0), end; low < high; {
		middle := low + (high-low)/2
		switch m, err := peek(ctx, conn, p, middle); {
		case err != nil:
			return 0, err
		case m == nil:
			high = middle
		case m.Time < micros:
			low = max(m.Offset, middle) + 1
		default:
			high, found = middle, min(found, m.Offset)
		}
	}
	return found, nil
}
