package check

import "github.com/waybill-go/waybill/test/chaos/history"

func (c *checker) wait(e history.Event) {
	state := c.waits[e.Wait]
	switch {
	case e.Kind == history.Matched:
		if len(e.Messages) != 1 || e.Messages[0].ID != e.Wait {
			c.addFinding(WrongMatch, "the wait for %d got %v", e.Wait, e.Messages)
		} else if m := c.compareWithLog(e.Client, e.Messages[0]); m != nil {
			c.noteDelivery(c.reader(e.Client), hub, m)
		}
		c.Counts[HubMatches]++
		if state == history.Resumed {
			c.Counts[LateMatches]++
		}
	case state != "" && (e.Kind == history.Await || !c.waiting(e.Wait)):
		return // it only saves its cursor again
	}
	c.waits[e.Wait] = e.Kind
}

func (c *checker) waiting(id history.ID) bool {
	return c.waits[id] == history.Await || c.waits[id] == history.Resumed
}

// checkWaits relies on the workload sending a message only after its wait is recorded.
func (c *checker) checkWaits() {
	for id := range c.waits {
		if m := c.message(id); c.waiting(id) && m.stored() && m.cutAt == 0 {
			c.addFinding(Lost, "the hub never found %s, and reported no gap", m.place)
		}
	}
}
