package iggy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
	"github.com/waybill-go/waybill/internal/wait"
)

// knockCheckInterval is how often requireNoReader checks whether a lock's holder has answered.
const knockCheckInterval = 50 * time.Millisecond

// Another commit from outside looks like a member of a Balanced group, but only for a few requests.
// So a commit tries this often, with random pauses, before it believes in a member.
const (
	outsideTries    = 20
	maxOutsidePause = 50 * time.Millisecond
)

// commitFromOutside stores a checkpoint for a group in which the caller has no reader. It fails with
// ErrGroupActive if the group has a reader elsewhere.
func (b *Broker) commitFromOutside(ctx context.Context, consumer transport.Consumer, checkpoint broker.Checkpoint) error {
	return b.commitWhenIdle(ctx, consumer, checkpoint, false)
}

var errHasOffset = errors.New("the group has an offset already")

// CommitStart is CommitCheckpoint for partitions in which the group has no offset yet. If one of
// them has, it stops and returns false. Package consumer stores a new group's start with it, since
// a reader may commit and leave while a commit from outside waits.
func (b *Broker) CommitStart(ctx context.Context, group string, start broker.Checkpoint) (stored bool, err error) {
	consumer, err := b.consumerFor(group)
	if err != nil {
		return false, err
	}
	if err = b.commitWhenIdle(ctx, consumer, start, true); err != nil && !errors.Is(err, errHasOffset) {
		return false, fmt.Errorf("commit for group %q: %w", group, err)
	}
	return err == nil, nil
}

func (b *Broker) commitWhenIdle(ctx context.Context, consumer transport.Consumer, checkpoint broker.Checkpoint, isStart bool) error {
	for try := 1; ; try++ {
		err := b.tryCommitFromOutside(ctx, consumer, checkpoint, isStart)
		if !consumer.Group || !errors.Is(err, broker.ErrGroupActive) || try == outsideTries {
			return err
		}
		if err := wait.Sleep(ctx, rand.N(maxOutsidePause)); err != nil {
			return err
		}
	}
}

func (b *Broker) tryCommitFromOutside(ctx context.Context, consumer transport.Consumer, checkpoint broker.Checkpoint, isStart bool) error {
	for _, note := range checkpoint.Notes {
		if err := checkNote(note); err != nil {
			return err
		}
	}
	topics := slices.Concat(topicsOf(checkpoint.Positions), topicsOf(checkpoint.Notes))
	slices.Sort(topics)
	topics = slices.Compact(topics)
	for _, name := range topics {
		if err := b.requireNoReader(ctx, consumer, name); err != nil && !errors.Is(err, broker.ErrUnknownTopic) {
			return err
		}
	}
	if isStart && len(topics) > 0 { // every earlier reader has left by now, so this sees all their commits
		stored, err := b.Checkpoint(ctx, consumer.Name, topics...)
		if err != nil {
			return err
		}
		for p := range checkpoint.Positions {
			if _, has := stored.Positions[p]; has {
				return errHasOffset
			}
		}
	}
	committer, revoked := &outsideCommitter{server: b.server}, false
	defer committer.close(ctx)
	for _, name := range topics {
		// The committer may dial a connection of its own. Holding a pooled one meanwhile limits how
		// many do so at once.
		err := b.pool.Do(ctx, func(conn transport.Conn) error {
			return b.commitTopic(ctx, newGroupStore(conn, consumer, name), committer, checkpoint)
		})
		if errors.Is(err, broker.ErrRevoked) {
			revoked = true
		} else if err != nil {
			return err
		}
	}
	if revoked {
		return fmt.Errorf("%w: a position's log is gone", broker.ErrRevoked)
	}
	return nil
}

// commitTopic stores one topic's part of a checkpoint. It skips what is stored already.
func (b *Broker) commitTopic(ctx context.Context, store *groupStore, committer *outsideCommitter, checkpoint broker.Checkpoint) error {
	topic, lookupErr := b.describeTopic(ctx, store.conn, store.topic)
	if lookupErr != nil && !errors.Is(lookupErr, broker.ErrUnknownTopic) {
		return lookupErr
	}
	notes, changes := map[int32]string{}, map[int32]int64{}
	for p, note := range checkpoint.Notes {
		if p.Topic == store.topic && topic.has(p) {
			notes[p.ID] = note
		}
	}
	var (
		starts  []int32
		revoked error
	)
	for p, position := range checkpoint.Positions {
		if p.Topic != store.topic {
			continue
		}
		if !topic.has(p) && position.Log.ID == "" {
			return fmt.Errorf("%s: %w", p, cmp.Or(lookupErr, broker.ErrUnknownPartition))
		}
		live, changed, err := b.checkPosition(ctx, store, topic, p, position)
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", p, err)
		case !live:
			revoked = broker.ErrRevoked
			delete(notes, p.ID)
		case changed:
			changes[p.ID] = position.Offset
		}
		if live && position.Offset == 0 {
			starts = append(starts, p.ID)
		}
	}
	// The notes go first, so that no offset is ever stored without its note.
	if err := store.storeNotes(ctx, topic, notes); err != nil {
		return err
	}
	if err := store.addStartMarks(ctx, starts); err != nil {
		return err
	}
	return cmp.Or(committer.storeOffsets(ctx, store, changes), revoked)
}

// checkPosition reports whether a position's log still exists, and whether the server has a different
// offset for the group. If both hold, it flushes the partition so that the position is safe to store.
func (b *Broker) checkPosition(ctx context.Context, store *groupStore, topic topicInfo, p broker.Partition, position broker.Position) (live, changed bool, err error) {
	if !topic.has(p) || position.Log.ID != "" && position.Log.ID != topic.id {
		return false, false, nil
	}
	if position.Log != (broker.Log{}) && position.Offset > 0 {
		if at, _, err := locate(ctx, store.conn, p, topic.id, position); err != nil || at.Offset != position.Offset {
			return false, false, err
		}
	}
	last, err := store.conn.Offset(ctx, store.consumer, p)
	if err != nil || last+1 == position.Offset {
		return true, false, err
	}
	return true, true, b.flushBeforeDelivery(ctx, store.conn, p)
}

// requireNoReader fails with ErrGroupActive if the group has a live reader on the topic. It waits out
// the lock of a dead one.
func (b *Broker) requireNoReader(ctx context.Context, consumer transport.Consumer, topic string) error {
	var monitor lockMonitor
	for {
		idle := false
		err := b.pool.Do(ctx, func(conn transport.Conn) (err error) {
			if tcp, ok := conn.(*transport.TCP); ok && consumer.Group {
				perMember, _, err := tcp.Members(ctx, topic, consumer.Name)
				idle, monitor.holderAlive = len(perMember) == 0, len(perMember) > 0
				return err
			}
			store := newGroupStore(conn, consumer, topic)
			if err := monitor.check(ctx, store, ""); err != nil {
				return err
			}
			idle = len(store.lockIDs()) == 0
			if idle {
				return store.clearKnocks(ctx, "")
			}
			return nil
		})
		switch {
		case err != nil || idle:
			return err
		case monitor.holderAlive:
			return broker.ErrGroupActive
		}
		if err := wait.Sleep(ctx, knockCheckInterval); err != nil {
			return fmt.Errorf("the group's last reader hasn't closed, and doesn't answer: %w", err)
		}
	}
}

// An outsideCommitter stores offsets for commitFromOutside. The server takes a Balanced group's
// offsets only from members, so it joins such a group for a moment, on a connection of its own.
type outsideCommitter struct {
	server *transport.Server
	conn   *transport.TCP
	group  string
	joined []string
}

func (c *outsideCommitter) storeOffsets(ctx context.Context, store *groupStore, offsets map[int32]int64) (err error) {
	if store.consumer.Group && len(offsets) > 0 {
		if c.conn == nil {
			if c.conn, err = transport.DialTCP(ctx, c.server); err != nil {
				return err
			}
		}
		if err := c.conn.Join(ctx, store.topic, store.consumer.Name); err != nil {
			return err
		}
		c.group, c.joined, store.conn = store.consumer.Name, append(c.joined, store.topic), c.conn
	}
	for id, next := range offsets {
		switch err := store.storeOffset(ctx, id, next); {
		case errors.Is(err, transport.ErrNotOwner):
			return broker.ErrGroupActive // someone has joined meanwhile
		case err != nil:
			return fmt.Errorf("%s: %w", store.partition(id), err)
		}
	}
	return nil
}

func (c *outsideCommitter) close(ctx context.Context) {
	if c.conn == nil {
		return
	}
	for _, topic := range c.joined {
		_ = c.conn.Leave(ctx, topic, c.group) // closing the connection also leaves the group
	}
	c.conn.Close()
}
