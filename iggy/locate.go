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

// locate checks a position against the present log of the topic with the given ID, and returns where
// reading must continue. prevTime is the time of the message before that offset, or 0 if there is
// none.
//
// A purge or a crash keeps the topic's ID but reuses offsets. The messages that get those offsets are
// newer than the position's epoch, which is how reuse is detected.
func locate(ctx context.Context, conn transport.Conn, p broker.Partition, id string, from broker.Position) (at broker.Position, prevTime int64, err error) {
	beginning := broker.Position{Log: broker.Log{ID: id}}
	if from.Log.ID != "" && from.Log.ID != id {
		return beginning, 0, nil
	}
	at = from
	if at.Offset <= 0 {
		beginning.Log.Epoch = from.Log.Epoch
		return beginning, 0, nil
	}
	at.Log.ID = id
	before, end, err := messageBefore(ctx, conn, p, at.Offset)
	switch epoch := at.Log.Epoch; {
	case err != nil || before == nil && end >= at.Offset: // retention has deleted every message
		return at, 0, err
	case before != nil && before.Missing && before.Offset < at.Offset: // a hole has no time to compare
		return at, 0, nil
	case before != nil && before.Offset >= at.Offset: // retention has deleted the message before
		if epoch == 0 && !before.Missing {
			at.Log.Epoch = before.Time - 1
		}
		return at, 0, nil
	case before != nil && (epoch == 0 || before.Time <= epoch):
		at.Log.Epoch = max(epoch, before.Time)
		return at, before.Time, nil
	case epoch == 0: // past the end, so the position's log is gone
		return beginning, 0, nil
	}

	at.Offset, err = searchByTime(ctx, conn, p, end, at.Log.Epoch+1)
	if err != nil || at.Offset == 0 {
		return at, 0, err
	}
	before, err = peek(ctx, conn, p, at.Offset-1)
	if before == nil || before.Offset >= at.Offset {
		at.Offset = 0 // the deleted messages may have been new ones too
		return at, 0, err
	}
	if before.Missing {
		return at, 0, nil
	}
	return at, before.Time, nil
}

// messageBefore returns the message before an offset, or the oldest message if that one has been
// deleted. end is the lower of the offset and the partition's end.
func messageBefore(ctx context.Context, conn transport.Conn, p broker.Partition, offset int64) (m *transport.OffsetAndTime, end int64, err error) {
	m, err = peek(ctx, conn, p, offset-1)
	if m != nil || err != nil {
		return m, offset, err
	}
	bounds, err := transport.BoundsOf(ctx, conn, p)
	if err != nil || bounds.End < offset {
		return nil, bounds.End, err
	}
	// The message may have arrived between the two requests.
	m, err = peek(ctx, conn, p, offset-1)
	if m == nil && err == nil && bounds.First < offset {
		err = fmt.Errorf("%w: offset %d can't be read yet", broker.ErrUnavailable, offset-1)
	}
	return m, offset, err
}

// peek returns the offset and time of the message at an offset, or of the oldest message if that one
// has been deleted. It returns nil past the end.
func peek(ctx context.Context, conn transport.Conn, p broker.Partition, offset int64) (*transport.OffsetAndTime, error) {
	page, err := conn.Poll(ctx, transport.Anonymous, p, transport.Query{From: offset, Count: 1})
	return page.First, err
}

// searchByTime returns the offset of the first message at or after a time in microseconds, or end if
// there is none. It is a binary search, because the server's own poll by time can begin too early.
func searchByTime(ctx context.Context, conn transport.Conn, p broker.Partition, end, micros int64) (int64, error) {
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
