package check

import (
	"slices"

	"github.com/waybill-go/waybill/test/chaos/history"
)

// What a run of durable waits does. All but Outages and ParkedDeadlines count waits that have been judged.
const (
	WaitsEnded        Count = "waits ended"
	WaitsReplied      Count = "waits replied"
	WaitsTimedOut     Count = "waits timed out"
	WaitsCancelled    Count = "waits cancelled"
	AnsweredRollbacks Count = "answered and rolled back"
	BeforeCommit      Count = "answered before the commit"
	OverdueAtCommit   Count = "answered in time and committed overdue"
	JustInTime        Count = "answered just in time"
	JustTooLate       Count = "answered just too late"
	Unanswered        Count = "answered never"
	Strangers         Count = "answered only by others' replies"
	FirstInPartition  Count = "answered twice in a partition"
	FirstOfTopics     Count = "answered twice across topics"
	SecondTopic       Count = "answered on the second topic"
	Extended          Count = "deadline extended and used"
	Shortened         Count = "deadline shortened and missed"
	ChainedByReply    Count = "chained by a reply"
	ChainedByTimeout  Count = "chained by a deadline"
	ChainedBehind     Count = "chained after its answer"
	LateAfterReply    Count = "late after a reply"
	LateAfterTimeout  Count = "late after a deadline"
	LateAfterCancel   Count = "late after a cancellation"
	ParkedDeadlines   Count = "parked deadlines"
	Outages           Count = "outages"
	InTimeInOutage    Count = "outage over an old wait's answer and deadline"
	TooLateInOutage   Count = "outage over a deadline and its late answer"
)

// WaitCases are the cases that a run of durable waits must have.
var WaitCases = []Count{
	WaitsReplied, WaitsTimedOut, WaitsCancelled, AnsweredRollbacks, BeforeCommit, OverdueAtCommit, JustInTime, JustTooLate,
	Unanswered, Strangers, FirstInPartition, FirstOfTopics, SecondTopic, Extended, Shortened, ChainedByReply, ChainedByTimeout,
	ChainedBehind, LateAfterReply, LateAfterTimeout, LateAfterCancel, Parked, Held, ParkedDeadlines, Outages, InTimeInOutage, TooLateInOutage,
}

// Times in milliseconds.
const (
	nearDeadline = 100  // just before or after one
	oldWait      = 2000 // the age at which the replicas have usually looked back for a wait
)

// countCases goes by what has happened, since faults change what the workload meant to do.
func (c *durableChecker) countCases(w *durableWait) {
	end, deadline := w.ends[0], w.deadline()
	before, _ := c.previousEnd(w)
	cases := map[Count]bool{
		WaitsEnded: true, WaitsCancelled: end.Change == history.Cancelled,
		ChainedByReply: before.Change == history.Replied, ChainedByTimeout: before.Change == history.TimedOut,
		LateAfterReply:   len(w.late) > 0 && end.Change == history.Replied,
		LateAfterTimeout: len(w.late) > 0 && end.Change == history.TimedOut,
		LateAfterCancel:  len(w.late) > 0 && end.Change == history.Cancelled,
	}
	has := func(chosen func(*reply) bool) bool {
		return slices.ContainsFunc(w.replies, func(r *reply) bool { return w.owns(r) && chosen(r) })
	}
	if end.Change == history.TimedOut {
		lateBy := func(limit int64) bool {
			return has(func(r *reply) bool { return deadline < r.timestamp && r.timestamp <= limit })
		}
		cases[WaitsTimedOut] = true
		cases[Unanswered] = len(w.replies) == 0
		cases[Strangers] = !slices.ContainsFunc(w.replies, w.owns) && (len(w.replies) > 0 || c.hasStray(w))
		cases[JustTooLate] = lateBy(deadline + nearDeadline)
		cases[Shortened] = lateBy(w.start.Deadline)
		cases[TooLateInOutage] = slices.ContainsFunc(c.outages, func(o outage) bool { return o.covers(deadline) && lateBy(o.to) })
	} else if winner := c.replies[end.Reply]; w.owns(winner) {
		cases[WaitsReplied] = true
		cases[BeforeCommit] = winner.beforeCommit
		cases[OverdueAtCommit] = w.committingAt > deadline
		cases[JustInTime] = deadline-nearDeadline < winner.acknowledged && winner.acknowledged < deadline
		cases[FirstInPartition] = has(func(r *reply) bool { return r.second == winner.second && winner.precedes(r) })
		cases[FirstOfTopics] = has(func(r *reply) bool { return r.second != winner.second && winner.precedes(r) })
		cases[SecondTopic] = winner.second
		cases[Extended] = winner.timestamp > w.start.Deadline
		cases[ChainedBehind] = before.Change != "" && winner.acknowledged < w.start.At && c.followsStart(w, winner)
		cases[InTimeInOutage] = slices.ContainsFunc(c.outages, func(o outage) bool {
			return w.start.At+oldWait <= o.from && o.covers(winner.timestamp) && o.covers(deadline)
		})
	}
	for count, happened := range cases {
		if happened {
			c.Counts[count]++
		}
	}
}

// hasStray reports whether a log has a message with the wait's key for step 0, which no wait is.
func (c *durableChecker) hasStray(w *durableWait) bool {
	return c.waits[history.WaitID(w.id.Order(), 0)] != nil
}
