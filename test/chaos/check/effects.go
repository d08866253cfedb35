package check

import (
	"maps"
	"slices"

	"github.com/waybill-go/waybill/test/chaos/history"
)

// A Ledger has each order's events, in the order of the SQL transactions that appended them.
type Ledger map[int64][]history.ID

// Tables is what a run from outbox to inbox has left in the database.
type Tables struct {
	// Placed was written with the sends to the outbox, and Applied by the inbox's handlers.
	Placed, Applied Ledger
	// Parked and Held count the rows of both the outbox and the inbox.
	Parked, Held int64
	// AtLeastOnce is whether the relay may store an event twice.
	AtLeastOnce bool
	// WithoutIDs is whether the inbox saw no ids, so that it couldn't drop the relay's repeats.
	WithoutIDs bool
}

// eventCounts says what the events that need no judging count towards.
var eventCounts = map[history.Kind]Count{
	history.Fault: Faults, history.Torn: TornRecords, history.DatabaseKilled: DatabaseKills,
	history.CommitLost: LostCommits, history.Fenced: Fenced, history.Unfenced: Unfenced,
}

// countOrCrash takes in an event that is about no message.
func (r Report) countOrCrash(e history.Event) {
	if count, counted := eventCounts[e.Kind]; counted {
		r.Counts[count]++
	} else if e.Kind == history.Crashed {
		r.addFinding(Crash, "%s", e.Text)
	}
}

// checkTables judges a run from outbox to inbox.
func checkTables(run Run) Report {
	r, tables := Report{Counts: Counts{}, Found: map[Anomaly]*Finding{}}, run.Tables
	outcomes, parked, held := map[history.ID]history.Kind{}, map[history.ID]bool{}, map[history.ID]bool{}
	for e := range run.Events {
		switch e.Kind {
		case history.Done, history.Failed, history.RolledBack, history.Unknown:
			for _, m := range e.Messages {
				outcomes[m.ID] = e.Kind
			}
			r.Counts[outcomeCounts[e.Kind]] += len(e.Messages)
		case history.Parked:
			addIDs(parked, e.Messages)
		case history.Held:
			addIDs(held, e.Messages)
		default:
			r.countOrCrash(e)
		}
	}
	r.Counts[Parked], r.Counts[Held] = len(parked), len(held)

	// The producers' table says what was committed, also where a producer never learnt that.
	placed := map[history.ID]int{} // each event's place in its order, from 1
	for _, events := range tables.Placed {
		for i, id := range events {
			placed[id] = i + 1
		}
	}
	r.Counts[Placed] = len(placed)
	for id, outcome := range outcomes {
		if outcome == history.Done && placed[id] == 0 {
			r.addFinding(Lost, "%d was committed, and the database has lost it", id)
		}
	}

	copies := r.countCopies(run.Orders, tables.AtLeastOnce)
	effects := map[history.ID]int{}
	for _, order := range slices.Sorted(maps.Keys(tables.Applied)) {
		var latest history.ID
		for _, id := range tables.Applied[order] {
			effects[id]++
			switch outcome := outcomes[id]; {
			case outcome == history.Failed || outcome == history.RolledBack:
				r.addFinding(FailedRead, "%d has taken effect, and its outcome was %q", id, outcome)
			case placed[id] == 0:
				r.addFinding(Phantom, "%d has taken effect, and nobody committed it", id)
			case effects[id] > 1:
				if !tables.WithoutIDs || effects[id] > copies[id] {
					r.addFinding(Repeated, "%d has taken effect %d times, and the topic has it %d times", id, effects[id], copies[id])
				}
			case placed[id] < placed[latest]:
				r.addFinding(Reordered, "%d has taken effect after %d", id, latest)
			default:
				latest = id
			}
		}
	}
	for id := range placed {
		if effects[id] == 0 {
			r.addFinding(Lost, "%d has had no effect, and the topic has it %d times", id, copies[id])
			continue
		}
		r.Counts[Applied]++
	}
	r.checkNoneParked(tables.Parked, tables.Held)
	r.checkMinimum(run.Minimum)
	return r
}

func (r Report) checkNoneParked(parked, held int64) {
	if parked+held > 0 {
		r.addFinding(LeftParked, "%d parked, and %d held", parked, held)
	}
}

// countCopies returns how often the topic has each event.
func (r Report) countCopies(topic Log, atLeastOnce bool) map[history.ID]int {
	copies := map[history.ID]int{}
	r.Counts[Repeats] = 0
	for _, entries := range topic {
		for _, e := range entries {
			copies[e.ID]++
			if copies[e.ID] == 1 {
				continue
			}
			r.Counts[Repeats]++
			if !atLeastOnce {
				r.addFinding(Duplicate, "the relay has stored %s again", e)
			}
		}
	}
	return copies
}

func addIDs(set map[history.ID]bool, entries []history.Entry) {
	for _, e := range entries {
		set[e.ID] = true
	}
}
