package transport

import "context"

// Iggy 0.8 doesn't check what it reads for a poll by time. Such a poll begins at the first entry of
// the first batch that is later, and has all the bytes of its entries: the orphans, and then the messages.

const (
	// maxSalvage is the most messages to read by time at once.
	maxSalvage = 1024
	// salvageBytes has room for the largest batch behind the orphans of another.
	salvageBytes = 160 << 20
	// minRestart is less than the microseconds that a server takes to start again.
	minRestart = 10_000
	// A time in microseconds outside the years 2005 to 2255, or a higher offset, is from bytes that are no header.
	earliest, latest = 1 << 50, 1 << 53
	maxOffset        = 1 << 48
)

// salvage reads by time what a poll by offset fails on. corrupt says that that found a wrong checksum.
func (m *mender) salvage(ctx context.Context, q Query, corrupt bool) (Page, error) {
	if m.server.next.Load() {
		return Page{}, nil
	}
	since, page, err := m.seek(ctx, q.From)
	if err != nil || since == 0 {
		return Page{}, err
	}
	// A message behind orphans is read alone, so that the server checks those after it.
	if !page.afterOrphans(q.From) {
		if corrupt {
			return Page{}, nil
		}
		wider := Query{since: since, Count: int(q.From-page.Messages[0].Offset) + min(q.Count, maxSalvage)}
		if page.resumed {
			wider.resumeAt = new(stampOf(&page.Messages[0]))
		}
		if page, err = m.unchecked(ctx, wider); err != nil {
			return Page{}, err
		}
	}
	page.dropOrphans()
	// Orphans that nothing has replaced are followed by a restart, or end the reply.
	for i := 0; i < len(page.Messages); i++ {
		stamp := stampOf(&page.Messages[i])
		if i+1 < len(page.Messages) && (stamp.Offset < q.From || page.Messages[i+1].Time.UnixMicro()-stamp.Time < minRestart) {
			continue
		}
		from, orphans, err := m.orphansFrom(ctx, stamp, false)
		if err != nil {
			return Page{}, err
		}
		if orphans {
			page.keep(0, int(min(max(from-page.Messages[0].Offset, 0), int64(i))))
			i = max(len(page.Messages)-2, -1) // on to the new last one
		}
	}
	return m.answer(page, q), nil
}

// answer cuts a run of messages to the query.
func (m *mender) answer(page Page, q Query) Page {
	if len(page.Messages) == 0 {
		return Page{}
	}
	start := int(q.From - page.Messages[0].Offset)
	if start < 0 || start >= len(page.Messages) {
		return Page{}
	}
	page.keep(start, min(start+q.Count, len(page.Messages)))
	page.First, page.Cut = new(stampOf(&page.Messages[0])), false
	// HTTP can't show a message that lies behind part of another, so its sender has sent it again, or hasn't called it stored.
	if page.resumed && page.ids[0].readBack() {
		page.First.Blank = true
		return Page{First: page.First, Torn: &Tear{To: q.From + 1}, resumed: true}
	}
	start, end := 0, 0
	if q.skips(q.From) {
		start, end = 1, 1
	}
	for size := 0; end < len(page.Messages) && q.MaxBytes > 0; end++ {
		if size += messageHeaderSize + page.Messages[end].Size(); size > q.MaxBytes && (end > start || !q.AtLeastOne) {
			page.Cut = true
			break
		}
	}
	last := stampOf(&page.Messages[max(end-1, 0)])
	m.remember(last.Offset, last.Time-1)
	resumed := page.resumed
	page.keep(start, end)
	page.resumed = resumed
	return page
}

// entry returns what lies under the first entry of a poll by time.
func (m *mender) entry(ctx context.Context, since int64) (Page, error) {
	return m.unchecked(ctx, Query{since: since, Count: 1})
}

// unchecked polls by time, and keeps the messages up to the first that can't be one.
func (m *mender) unchecked(ctx context.Context, q Query) (Page, error) {
	q.MaxBytes, q.AtLeastOne, q.ids = salvageBytes, true, true
	page, err := m.conn.fetch(ctx, Anyone, m.p, q)
	if err != nil {
		return Page{}, err
	}
	n := 0
	for before := (Stamp{}); n < len(page.Messages); n++ {
		stamp := stampOf(&page.Messages[n])
		if !stamp.follows(before) {
			break
		}
		before = stamp
	}
	page.keep(0, n)
	return page, nil
}

// follows reports whether a message can lie behind another in a log's bytes, or at their front if before is zero.
func (s Stamp) follows(before Stamp) bool {
	switch {
	case s.Offset < 0 || s.Offset > maxOffset || s.Time < earliest || s.Time >= latest:
		return false
	case before.Time == 0 || s.Offset == before.Offset+1:
		return s.Time >= before.Time
	}
	return s.Offset <= before.Offset && s.Time > before.Time
}
