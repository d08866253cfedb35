package check

import "github.com/waybill-go/waybill/test/chaos/history"

// indexLogs finds each message's place, and what is wrong with the logs by themselves.
func (c *checker) indexLogs() {
	c.walk("orders", c.Orders, func(m *message, e history.Entry, index int, previous *message) bool {
		if m.stored() {
			return false
		}
		m.place, m.index, m.previous = e, index, previous
		return true
	})
	c.walk("copies", c.Copies, func(m *message, e history.Entry, _ int, _ *message) bool {
		switch {
		case m.finishedBy(history.Copiers):
			return false
		case !m.stored():
			c.addFinding(Phantom, "copies: %s is no order", e)
		}
		c.finishInOrder(history.Copiers, m)
		c.Counts[Copied]++
		return true
	})
}

// walk shows a log's messages to apply, which returns false for one that it has had.
func (c *checker) walk(topic string, log Log, apply func(m *message, e history.Entry, index int, previous *message) bool) {
	type stream struct {
		writer int
		key    string
	}
	partitionOfKey := map[string]int32{}
	for partition, entries := range log {
		newest, ofKey := map[stream]history.ID{}, map[string]*message{}
		for index, e := range entries {
			if e.ID == history.Garbled {
				c.addFinding(Phantom, "%s: %d@%d is garbled", topic, e.Partition, e.Offset)
				continue
			}
			s := stream{e.ID.Writer(), e.ID.Key()}
			if !apply(c.message(e.ID), e, index, ofKey[s.key]) {
				c.addFinding(Duplicate, "%s: %s", topic, e)
				continue
			}
			if first, known := partitionOfKey[s.key]; known && first != partition && !c.Repartitioned {
				c.addFinding(Reordered, "%s: key %s is in partitions %d and %d", topic, s.key, first, partition)
			} else if newest[s] > e.ID {
				c.addFinding(Reordered, "%s: %s is behind %d", topic, e, newest[s])
			}
			newest[s], ofKey[s.key], partitionOfKey[s.key] = e.ID, c.message(e.ID), partition
		}
	}
}
