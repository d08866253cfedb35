package iggy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
	"github.com/waybill-go/waybill/internal/wait"
)

// tendInterval is how often a member looks after its place while its caller is away.
const tendInterval = 500 * time.Millisecond

// A membership is a reader's place in the consumer groups of its topics, one
// for each. It lasts as long as its connection.
type membership struct {
	conn   *transport.TCP
	joined map[string]string // the topics, with their IDs
}

// asMember runs a step on the member's own connection.
func (r *reader) asMember(ctx context.Context, work step) error {
	if r.member.conn == nil {
		conn, err := transport.DialTCP(ctx, r.broker.server)
		if err != nil {
			return err
		}
		r.member = membership{conn, map[string]string{}}
	}
	err := work(ctx, r.member.conn)
	if r.member.conn.Broken() {
		r.hangUp()
	}
	return err
}

// hangUp ends the membership. The server deals the partitions out again at once.
func (r *reader) hangUp() {
	if r.member.conn == nil {
		return
	}
	r.member.conn.Close()
	r.member = membership{}
	for p := range r.cursors {
		r.leases.Revoke(p)
	}
	r.leases.SetAssigned(false)
}

func (r *reader) leave(ctx context.Context) (err error) {
	for topic := range r.member.joined {
		err = errors.Join(err, r.member.conn.Leave(ctx, topic, r.sub.Group))
	}
	return err
}

// keepPlace hands partitions over and answers for the member's life, whether or not Fetch is called.
func (r *reader) keepPlace() {
	for wait.Sleep(r.open, tendInterval) == nil {
		// A failure that lasts is met by the next Fetch too.
		_ = r.take(func(ctx context.Context, conn transport.Conn) error {
			if _, err := r.survey(ctx, conn); err != nil {
				return err
			}
			return r.member.conn.Ping(ctx)
		})
	}
}

// memberShare joins the group of the topic with that ID, and returns the member's partitions.
func (r *reader) memberShare(ctx context.Context, topic, id string) (s share, err error) {
	if r.member.joined[topic] != id {
		if err := r.member.conn.Join(ctx, topic, r.sub.Group); err != nil {
			return s, err
		}
		r.member.joined[topic] = id
	}
	ends, waiting, err := r.assignment(ctx, topic)
	for p := range ends {
		s.ids = append(s.ids, p.ID)
	}
	s.waiting = waiting
	return s, err
}

// assignment returns the ends of the member's partitions, where 1 may stand for 0.
// waiting is true if it has none yet, and is due one.
func (r *reader) assignment(ctx context.Context, topic string) (ends broker.Offsets, waiting bool, err error) {
	conn, group := r.member.conn, r.sub.Group
	ends, err = r.settled(ctx, topic)
	if moved(err) { // the group or the topic has been deleted
		delete(r.member.joined, topic)
		return nil, true, nil
	}
	first := broker.Partition{Topic: topic}
	if err != nil || len(ends) > 1 || ends[first] != 1 {
		return ends, false, err
	}

	// The server gives this answer for a short partition 0, and for none at all.
	shares, partitions, err := conn.Members(ctx, topic, group)
	if err != nil {
		return nil, false, err
	}
	if len(shares) > 0 && !slices.Contains(shares, 0) {
		ends, err = r.settled(ctx, topic) // it has a partition now, but that may have just come
		return ends, false, err
	}
	switch err := conn.StoreOffset(ctx, r.who, first, math.MaxInt64); {
	case errors.Is(err, transport.ErrBadOffset): // it got as far as the offset
		return ends, false, nil
	case moved(err):
		return nil, len(shares) <= partitions, nil
	default:
		return nil, false, err
	}
}

// rotate asks for the member's partitions until one repeats. Nothing else tells which member is ours.
func (r *reader) rotate(ctx context.Context, topic string) (broker.Offsets, error) {
	ends := broker.Offsets{}
	for {
		id, newest, err := r.member.conn.Rotate(ctx, topic, r.sub.Group)
		p := broker.Partition{Topic: topic, ID: id}
		if _, seen := ends[p]; seen || err != nil {
			return ends, err
		}
		ends[p] = newest + 1
	}
}

// settled is rotate until it agrees with the cursors or with itself. A change
// in mid-turn can hide a partition, or add a 0 that stood for none.
func (r *reader) settled(ctx context.Context, topic string) (broker.Offsets, error) {
	before := broker.Offsets{}
	for p, c := range r.cursors {
		if p.Topic == topic && !c.lease.Revoked() {
			before[p] = c.next
		}
	}
	for {
		ends, err := r.rotate(ctx, topic)
		if err != nil || maps.EqualFunc(ends, before, func(int64, int64) bool { return true }) {
			return ends, err
		}
		before = ends
	}
}

// pollAs says under which name to poll. When a member joins, the server holds
// a partition back until the group's commit reaches the last offset polled in
// its name, or for 30 s. That is the time for a last commit, so a member polls
// as the group. With nothing to commit it couldn't end the wait, so until then
// it polls as anyone, and the partition moves at once.
func (r *reader) pollAs(c *cursor) transport.Consumer {
	if r.who.Group && (c.stored > 0 || r.finished(c) > 0) {
		return r.who
	}
	return transport.Anyone
}

// pinFinished protects what was polled as anyone, once there is something to commit.
func (r *reader) pinFinished(ctx context.Context, conn transport.Conn) error {
	for _, c := range r.cursors {
		if !c.lease.Revoked() && !c.pinned && c.next > c.stored && r.pollAs(c).Group {
			if err := r.pin(ctx, conn, c, c.next); err != nil && !moved(err) {
				return fmt.Errorf("%s: %w", c.lease.Partition, err)
			}
		}
	}
	return nil
}

// pin makes next the commit that the server waits for.
func (r *reader) pin(ctx context.Context, conn transport.Conn, c *cursor, next int64) error {
	_, err := conn.Poll(ctx, r.who, c.lease.Partition, transport.Query{From: next - 1, Count: 1})
	c.pinned = err == nil
	return err
}

// handOver gives up a partition that is no longer this reader's. A member
// commits what is finished, and lets the next owner begin there without waiting
// for the rest.
func (r *reader) handOver(ctx context.Context, book *ledger, topic topicInfo, c *cursor, s share) error {
	p := c.lease.Partition
	held := r.leases.Revoke(p) != nil
	if _, member := r.member.joined[p.Topic]; !member && !s.lock.standby {
		return nil // nobody else has it, so the cursor stays
	}
	delete(r.cursors, p)
	what := commitment{c.stored, c.note}
	if next := r.finished(c); held && next > c.stored {
		what = commitment{next, c.lease.Note()}
	}
	if !r.who.Group || c.lost || what.next == 0 {
		return nil
	}
	err := r.pin(ctx, book.conn, c, what.next)
	if err == nil {
		_, err = r.store(ctx, book, topic, map[*cursor]commitment{c: what})
	}
	if moved(err) {
		return nil
	}
	return err
}

// finished asks the caller how far it has got under c's lease. It is 0 without an answer.
func (r *reader) finished(c *cursor) int64 {
	if r.sub.Finished != nil {
		if next, ok := r.sub.Finished(c.lease); ok {
			return next
		}
	}
	return 0
}
