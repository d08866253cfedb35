package check

import (
	"cmp"
	"slices"

	"github.com/waybill-go/waybill/test/chaos/history"
)

// A removal is offsets that a fault took from a partition.
type removal struct {
	history.Range
	at       eventNumber
	tail     bool
	position map[readerPartition]int64 // the readers, when the fault began
}

// A gap is a reader's claim that offsets are gone, and that it hadn't read them.
type gap struct {
	history.Event
	who   string
	since eventNumber // the reader can know nothing of a log that ended earlier
}

func (c *checker) deleted(e history.Event) {
	for partition, first := range e.Offsets {
		c.removals = append(c.removals, removal{Range: history.Range{Partition: partition, To: first}, at: c.now, position: c.positionAtFault})
	}
	if len(e.Offsets) > 0 {
		c.Counts[Deletions]++
	}
}

func (c *checker) cut(e history.Event) {
	c.cuts = append(c.cuts, c.now)
	for _, entry := range e.Messages {
		m := c.message(entry.ID)
		m.cutAt = c.now
		for _, r := range c.readers {
			r.noteCut(m)
		}
	}
	for partition, from := range e.Offsets {
		lost := history.Range{Partition: partition, From: from, To: e.Ends[partition]}
		c.removals = append(c.removals, removal{Range: lost, at: c.now, tail: true, position: c.positionAtFault})
		for _, r := range c.readers {
			delete(r.ends, partition)
		}
	}
	// Offsets now mean other messages, so the next commits are checked from the beginning.
	clear(c.position)
	for r := range c.passed {
		if slices.Contains(groups[:], r.who) {
			delete(c.passed, r)
		}
	}
	if len(e.Messages) > 0 {
		c.Counts[map[history.Kind]Count{history.Truncated: Truncations, history.Purged: Purges, history.Remade: Remakes}[e.Kind]]++
	}
}

func (c *checker) gap(e history.Event) {
	r := c.reader(e.Client)
	c.gaps = append(c.gaps, gap{e, cmp.Or(e.Group, r.name), max(r.openedAt, r.newest[e.Gap.Partition])})
	switch {
	case e.Wait != 0:
		c.waits[e.Wait] = e.Kind
		c.Counts[GapWaits]++
	case e.Kind == history.Stopped:
		c.Counts[GapErrors]++
	default:
		c.Counts[GapsAccepted]++
	}
}

// checkGaps runs when a fault is over, as a reader can notice a removal before it is recorded.
func (c *checker) checkGaps() {
	for _, g := range c.gaps {
		explained, cut := false, false
		for _, r := range c.removals {
			if c.explains(r, g) {
				explained, cut = true, cut || r.tail
				c.allowSkip(r, g)
			}
		}
		if !explained {
			c.addFinding(FalseGap, "%s reported %s", g.Client, g.Gap)
		} else if cut {
			c.Counts[CutGaps]++
		}
	}
	c.gaps = nil
}

func (c *checker) explains(r removal, g gap) bool {
	unread := max(r.From, r.position[readerPartition{g.who, r.Partition}])
	if g.Gap.Partition != r.Partition || g.Gap.From < unread || g.Gap.From >= g.Gap.To || g.Gap.To > r.To {
		return false
	}
	if r.tail {
		return g.since < r.at
	}
	// A front stays deleted until a cut goes below it.
	return !slices.ContainsFunc(c.removals, func(cut removal) bool {
		return cut.tail && cut.Partition == r.Partition && cut.From < r.To && r.at < cut.at && cut.at < g.since
	})
}

// allowSkip lets the reader skip the messages that had the gap's offsets when r took them.
func (c *checker) allowSkip(r removal, g gap) {
	if g.Kind != history.Accepted {
		return
	}
	for _, e := range c.Orders[r.Partition] {
		if m := c.message(e.ID); g.Gap.From <= e.Offset && e.Offset < g.Gap.To && m.sentAt != 0 && m.sentAt < r.at && !m.cutBefore(r.at) {
			c.accepted[work{g.who, m}] = true
		}
	}
}
