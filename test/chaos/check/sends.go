package check

import (
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/chaos/history"
)

func (c *checker) send(e history.Event) {
	for _, entry := range e.Messages {
		m := c.message(entry.ID)
		m.outcome, m.sentAt = history.Send, c.now
	}
	if e.Atomic {
		c.transactions = append(c.transactions, e.Messages)
	}
}

func (c *checker) outcome(e history.Event) {
	for _, receipt := range e.Messages {
		m := c.message(receipt.ID)
		if m.outcome != history.Send {
			c.addFinding(Duplicate, "%d is reported as %q after %q", receipt.ID, e.Kind, m.outcome)
		}
		m.outcome = e.Kind
		if e.Kind != history.Done || !m.stored() {
			continue
		}
		if receipt.Offset == broker.UnknownOffset {
			receipt.Offset = m.place.Offset
		}
		if receipt != m.place {
			c.addFinding(Misplaced, "the receipt says %s, and the log %s", receipt, m.place)
		}
	}
}

var outcomeCounts = map[history.Kind]Count{
	history.Done: Acknowledged, history.Failed: Refused, history.RolledBack: RolledBack, history.Unknown: InDoubt, history.Send: InDoubt,
}

func (c *checker) checkSends() {
	for id, m := range c.messages {
		if count, sent := outcomeCounts[m.outcome]; sent {
			c.Counts[count]++
		}
		if m.stored() {
			c.checkVisible(m.place)
		} else if m.outcome == history.Done {
			c.addFinding(Lost, "%d", id)
		}
	}
	for _, entries := range c.transactions {
		first := c.message(entries[0].ID)
		if slices.ContainsFunc(entries, func(e history.Entry) bool { return c.message(e.ID).stored() != first.stored() }) {
			c.addFinding(Partial, "%d to %d", entries[0].ID, entries[len(entries)-1].ID)
		} else if first.outcome == history.Done {
			c.Counts[Transactions]++
		}
	}
}

// checkVisible flags a message that no reader should have got. It needs the final outcomes.
func (c *checker) checkVisible(e history.Entry) bool {
	switch outcome := c.message(e.ID).outcome; outcome {
	case "":
		c.addFinding(Phantom, "%s was never sent", e)
	case history.Failed, history.RolledBack:
		c.addFinding(FailedRead, "%s was reported as %s", e, outcome)
	default:
		return true
	}
	return false
}
