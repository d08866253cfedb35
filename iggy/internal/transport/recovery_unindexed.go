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
	cannotBeTorn := page.First.Offset > r.firstEnd || last == r.lastIndexed
	r.mu.Unlock()
	if cannotBeTorn {
		return false, nil
	}
	// The check below costs a request, which is too much for each page of a backlog. So a long page
	// just leaves its last message to the next poll.
	//
	// That misses one layout, which needs all three: several unindexed messages, a page that ends with
	// exactly the last of them, and as many real messages that are smaller than the partial one. The
	// next poll then finds that the log has changed.
	const longPage = 12 // a shorter page is checked, since dropping one message would cost it more
	if n := len(page.Messages); n >= longPage && !page.Full && page.lastOffset < page.End-1 {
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
// and the offset at which those unindexed messages begin. knownWhole says that the server has found the
// message whole.
//
// An unindexed message is older than the index entry that spans it. So unlike an indexed one, it shows
// up in a poll for later messages.
func (r *recoveryReader) findUnindexed(ctx context.Context, message OffsetAndTime, knownWhole bool) (from int64, unindexed bool, err error) {
	page, err := r.conn.rawPoll(ctx, Anonymous, r.partition, Query{Count: 1, fromTime: message.Time + 1})
	// A reply that shows damage proves nothing, so the slower search below must decide.
	if !isLogDamage(err) {
		nothingLater := page.First == nil && !page.hasIndexEntries
		onlyLater := page.First != nil && page.First.Offset > message.Offset && page.First.canFollow(OffsetAndTime{})
		if err != nil || nothingLater || onlyLater {
			return 0, false, err
		}
	}
	if page, err = r.firstEntryAt(ctx, message.Time+1); err != nil {
		return 0, false, err
	}
	if len(page.Messages) == 0 || page.resynced {
		// The entry begins with a partial message, which may be this one.
		if knownWhole && !page.resynced {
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
	startsEntry := offsetAndTimeOf(&page.Messages[0]) == message && from == message.Offset
	followedByOneNewer := newest.Offset == from+1 && newest.Time > message.Time
	switch {
	case startsEntry && followedByOneNewer:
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
	stillShowsMessage := func(page Page) bool { return len(page.Messages) > 0 && page.Messages[0].Offset <= message.Offset }
	page, err := r.pollByTime(ctx, Query{fromTime: message.Time + 1, Count: 2})
	if !stillShowsMessage(page) {
		return false, err
	}
	if next := offsetAndTimeOf(&page.Messages[len(page.Messages)-1]); next.Offset == message.Offset+1 && next.Time > message.Time {
		page, err = r.firstEntryAt(ctx, next.Time-1)
		if err != nil || stillShowsMessage(page) {
			return false, err
		}
		page, err = r.firstEntryAt(ctx, message.Time+1) // the next message is in another segment, or has just been written
	}
	return stillShowsMessage(page), err
}
