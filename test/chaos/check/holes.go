package check

import "github.com/waybill-go/waybill/test/chaos/history"

// A stretch is the messages of a key that a writer queued with no news of a failure between them.
type stretch struct {
	writer int
	number int64
	key    string
}

func (c *checker) queued(e history.Event) {
	for _, m := range e.Messages {
		s := stretch{m.ID.Writer(), e.Stretch, m.ID.Key()}
		c.stretches[s] = append(c.stretches[s], m.ID)
	}
}

func (c *checker) concludeHoles() {
	if c.Repartitioned || len(c.cuts) > 0 { // a key's messages may then be in different logs
		return
	}
	for _, ids := range c.stretches {
		var missing history.ID
		for _, id := range ids {
			switch m := c.message(id); {
			case m.stored() && missing != 0:
				c.flag(Hole, "%s follows %d", m.place, missing)
			case !m.stored() && (m.outcome == history.Failed || m.outcome == history.Unknown):
				missing = id
			}
		}
	}
}
