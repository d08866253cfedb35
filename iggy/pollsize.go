package iggy

import "cmp"

const (
	// baseCount is how many messages the first poll asks for. Later polls ask for fewer only if that
	// many wouldn't fit.
	baseCount = 8
	// largeMessageCount is how many messages a poll may ask for although they exceed targetPollBytes.
	largeMessageCount = 20
	maxCount          = 8192
	targetPollBytes   = 1 << 20
	// maxReplyBytes limits the expected size of a reply, going by the partition's average message.
	maxReplyBytes = 16 << 20
	// messageOverhead is about what a message takes beyond its own bytes.
	messageOverhead = 128
)

// A pollSizer decides how many messages one partition's next poll asks for. The server limits a poll
// by count alone, and what doesn't fit in the reader's memory is downloaded for nothing, so the count
// follows the messages' size. The zero pollSizer is ready to use.
type pollSizer struct {
	limit       int // the most messages to ask for
	lastSize    int // the average size of the messages in the last reply
	averageSize int // the average size of all the partition's messages
	overshot    bool
}

// nextCount returns how many messages to ask for. It is 0 if not even one will fit in freeBytes.
func (s *pollSizer) nextCount(freeBytes int) int {
	size := max(cmp.Or(s.lastSize, s.averageSize), 1)
	// Even large messages are polled several at a time, because each poll reads one message again, and
	// over HTTP may read two.
	count := max(min(s.limit, max(min(targetPollBytes, freeBytes/2)/size, min(largeMessageCount, freeBytes/4*3/size))), baseCount)
	return min(count, freeBytes/size, max(maxReplyBytes/max(s.averageSize, 1), 1))
}

// recordReply adapts to a reply of which count messages were kept. bytes is their total size, last is
// the last one's size, and full says that more had to be dropped.
func (s *pollSizer) recordReply(count, bytes, last int, full bool) {
	growth := 8
	s.overshot = s.overshot || full
	if s.overshot {
		growth = 2 // so a poll never drops more messages than the previous one kept
	}
	s.limit, s.lastSize = min(growth*max(s.limit, baseCount), maxCount), bytes/count
	if full {
		s.limit, s.lastSize = count, max(s.lastSize, last)
	}
}

// recordFailure starts small again after a failed poll, which may have been too large to arrive in
// time.
func (s *pollSizer) recordFailure() { s.limit = 0 }
