package transport

import (
	"context"
	"math"
	"sync"

	"github.com/waybill-go/waybill/broker"
)

// A recoveryReader reads one partition's log as if it had no torn writes. The package comment
// describes those. One is made for each poll or check, and uses the caller's connection.
type recoveryReader struct {
	*recoveryCache
	server    *Server
	conn      rawConn
	partition broker.Partition
	bounds    broker.Bounds
}

// A recoveryCache holds what a partition's recoveryReaders have found out. It only saves requests and
// keeps track of waiting times.
type recoveryCache struct {
	mu sync.Mutex
	// generation and firstEnd say that no torn write lies above firstEnd, which is the end that the
	// generation's first poll showed.
	generation, firstEnd int64
	lastIndexed          OffsetAndTime // the last message that was confirmed to be indexed
	resendWaits          map[OffsetAndTime]resendWait
	visibleTimes         map[int64]int64 // the results of findVisibleTime
	seekResults          map[int64]int64 // the results of seekTime, by offset
	seekGeneration       int64
}

func (s *Server) newRecoveryReader(c rawConn, p broker.Partition, bounds broker.Bounds) *recoveryReader {
	known, ok := s.recoveryCaches.Load(p)
	if !ok {
		known, _ = s.recoveryCaches.LoadOrStore(p, &recoveryCache{resendWaits: map[OffsetAndTime]resendWait{}, visibleTimes: map[int64]int64{}})
	}
	return &recoveryReader{known.(*recoveryCache), s, c, p, bounds}
}

// looksIntact reports whether a reply shows no sign of a torn write. Iggy 0.9 keeps no unindexed
// messages, and may return fewer messages than it has.
func (s *Server) looksIntact(page *Page, q Query) bool {
	return page.inOrder(q) && (page.complete(q) || s.isV09.Load() && (page.lastOffset > q.From || !q.SkipFrom))
}

// pollWithRecovery implements Conn.Poll for both transports. It polls by offset, and falls back on a
// recoveryReader if the reply looks wrong.
func (s *Server) pollWithRecovery(ctx context.Context, c rawConn, consumer Consumer, p broker.Partition, q Query) (Page, error) {
	page, err := c.rawPoll(ctx, consumer, p, q)
	switch {
	case err != nil && !isLogDamage(err):
		return Page{}, err
	case err == nil && s.looksIntact(&page, q):
		if unindexed, err := s.newRecoveryReader(c, p, broker.Bounds{}).endsInUnindexed(ctx, &page, q); !unindexed {
			return page, err
		}
	case err == nil && page.seenCount == 0 && (consumer.Group || page.End > 1) && page.End <= max(q.From, 1):
		return page, nil // the offset is past the end, or the partition is another member's
	}
	bounds, err := BoundsOf(ctx, c, p)
	if err != nil || q.From >= bounds.End || bounds.First >= bounds.End {
		return Page{}, err
	}
	page, err = s.newRecoveryReader(c, p, bounds).poll(ctx, q)
	page.End = bounds.End
	return page, err
}

// poll answers a query with the messages before the next hole, or with that hole.
func (r *recoveryReader) poll(ctx context.Context, q Query) (Page, error) {
	page, err := r.readOrHole(ctx, q)
	if err != nil || page.First == nil || q.MaxBytes <= 0 {
		return page, err
	}
	if !q.SkipFrom || page.First.Offset > q.From {
		err = r.resolveHole(ctx, &page)
		return page, err
	}
	page.Hole = nil
	if len(page.Messages) > 0 || page.Full || q.Count == 1 || q.From+1 == r.bounds.End {
		return page, nil
	}
	q.From, q.Count, q.SkipFrom = q.From+1, q.Count-1, false
	next, err := r.readOrHole(ctx, q)
	if err != nil || next.First == nil || next.First.Offset != q.From {
		return page, err
	}
	err = r.resolveHole(ctx, &next)
	next.First = page.First
	return next, err
}

// readOrHole returns the messages at the start of the query, or else the hole that is there.
func (r *recoveryReader) readOrHole(ctx context.Context, q Query) (Page, error) {
	page, err := r.readContiguous(ctx, q)
	if err != nil || page.First != nil {
		return page, err
	}
	// After the server has skipped an offset, bounds.First is too high by one until the next restart.
	if q.From < r.bounds.First-1 {
		q.From, q.SkipFrom = r.bounds.First-1, false
		return r.readOrHole(ctx, q)
	}
	after, err := r.nextReadable(ctx, q.From)
	if err != nil {
		return Page{}, err
	}
	page = Page{First: &OffsetAndTime{Offset: q.From, Time: math.MaxInt64, Missing: true}, Hole: &Hole{To: r.bounds.End, Lost: true}}
	if after.First != nil {
		page.First.Time, page.Hole.To = after.First.Time, after.First.Offset
	}
	switch skipped, err := r.serverSkipped(ctx, q.From, after); {
	case err != nil:
		return Page{}, err
	case skipped:
		page.Hole = &Hole{To: q.From + 1}
	case q.From < r.bounds.First: // retention has deleted it
		q.From, q.SkipFrom = r.bounds.First, false
		return r.readOrHole(ctx, q)
	}
	return page, nil
}

// readContiguous returns the consecutive messages that can be read from q.From on, by offset if
// possible and otherwise by time. Page.First is nil if there are none.
func (r *recoveryReader) readContiguous(ctx context.Context, q Query) (Page, error) {
	one := q
	one.Count = 1
	front, err := r.pollByOffset(ctx, one)
	if isLogDamage(err) || err == nil && front.First == nil {
		return r.readByTime(ctx, q, hasCode(err, codeBadChecksum))
	}
	for q.Count = int(min(int64(q.Count), r.bounds.End-q.From)); err == nil && q.Count > 1; q.Count /= 2 {
		if page, err := r.pollByOffset(ctx, q); page.First != nil || err != nil && !isLogDamage(err) {
			return page, err
		}
	}
	return front, err
}

// pollByOffset makes an ordinary poll. It returns an empty page if the reply shows a torn write.
func (r *recoveryReader) pollByOffset(ctx context.Context, q Query) (Page, error) {
	page, err := r.conn.rawPoll(ctx, Anonymous, r.partition, q)
	if err != nil || !r.server.looksIntact(&page, q) {
		return Page{}, err
	}
	if unindexed, err := r.endsInUnindexed(ctx, &page, q); unindexed || err != nil {
		return Page{}, err
	}
	return page, nil
}

// nextReadable finds the first message after an unreadable offset, and returns it as Page.First. Its
// steps grow, because a crash of the machine can leave thousands of index entries without their bytes.
func (r *recoveryReader) nextReadable(ctx context.Context, unreadable int64) (found Page, err error) {
	for first, end := unreadable, r.bounds.End; unreadable+1 < end; {
		offset := min(unreadable+1+(unreadable-first)/4, (unreadable+end)/2)
		page, err := r.readContiguous(ctx, Query{From: offset, Count: 1})
		switch {
		case err != nil:
			return Page{}, err
		case page.First != nil:
			found, end = page, offset
		default:
			unreadable = offset
		}
	}
	return found, nil
}

// serverSkipped reports whether an unreadable offset was never given to a message, because the server
// skipped it at the start of a segment. after is the next readable message.
//
// Such an offset is unreadable only if the segment's first message lies behind a partial one.
// Otherwise a poll would show an unindexed message there.
func (r *recoveryReader) serverSkipped(ctx context.Context, offset int64, after Page) (bool, error) {
	if after.First == nil || r.server.isV09.Load() {
		return false, nil
	}
	next := after.First.Offset
	if after.resynced {
		return next == offset+1, nil
	}
	if next != offset+2 { // over HTTP the message behind the partial one is unreadable too
		return false, nil
	}
	page, err := r.pollByOffset(ctx, Query{From: next, Count: 1})
	if isLogDamage(err) {
		return true, nil
	}
	return page.First == nil, err
}

// scan calls visit for the messages, with their IDs, and for the holes from one offset up to another,
// until visit returns false.
func (r *recoveryReader) scan(ctx context.Context, from, to int64, visit func(*Page) bool) error {
	for count := int64(4); from < to; count = min(2*count, maxCountByTime) {
		page, err := r.readOrHole(ctx, Query{From: from, Count: int(min(count, to-from)), MaxBytes: 1 << 20, AtLeastOne: true, wantIDs: true})
		if err != nil || page.First == nil || !visit(&page) {
			return err
		}
		if page.Hole != nil {
			from = page.Hole.To
		} else {
			from = page.Messages[len(page.Messages)-1].Offset + 1
		}
	}
	return nil
}

func offsetAndTimeOf(m *broker.Message) OffsetAndTime {
	return OffsetAndTime{Offset: m.Offset, Time: m.Time.UnixMicro()}
}
