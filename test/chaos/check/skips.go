package check

import (
	"slices"

	"github.com/waybill-go/waybill/test/chaos/history"
)

// hub stands for all the waits, whichever process has them.
const hub = "the hub"

// work is a message, and the group, the follower or the hub that owes it.
type work struct {
	who string
	*message
}

// A skip is work that was left behind undone. Only the whole history tells whether that was right.
type skip struct {
	work
	at  eventNumber
	how string
}

func (c *checker) undone(w work) bool {
	switch w.who {
	case hub:
		return c.waiting(w.place.ID)
	case history.Awaiters:
		return w.place.ID.Rush() && !w.finishedBy(w.who)
	default:
		return !w.finishedBy(w.who)
	}
}

// notePassed notes that a position has moved past the work.
func (c *checker) notePassed(w work, how string) {
	if c.undone(w) {
		c.skips = append(c.skips, skip{w, c.now, how})
	}
}

// checkSkips allows a skip only inside an accepted gap. After ErrGap alone, a reader must stay where it is.
func (c *checker) checkSkips() {
	flagged := map[work]bool{}
	for _, s := range c.skips {
		ofLaterLog := slices.ContainsFunc(c.cuts, func(cut eventNumber) bool { return s.at < cut && cut < s.sentAt })
		switch {
		case ofLaterLog, c.accepted[s.work], flagged[s.work]:
			continue
		case c.undone(s.work):
			c.addFinding(Lost, "%s %s %s, and accepted no gap there", s.who, s.how, s.place)
		case s.cutBefore(s.at): // it was still being handled
			continue
		default:
			c.addFinding(EarlyCommit, "%s %s %s", s.who, s.how, s.place)
		}
		flagged[s.work] = true
	}
	for _, w := range c.outOfOrder {
		if !w.previous.cutBefore(w.sentAt) && !c.accepted[work{w.who, w.previous}] {
			c.addFinding(Reordered, "%s finished %s before %s", w.who, w.place, w.previous.place)
		}
	}
}
