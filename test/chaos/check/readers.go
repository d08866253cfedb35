package check

import (
	"fmt"

	"github.com/waybill-go/waybill/test/chaos/history"
)

// A reader is one consumer or hub, from its opening on. What it knows decides which
// of the messages that a cut takes it must report: nobody can report the others.
type reader struct {
	name       string
	openedAt   eventNumber
	newest     map[int32]eventNumber // when the newest message that it got was sent
	ends       map[int32]int64       // as its last fetches showed them
	mustReport map[int32][]*message  // cut, and below those ends
}

func (c *checker) open(client string) {
	c.readers[client] = &reader{
		name: fmt.Sprintf("%s (opened at event %d)", client, c.now), openedAt: c.now,
		newest: map[int32]eventNumber{}, ends: map[int32]int64{}, mustReport: map[int32][]*message{},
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
		delete(r.mustReport, partition)
	}
}

func (c *checker) fetched(e history.Event) {
	for _, last := range e.Messages {
		if !c.message(last.ID).cutBefore(c.now) { // else the end is that of a log that is gone
			c.reader(e.Client).ends[last.Partition] = e.Ends[last.Partition]
		}
	}
}

// noteCut records that a cut has taken m, which r must report if it knew of it.
func (r *reader) noteCut(m *message) {
	if p := m.place.Partition; m.place.Offset < r.ends[p] {
		r.mustReport[p] = append(r.mustReport[p], m)
	}
}

// noteDelivery records that r got m. A message of a new log shows that r has left the old log behind.
func (c *checker) noteDelivery(r *reader, who string, m *message) {
	p := m.place.Partition
	if who != hub { // whose waits each stand in a place of their own
		r.newest[p] = max(r.newest[p], m.sentAt)
	}
	for ; len(r.mustReport[p]) > 0 && r.mustReport[p][0].cutBefore(m.sentAt); r.mustReport[p] = r.mustReport[p][1:] {
		lost := r.mustReport[p][0]
		if read := lost.index < c.passed[readerPartition{r.name, p}]; !read {
			c.notePassed(work{who, lost}, "knew of and left behind")
		}
	}
}
