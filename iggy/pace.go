package iggy

import "cmp"

const (
	firstCount  = 8
	sharedCount = 20
	maxCount    = 8192
	pollBytes   = 1 << 20
	// replyBytes limits a poll for messages of the partition's average size.
	replyBytes = 16 << 20
	// messageOverhead is about what a message takes beyond its own bytes.
	messageOverhead = 128
)

// A pace sizes one partition's polls. The server limits a poll by count alone, and what doesn't
// fit in memory is sent for nothing, so the count follows the messages' size. The zero pace is ready.
type pace struct {
	count   int // the most to ask for
	size    int // of the messages last read
	average int // of all the partition's messages
	wary    bool
}

// next returns how many messages to ask for, with room for so many bytes. It is 0 if not even one will fit.
func (p *pace) next(room int) int {
	size := max(cmp.Or(p.size, p.average), 1)
	// Large ones share a poll all the same, since each poll reads one of them again, and over HTTP may read two.
	count := max(min(p.count, max(min(pollBytes, room/2)/size, min(sharedCount, room/4*3/size))), firstCount)
	return min(count, room/size, max(replyBytes/max(p.average, 1), 1))
}

// read takes in a reply: how many messages were kept, their bytes, and the last one's.
func (p *pace) read(count, bytes, last int, cut bool) {
	growth := 8
	if p.wary = p.wary || cut; p.wary {
		growth = 2 // so a poll never overshoots by more messages than the last ones that fitted
	}
	p.count, p.size = min(growth*max(p.count, firstCount), maxCount), bytes/count
	if cut {
		p.count, p.size = count, max(p.size, last)
	}
}

// failed takes in a poll that got no reply, as one too large for the network doesn't.
func (p *pace) failed() { p.count = 0 }
