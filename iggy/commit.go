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

// A commitment is what is to be stored for one lease.
type commitment struct {
	next int64
	note string
}

// Commit implements broker.Reader.
func (r *reader) Commit(ctx context.Context, next map[*broker.Lease]int64) error {
	if r.sub.Group == "" {
		return errors.New("commit: the reader is in no group")
	}
	// The step may outlast this call, so it gets copies.
	byTopic, lost := map[string]map[*broker.Lease]commitment{}, false
	for l, offset := range next {
		topic, note := l.Partition.Topic, l.Note()
		if err := checkNote(note); err != nil {
			return fmt.Errorf("commit for group %q: %w", r.sub.Group, err)
		}
		if l.Revoked() {
			lost = true
			continue
		}
		if byTopic[topic] == nil {
			byTopic[topic] = map[*broker.Lease]commitment{}
		}
		byTopic[topic][l] = commitment{offset, note}
	}
	if len(byTopic) > 0 {
		err := r.aside(ctx, func(ctx context.Context, conn transport.Conn) error {
			for topic, due := range byTopic {
				stored, err := r.commit(ctx, newLedger(conn, r.who, topic), due)
				if err != nil {
					return err
				}
				lost = lost || stored < len(due)
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("commit for group %q: %w", r.sub.Group, err)
		}
	}
	if lost {
		return fmt.Errorf("commit for group %q: %w", r.sub.Group, broker.ErrRevoked)
	}
	return nil
}

// commit stores one topic's commitments, except for the leases that are dead or turn out to be.
func (r *reader) commit(ctx context.Context, book *ledger, due map[*broker.Lease]commitment) (stored int, err error) {
	topic, err := r.broker.describe(ctx, book.conn, book.topic)
	if err == nil && r.single() {
		err = r.lockOf(book.topic).look(ctx, book.conn) // that ends the leases if the lock is lost
	}
	if err != nil && !moved(err) {
		return 0, err
	}
	live := map[*cursor]commitment{}
	for l, what := range due {
		c := r.cursors[l.Partition]
		if c == nil || c.lease != l {
			continue
		}
		if err := r.inspect(ctx, book.conn, c, topic); err != nil && !moved(err) {
			return 0, fmt.Errorf("%s: %w", l.Partition, err)
		}
		live[c] = what
	}
	maps.DeleteFunc(live, func(c *cursor, _ commitment) bool { return c.lease.Revoked() })
	refused, err := r.store(ctx, book, topic, live)
	for _, c := range refused {
		r.leases.Revoke(c.lease.Partition)
	}
	return len(live) - len(refused), err
}

// store writes positions and notes. It refuses a cursor if someone else has had its partition, or its log has changed.
func (r *reader) store(ctx context.Context, book *ledger, topic topicInfo, due map[*cursor]commitment) (refused []*cursor, err error) {
	var starts []int32
	notes, accepted := map[int32]string{}, map[*cursor]int64{} // the offsets that the server has
	for c, what := range due {
		id := c.lease.Partition.ID
		present, ok, err := r.mayStore(ctx, book.conn, c, what.next)
		if err != nil && !moved(err) {
			return refused, fmt.Errorf("%s: %w", c.lease.Partition, err)
		}
		if !ok {
			refused = append(refused, c)
			continue
		}
		if accepted[c] = present; what.note != c.note {
			notes[id] = what.note
		}
		if what.next == 0 && !c.marked {
			starts = append(starts, id)
		}
	}

	// The notes go first, so that no offset is ever stored without its note.
	marking := book.setNotes(ctx, topic, notes)
	if marking == nil {
		marking = book.markStarts(ctx, starts)
	}
	for c, present := range accepted {
		what, err := due[c], marking
		// A member learns from the write whether the partition is still its own, and ends a handover with it.
		if err == nil && (what.next != present || r.who.Group && what.next > 0) {
			err = r.write(ctx, book, c, what.next)
		}
		switch {
		case moved(err) || c.lost:
			refused = append(refused, c)
		case err != nil:
			return refused, fmt.Errorf("%s: %w", c.lease.Partition, err)
		default:
			c.stored, c.note, c.marked, c.exact = what.next, what.note, c.marked || what.next == 0, true
		}
	}
	return refused, nil
}

// verifiedFor is less than it takes to replace a log and fill it up to an old offset.
const verifiedFor = 20 * time.Millisecond

// write stores an offset. Iggy has no conditional write, so unless the log was
// checked just now, that is done before and after. If it has changed, c is lost.
func (r *reader) write(ctx context.Context, book *ledger, c *cursor, next int64) error {
	id := c.lease.Partition.ID
	if time.Since(c.checked) > verifiedFor {
		if err := r.verify(ctx, book.conn, c); err != nil || c.lost {
			return err
		}
	}
	err := book.set(ctx, id, next)
	switch pastEnd := errors.Is(err, transport.ErrBadOffset); {
	case pastEnd:
		if _, failure := r.review(ctx, book.conn, c); failure != nil || c.lost {
			return failure
		}
	case err == nil && time.Since(c.checked) > verifiedFor:
		if err = r.verify(ctx, book.conn, c); c.lost && c.kept < next {
			return book.set(ctx, id, c.kept)
		}
	}
	return err
}

// mayStore reports whether c may commit next, and returns the offset that the server has for the group.
func (r *reader) mayStore(ctx context.Context, conn transport.Conn, c *cursor, next int64) (present int64, ok bool, err error) {
	if next != 0 || c.stored != 0 { // a start mark undoes nothing
		// The server fences by who has the partition now, and so misses a member that came and went.
		last, err := conn.Offset(ctx, r.who, c.lease.Partition)
		if present = last + 1; err != nil || present > max(c.stored, next) {
			return 0, false, err
		}
	}
	err = r.verify(ctx, conn, c)
	return present, err == nil && !c.lost, err
}
