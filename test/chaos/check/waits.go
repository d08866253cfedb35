package check

import "github.com/waybill-go/waybill/test/chaos/history"

func (c *checker) wait(e history.Event) {
	stood := c.waits[e.Wait]
	switch {
	case e.Kind == history.Matched:
		if len(e.Messages) != 1 || e.Messages[0].ID != e.Wait {
			c.flag(WrongMatch, "the wait for %d got %v", e.Wait, e.Messages)
		} else if m := c.seen(e.Client, e.Messages[0]); m != nil {
			c.goOn(c.reader(e.Client), hub, m)
		}
		if c.Counts[HubMatches]++; stood == history.Resumed {
			c.Counts[LateMatches]++
		}
	case stood != "" && (e.Kind == history.Await || !c.waiting(e.Wait)):
		return // it only saves its cursor again
	}
	c.waits[e.Wait] = e.Kind
}

func (c *checker) waiting(id history.ID) bool {
	return c.waits[id] == history.Await || c.waits[id] == history.Resumed
}

// concludeWaits relies on the workload sending a message only after its wait is recorded.
func (c *checker) concludeWaits() {
	for id := range c.waits {
		if m := c.message(id); c.waiting(id) && m.stored() && m.cutAt == 0 {
			c.flag(Lost, "the hub never found %s, and reported no gap", m.place)
		}
	}
}
