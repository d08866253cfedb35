package transport

import (
	"context"
	"math"
	"sync"

	"github.com/waybill-go/waybill/broker"
)

// Iggy writes a batch to its log, and then the place where each message ends to its index. If a
// crash comes in between, 0.8 keeps the bytes that have no entry, and gives their offsets out again.
// These orphans then lie in front of the next message, under its entry, and a poll by offset that
// includes it fails. If the index was empty, the server also passes over one offset, after which
// each entry of the segment is out of step. A mender reads such a log as if it were whole.

// A mender works on one partition's log.
type mender struct {
	*tears
	server *Server
	conn   link
	p      broker.Partition
	bounds broker.Bounds
}

// tears is what is known of a partition's log. It only saves requests and counts time.
type tears struct {
	mu sync.Mutex
	// For connections that are no newer than era, no tear lies above end.
	era, end  int64
	vouched   Stamp // the last message found to be no orphan
	vigils    map[Stamp]vigil
	sifted    map[int64]int64 // the results of sift
	sought    map[int64]int64 // and of seek
	soughtEra int64
}

func (s *Server) mender(c link, p broker.Partition, bounds broker.Bounds) *mender {
	known, ok := s.tears.Load(p)
	if !ok {
		known, _ = s.tears.LoadOrStore(p, &tears{vigils: map[Stamp]vigil{}, sifted: map[int64]int64{}})
	}
	return &mender{known.(*tears), s, c, p, bounds}
}

// sound reports whether a reply shows no sign of a tear. Iggy 0.9 keeps no orphans, and may stop early.
func (s *Server) sound(page *Page, q Query) bool {
	return page.orderly(q) && (page.complete(q) || s.next.Load() && (page.last > q.From || !q.Overlap))
}

// poll implements Conn.Poll.
func (s *Server) poll(ctx context.Context, c link, who Consumer, p broker.Partition, q Query) (Page, error) {
	page, err := c.fetch(ctx, who, p, q)
	switch {
	case err != nil && !damaged(err):
		return Page{}, err
	case err == nil && s.sound(&page, q):
		if misled, err := s.mender(c, p, broker.Bounds{}).misled(ctx, &page, q); !misled {
			return page, err
		}
	case err == nil && page.seen == 0 && (who.Group || page.End > 1) && page.End <= max(q.From, 1):
		return page, nil // it is past the end, or another member's
	}
	bounds, err := BoundsOf(ctx, c, p)
	if err != nil || q.From >= bounds.End || bounds.First >= bounds.End {
		return Page{}, err
	}
	page, err = s.mender(c, p, bounds).poll(ctx, q)
	page.End = bounds.End
	return page, err
}

// poll answers a query with what lies before the next tear, or with that tear.
func (m *mender) poll(ctx context.Context, q Query) (Page, error) {
	page, err := m.read(ctx, q)
	if err != nil || page.First == nil || q.MaxBytes <= 0 {
		return page, err
	}
	if !q.Overlap || page.First.Offset > q.From {
		err = m.judge(ctx, &page)
		return page, err
	}
	if page.Torn = nil; len(page.Messages) > 0 || page.Cut || q.Count == 1 || q.From+1 == m.bounds.End {
		return page, nil
	}
	q.From, q.Count, q.Overlap = q.From+1, q.Count-1, false
	next, err := m.read(ctx, q)
	if err != nil || next.First == nil || next.First.Offset != q.From {
		return page, err
	}
	err = m.judge(ctx, &next)
	next.First = page.First
	return next, err
}

// read returns the messages at the front of the query, or else the tear that is there.
func (m *mender) read(ctx context.Context, q Query) (Page, error) {
	page, err := m.run(ctx, q)
	if err != nil || page.First != nil {
		return page, err
	}
	// The counters make First too high by one, until the restart after an offset was passed over.
	if q.From < m.bounds.First-1 {
		q.From, q.Overlap = m.bounds.First-1, false
		return m.read(ctx, q)
	}
	after, err := m.nextReadable(ctx, q.From)
	if err != nil {
		return Page{}, err
	}
	page = Page{First: &Stamp{Offset: q.From, Time: math.MaxInt64, Blank: true}, Torn: &Tear{To: m.bounds.End, Lost: true}}
	if after.First != nil {
		page.First.Time, page.Torn.To = after.First.Time, after.First.Offset
	}
	switch passed, err := m.passedOver(ctx, q.From, after); {
	case err != nil:
		return Page{}, err
	case passed:
		page.Torn = &Tear{To: q.From + 1}
	case q.From < m.bounds.First: // it has expired
		q.From, q.Overlap = m.bounds.First, false
		return m.read(ctx, q)
	}
	return page, nil
}

// run returns what can be read from the front of the query without a break. First is nil if nothing can.
func (m *mender) run(ctx context.Context, q Query) (Page, error) {
	one := q
	one.Count = 1
	front, err := m.plain(ctx, one)
	if damaged(err) || err == nil && front.First == nil {
		return m.salvage(ctx, q, hasCode(err, codeBadChecksum))
	}
	for q.Count = int(min(int64(q.Count), m.bounds.End-q.From)); err == nil && q.Count > 1; q.Count /= 2 {
		if page, err := m.plain(ctx, q); page.First != nil || err != nil && !damaged(err) {
			return page, err
		}
	}
	return front, err
}

// plain polls by offset. The page is empty unless it is sound.
func (m *mender) plain(ctx context.Context, q Query) (Page, error) {
	page, err := m.conn.fetch(ctx, Anyone, m.p, q)
	if err != nil || !m.server.sound(&page, q) {
		return Page{}, err
	}
	if misled, err := m.misled(ctx, &page, q); misled || err != nil {
		return Page{}, err
	}
	return page, nil
}

// nextReadable returns the stamp of the first message after an offset that has none.
// It lengthens its stride, since a machine's crash can leave thousands of entries without their bytes.
func (m *mender) nextReadable(ctx context.Context, blank int64) (found Page, err error) {
	for first, end := blank, m.bounds.End; blank+1 < end; {
		offset := min(blank+1+(blank-first)/4, (blank+end)/2)
		page, err := m.run(ctx, Query{From: offset, Count: 1})
		switch {
		case err != nil:
			return Page{}, err
		case page.First != nil:
			found, end = page, offset
		default:
			blank = offset
		}
	}
	return found, nil
}

// passedOver reports whether an offset is the first of a segment that is out of step, and so was never given out.
// The segment's first message is behind part of an orphan, or else the offset would show that orphan.
func (m *mender) passedOver(ctx context.Context, offset int64, after Page) (bool, error) {
	if after.First == nil || m.server.next.Load() {
		return false, nil
	}
	next := after.First.Offset
	if after.resumed {
		return next == offset+1, nil
	}
	if next != offset+2 { // as over HTTP, which can't show that message
		return false, nil
	}
	page, err := m.plain(ctx, Query{From: next, Count: 1})
	if damaged(err) {
		return true, nil
	}
	return page.First == nil, err
}

// scan visits the messages, with their IDs, and the tears from one offset to another, while visit returns true.
func (m *mender) scan(ctx context.Context, from, to int64, visit func(*Page) bool) error {
	for count := int64(4); from < to; count = min(2*count, maxSalvage) {
		page, err := m.read(ctx, Query{From: from, Count: int(min(count, to-from)), MaxBytes: 1 << 20, AtLeastOne: true, ids: true})
		if err != nil || page.First == nil || !visit(&page) {
			return err
		}
		if page.Torn != nil {
			from = page.Torn.To
		} else {
			from = page.Messages[len(page.Messages)-1].Offset + 1
		}
	}
	return nil
}

func stampOf(m *broker.Message) Stamp { return Stamp{Offset: m.Offset, Time: m.Time.UnixMicro()} }
