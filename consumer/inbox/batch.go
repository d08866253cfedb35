package inbox

import (
	"maps"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/sqlstore"
)

// A batch is the job for a partition's next messages. It drops a relay's repeats, holds the
// messages of blocked keys, parks those with a verdict, and has the rest handled.
type batch struct {
	*Inbox
	from     source
	messages []broker.Message
	end      broker.Position   // the position after them
	verdicts map[int64]verdict // by offset

	// Set by prepare.
	lanes    []int64
	blocked  map[int64]bool // the lanes that were blocked before this batch
	toHandle []int          // indexes of messages, as are the next two
	toHold   []int
	withID   []int
	digests  []digest // of withID

	// Set by record.
	done   int   // how many of the messages it covers
	parked []Row // those that it has parked
	due    bool  // it has held a message whose key was unblocked meanwhile
}

func (b *batch) prepare(tx sqlstore.Tx) ([]*broker.Message, error) {
	if len(b.messages) == 0 {
		return nil, nil
	}
	b.lanes = make([]int64, len(b.messages))
	var (
		withID  []int
		digests []digest
	)
	for i := range b.messages {
		b.lanes[i] = b.from.lane(&b.messages[i])
		if d, ok := b.from.digest(&b.messages[i]); ok {
			withID, digests = append(withID, i), append(digests, d)
		}
	}
	var err error
	if b.blocked, err = b.keys.blocked(tx, b.lanes); err != nil {
		return nil, err
	}
	known, err := b.ids.known(tx, digests)
	if err != nil {
		return nil, err
	}

	messages, blocked := make([]*broker.Message, 0, len(b.messages)), maps.Clone(b.blocked)
	for i := range b.messages {
		if len(withID) > 0 && withID[0] == i {
			d := digests[0]
			withID, digests = withID[1:], digests[1:]
			if low, taken := known[d[0]]; !taken {
				known[d[0]], b.withID, b.digests = d[1], append(b.withID, i), append(b.digests, d)
			} else if low == d[1] {
				continue
			}
		}
		switch _, convicted := b.verdicts[b.messages[i].Offset]; {
		case blocked[b.lanes[i]] && b.from.polled():
		case blocked[b.lanes[i]] || convicted:
			blocked[b.lanes[i]], b.toHold = true, append(b.toHold, i)
		default:
			messages, b.toHandle = append(messages, &b.messages[i]), append(b.toHandle, i)
		}
	}
	return messages, nil
}

func (b *batch) record(tx sqlstore.Shared, claimed *revision, handled int) error {
	b.done = len(b.messages)
	if handled < len(b.toHandle) {
		b.done = b.toHandle[handled]
		b.end.Offset = b.messages[b.done].Offset
	}
	if err := b.positions.move(tx.Tx, claimed, b.end); err != nil {
		return err
	}
	b.toHold = below(b.toHold, b.done)
	err := b.ids.add(tx.Tx, claimed.row, b.digests[:len(below(b.withID, b.done))])
	if err == nil && len(b.toHold) > 0 {
		err = b.hold(tx)
	}
	if err != nil {
		return storeError{err}
	}
	return nil
}

// below returns those of the sorted indexes that are less than end.
func below(indexes []int, end int) []int {
	n, _ := slices.BinarySearch(indexes, end)
	return indexes[:n]
}

func (b *batch) hold(tx sqlstore.Shared) error {
	if err := tx.TakeBack(); err != nil {
		return err
	}
	byLane := map[int64][]*broker.Message{}
	for _, i := range b.toHold {
		byLane[b.lanes[i]] = append(byLane[b.lanes[i]], &b.messages[i])
	}
	for _, lane := range slices.Sorted(maps.Keys(byLane)) {
		if err := b.holdLane(tx.Tx, lane, byLane[lane]); err != nil {
			return err
		}
	}
	return nil
}

func (b *batch) holdLane(tx sqlstore.Tx, lane int64, messages []*broker.Message) error {
	if b.blocked[lane] {
		if joined, err := b.keys.join(tx, lane, messages); err != nil || joined {
			return err
		}
	}
	v, convicted := b.verdicts[messages[0].Offset]
	if extension := b.from.extension; extension != nil && convicted {
		stored, err := extension.Parking(tx, *messages[0])
		if err != nil {
			return err
		}
		messages[0] = &stored
	}
	head, err := b.keys.block(tx, b.from, lane, messages, v)
	if convicted {
		b.parked = append(b.parked, newRow(head, b.from, *messages[0], v, time.Now().UnixMilli(), len(messages)))
	} else {
		b.due = true
	}
	return err
}
