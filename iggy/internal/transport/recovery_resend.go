package transport

import (
	"context"
	"time"
)

// A resendWait is a reader's wait for a canary that fell into a hole to be sent again.
type resendWait struct {
	started    time.Time
	searchedTo int64 // the offset up to which the log has been searched for it
	found      bool
}

// resolveHole decides whether a page's hole has lost a message.
//
// The hole's last offset may be that of a canary, which its sender will resend. If the second copy is
// found, nothing was lost at that offset. Until it is found or overdue, the hole is removed from the
// page, so the reader polls again. Only time can end the wait, since the sender may have died.
func (r *recoveryReader) resolveHole(ctx context.Context, page *Page) error {
	hole := page.Hole
	if hole == nil || !hole.Lost {
		return nil
	}
	r.mu.Lock()
	key := OffsetAndTime{Offset: hole.To, Time: page.First.Time}
	w, known := r.resendWaits[key]
	r.mu.Unlock()
	if !known {
		w = resendWait{started: time.Now(), searchedTo: hole.To}
	}
	// The age of the message after the hole counts too. Otherwise each of a series of short runs would
	// start the wait again.
	const clockSkew = time.Minute
	overdue := time.Since(w.started) > r.server.Timeout || key.Time < time.Now().Add(-r.server.Timeout-clockSkew).UnixMicro()
	resend := newID(resendID, uint64(hole.To-1))
	err := r.scan(ctx, w.searchedTo, r.bounds.End, func(page *Page) bool {
		if w.found || len(page.Messages) == 0 {
			return !w.found
		}
		last := offsetAndTimeOf(&page.Messages[len(page.Messages)-1])
		late := last.Time-key.Time > r.server.Timeout.Microseconds()
		w.searchedTo, w.found, overdue = last.Offset+1, page.hasID(resend), overdue || late
		return !w.found && !late
	})
	r.mu.Lock()
	r.resendWaits[key] = w
	r.mu.Unlock()
	switch {
	case w.found && page.First.Offset == hole.To-1:
		hole.Lost = false
	case w.found:
		hole.To--
	case !overdue:
		page.Hole = nil
	}
	return err
}
