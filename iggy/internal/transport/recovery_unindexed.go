package transport

import "context"

// endsInUnindexed reports whether a page that looks intact ends in unindexed messages.
//
// The server's check of a poll stops without an error at a partial message. If the unindexed messages
// before that are just as many as were asked for, the reply looks right.
func (r *recoveryReader) endsInUnindexed(ctx context.Context, page *Page, q Query) (bool, error) {
	if page.endsOnBoundary || r.server.isV09.Load() {
		return false, nil
	}
	if page.First.Offset > max(q.From, r.bounds.First) { // finding nothing before a partial message, the server went on to the next segment
		return true, nil
	}
	last := *page.First
	if n := len(page.Messages); n > 0 {
		last = offsetAndTimeOf(&page.Messages[n-1])
	}
	r.mu.Lock()
	if generation := r.conn.generation(); generation > r.generation {
		r.generation, r.firstEnd = generation, page.End
	}
	safe := page.First.Offset > r.firstEnd || last == r.lastIndexed
	r.mu.Unlock()
	if safe {
		return false, nil
	}
	// To save a request for each page of a backlog, a long page just leaves its last message to the
	// next poll. Unindexed messages then get through only if there are several, the page ends with the
	// last of them, and as many real messages are smaller than the partial one. The next poll then
	// finds that the log has changed.
	const long = 12
	if n := len(page.Messages); n >= long && !page.Full && page.lastOffset < page.End-1 {
		page.trim(0, n-1)
		return false, nil
	}
	_, unindexed, err := r.findUnindexed(ctx, last, true)
	if err == nil && !unindexed {
		r.mu.Lock()
		r.lastIndexed = last
		r.mu.Unlock()
	}
	return unindexed, err
}

// followsUnindexed reports whether the page has a message at the offset that came right after
// unindexed bytes.
func (p *Page) followsUnindexed(offset int64) bool {
	for i := range p.Messages {
		if p.Messages[i].Offset == offset && (i == 0 && p.resynced || i > 0 && p.Messages[i-1].Offset >= offset) {
			return true
		}
	}
	return false
}

// dropUnindexed removes the messages whose offsets are reused later in the page.
func (p *Page) dropUnindexed() {
	n := 0
	for i, m := range p.Messages {
		for n > 0 && p.Messages[n-1].Offset >= m.Offset {
			n--
		}
		p.Messages[n], p.ids[n] = m, p.ids[i]
		n++
	}
	p.trim(0, n)
}

// findUnindexed reports whether a message is an unindexed one whose offset another message has reused,
// and the offset at which those unindexed messages begin. checked says that the server has found the
// message whole.
//
// An unindexed message is older than the index entry that spans it. So unlike an indexed one, it shows
// up in a poll for later messages.
func (r *recoveryReader) findUnindexed(ctx context.Context, message OffsetAndTime, checked bool) (from int64, unindexed bool, err error) {
	page, err := r.conn.rawPoll(ctx, Anonymous, r.partition, Query{Count: 1, fromTime: message.Time + 1})
	switch first := page.First; {
	case isLogDamage(err):
	case err != nil || first == nil && !page.hasIndexEntries || first != nil && first.Offset > message.Offset && first.canFollow(OffsetAndTime{}):
		return 0, false, err
	}
	if page, err = r.firstEntryAt(ctx, message.Time+1); err != nil {
		return 0, false, err
	}
	if len(page.Messages) == 0 || page.resynced {
		// The entry begins with a partial message, which may be this one.
		if checked && !page.resynced {
			return 0, false, nil
		}
		if page.resynced && page.Messages[0].Offset > message.Offset+1 {
			return 0, false, nil
		}
		own, ok, err := r.batchStart(ctx, message)
		if own.resynced && !ok {
			return own.Messages[0].Offset, true, err
		}
		return message.Offset, !ok, err
	}
	from = page.Messages[0].Offset
	page.dropUnindexed()
	if from > message.Offset {
		return 0, false, nil
	}
	newest := offsetAndTimeOf(&page.Messages[len(page.Messages)-1])
	switch {
	case from == message.Offset && newest.Offset == from+1 && newest.Time > message.Time && offsetAndTimeOf(&page.Messages[0]) == message:
		// The message may be at an offset that the server skipped, which nothing has reused. The next
		// message decides.
		_, unindexed, err = r.findUnindexed(ctx, newest, false)
		return from, unindexed, err
	case newest == message:
		unindexed, err = r.confirmUnindexed(ctx, message)
		return from, unindexed, err
	}
	return from, true, nil
}

// confirmUnindexed rules out the other reason why a poll for later messages can show this one: while
// the server has messages in memory, a poll begins at the last index entry if no entry is later.
func (r *recoveryReader) confirmUnindexed(ctx context.Context, message OffsetAndTime) (bool, error) {
	again := func(page Page) bool { return len(page.Messages) > 0 && page.Messages[0].Offset <= message.Offset }
	page, err := r.pollByTime(ctx, Query{fromTime: message.Time + 1, Count: 2})
	if !again(page) {
		return false, err
	}
	if next := offsetAndTimeOf(&page.Messages[len(page.Messages)-1]); next.Offset == message.Offset+1 && next.Time > message.Time {
		page, err = r.firstEntryAt(ctx, next.Time-1)
		if err != nil || again(page) {
			return false, err
		}
		page, err = r.firstEntryAt(ctx, message.Time+1) // the next message is in another segment, or has just been written
	}
	return again(page), err
}
