// Package check judges the history of a chaos run against the logs that it left.
package check

import (
	"iter"
	"maps"
	"slices"

	"github.com/waybill-go/waybill/test/chaos/history"
)

// A Log is all that a topic has ever held: each partition's messages, in the order
// in which they were stored. Where a partition was cut, its offsets go back.
type Log map[int32][]history.Entry

// A Run is what there is to judge.
type Run struct {
	Events         iter.Seq[history.Event]
	Orders, Copies Log
	// Repartitioned is whether the number of partitions has changed, so that keys have moved.
	Repartitioned bool
	// Tables is set for a run from outbox to inbox.
	Tables *Tables
	// Waits is set for a run of durable waits, whose replies are in both logs.
	Waits *Waits
	// Pipes is set for a run of pipes, by group.
	Pipes map[string]*Piped
	// Minimum is what the run must have done to count.
	Minimum Counts
}

// An eventNumber is an event's place in the history, counted from 1.
type eventNumber int

var groups = [...]string{history.Workers, history.Pollers, history.Awaiters, history.Copiers}

// A message is all that is known of an ID.
type message struct {
	outcome  history.Kind  // empty if it was never sent, and Send until it has one
	place    history.Entry // in the orders; zero if it isn't there
	index    int           // in its partition
	previous *message      // of its key, in its partition
	sentAt   eventNumber
	cutAt    eventNumber // when it was lost with the tail or the topic, or 0
	finished [len(groups)]bool
}

func (m *message) stored() bool { return m.place.ID != 0 }

func (m *message) cutBefore(t eventNumber) bool { return m.cutAt != 0 && m.cutAt < t }

func (m *message) finishedBy(group string) bool {
	i := slices.Index(groups[:], group)
	return i >= 0 && m.finished[i]
}

type checker struct {
	Run
	Report
	now            eventNumber
	messages       map[history.ID]*message
	transactions   [][]history.Entry
	sendWindows    map[sendWindow][]history.ID
	readButMissing []history.Entry // read, and not in the log

	readers  map[string]*reader          // each client's latest
	passed   map[readerPartition]int     // how many messages a group's commits, or a follower, have passed
	position map[readerPartition]int64   // the same, as the offset to read next
	waits    map[history.ID]history.Kind // how each stands

	positionAtFault map[readerPartition]int64
	removals        []removal
	cuts            []eventNumber
	added           map[int32]bool
	gaps            []gap // yet to be judged
	accepted        map[work]bool
	skips           []skip
	outOfOrder      []work // finished before the previous one of their key
}

// Check reads the events once, in order.
func Check(run Run) Report {
	if run.Waits != nil {
		return checkDurable(run)
	}
	if run.Tables != nil {
		return checkTables(run)
	}
	if run.Pipes != nil {
		return checkPipes(run)
	}
	c := &checker{
		Run: run, Report: Report{Counts: Counts{}, Found: map[Anomaly]*Finding{}}, messages: map[history.ID]*message{},
		readers: map[string]*reader{}, passed: map[readerPartition]int{}, position: map[readerPartition]int64{}, waits: map[history.ID]history.Kind{},
		added: map[int32]bool{}, accepted: map[work]bool{}, sendWindows: map[sendWindow][]history.ID{},
	}
	c.indexLogs()
	for e := range run.Events {
		c.now++
		c.apply(e)
	}
	c.checkGaps()
	c.checkSends()
	c.checkHoles()
	c.checkReads()
	c.checkSkips()
	c.checkWaits()
	c.checkMinimum(run.Minimum)
	return c.Report
}

func (c *checker) apply(e history.Event) {
	switch e.Kind {
	case history.Send:
		c.send(e)
	case history.Done, history.Failed, history.RolledBack, history.Unknown:
		c.outcome(e)
	case history.Queued:
		c.queued(e)
	case history.Finished:
		c.finished(e)
	case history.Committed:
		c.committed(e)
	case history.Read:
		c.read(e)
	case history.Await, history.Resumed, history.Matched:
		c.wait(e)
	case history.Opened:
		c.open(e.Client)
	case history.Assigned:
		c.assigned(e)
	case history.Fetched:
		c.fetched(e)
	case history.Stopped, history.Accepted:
		c.gap(e)
	case history.Deleted:
		c.deleted(e)
	case history.Truncated, history.Purged, history.Remade:
		c.cut(e)
	case history.Added:
		for partition := range e.Offsets {
			c.added[partition] = true
		}
	case history.Fault:
		c.checkGaps()
		c.positionAtFault = maps.Clone(c.position)
		c.Counts[Faults]++
	case history.Crashed:
		c.addFinding(Crash, "%s", e.Text)
	case history.Torn:
		c.Counts[TornRecords]++
	}
}

func (c *checker) message(id history.ID) *message {
	m := c.messages[id]
	if m == nil {
		m = &message{}
		c.messages[id] = m
	}
	return m
}
