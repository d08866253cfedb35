package check

import (
	"fmt"
	"math"

	"github.com/waybill-go/waybill/test/chaos/history"
)

// Waits is what a run of durable waits has left, beside its logs.
type Waits struct {
	Notes []history.Note
	// Timestamps are those of the messages in both logs, in Unix milliseconds.
	Timestamps   map[history.ID]int64
	Parked, Held int64
}

// never is the time of what wasn't recorded. All processes share the machine's clock.
const never = math.MaxInt64

// A reply is a message that a log has.
type reply struct {
	history.Entry
	second       bool // it is in the second topic
	timestamp    int64
	acknowledged int64 // at the latest, or never
	beforeCommit bool  // it was acknowledged before its wait's commit began
}

func (r *reply) String() string {
	topic, acknowledged := "first", "never"
	if r.second {
		topic = "second"
	}
	if r.acknowledged != never {
		acknowledged = fmt.Sprint("by ", r.acknowledged)
	}
	return fmt.Sprintf("%s of the %s topic (timestamp %d, acknowledged %s)", r.Entry, topic, r.timestamp, acknowledged)
}

// precedes reports whether r certainly came first. Between partitions a lower timestamp
// isn't enough, since a message can be stored long after it got that.
func (r *reply) precedes(other *reply) bool {
	if r.second == other.second && r.Partition == other.Partition {
		return r.Offset < other.Offset
	}
	return r.acknowledged < other.timestamp
}

// A durableWait is all that is known of one wait.
type durableWait struct {
	id           history.ID
	outcome      history.Kind // of the transaction that started it; empty in a chain
	committingAt int64
	start, move  *history.Note
	movedAt      int64 // when the move was committed at the latest, or never
	ends, late   []history.Note
	replies      []*reply // meant for it, in either topic
}

func (w *durableWait) deadline() int64 {
	if w.move != nil {
		return w.move.Deadline
	}
	return w.start.Deadline
}

func (w *durableWait) owns(r *reply) bool {
	return r != nil && r.ID.Answers() == w.id && (w.start.TwoTopics || !r.second)
}

// An outage is a time in which no replica ran.
type outage struct{ from, to int64 }

func (o outage) covers(t int64) bool { return o.from < t && t < o.to }

type durableChecker struct {
	Report
	waits   map[history.ID]*durableWait
	replies map[history.ID]*reply
	outages []outage
}

func (c *durableChecker) wait(id history.ID) *durableWait {
	if c.waits[id] == nil {
		c.waits[id] = &durableWait{id: id, movedAt: never}
	}
	return c.waits[id]
}

func (c *durableChecker) readLog(log Log, second bool, timestamps map[history.ID]int64) {
	for _, entries := range log {
		for _, e := range entries {
			if c.replies[e.ID] != nil {
				c.addFinding(Duplicate, "%s is stored again", e)
				continue
			}
			r, w := &reply{Entry: e, second: second, timestamp: timestamps[e.ID], acknowledged: never}, c.wait(e.ID.Answers())
			c.replies[e.ID], w.replies = r, append(w.replies, r)
		}
	}
}

func (c *durableChecker) readHistory(run Run) {
	parked, held, deadlines := map[history.ID]bool{}, map[history.ID]bool{}, map[history.ID]bool{}
	for e := range run.Events {
		switch e.Kind {
		case history.Done, history.Failed, history.RolledBack, history.Unknown:
			c.readOutcome(e)
		case history.Committing:
			for _, m := range e.Messages {
				w := c.wait(m.ID)
				w.committingAt = e.At
				for _, r := range w.replies {
					r.beforeCommit = r.acknowledged != never
				}
			}
		case history.DeadlineSet:
			c.wait(e.Wait).movedAt = e.At
		case history.AllDown:
			c.outages = append(c.outages, outage{from: e.At})
		case history.Restarting:
			c.outages[len(c.outages)-1].to = e.At
		case history.Parked:
			addIDs(parked, e.Messages)
		case history.Held:
			addIDs(held, e.Messages)
		case history.ParkedDeadline:
			deadlines[e.Wait] = true
		default:
			c.countOrCrash(e)
		}
	}
	c.Counts[Parked], c.Counts[Held], c.Counts[ParkedDeadlines], c.Counts[Outages] = len(parked), len(held), len(deadlines), len(c.outages)
}

func (c *durableChecker) readOutcome(e history.Event) {
	for _, m := range e.Messages {
		switch r := c.replies[m.ID]; {
		case e.Atomic:
			c.wait(m.ID).outcome = e.Kind
		case e.Kind != history.Done:
		case r == nil:
			c.addFinding(Lost, "the reply %d was acknowledged, and no log has it", m.ID)
		default:
			r.acknowledged = e.At
		}
	}
}

func (c *durableChecker) readNotes(notes []history.Note) {
	for _, n := range notes {
		switch w := c.wait(n.Wait); n.Change {
		case history.Started:
			w.start = &n
		case history.Moved:
			w.move = &n
		case history.Late:
			w.late = append(w.late, n)
		case history.Replied, history.TimedOut, history.Cancelled:
			w.ends = append(w.ends, n)
		}
	}
}
