package transport

import (
	"context"
	"slices"

	"github.com/waybill-go/waybill/broker"
)

// seek returns a time at which a poll begins as near as can be before an offset, and that poll's first entry.
// The time is 0 if there is none.
func (m *mender) seek(ctx context.Context, offset int64) (since int64, entry Page, err error) {
	b := &bracket{offset: offset, since: earliest - 1, above: Stamp{Offset: m.bounds.End, Time: latest}}
	hint, known := m.recall(offset)
	if known && hint == 0 {
		return 0, Page{}, nil
	}
	if !known {
		hint, _ = m.recall(offset - 1)
	}
	if hint == 0 {
		before, err := m.plain(ctx, Query{From: max(offset-1, 0), Count: 1})
		if err != nil && !damaged(err) {
			return 0, Page{}, err
		}
		if before.First != nil {
			hint = before.First.Time + 1
		}
	}
	if hint != 0 {
		_, _, err = m.probe(ctx, b, hint)
	}
	if err == nil && !b.found {
		err = m.search(ctx, b)
	}
	ok := err == nil && len(b.entry.Messages) > 0
	if ok && b.entry.Messages[0].Offset == offset {
		// An entry whose bytes a machine's crash has lost comes to show other messages, or parts of them.
		_, ok, err = m.batchOf(ctx, stampOf(&b.entry.Messages[0]))
	}
	if err != nil {
		return 0, Page{}, err
	}
	if !ok {
		b.since = 0
	}
	m.remember(offset, b.since)
	return b.since, b.entry, nil
}

// recall returns what seek has found for an offset since the server last started.
func (m *mender) recall(offset int64) (since int64, known bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if era := m.conn.era(); era > m.soughtEra {
		m.soughtEra, m.sought = era, nil
	}
	since, known = m.sought[offset]
	return since, known
}

func (m *mender) remember(offset, since int64) {
	const limit = 256
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.sought == nil || len(m.sought) >= limit {
		m.sought = map[int64]int64{}
	}
	m.sought[offset] = since
}

// batchOf returns the first entry of a message's batch, if the index has that.
func (m *mender) batchOf(ctx context.Context, message Stamp) (entry Page, ok bool, err error) {
	entry, err = m.entry(ctx, max(message.Time-1, 1))
	return entry, slices.ContainsFunc(entry.Messages, func(first broker.Message) bool {
		return first.Offset <= message.Offset && first.Time.UnixMicro() == message.Time
	}), err
}

// blind reports whether an entry shows no message, as over HTTP if it begins with part of one.
func (p *Page) blind() bool { return p.indexed && len(p.Messages) == 0 }

// A bracket is the nearest times known at which a poll begins at or before an offset, and after it.
type bracket struct {
	offset int64
	since  int64
	entry  Page // at since
	above  Stamp
	found  bool // whether entry is the first of the offset's batch
}

// probe narrows b with the entry at a time. If that is before the offset it tries the next batch's too, which mostly ends the search.
func (m *mender) probe(ctx context.Context, b *bracket, since int64) (blind, below bool, err error) {
	for range 2 {
		entry, err := m.entry(ctx, since)
		switch {
		case err != nil || entry.blind():
			return !below, below, err
		case len(entry.Messages) == 0:
			b.above.Time, b.found = since, below
			return false, below, nil
		case entry.Messages[0].Offset > b.offset:
			b.above, b.found = Stamp{Offset: entry.Messages[0].Offset, Time: since}, below
			return false, below, nil
		}
		b.since, b.entry, below = since, entry, true
		next := entry.Messages[len(entry.Messages)-1].Time.UnixMicro() + 1
		if b.found = entry.Messages[0].Offset == b.offset; b.found || next <= since {
			break
		}
		since = next
	}
	return false, below, nil
}

// search is seek with nothing to go by.
func (m *mender) search(ctx context.Context, b *bracket) error {
	for {
		// If more than one offset may lie in a blind time, that may be two entries' with others between them.
		if err := m.bisect(ctx, b, b.since, b.above.Time, false); err != nil || b.found || b.above.Offset == b.offset+1 || b.since+1 >= b.above.Time {
			return err
		}
		between, err := m.sift(ctx, b.above.Time)
		if err != nil || between <= b.since {
			return err
		}
		if blind, _, err := m.probe(ctx, b, between); blind || err != nil {
			return err
		}
	}
}

// bisect narrows b between two times. A blind entry gives no direction, so the later half comes first, with afterBlind set.
func (m *mender) bisect(ctx context.Context, b *bracket, low, high int64, afterBlind bool) error {
	for low+1 < high && !b.found {
		middle := low + (high-low)/2
		switch blind, below, err := m.probe(ctx, b, middle); {
		case err != nil:
			return err
		case blind && afterBlind:
			low = middle
		case blind:
			if err := m.bisect(ctx, b, middle, min(high, b.above.Time), true); err != nil || b.since > middle {
				return err
			}
			high = middle
		case below:
			low, afterBlind = b.since, false
		default:
			high = middle
		}
	}
	return nil
}

// sift returns a time before another at which a poll isn't blind, or 0. Each step back is a sixty-fourth longer.
func (m *mender) sift(ctx context.Context, before int64) (since int64, err error) {
	m.mu.Lock()
	since, known := m.sifted[before]
	m.mu.Unlock()
	const aYear = 1 << 45
	for back := int64(minRestart); !known && since == 0 && back < aYear; back += back / 64 {
		page, err := m.entry(ctx, before-back)
		if err != nil {
			return 0, err
		}
		if !page.blind() {
			since = before - back
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sifted[before] = since
	return since, nil
}
