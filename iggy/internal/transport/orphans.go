package transport

import "context"

// misled reports whether a sound page ends in orphans. The server's check stops without an
// error at part of a message, and there may be just as many orphans before that as were asked for.
func (m *mender) misled(ctx context.Context, page *Page, q Query) (bool, error) {
	if page.whole || m.server.next.Load() {
		return false, nil
	}
	if page.First.Offset > max(q.From, m.bounds.First) { // with nothing before that, it goes on in the next segment
		return true, nil
	}
	last := *page.First
	if n := len(page.Messages); n > 0 {
		last = stampOf(&page.Messages[n-1])
	}
	m.mu.Lock()
	if era := m.conn.era(); era > m.era {
		m.era, m.end = era, page.End
	}
	safe := page.First.Offset > m.end || last == m.vouched
	m.mu.Unlock()
	if safe {
		return false, nil
	}
	// A backlog is spared the request: a long page leaves its last message to the next. More orphans than one pass only if
	// the page ends with the last of them, and as many messages are smaller than the part. The next poll then finds the log changed.
	const long = 12
	if n := len(page.Messages); n >= long && !page.Cut && page.last < page.End-1 {
		page.keep(0, n-1)
		return false, nil
	}
	_, orphan, err := m.orphansFrom(ctx, last, true)
	if err == nil && !orphan {
		m.mu.Lock()
		m.vouched = last
		m.mu.Unlock()
	}
	return orphan, err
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

// orphansFrom reports whether a message is an orphan whose offset is another's, and where such orphans begin.
// An orphan is older than the entry that it lies under, so a poll for what is later shows it again.
// checked says that the server has found the message whole.
func (m *mender) orphansFrom(ctx context.Context, message Stamp, checked bool) (from int64, orphan bool, err error) {
	page, err := m.conn.fetch(ctx, Anyone, m.p, Query{Count: 1, since: message.Time + 1})
	switch first := page.First; {
	case damaged(err):
	case err != nil || first == nil && !page.indexed || first != nil && first.Offset > message.Offset && first.follows(Stamp{}):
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
