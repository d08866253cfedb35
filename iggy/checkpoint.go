package iggy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
)

// Committed implements broker.Broker.
func (b *Broker) Committed(ctx context.Context, group string, topics ...string) (broker.Offsets, error) {
	offsets := broker.Offsets{}
	err := b.eachLedger(ctx, group, topics, func(book *ledger, topic topicInfo) error {
		return book.eachOffset(ctx, topic, func(p broker.Partition, next int64) error {
			offsets[p] = next
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	return offsets, nil
}

// Checkpoint implements broker.Locator. A stored offset goes with its topic, and
// with a purge, so it is one of the present log.
func (b *Broker) Checkpoint(ctx context.Context, group string, topics ...string) (broker.Checkpoint, error) {
	checkpoint := broker.Checkpoint{Positions: broker.Positions{}, Notes: map[broker.Partition]string{}}
	err := b.eachLedger(ctx, group, topics, func(book *ledger, topic topicInfo) error {
		err := book.eachOffset(ctx, topic, func(p broker.Partition, next int64) error {
			position, _, err := locate(ctx, book.conn, p, topic.id, broker.Position{Offset: next})
			if err == nil {
				checkpoint.Positions[p] = position
			}
			return err
		})
		if err != nil {
			return err
		}
		err = book.list(ctx)
		for id := range int32(len(topic.Partitions)) {
			if note := book.noteOf(id); note != "" {
				checkpoint.Notes[book.partition(id)] = note
			}
		}
		return err
	})
	if err != nil {
		return broker.Checkpoint{}, err
	}
	return checkpoint, nil
}

// eachLedger visits the group's ledgers on those topics that exist.
func (b *Broker) eachLedger(ctx context.Context, group string, topics []string, visit func(*ledger, topicInfo) error) error {
	who, err := b.consumer(group)
	if err != nil {
		return err
	}
	err = b.eachTopic(ctx, topics, func(conn transport.Conn, name string, topic topicInfo) error {
		return visit(newLedger(conn, who, name), topic)
	})
	if err != nil {
		return fmt.Errorf("read offsets of group %q: %w", group, err)
	}
	return nil
}

// eachOffset visits the partitions that have a stored offset.
func (l *ledger) eachOffset(ctx context.Context, topic topicInfo, visit func(broker.Partition, int64) error) error {
	for id, ends := range topic.Partitions {
		p := l.partition(int32(id))
		next, stored, err := l.get(ctx, p.ID)
		if next > ends.End && err == nil {
			// Either it was committed just now, or a crash has emptied the partition.
			ends, err = transport.BoundsOf(ctx, l.conn, p)
		}
		if stored && err == nil {
			err = visit(p, min(next, ends.End))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Commit implements broker.Broker. It leaves the notes as they are.
func (b *Broker) Commit(ctx context.Context, group string, offsets broker.Offsets) error {
	positions := make(broker.Positions, len(offsets))
	for p, offset := range offsets {
		positions[p] = broker.Position{Offset: offset}
	}
	return b.CommitCheckpoint(ctx, group, broker.Checkpoint{Positions: positions})
}

// CommitCheckpoint implements broker.Locator. It stores the positions whose log lives,
// and fails with ErrRevoked if there are others. A partition without an entry in Notes
// keeps its note. After a Single group's reader has died, it waits for the session to end.
func (b *Broker) CommitCheckpoint(ctx context.Context, group string, checkpoint broker.Checkpoint) error {
	who, err := b.consumer(group)
	if err != nil {
		return err
	}
	if err := b.commitFromOutside(ctx, who, checkpoint); err != nil {
		return fmt.Errorf("commit for group %q: %w", group, err)
	}
	return nil
}

func (b *Broker) commitFromOutside(ctx context.Context, who transport.Consumer, checkpoint broker.Checkpoint) error {
	for _, note := range checkpoint.Notes {
		if err := checkNote(note); err != nil {
			return err
		}
	}
	topics := slices.Concat(topicsOf(checkpoint.Positions), topicsOf(checkpoint.Notes))
	slices.Sort(topics)
	topics = slices.Compact(topics)
	for _, name := range topics {
		if err := b.requireIdle(ctx, who, name); err != nil && !errors.Is(err, broker.ErrUnknownTopic) {
			return err
		}
	}
	guest, lost := &guest{server: b.server}, false
	defer guest.leave(ctx)
	for _, name := range topics {
		// A pooled connection is held while the guest works too: that bounds their number.
		err := b.pool.Do(ctx, func(conn transport.Conn) error {
			return b.commitTopic(ctx, newLedger(conn, who, name), guest, checkpoint)
		})
		if errors.Is(err, broker.ErrRevoked) {
			lost = true
		} else if err != nil {
			return err
		}
	}
	if lost {
		return fmt.Errorf("%w: a position's log is gone", broker.ErrRevoked)
	}
	return nil
}

// commitTopic stores one topic's part of a checkpoint, and writes nothing that is stored already.
func (b *Broker) commitTopic(ctx context.Context, book *ledger, guest *guest, checkpoint broker.Checkpoint) error {
	topic, missing := b.describe(ctx, book.conn, book.topic)
	if missing != nil && !errors.Is(missing, broker.ErrUnknownTopic) {
		return missing
	}
	notes, changes := map[int32]string{}, map[int32]int64{}
	for p, note := range checkpoint.Notes {
		if p.Topic == book.topic && topic.has(p) {
			notes[p.ID] = note
		}
	}
	var (
		starts []int32
		lost   error
	)
	for p, position := range checkpoint.Positions {
		if p.Topic != book.topic {
			continue
		}
		if !topic.has(p) && position.Log.ID == "" {
			return fmt.Errorf("%s: %w", p, cmp.Or(missing, broker.ErrUnknownPartition))
		}
		live, changed, err := b.judge(ctx, book, topic, p, position)
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", p, err)
		case !live:
			lost = broker.ErrRevoked
			delete(notes, p.ID)
		case changed:
			changes[p.ID] = position.Offset
		}
		if live && position.Offset == 0 {
			starts = append(starts, p.ID)
		}
	}
	// The notes go first, so that no offset is ever stored without its note.
	if err := book.setNotes(ctx, topic, notes); err != nil {
		return err
	}
	if err := book.markStarts(ctx, starts); err != nil {
		return err
	}
	return cmp.Or(guest.store(ctx, book, changes), lost)
}

// judge reports whether a position's log lives, and whether the server has
// another offset. If so, it makes the position safe to store.
func (b *Broker) judge(ctx context.Context, book *ledger, topic topicInfo, p broker.Partition, position broker.Position) (live, changed bool, err error) {
	if !topic.has(p) || position.Log.ID != "" && position.Log.ID != topic.id {
		return false, false, nil
	}
	if position.Log != (broker.Log{}) && position.Offset > 0 {
		if at, _, err := locate(ctx, book.conn, p, topic.id, position); err != nil || at.Offset != position.Offset {
			return false, false, err
		}
	}
	last, err := book.conn.Offset(ctx, book.who, p)
	if err != nil || last+1 == position.Offset {
		return true, false, err
	}
	return true, true, b.secure(ctx, book.conn, p)
}
