package check

import (
	"maps"
	"slices"

	"github.com/waybill-go/waybill/test/chaos/history"
)

// checkDurable judges a run of durable waits.
func checkDurable(run Run) Report {
	c := &durableChecker{
		Report: Report{Counts: Counts{}, Found: map[Anomaly]*Finding{}},
		waits:  map[history.ID]*durableWait{}, replies: map[history.ID]*reply{},
	}
	c.readLog(run.Orders, false, run.Waits.Timestamps)
	c.readLog(run.Copies, true, run.Waits.Timestamps)
	c.readHistory(run)
	c.readNotes(run.Waits.Notes)
	for _, id := range slices.Sorted(maps.Keys(c.waits)) {
		if w := c.waits[id]; c.checkEndsOnce(w) {
			c.checkEnd(w)
			c.checkLate(w)
			c.countCases(w)
		}
	}
	c.checkNoneParked(run.Waits.Parked, run.Waits.Held)
	c.checkMinimum(run.Minimum)
	return c.Report
}

// checkEndsOnce reports whether the wait has one end to judge. Its note says whether
// it was committed, also where its starter never learnt that.
func (c *durableChecker) checkEndsOnce(w *durableWait) bool {
	switch {
	case w.start == nil && len(w.ends)+len(w.late) > 0:
		c.addFinding(PhantomWait, "%d wasn't committed (its outcome was %q), and has %+v", w.id, w.outcome, slices.Concat(w.ends, w.late))
	case w.start == nil && w.outcome == history.Done:
		c.addFinding(Lost, "%d was committed, and the database has lost it", w.id)
	case w.start == nil:
		if w.outcome == history.RolledBack && len(w.replies) > 0 {
			c.Counts[AnsweredRollbacks]++
		}
	case w.outcome == history.RolledBack || w.outcome == history.Failed:
		c.addFinding(PhantomWait, "%d was started, and its outcome was %q", w.id, w.outcome)
	case len(w.ends) == 0:
		c.addFinding(NeverEnded, "%d has the deadline %d, and the replies %s", w.id, w.deadline(), w.replies)
	case len(w.ends) > 1:
		c.addFinding(EndedTwice, "%+v", w.ends)
	default:
		return true
	}
	return false
}

func (c *durableChecker) checkEnd(w *durableWait) {
	end, deadline := w.ends[0], w.deadline()
	if end.Change == history.Cancelled { // it may overtake a reply that is still unread
		return
	}
	if end.Deadline != deadline {
		c.addFinding(WrongNews, "%d has %s with the deadline %d, want %d", w.id, end.Change, end.Deadline, deadline)
	}
	if end.Change == history.TimedOut {
		if end.At < deadline {
			c.addFinding(EarlyEnd, "%d has timed out at %d, before %d", w.id, end.At, deadline)
		}
		if r := c.findAnswer(w, func(r *reply) bool { return r.acknowledged < deadline }); r != nil {
			c.addFinding(MissedReply, "%d has timed out for %d, in spite of %s", w.id, deadline, r)
		}
		return
	}
	winner := c.replies[end.Reply]
	if !w.owns(winner) {
		c.addFinding(WrongMatch, "%d has ended with %d", w.id, end.Reply)
		return
	}
	// A reply that was in time when it came stays so, if the deadline is then moved to before it.
	if winner.timestamp > deadline && winner.timestamp > min(w.start.Deadline, w.movedAt) {
		c.addFinding(LateTaken, "%d had the deadline %d, and has ended with %s", w.id, deadline, winner)
	}
	if r := c.findAnswer(w, func(r *reply) bool { return r.precedes(winner) }); r != nil {
		c.addFinding(NotFirst, "%d has ended with %s, after %s", w.id, winner, r)
	}
}

// findAnswer returns a reply that the wait had to consider, and for which chosen holds, or nil.
func (c *durableChecker) findAnswer(w *durableWait, chosen func(*reply) bool) *reply {
	for _, r := range w.replies {
		if w.owns(r) && r.timestamp <= w.deadline() && c.followsStart(w, r) && chosen(r) {
			return r
		}
	}
	return nil
}

// followsStart reports whether the reply was certainly written after the wait began. The workload sends
// none before it has called Start. But a chain's next wait begins where the one before has ended.
func (c *durableChecker) followsStart(w *durableWait, r *reply) bool {
	before, chained := c.previousEnd(w)
	switch {
	case !chained:
		return true
	case before.Change == history.TimedOut:
		return r.timestamp > before.Deadline
	}
	cause := c.replies[before.Reply]
	return cause != nil && cause.precedes(r)
}

func (c *durableChecker) previousEnd(w *durableWait) (_ history.Note, chained bool) {
	if before := c.waits[w.id-1]; before != nil && len(before.ends) > 0 {
		return before.ends[0], true
	}
	return history.Note{}, false
}

func (c *durableChecker) checkLate(w *durableWait) {
	end := w.ends[0]
	given := map[history.ID]bool{}
	for _, n := range w.late {
		switch {
		case !w.owns(c.replies[n.Reply]):
			c.addFinding(WrongMatch, "%d has got %d as late", w.id, n.Reply)
		case n.Reply == end.Reply:
			c.addFinding(Repeated, "%d has ended %d, and was late for it too", n.Reply, w.id)
		case given[n.Reply]:
			c.addFinding(Repeated, "%d was late for %d again", n.Reply, w.id)
		case n.Ended != end.Change:
			c.addFinding(WrongNews, "OnLate was told %q of %d, want %q", n.Ended, w.id, end.Change)
		}
		given[n.Reply] = true
	}
	if next := c.waits[w.id+1]; next != nil && next.start != nil && next.start.TwoTopics == w.start.TwoTopics {
		return // the next wait has taken its place
	}
	for _, r := range w.replies {
		if w.owns(r) && r.timestamp > end.At && r.ID != end.Reply && !given[r.ID] {
			c.addFinding(Lost, "%d had %s at %d, and OnLate never got %s", w.id, end.Change, end.At, r)
		}
	}
}
