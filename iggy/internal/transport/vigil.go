package transport

import (
	"context"
	"time"
)

// A vigil is the wait for a message to be sent again.
type vigil struct {
	since    time.Time
	searched int64 // the offset up to which it hasn't been
	found    bool
}

// judge settles whether a page's tear has lost anything. Its last offset may be that of a
// trial, which its sender repeats. Until that is overdue, the page is left without news.
func (m *mender) judge(ctx context.Context, page *Page) error {
	tear := page.Torn
	if tear == nil || !tear.Lost {
		return nil
	}
	m.mu.Lock()
	key := Stamp{Offset: tear.To, Time: page.First.Time}
	v, known := m.vigils[key]
	m.mu.Unlock()
	if !known {
		v = vigil{since: time.Now(), searched: tear.To}
	}
	// The age of the next message counts too, or a series of short runs would each wait in vain.
	const clockSkew = time.Minute
	overdue := time.Since(v.since) > m.server.Timeout || key.Time < time.Now().Add(-m.server.Timeout-clockSkew).UnixMicro()
	repeat := newID(repeatID, uint64(tear.To-1))
	err := m.scan(ctx, v.searched, m.bounds.End, func(page *Page) bool {
		if v.found || len(page.Messages) == 0 {
			return !v.found
		}
		last := stampOf(&page.Messages[len(page.Messages)-1])
		late := last.Time-key.Time > m.server.Timeout.Microseconds()
		v.searched, v.found, overdue = last.Offset+1, page.find(repeat), overdue || late
		return !v.found && !late
	})
	m.mu.Lock()
	m.vigils[key] = v
	m.mu.Unlock()
	switch {
	case v.found && page.First.Offset == tear.To-1:
		tear.Lost = false
	case v.found:
		tear.To--
	case !overdue:
		page.Torn = nil
	}
	return err
}
