package iggy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
)

// A pendingCommit is the offset and the note to store for one lease.
type pendingCommit struct {
	next int64
	note string
}

// Commit implements broker.Reader.
func (r *reader) Commit(ctx context.Context, next map[*broker.Lease]int64) error {
	if r.sub.Group == "" {
		return errors.New("commit: the reader is in no group")
	}
	// The task may outlast this call, so it gets a copy of what it needs.
	byTopic, revoked := map[string]map[*broker.Lease]pendingCommit{}, false
	for l, offset := range next {
		topic, note := l.Partition.Topic, l.Note()
		if err := checkNote(note); err != nil {
			return fmt.Errorf("commit for group %q: %w", r.sub.Group, err)
		}
		if l.Revoked() {
			revoked = true
			continue
		}
		if byTopic[topic] == nil {
			byTopic[topic] = map[*broker.Lease]pendingCommit{}
		}
		byTopic[topic][l] = pendingCommit{offset, note}
	}
	if len(byTopic) > 0 {
		err := r.runDetached(ctx, func(ctx context.Context, conn transport.Conn) error {
			for topic, commits := range byTopic {
				stored, err := r.commitLeases(ctx, newGroupStore(conn, r.consumer, topic), commits)
				if err != nil {
					return err
				}
				revoked = revoked || stored < len(commits)
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("commit for group %q: %w", r.sub.Group, err)
		}
	}
	if revoked {
		return fmt.Errorf("commit for group %q: %w", r.sub.Group, broker.ErrRevoked)
	}
	return nil
}

// commitLeases stores one topic's commits, and returns how many it stored. It leaves out leases that
// are revoked, or that its checks revoke.
func (r *reader) commitLeases(ctx context.Context, store *groupStore, commits map[*broker.Lease]pendingCommit) (stored int, err error) {
	topic, err := r.broker.describeTopic(ctx, store.conn, store.topic)
	if err == nil && r.inSingleGroup() {
		err = r.lockOf(store.topic).refresh(ctx, store.conn) // revokes the leases if the lock is lost
	}
	if err != nil && !partitionGone(err) {
		return 0, err
	}
	live := map[*cursor]pendingCommit{}
	for l, commit := range commits {
		c := r.cursors[l.Partition]
		if c == nil || c.lease != l {
			continue
		}
		if err := r.checkAgainstTopic(ctx, store.conn, c, topic); err != nil && !partitionGone(err) {
			return 0, fmt.Errorf("%s: %w", l.Partition, err)
		}
		live[c] = commit
	}
	maps.DeleteFunc(live, func(c *cursor, _ pendingCommit) bool { return c.lease.Revoked() })
	refused, err := r.storeCommits(ctx, store, topic, live)
	for _, c := range refused {
		r.leases.Revoke(c.lease.Partition)
	}
	return len(live) - len(refused), err
}

// storeCommits writes offsets and notes. It refuses a cursor if another reader has had its partition
// since, or if its log was truncated.
func (r *reader) storeCommits(ctx context.Context, store *groupStore, topic topicInfo, commits map[*cursor]pendingCommit) (refused []*cursor, err error) {
	var starts []int32
	notes, accepted := map[int32]string{}, map[*cursor]int64{} // with the offsets that the server has now
	for c, commit := range commits {
		id := c.lease.Partition.ID
		current, ok, err := r.mayCommit(ctx, store.conn, c, commit.next)
		if err != nil && !partitionGone(err) {
			return refused, fmt.Errorf("%s: %w", c.lease.Partition, err)
		}
		if !ok {
			refused = append(refused, c)
			continue
		}
		accepted[c] = current
		if commit.note != c.note {
			notes[id] = commit.note
		}
		if commit.next == 0 && !c.hasStartMark {
			starts = append(starts, id)
		}
	}

	// The notes go first, so that no offset is ever stored without its note.
	markErr := store.storeNotes(ctx, topic, notes)
	if markErr == nil {
		markErr = store.addStartMarks(ctx, starts)
	}
	for c, current := range accepted {
		commit, err := commits[c], markErr
		// A member writes even an unchanged offset. The reply says whether it still owns the
		// partition, and the write ends a handover.
		if err == nil && (commit.next != current || r.consumer.Group && commit.next > 0) {
			err = r.storeVerified(ctx, store, c, commit.next)
		}
		switch {
		case partitionGone(err) || c.truncated:
			refused = append(refused, c)
		case err != nil:
			return refused, fmt.Errorf("%s: %w", c.lease.Partition, err)
		default:
			c.committed, c.note, c.hasStartMark, c.reportGaps = commit.next, commit.note, c.hasStartMark || commit.next == 0, true
		}
	}
	return refused, nil
}

// verifyMaxAge is how long the verification of a cursor stays good. It is less than it takes to purge
// a log and refill it up to an old offset. The server has no event for a purge.
const verifyMaxAge = 20 * time.Millisecond

// storeVerified stores an offset that must not end up in a truncated log. Iggy has no conditional
// write, so the cursor is verified before and after the write, unless that was done within
// verifyMaxAge. If the log was truncated, c.truncated is set and the offset is lowered again.
func (r *reader) storeVerified(ctx context.Context, store *groupStore, c *cursor, next int64) error {
	id := c.lease.Partition.ID
	if time.Since(c.verifiedAt) > verifyMaxAge {
		if err := r.verifyCursor(ctx, store.conn, c); err != nil || c.truncated {
			return err
		}
	}
	err := store.storeOffset(ctx, id, next)
	switch pastEnd := errors.Is(err, transport.ErrBadOffset); {
	case pastEnd:
		if _, failure := r.checkLog(ctx, store.conn, c); failure != nil || c.truncated {
			return failure
		}
	case err == nil && time.Since(c.verifiedAt) > verifyMaxAge:
		err = r.verifyCursor(ctx, store.conn, c)
		if c.truncated && c.truncatedAt < next {
			return store.storeOffset(ctx, id, c.truncatedAt)
		}
	}
	return err
}

// mayCommit reports whether c may commit next, and returns the offset that the server has for the
// group.
func (r *reader) mayCommit(ctx context.Context, conn transport.Conn, c *cursor, next int64) (current int64, ok bool, err error) {
	if next != 0 || c.committed != 0 { // adding a start mark can't undo another's commit
		// The server only checks who owns the partition now. It would let this commit undo that of a
		// member that had the partition in between.
		last, err := conn.Offset(ctx, r.consumer, c.lease.Partition)
		current = last + 1
		if err != nil || current > max(c.committed, next) {
			return 0, false, err
		}
	}
	err = r.verifyCursor(ctx, conn, c)
	return current, err == nil && !c.truncated, err
}
