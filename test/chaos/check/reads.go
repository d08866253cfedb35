package check

import (
	"slices"

	"github.com/waybill-go/waybill/test/chaos/history"
)

// A readerPartition is a group, or a reader without one, on one partition.
type readerPartition struct {
	who       string
	partition int32
}

// compareWithLog compares what a client got with the log. It returns nil if the log lacks the message.
func (c *checker) compareWithLog(client string, e history.Entry) *message {
	m := c.message(e.ID)
	if !m.stored() {
		c.readButMissing = append(c.readButMissing, e)
		return nil
	}
	if e != m.place {
		c.addFinding(Misplaced, "%s got %s, and the log has %s", client, e, m.place)
	}
	return m
}

func (c *checker) finished(e history.Event) {
	for _, entry := range e.Messages {
		m := c.compareWithLog(e.Client, entry)
		if m == nil {
			continue
		}
		c.noteDelivery(c.reader(e.Client), e.Group, m)
		switch {
		case e.Group == history.Awaiters:
			if !entry.ID.Rush() {
				c.addFinding(WrongMatch, "%s got %s", e.Client, entry)
			}
			m.finish(e.Group)
			c.Counts[GroupMatches]++
		case m.finishedBy(e.Group):
			c.Counts[Redelivered]++
		default:
			c.finishInOrder(e.Group, m)
			c.Counts[Worked]++
			if c.added[entry.Partition] {
				c.Counts[InAdded]++
			}
		}
	}
}

func (m *message) finish(group string) { m.finished[slices.Index(groups[:], group)] = true }

// finishInOrder expects that a key's messages are first finished in their order, whoever has the partition.
func (c *checker) finishInOrder(group string, m *message) {
	m.finish(group)
	if m.previous != nil && !m.previous.finishedBy(group) {
		c.outOfOrder = append(c.outOfOrder, work{group, m})
	}
}

// committed checks that the group had finished all below the offsets by then.
func (c *checker) committed(e history.Event) {
	c.Counts[Commits]++
	for partition, next := range e.Offsets {
		r, log := readerPartition{e.Group, partition}, c.Orders[partition]
		c.position[r] = next
		for ; c.passed[r] < len(log); c.passed[r]++ {
			m := c.message(log[c.passed[r]].ID)
			if m.cutBefore(c.now) {
				continue
			}
			if m.place.Offset >= next {
				break
			}
			c.notePassed(work{e.Group, m}, "committed past")
		}
	}
}

func (c *checker) read(e history.Event) {
	follower := c.reader(e.Client)
	for _, entry := range e.Messages {
		m := c.compareWithLog(e.Client, entry)
		if m == nil {
			continue
		}
		r, log := readerPartition{follower.name, m.place.Partition}, c.Orders[m.place.Partition]
		next, begun := c.passed[r]
		if !begun { // wherever it starts, it owes what was sent after it opened
			next = m.index
			for next > 0 && c.message(log[next-1].ID).sentAt > follower.openedAt {
				next--
			}
		}
		for ; next < m.index; next++ {
			if skipped := c.message(log[next].ID); !skipped.cutBefore(m.sentAt) {
				c.notePassed(work{follower.name, skipped}, "read past")
			}
		}
		c.noteDelivery(follower, follower.name, m)
		c.passed[r] = max(next, m.index+1)
		if !m.cutBefore(c.now) {
			c.position[r] = m.place.Offset + 1
		}
		c.Counts[Followed]++
	}
}

func (c *checker) checkReads() {
	for _, e := range c.readButMissing {
		// An acknowledged one is flagged already.
		if c.checkVisible(e) && c.message(e.ID).outcome != history.Done {
			c.addFinding(Lost, "%s was read, and is gone", e)
		}
	}
}
