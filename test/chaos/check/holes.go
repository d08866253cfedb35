package check

import "github.com/waybill-go/waybill/test/chaos/history"

// A sendWindow is the messages of a key that a writer queued with no news of a failure between them.
type sendWindow struct {
	writer int
	number int64
	key    string
}

func (c *checker) queued(e history.Event) {
	for _, m := range e.Messages {
		s := sendWindow{m.ID.Writer(), e.Window, m.ID.Key()}
		c.sendWindows[s] = append(c.sendWindows[s], m.ID)
	}
}

func (c *checker) checkHoles() {
	if c.Repartitioned || len(c.cuts) > 0 { // a key's messages may then be in different logs
		return
	}
	for _, ids := range c.sendWindows {
		var missing history.ID
		for _, id := range ids {
			switch m := c.message(id); {
			case m.stored() && missing != 0:
				c.addFinding(Hole, "%s follows %d", m.place, missing)
			case !m.stored() && (m.outcome == history.Failed || m.outcome == history.Unknown):
				missing = id
			}
		}
	}
}
