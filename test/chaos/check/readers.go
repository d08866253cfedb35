package check

import (
	"fmt"

	"github.com/waybill-go/waybill/test/chaos/history"
)

// A reader is one consumer or hub, from its opening on. What it knows decides which
// of the messages that a cut takes it must report: nobody can report the others.
type reader struct {
	name     string
	openedAt moment
	newest   map[int32]moment     // when the newest message that it got was sent
	ends     map[int32]int64      // as its last fetches showed them
	owed     map[int32][]*message // cut, and below those ends
}

func (c *checker) open(client string) {
	c.readers[client] = &reader{
		name: fmt.Sprintf("%s (opened at event %d)", client, c.now), openedAt: c.now,
		newest: map[int32]moment{}, ends: map[int32]int64{}, owed: map[int32][]*message{},
	}
}

func (c *checker) reader(client string) *reader {
	if c.readers[client] == nil {
		c.open(client)
	}
	return c.readers[client]
}

// assigned forgets what an earlier reader knew: a hub subscribes again to resume waits.
func (c *checker) assigned(e history.Event) {
	r := c.reader(e.Client)
	for partition := range e.Offsets {
		delete(r.ends, partition)
		delete(r.owed, partition)
	}
}

func (c *checker) fetched(e history.Event) {
	for _, last := range e.Messages {
		if !c.message(last.ID).cutBefore(c.now) { // else the end is that of a log that is gone
			c.reader(e.Client).ends[last.Partition] = e.Ends[last.Partition]
		}
	}
}

// lose is for a message that a cut has taken.
func (r *reader) lose(m *message) {
	if p := m.place.Partition; m.place.Offset < r.ends[p] {
		r.owed[p] = append(r.owed[p], m)
	}
}

// goOn is for each message that r gets. One of a new log shows that r has left the old one behind.
func (c *checker) goOn(r *reader, who string, m *message) {
	p := m.place.Partition
	if who != hub { // whose waits each stand in a place of their own
		r.newest[p] = max(r.newest[p], m.sentAt)
	}
	for ; len(r.owed[p]) > 0 && r.owed[p][0].cutBefore(m.sentAt); r.owed[p] = r.owed[p][1:] {
		lost := r.owed[p][0]
		if read := lost.index < c.passed[reading{r.name, p}]; !read {
			c.pass(work{who, lost}, "knew of and left behind")
		}
	}
}
