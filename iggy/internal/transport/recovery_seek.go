package transport

import (
	"context"
	"slices"

	"github.com/waybill-go/waybill/broker"
)

// seekTime translates an offset into a time to poll from. It returns the time at which a poll begins
// closest before or at the offset, and that poll's first entry. The time is 0 if there is none.
func (r *recoveryReader) seekTime(ctx context.Context, offset int64) (fromTime int64, entry Page, err error) {
	s := &timeSearch{offset: offset, fromTime: minValidTime - 1, above: OffsetAndTime{Offset: r.bounds.End, Time: maxValidTime}}
	hint, known := r.cachedSeek(offset)
	if known && hint == 0 {
		return 0, Page{}, nil
	}
	if !known {
		hint, _ = r.cachedSeek(offset - 1)
	}
	if hint == 0 {
		before, err := r.pollByOffset(ctx, Query{From: max(offset-1, 0), Count: 1})
		if err != nil && !isLogDamage(err) {
			return 0, Page{}, err
		}
		if before.First != nil {
			hint = before.First.Time + 1
		}
	}
	if hint != 0 {
		_, _, err = r.narrow(ctx, s, hint)
	}
	if err == nil && !s.found {
		err = r.search(ctx, s)
	}
	ok := err == nil && len(s.entry.Messages) > 0
	if ok && s.entry.Messages[0].Offset == offset {
		// If a crash of the machine lost an entry's bytes, the entry now points at other messages or
		// parts of them. Check that this message is the entry's own.
		_, ok, err = r.batchStart(ctx, offsetAndTimeOf(&s.entry.Messages[0]))
	}
	if err != nil {
		return 0, Page{}, err
	}
	if !ok {
		s.fromTime = 0
	}
	r.cacheSeek(offset, s.fromTime)
	return s.fromTime, s.entry, nil
}

// cachedSeek returns what seekTime has found for an offset since the server last started.
func (r *recoveryReader) cachedSeek(offset int64) (fromTime int64, known bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if generation := r.conn.generation(); generation > r.seekGeneration {
		r.seekGeneration, r.seekResults = generation, nil
	}
	fromTime, known = r.seekResults[offset]
	return fromTime, known
}

func (r *recoveryReader) cacheSeek(offset, fromTime int64) {
	const limit = 256
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.seekResults == nil || len(r.seekResults) >= limit {
		r.seekResults = map[int64]int64{}
	}
	r.seekResults[offset] = fromTime
}

// batchStart returns the first index entry of a message's batch. ok is false if the index has no such
// batch.
func (r *recoveryReader) batchStart(ctx context.Context, message OffsetAndTime) (entry Page, ok bool, err error) {
	entry, err = r.firstEntryAt(ctx, max(message.Time-1, 1))
	return entry, slices.ContainsFunc(entry.Messages, func(first broker.Message) bool {
		return first.Offset <= message.Offset && first.Time.UnixMicro() == message.Time
	}), err
}

// opaque reports whether the server found an index entry but showed no message for it. That happens
// over HTTP when the entry begins with a partial message.
func (p *Page) opaque() bool { return p.hasIndexEntries && len(p.Messages) == 0 }

// A timeSearch is the state of a binary search for the time at which a poll reaches an offset.
type timeSearch struct {
	offset int64
	// fromTime is the latest time known at which a poll begins at or before the offset.
	fromTime int64
	entry    Page // that poll's first entry
	// above has the earliest time known at which a poll begins after the offset.
	above OffsetAndTime
	found bool // whether entry is the first of the offset's batch
}

// narrow polls at one time, and narrows the search with the entry that it finds. below says that the
// entry is at or before the offset. It then tries the next batch too, which usually ends the search.
func (r *recoveryReader) narrow(ctx context.Context, s *timeSearch, fromTime int64) (opaque, below bool, err error) {
	for range 2 {
		entry, err := r.firstEntryAt(ctx, fromTime)
		switch {
		case err != nil || entry.opaque():
			return !below, below, err
		case len(entry.Messages) == 0:
			s.above.Time, s.found = fromTime, below
			return false, below, nil
		case entry.Messages[0].Offset > s.offset:
			s.above, s.found = OffsetAndTime{Offset: entry.Messages[0].Offset, Time: fromTime}, below
			return false, below, nil
		}
		s.fromTime, s.entry, below = fromTime, entry, true
		next := entry.Messages[len(entry.Messages)-1].Time.UnixMicro() + 1
		s.found = entry.Messages[0].Offset == s.offset
		if s.found || next <= fromTime {
			break
		}
		fromTime = next
	}
	return false, below, nil
}

// search finds the time for seekTime when no hint has led to it.
func (r *recoveryReader) search(ctx context.Context, s *timeSearch) error {
	for {
		// An opaque range of times with room for several offsets may be two opaque entries with
		// readable ones between them, so look for those.
		if err := r.bisect(ctx, s, s.fromTime, s.above.Time, false); err != nil || s.found || s.above.Offset == s.offset+1 || s.fromTime+1 >= s.above.Time {
			return err
		}
		between, err := r.findVisibleTime(ctx, s.above.Time)
		if err != nil || between <= s.fromTime {
			return err
		}
		if opaque, _, err := r.narrow(ctx, s, between); opaque || err != nil {
			return err
		}
	}
}

// bisect narrows the search between two times. An opaque entry doesn't tell which half to take, so the
// later half is searched first, with afterOpaque set, and then the earlier.
func (r *recoveryReader) bisect(ctx context.Context, s *timeSearch, low, high int64, afterOpaque bool) error {
	for low+1 < high && !s.found {
		middle := low + (high-low)/2
		switch opaque, below, err := r.narrow(ctx, s, middle); {
		case err != nil:
			return err
		case opaque && afterOpaque:
			low = middle
		case opaque:
			if err := r.bisect(ctx, s, middle, min(high, s.above.Time), true); err != nil || s.fromTime > middle {
				return err
			}
			high = middle
		case below:
			low, afterOpaque = s.fromTime, false
		default:
			high = middle
		}
	}
	return nil
}

// findVisibleTime goes back from a time until a poll's first entry isn't opaque, and returns that
// time, or 0. Each try goes back a sixty-fourth further than the last.
func (r *recoveryReader) findVisibleTime(ctx context.Context, before int64) (fromTime int64, err error) {
	r.mu.Lock()
	fromTime, known := r.visibleTimes[before]
	r.mu.Unlock()
	const aYear = 1 << 45
	for back := int64(minRestartMicros); !known && fromTime == 0 && back < aYear; back += back / 64 {
		page, err := r.firstEntryAt(ctx, before-back)
		if err != nil {
			return 0, err
		}
		if !page.opaque() {
			fromTime = before - back
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.visibleTimes[before] = fromTime
	return fromTime, nil
}
