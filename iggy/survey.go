package iggy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
	"github.com/waybill-go/waybill/internal/discovery"
)

// surveyInterval is how long a reader that is behind goes by its last survey.
const surveyInterval = 50 * time.Millisecond

// listTopics keeps the topics up to date.
func (r *reader) listTopics(ctx context.Context) error {
	if time.Since(r.listed) < r.broker.cfg.RefreshInterval {
		return nil
	}
	topics, err := discovery.Topics(ctx, r.broker, r.sub)
	if err == nil {
		r.topics, r.listed = topics, time.Now()
	}
	return err
}

// A share is what a reader has of one topic.
type share struct {
	ids []int32
	// waiting is true if it has nothing yet, and may be due something.
	waiting bool
	// lock is a Single group's.
	lock lockState
}

// survey brings the leases in line with the partitions that are this reader's, and returns their ends.
func (r *reader) survey(ctx context.Context, conn transport.Conn) (broker.Offsets, error) {
	cursors := map[string][]*cursor{}
	for _, name := range r.topics {
		cursors[name] = nil
	}
	for p, c := range r.cursors {
		if !c.lost || slices.Contains(r.topics, p.Topic) { // a pattern no longer lists a deleted topic
			cursors[p.Topic] = append(cursors[p.Topic], c)
		}
	}
	ends, waiting, active := broker.Offsets{}, false, r.sub.Group == ""
	for name := range cursors {
		s, err := r.surveyTopic(ctx, newLedger(conn, r.who, name), cursors[name], ends)
		if err != nil && !moved(err) { // it may yet be created
			return nil, fmt.Errorf("topic %q: %w", name, err)
		}
		// A group has no shares before it has a topic.
		waiting, active = waiting || s.waiting, active || err == nil && !s.lock.standby
	}
	r.leases.SetAssigned(active && !waiting)
	return ends, r.pinFinished(ctx, conn)
}

func (r *reader) surveyTopic(ctx context.Context, book *ledger, cursors []*cursor, ends broker.Offsets) (share, error) {
	topic, missing := r.broker.describe(ctx, book.conn, book.topic)
	if missing != nil && !errors.Is(missing, broker.ErrUnknownTopic) {
		return share{}, missing
	}
	for _, c := range cursors {
		if err := r.inspect(ctx, book.conn, c, topic); err != nil {
			return share{}, err
		}
	}
	if missing != nil {
		delete(r.member.joined, book.topic)
		return share{}, missing
	}
	s, err := r.shareOf(ctx, book, topic)
	if err != nil {
		return s, err
	}
	for _, id := range s.ids {
		if p := book.partition(id); topic.has(p) { // or else it was added just now
			ends[p] = topic.Partitions[id].End
		}
	}
	for _, c := range cursors {
		if _, ours := ends[c.lease.Partition]; !ours {
			if err := r.handOver(ctx, book, topic, c, s); err != nil {
				return s, fmt.Errorf("partition %d: %w", c.lease.Partition.ID, err)
			}
		}
	}
	for _, id := range s.ids {
		p := book.partition(id)
		if c := r.cursors[p]; topic.has(p) && (c == nil || c.lease.Revoked()) {
			if err := r.grant(ctx, book, topic, id, s.lock.term); err != nil && !moved(err) {
				return s, fmt.Errorf("partition %d: %w", id, err)
			}
		}
		if c := r.cursors[p]; c != nil && topic.has(p) {
			c.pace.average = int(topic.Sizes[id])
			if r.single() && !r.lockOf(p.Topic).holds(c.term) { // it ran out during the grant
				r.leases.Revoke(p)
			}
		}
	}
	return s, nil
}

// shareOf returns the partitions of a topic that are the reader's now.
func (r *reader) shareOf(ctx context.Context, book *ledger, topic topicInfo) (s share, err error) {
	if r.who.Group {
		return r.memberShare(ctx, book.topic, topic.id)
	}
	if r.single() {
		if s.lock, err = r.claim(ctx, book.conn, book.topic, topic); err != nil || !s.lock.held() {
			s.waiting = !s.lock.answered
			return s, err
		}
	}
	for id := range int32(len(topic.Partitions)) {
		if discovery.Covers(r.sub, book.partition(id)) {
			s.ids = append(s.ids, id)
		}
	}
	return s, nil
}

// moved reports whether a partition has just left this reader, which the next survey finds.
func moved(err error) bool {
	return errors.Is(err, transport.ErrNotOwner) || errors.Is(err, broker.ErrUnknownTopic) || errors.Is(err, broker.ErrUnknownPartition)
}
