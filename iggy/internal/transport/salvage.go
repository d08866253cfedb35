package transport

import (
	"context"
	"slices"
)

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
	for size := 0; end < len(page.Messages) && q.MaxBytes > 0 && !page.Cut; end++ {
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

// afterOrphans reports whether the page has a message at the offset that lay behind others' bytes.
func (p *Page) afterOrphans(offset int64) bool {
	for i := range p.Messages {
		if p.Messages[i].Offset == offset && (i == 0 && p.resumed || i > 0 && p.Messages[i-1].Offset >= offset) {
			return true
		}
	}
	return false
}

// dropOrphans removes the messages whose offsets were given out again.
func (p *Page) dropOrphans() {
	n := 0
	for i, m := range p.Messages {
		for n > 0 && p.Messages[n-1].Offset >= m.Offset {
			n--
		}
		p.Messages[n], p.ids[n] = m, p.ids[i]
		n++
	}
	p.keep(0, n)
}

func (p *Page) find(id messageID) bool { return slices.Contains(p.ids, id) }

// orphansFrom reports whether a message is an orphan whose offset is another's, and where such orphans begin.
// An orphan is older than the entry that it lies under, so a poll for what is later shows it again.
// checked says that the server has found the message whole.
func (m *mender) orphansFrom(ctx context.Context, message Stamp, checked bool) (from int64, orphan bool, err error) {
	page, err := m.conn.fetch(ctx, Anyone, m.p, Query{Count: 1, since: message.Time + 1})
	if err != nil && !damaged(err) || err == nil && (!page.indexed && page.First == nil || page.First != nil && page.First.Offset == message.Offset+1) {
		return 0, false, err
	}
	if page, err = m.entry(ctx, message.Time+1); err != nil {
		return 0, false, err
	}
	if len(page.Messages) == 0 || page.resumed {
		// The entry begins with part of a message, which may be this one.
		if checked && !page.resumed {
			return 0, false, nil
		}
		if page.resumed && page.Messages[0].Offset > message.Offset+1 {
			return 0, false, nil
		}
		own, ok, err := m.batchOf(ctx, message)
		if own.resumed && !ok {
			return own.Messages[0].Offset, true, err
		}
		return message.Offset, !ok, err
	}
	from = page.Messages[0].Offset
	if page.dropOrphans(); from > message.Offset {
		return 0, false, nil
	}
	newest := stampOf(&page.Messages[len(page.Messages)-1])
	switch {
	case from == message.Offset && newest.Offset == from+1 && newest.Time > message.Time && stampOf(&page.Messages[0]) == message:
		// It may be at the offset that the server has passed over.
		_, orphan, err = m.orphansFrom(ctx, newest, false)
		return from, orphan, err
	case newest == message:
		orphan, err = m.showsAgain(ctx, message)
		return from, orphan, err
	}
	return from, true, nil
}

// showsAgain rules out the other cause for which a poll for what is later shows a message: while
// the server has messages in memory, it begins at its last entry if none is later.
func (m *mender) showsAgain(ctx context.Context, message Stamp) (bool, error) {
	again := func(page Page) bool { return len(page.Messages) > 0 && page.Messages[0].Offset <= message.Offset }
	page, err := m.unchecked(ctx, Query{since: message.Time + 1, Count: 2})
	if !again(page) {
		return false, err
	}
	if next := stampOf(&page.Messages[len(page.Messages)-1]); next.Offset == message.Offset+1 && next.Time > message.Time {
		if page, err = m.entry(ctx, next.Time-1); err != nil || again(page) {
			return false, err
		}
		page, err = m.entry(ctx, message.Time+1) // the next is in another segment, or has just been written
	}
	return again(page), err
}
