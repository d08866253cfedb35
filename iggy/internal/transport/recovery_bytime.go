package transport

import "context"

// Iggy 0.8 doesn't check the bytes that it returns for a poll by time. Such a poll begins at the first
// index entry of the first batch after that time. It returns all the bytes that its entries span,
// including unindexed messages.

const (
	// maxCountByTime is the most messages to read by time at once.
	maxCountByTime = 1024
	// maxBytesByTime has room for the largest batch, behind the unindexed messages of another such
	// batch.
	maxBytesByTime = 160 << 20
	// minRestartMicros is less than the time that a server takes to restart.
	minRestartMicros = 10_000
	// A header is garbage if its time, in microseconds, is outside the years 2005 to 2255, or its
	// offset is higher than maxValidOffset.
	minValidTime, maxValidTime = 1 << 50, 1 << 53
	maxValidOffset             = 1 << 48
)

// readByTime reads the messages on which a poll by offset has failed. corrupt says that that poll
// found a wrong checksum.
func (r *recoveryReader) readByTime(ctx context.Context, q Query, corrupt bool) (Page, error) {
	if r.server.isV09.Load() {
		return Page{}, nil
	}
	fromTime, page, err := r.seekTime(ctx, q.From)
	if err != nil || fromTime == 0 {
		return Page{}, err
	}
	// A message right behind unindexed ones is returned alone, so that those after it are polled by
	// offset, which checks them.
	if !page.followsUnindexed(q.From) {
		if corrupt {
			return Page{}, nil
		}
		wider := Query{fromTime: fromTime, Count: int(q.From-page.Messages[0].Offset) + min(q.Count, maxCountByTime)}
		if page.resynced {
			wider.resyncAt = new(offsetAndTimeOf(&page.Messages[0]))
		}
		if page, err = r.pollByTime(ctx, wider); err != nil {
			return Page{}, err
		}
	}
	page.dropUnindexed()
	// Some unindexed messages may remain, if the messages that reuse their offsets aren't in this
	// reply. The last of them is followed by a restart or ends the reply, so only such messages are
	// checked.
	for i := 0; i < len(page.Messages); i++ {
		pos := offsetAndTimeOf(&page.Messages[i])
		if i+1 < len(page.Messages) && (pos.Offset < q.From || page.Messages[i+1].Time.UnixMicro()-pos.Time < minRestartMicros) {
			continue
		}
		from, unindexed, err := r.findUnindexed(ctx, pos, false)
		if err != nil {
			return Page{}, err
		}
		if unindexed {
			page.trim(0, int(min(max(from-page.Messages[0].Offset, 0), int64(i))))
			i = max(len(page.Messages)-2, -1) // check the new last message next
		}
	}
	return r.fitToQuery(page, q), nil
}

// fitToQuery cuts a page of consecutive messages down to what the query asks for.
func (r *recoveryReader) fitToQuery(page Page, q Query) Page {
	if len(page.Messages) == 0 {
		return Page{}
	}
	start := int(q.From - page.Messages[0].Offset)
	if start < 0 || start >= len(page.Messages) {
		return Page{}
	}
	page.trim(start, min(start+q.Count, len(page.Messages)))
	page.First, page.Full = new(offsetAndTimeOf(&page.Messages[0])), false
	// HTTP can't read a message behind a partial one. So its sender has either resent it or not
	// reported it as stored, and TCP readers must skip it too.
	if page.resynced && page.ids[0].isReadBack() {
		page.First.Missing = true
		return Page{First: page.First, Hole: &Hole{To: q.From + 1}, resynced: true}
	}
	start, end := 0, 0
	if q.skips(q.From) {
		start, end = 1, 1
	}
	for size := 0; end < len(page.Messages) && q.MaxBytes > 0; end++ {
		size += messageHeaderSize + page.Messages[end].Size()
		if size > q.MaxBytes && (end > start || !q.AtLeastOne) {
			page.Full = true
			break
		}
	}
	last := offsetAndTimeOf(&page.Messages[max(end-1, 0)])
	r.cacheSeek(last.Offset, last.Time-1)
	resynced := page.resynced
	page.trim(start, end)
	page.resynced = resynced
	return page
}

// firstEntryAt returns the messages that the first index entry of a poll by time spans.
func (r *recoveryReader) firstEntryAt(ctx context.Context, fromTime int64) (Page, error) {
	return r.pollByTime(ctx, Query{fromTime: fromTime, Count: 1})
}

// pollByTime polls by time, and keeps the messages before the first one whose header is garbage.
func (r *recoveryReader) pollByTime(ctx context.Context, q Query) (Page, error) {
	q.MaxBytes, q.AtLeastOne, q.wantIDs = maxBytesByTime, true, true
	page, err := r.conn.rawPoll(ctx, Anonymous, r.partition, q)
	if err != nil {
		return Page{}, err
	}
	n := 0
	for before := (OffsetAndTime{}); n < len(page.Messages); n++ {
		pos := offsetAndTimeOf(&page.Messages[n])
		if !pos.canFollow(before) {
			break
		}
		before = pos
	}
	page.trim(0, n)
	return page, nil
}

// canFollow reports whether a message can come right after another in a log file, or first if before
// is zero. It either has the next offset, or reuses an offset at a later time.
func (s OffsetAndTime) canFollow(before OffsetAndTime) bool {
	switch {
	case s.Offset < 0 || s.Offset > maxValidOffset || s.Time < minValidTime || s.Time >= maxValidTime:
		return false
	case before.Time == 0 || s.Offset == before.Offset+1:
		return s.Time >= before.Time
	}
	return s.Offset <= before.Offset && s.Time > before.Time
}
